//! The API server's own account of what one user did. Logging costs it time, so only some scenarios use that user.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{api::text, cluster::Cluster};

/// Writes in this namespace are logged with their bodies.
pub const RECORDED_NAMESPACE: &str = "recorded-namespace";

pub fn policy() -> Value {
    let (users, writes) =
        (["system:serviceaccount:default:audited"], ["create", "update", "patch", "delete", "deletecollection"]);
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [
        {"level": "RequestResponse", "users": users, "verbs": writes, "namespaces": [RECORDED_NAMESPACE]},
        {"level": "Metadata", "users": users, "verbs": writes},
        {"level": "Metadata", "users": users, "verbs": ["list"], "resources": [{"group": "", "resources": ["pods"]}]},
    ]})
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Call {
    pub verb: String,
    #[serde(rename = "requestURI")]
    pub uri: String,
    object_ref: Value,
    pub request_object: Value,
    pub response_object: Value,
}

impl Call {
    pub fn resource(&self) -> &str {
        text(&self.object_ref, "/resource")
    }

    pub fn namespace(&self) -> &str {
        text(&self.object_ref, "/namespace")
    }
}

impl Cluster {
    pub fn calls(&self) -> Result<Vec<Call>> {
        let log = std::fs::read_to_string(self.path("calls.log"))?;
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        Ok(whole_lines.map(serde_json::from_str).collect::<Result<_, _>>()?)
    }

    /// Refused ones too. The leader's renewals of its Lease, which never stop, are left out.
    pub fn writes(&self) -> Result<Vec<Call>> {
        Ok(self.calls()?.into_iter().filter(|call| call.verb != "list" && call.resource() != "leases").collect())
    }
}
