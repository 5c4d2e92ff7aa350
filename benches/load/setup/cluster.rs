//! The rig's control plane, with ten policies that cover every tenant.

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{audit, until};
use crate::{
    Options,
    rig::{
        api::{Api, JSON},
        control_plane::{ControlPlane, crds},
        metric,
        objects::NODE,
        warden::{Output, free_ports},
    },
};

/// Who Sparkwarden, or the bare loop that it is compared with, calls as. An admin would skip the API server's queues.
#[derive(Clone, Copy)]
pub enum Account {
    Plain,
    Audited,
}

pub struct Cluster {
    pub plane: ControlPlane,
    /// Its folder holds the control plane's too.
    pub output: Output,
    pub admin: Api,
    pub binary: PathBuf,
    /// Every process has the same, so that the webhook is registered once.
    pub ports: [u16; 2],
}

impl Cluster {
    pub async fn start(options: &Options, api_server_flags: &str, crds_flags: &[&str]) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("sparkwarden-bench.").tempdir()?;
        fs::write(folder.path().join("audit.json"), audit::policy().to_string())?;
        let flags = format!("--audit-policy-file=../audit.json --audit-log-path=../calls.log {api_server_flags}");
        let plane = ControlPlane::up(folder.path().join("cluster"), Some(&crds(&options.binary, crds_flags)?), &flags)?;
        // A retry would hide a refusal inside a long request.
        let admin = Api::from_kubeconfig(&plane.kubeconfig()).await?.reconfigured(|it| it.default_retry = false)?;
        let cluster =
            Self { plane, output: Output(folder), admin, binary: options.binary.clone(), ports: free_ports()? };
        cluster.furnish().await?;
        Ok(cluster)
    }

    async fn furnish(&self) -> Result<()> {
        for name in ["plain", "audited"] {
            self.account("default", name).await?;
        }
        let binding = json!({
            "kind": "ClusterRoleBinding", "metadata": {"name": "bench"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
        });
        let room = json!({"cpu": "100000", "memory": "1Pi", "pods": "100000"});
        self.admin.create(&binding).await?;
        self.admin.create(&json!({"kind": "Node", "metadata": {"name": NODE}, "status": {"capacity": room}})).await?;
        for (name, mut spec) in serde_json::from_str::<BTreeMap<String, Value>>(include_str!("policies.json"))? {
            spec["mode"] = json!("Enforce");
            self.admin.create(&json!({"kind": "SparkPolicy", "metadata": {"name": name}, "spec": spec})).await?;
        }
        Ok(())
    }

    async fn account(&self, namespace: &str, name: &str) -> Result<()> {
        let metadata = json!({"namespace": namespace, "name": name});
        self.admin.create(&json!({"kind": "ServiceAccount", "metadata": metadata})).await.map(drop)
    }

    /// Makes a namespace, and returns a client of its `spark` account.
    pub async fn tenant(&self, name: &str) -> Result<Api> {
        let labels = json!({"team": "analytics", "cost-center": "cc-1042", "tier": "shared"});
        self.admin.create(&json!({"kind": "Namespace", "metadata": {"name": name, "labels": labels}})).await?;
        self.account(name, "spark").await?;
        self.admin.with_token(&self.admin.token(name, "spark", &Value::Null).await?)
    }

    pub async fn token_of(&self, account: Account) -> Result<String> {
        let name = if matches!(account, Account::Plain) { "plain" } else { "audited" };
        self.admin.token("default", name, &Value::Null).await
    }

    pub async fn client(&self, account: Account) -> Result<Api> {
        self.admin.with_token(&self.token_of(account).await?)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.output.0.path().join(name)
    }

    /// A new API server has no history, so every watch must list again. Returns when Sparkwarden has listed its pods
    /// and runs, and watches them again.
    pub async fn force_relist(&self) -> Result<()> {
        // A run's status is written up to a second late. A watch that saw such a write would resume, and list nothing.
        self.await_no_writes().await?;
        let before = self.calls()?.len();
        // A write after the last event that any watch has seen.
        self.admin.create(&json!({"kind": "Namespace", "metadata": {"generateName": "relist-"}})).await?;
        self.plane.restart_api_server()?;
        for collection in ["labelSelector=spark-role", "/sparkruns?"] {
            let relisted = async || {
                let calls = self.calls()?.into_iter().skip(before).filter(|call| call.uri.contains(collection));
                Ok(calls.skip_while(|call| !call.is_successful_list()).any(|call| call.starts_watch()))
            };
            until(&format!("Sparkwarden lists {collection} again"), relisted).await?;
        }
        Ok(())
    }

    /// Calls that the API server made to a webhook, and that failed. A restart of the API server resets the count.
    pub async fn failed_calls(&self) -> Result<f64> {
        let metrics = self.admin.send("GET", "/metrics", JSON, String::new()).await?;
        let calls = metric(&metrics, "apiserver_admission_webhook_request_total", &["sparkwarden.io"]);
        ensure!(calls > 0.0, "the API server reports no calls to the webhook");
        Ok(metric(&metrics, "apiserver_admission_webhook_fail_open_count", &[]))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Err(error) = self.plane.down() {
            eprintln!("error: {error:#}");
        }
    }
}
