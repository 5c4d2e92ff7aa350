//! A blocking client that speaks plain JSON, so that tests share no types with the product.

use std::{path::Path, sync::LazyLock};

use kube::{
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::{Request, Status},
};
use serde_json::{Value, json};

use super::{name, objects::Build, text};

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

pub type Answer = Result<Value, Box<Status>>;

#[derive(Clone)]
pub struct Kube {
    config: kube::Config,
    client: kube::Client,
}

fn api_version(kind: &str) -> &'static str {
    match kind {
        "SparkRun" | "SparkPolicy" => "sparkwarden.io/v1alpha1",
        "StatefulSet" | "Deployment" | "ReplicaSet" => "apps/v1",
        "Lease" => "coordination.k8s.io/v1",
        "SparkApplication" => "sparkoperator.k8s.io/v1beta2",
        "NetworkPolicy" | "Ingress" => "networking.k8s.io/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        kind if kind.contains("Role") => "rbac.authorization.k8s.io/v1",
        kind if kind.starts_with("Validating") || kind.starts_with("Mutating") => "admissionregistration.k8s.io/v1",
        _ => "v1",
    }
}

fn collection(kind: &str, namespace: &str) -> Request {
    let version = api_version(kind);
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    }
    .to_lowercase();
    let within = if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    Request::new(format!("/{}/{version}/{within}{plural}", if version == "v1" { "api" } else { "apis" }))
}

fn home(object: &Value) -> Request {
    collection(text(&object["kind"]), text(&object["metadata"]["namespace"]))
}

/// Without the field that would bury every failure message.
fn readable(mut object: Value) -> Value {
    object.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("managedFields"));
    object
}

macro_rules! call {
    ($kube:expr, $request:expr) => {
        match RUNTIME.block_on($kube.client.request::<Value>($request.unwrap())) {
            Ok(value) => Ok(readable(value)),
            Err(kube::Error::Api(status)) => Err(status),
            Err(other) => Err(Status::failure(&other.to_string(), "Unreachable").boxed()),
        }
    };
}

impl Kube {
    pub fn from_kubeconfig(path: &Path) -> Self {
        let kubeconfig = Kubeconfig::read_from(path).unwrap();
        Self::new(
            RUNTIME.block_on(kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())).unwrap(),
        )
    }

    fn new(mut config: kube::Config) -> Self {
        config.proxy_url = None;
        let _inside = RUNTIME.enter();
        Self { client: config.clone().try_into().unwrap(), config }
    }

    pub fn with_token(&self, token: &str) -> Self {
        let mut config = self.config.clone();
        config.auth_info = serde_json::from_value(json!({"token": token})).unwrap();
        Self::new(config)
    }

    pub fn impersonating(&self, user: &str, group: &str) -> Self {
        let mut config = self.config.clone();
        (config.auth_info.impersonate, config.auth_info.impersonate_groups) =
            (Some(user.into()), Some(vec![group.into()]));
        Self::new(config)
    }

    pub fn server(&self) -> String {
        self.config.cluster_url.to_string().trim_end_matches('/').to_owned()
    }

    fn post(&self, object: &Value, dry_run: bool) -> Answer {
        let mut object = object.clone();
        object["apiVersion"] = json!(api_version(text(&object["kind"])));
        call!(self, home(&object).create(&PostParams { dry_run, field_manager: None }, object.to_string().into()))
    }

    pub fn try_create(&self, object: &Value) -> Answer {
        self.post(object, false)
    }

    pub fn dry_run(&self, object: &Value) -> Answer {
        self.post(object, true)
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.try_create(object).unwrap()
    }

    /// Posts to a subresource, such as `token` or `eviction`.
    pub fn create_under(&self, object: &Value, subresource: &str, body: Value) -> Answer {
        call!(
            self,
            home(object).create_subresource(subresource, name(object), &PostParams::default(), body.to_string().into())
        )
    }

    /// `Null` if there is none.
    #[track_caller]
    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Value {
        match call!(self, collection(kind, namespace).get(name, &GetParams::default())) {
            Err(status) if status.code == 404 => Value::Null,
            answer => answer.unwrap(),
        }
    }

    /// That same object as it is now; `Null` if it is gone.
    #[track_caller]
    pub fn fresh(&self, object: &Value) -> Value {
        let found = self.get(text(&object["kind"]), text(&object["metadata"]["namespace"]), name(object));
        if found["metadata"]["uid"] == object["metadata"]["uid"] { found } else { Value::Null }
    }

    #[track_caller]
    pub fn list(&self, kind: &str, namespace: &str, labels: &str) -> Vec<Value> {
        let mut list = call!(self, collection(kind, namespace).list(&ListParams::default().labels(labels))).unwrap();
        let items: Vec<Value> = serde_json::from_value(list["items"].take()).unwrap();
        items.into_iter().map(|item| readable(item).with("/kind", json!(kind))).collect()
    }

    pub fn try_patch(&self, object: &Value, patch: Value) -> Answer {
        call!(self, home(object).patch(name(object), &PatchParams::default(), &Patch::Merge(patch)))
    }

    #[track_caller]
    pub fn patch(&self, object: &Value, patch: Value) -> Value {
        self.try_patch(object, patch).unwrap()
    }

    pub fn try_patch_status(&self, object: &Value, status: Value, dry_run: bool) -> Answer {
        let params = PatchParams { dry_run, ..PatchParams::default() };
        call!(
            self,
            home(object).patch_subresource("status", name(object), &params, &Patch::Merge(json!({"status": status})))
        )
    }

    /// As `kubectl delete` does.
    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.delete_with(object, &DeleteParams::background());
    }

    #[track_caller]
    pub fn delete_with(&self, object: &Value, params: &DeleteParams) {
        let answer = call!(self, home(object).delete(name(object), params));
        assert!(answer.as_ref().err().is_none_or(|status| status.code == 404), "{answer:?}");
    }

    #[track_caller]
    pub fn delete_all(&self, kind: &str, namespace: &str) {
        call!(
            self,
            collection(kind, namespace)
                .delete_collection(&DeleteParams::background().grace_period(0), &ListParams::default())
        )
        .unwrap();
    }
}
