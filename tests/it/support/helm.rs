//! The real Helm, on the chart.

use std::process::Command;

use serde_json::Value;

use super::{Ran, lab::Lab, repo, run, tool};

pub const CHART: &str = "charts/sparkwarden";

/// Keeps Helm's caches and settings out of the user's home.
fn helm(kubeconfig: &std::path::Path, args: &[&str], values: &Value) -> Ran {
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(tool("helm").join("helm"));
    command.current_dir(repo("")).env("KUBECONFIG", kubeconfig).args(["--namespace", "sparkwarden"]).args(args);
    for variable in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR"] {
        command.env(variable, home.path());
    }
    if !values.is_null() {
        std::fs::write(home.path().join("values.json"), values.to_string()).unwrap();
        command.arg("--values").arg(home.path().join("values.json"));
    }
    run(&mut command)
}

pub fn offline(command: &str, values: &Value) -> Ran {
    helm("/dev/null".as_ref(), &[command, CHART], values)
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

/// The objects of that kind that the chart renders.
pub fn rendered(kind: &str, values: &Value) -> Vec<Value> {
    documents(&offline("template", values).ok()).into_iter().filter(|object| object["kind"] == kind).collect()
}

impl Lab {
    /// `values` may be `Null`.
    pub fn helm(&self, args: &[&str], values: &Value) -> Ran {
        helm(&self.plane().kubeconfig(), args, values)
    }
}
