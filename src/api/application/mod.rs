//! `SparkApplication`: the Kubeflow operator's API.

pub mod status;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

pub const CRD_NAME: &str = "sparkapplications.sparkoperator.k8s.io";

pub fn crd() -> CustomResourceDefinition {
    unimplemented!()
}
