//! A throwaway control plane from `hack/cluster`, with ten policies that cover every tenant.

use std::{
    collections::BTreeMap,
    fs,
    net::TcpListener,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use super::{
    api::{Api, collection, text},
    audit,
    pods::NODE,
    until,
};
use crate::Options;

pub const HACK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/hack");

/// Who Sparkwarden, or the bare loop that it is compared with, calls as. An admin would skip the API server's queues.
#[derive(Clone, Copy)]
pub enum Account {
    Plain,
    Audited,
}

pub struct Cluster {
    folder: tempfile::TempDir,
    config: kube::Config,
    pub admin: Api,
    pub binary: PathBuf,
    pub webhook_port: u16,
    pub admin_port: u16,
}

pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
}

fn hack_cluster(verb: &str, folder: &tempfile::TempDir) -> Command {
    let mut command = Command::new(format!("{HACK}/cluster"));
    command.arg(verb).arg(folder.path().join("cluster"));
    command
}

impl Cluster {
    pub async fn start(options: &Options, api_server_flags: &str, crds_flags: &[&str]) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("sparkwarden-bench.").tempdir()?;
        let path = |name: &str| folder.path().join(name);
        fs::write(path("crds.yaml"), output(Command::new(&options.binary).arg("crds").args(crds_flags))?)?;
        fs::write(path("audit.json"), audit::policy().to_string())?;
        let flags = format!("--audit-policy-file=../audit.json --audit-log-path=../calls.log {api_server_flags}");
        let mut up = hack_cluster("up", &folder);
        up.arg("--crds").arg(path("crds.yaml")).args(["--owner", &std::process::id().to_string()]);
        output(up.env("KUBE_APISERVER_FLAGS", flags))?;

        let kubeconfig = Kubeconfig::read_from(path("cluster/kubeconfig"))?;
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        let token = fs::read_to_string(path("cluster/pki/admin.token"))?;
        let admin = Api::new(&config.cluster_url.to_string(), config.root_cert.clone(), Some(token.trim()))?;
        let listeners = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
        let (webhook_port, admin_port) = (listeners[0].local_addr()?.port(), listeners[1].local_addr()?.port());
        let cluster = Self { folder, config, admin, binary: options.binary.clone(), webhook_port, admin_port };
        cluster.furnish().await?;
        Ok(cluster)
    }

    async fn furnish(&self) -> Result<()> {
        for name in ["plain", "audited"] {
            self.account("default", name).await?;
        }
        let rbac = "rbac.authorization.k8s.io";
        let binding = json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": "bench"},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"apiGroup": rbac, "kind": "Group", "name": "system:serviceaccounts"}],
        });
        let room = json!({"cpu": "100000", "memory": "1Pi", "pods": "100000"});
        let node =
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}, "status": {"capacity": room}});
        self.admin.create(&binding).await?;
        self.admin.create(&node).await?;
        for (name, mut spec) in serde_json::from_str::<BTreeMap<String, Value>>(include_str!("policies.json"))? {
            spec["mode"] = json!("Enforce");
            let policy = json!({"apiVersion": "sparkwarden.io/v1alpha1", "kind": "SparkPolicy", "metadata": {"name": name}, "spec": spec});
            self.admin.create(&policy).await?;
        }
        Ok(())
    }

    async fn account(&self, namespace: &str, name: &str) -> Result<()> {
        let metadata = json!({"namespace": namespace, "name": name});
        self.admin.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).await.map(drop)
    }

    /// Makes a namespace, and returns a client of its `spark` account.
    pub async fn tenant(&self, name: &str) -> Result<Api> {
        let labels = json!({"team": "analytics", "cost-center": "cc-1042", "tier": "shared"});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
        self.admin.create(&namespace).await?;
        self.account(name, "spark").await?;
        self.client(&self.token(name, "spark", Value::Null).await?)
    }

    pub async fn token(&self, namespace: &str, account: &str, bound_to: Value) -> Result<String> {
        let path = format!("{}/{account}/token", collection("v1", "ServiceAccount", namespace));
        let request = json!({"spec": {"expirationSeconds": 7200, "boundObjectRef": bound_to}});
        Ok(text(&self.admin.post(&path, &request).await?, "/status/token").to_owned())
    }

    pub async fn token_of(&self, account: Account) -> Result<String> {
        self.token("default", if matches!(account, Account::Plain) { "plain" } else { "audited" }, Value::Null).await
    }

    pub fn client(&self, token: &str) -> Result<Api> {
        Api::new(&self.url(), self.config.root_cert.clone(), Some(token))
    }

    pub fn url(&self) -> String {
        self.config.cluster_url.to_string().trim_end_matches('/').to_owned()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A new API server has no history, so every watch must list again. Returns when Sparkwarden's has begun to.
    pub async fn force_relist(&self) -> Result<()> {
        let lists =
            || anyhow::Ok(self.calls()?.iter().filter(|call| call.uri.contains("labelSelector=spark-role")).count());
        let before = lists()?;
        // A write after the last event that any watch of pods has seen.
        self.admin
            .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "relist-"}}))
            .await?;
        output(&mut hack_cluster("restart-apiserver", &self.folder))?;
        until("Sparkwarden lists pods again", async || Ok(lists()? > before)).await
    }

    /// Calls that the API server made to a webhook, and that failed. A restart of the API server resets the count.
    pub async fn failed_calls(&self) -> Result<f64> {
        let metrics = self.admin.get_text("/metrics").await?;
        let calls = super::metric(&metrics, "apiserver_admission_webhook_request_total", "sparkwarden.io");
        ensure!(calls > 0.0, "the API server reports no calls to the webhook");
        Ok(super::metric(&metrics, "apiserver_admission_webhook_fail_open_count", ""))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Err(error) = output(&mut hack_cluster("down", &self.folder)) {
            eprintln!("error: {error:#}");
        }
    }
}
