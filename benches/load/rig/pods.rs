//! Pods as real Spark sent them, and their status as a kubelet writes it.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

pub const NODE: &str = "node-1";
pub const IMAGE: &str = "registry.example.com/spark/base:3.5.5";
pub const DRIVER_REVIEW: &str = include_str!("../../../tests/fixtures/reviews/cluster-3.5.5-driver-pod.json");
pub const EXECUTOR_REVIEW: &str = include_str!("../../../tests/fixtures/reviews/cluster-3.5.5-executor-pod.json");

/// The pod in a captured review. It is already on a node, so that the scheduler takes no part.
pub fn captured(review: &str, namespace: &str, app_id: &str) -> Result<Value> {
    let mut pod = serde_json::from_str::<Value>(review)?["request"]["object"].take();
    pod["metadata"]["namespace"] = json!(namespace);
    pod["metadata"]["labels"]["spark-app-selector"] = json!(app_id);
    pod["spec"]["nodeName"] = json!(NODE);
    pod["spec"]["containers"][0]["image"] = json!(IMAGE);
    Ok(pod)
}

/// The patch for a pod whose container runs or, with an exit code, has ended.
pub fn status(role: &str, exit_code: Option<i32>) -> String {
    let now = format!("{:.0}", Timestamp::now());
    let (phase, state) = match exit_code {
        None => ("Running", json!({"running": {"startedAt": now}})),
        Some(code) => {
            let (phase, reason) = if code == 0 { ("Succeeded", "Completed") } else { ("Failed", "Error") };
            (phase, json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": now, "finishedAt": now}}))
        }
    };
    let (runs, hash) = (exit_code.is_none(), "5e48d9b1d4eb46a9".repeat(4));
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"].map(|kind| {
        json!({"type": kind, "status": if runs || !kind.contains("Ready") { "True" } else { "False" }, "lastTransitionTime": now})
    });
    let container = json!({
        "name": format!("spark-kubernetes-{role}"), "state": state, "ready": runs, "started": runs, "restartCount": 0,
        "image": IMAGE, "imageID": format!("{IMAGE}@sha256:{hash}"), "containerID": format!("containerd://{hash}"),
    });
    json!({"status": {
        "phase": phase, "conditions": conditions, "startTime": now, "containerStatuses": [container],
        "hostIP": "10.0.0.1", "hostIPs": [{"ip": "10.0.0.1"}], "podIP": "10.244.0.9", "podIPs": [{"ip": "10.244.0.9"}],
    }})
    .to_string()
}
