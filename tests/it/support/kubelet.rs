//! Plays the kubelet, on a control plane that has none.

use kube::api::DeleteParams;
use serde_json::{Value, json};

use super::{ago, lab::Lab};

/// How long every container that a test ends has run.
pub const LIFETIME: i64 = 100;

pub fn terminated(code: i32, reason: &str, seconds_ago: i64) -> Value {
    let finished: k8s_openapi::jiff::Timestamp = ago(seconds_ago).parse().unwrap();
    let started = finished - k8s_openapi::jiff::SignedDuration::from_secs(LIFETIME);
    json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": started.to_string(), "finishedAt": finished.to_string()}})
}

impl Lab {
    #[track_caller]
    pub fn set_status(&self, pod: &Value, status: Value) {
        self.admin.try_patch_status(pod, status, false).unwrap();
    }

    /// Gives the first container `state`. Any others run.
    #[track_caller]
    pub fn set_state(&self, pod: &Value, phase: &str, state: Value) {
        let status = |(index, container): (usize, &Value)| {
            let state = if index == 0 { state.clone() } else { json!({"running": {}}) };
            json!({"name": container["name"], "image": container["image"], "imageID": "", "ready": false, "restartCount": 0, "state": state})
        };
        let statuses: Vec<Value> =
            pod["spec"]["containers"].as_array().unwrap().iter().enumerate().map(status).collect();
        let started = state["terminated"]["startedAt"].as_str().map_or_else(|| ago(LIFETIME), Into::into);
        self.set_status(pod, json!({"phase": phase, "startTime": started, "containerStatuses": statuses}));
    }

    #[track_caller]
    pub fn set_running(&self, pod: &Value) {
        self.set_state(pod, "Running", json!({"running": {"startedAt": ago(LIFETIME)}}));
    }

    #[track_caller]
    pub fn set_waiting(&self, pod: &Value, reason: &str, message: &str) {
        self.set_state(pod, "Pending", json!({"waiting": {"reason": reason, "message": message}}));
    }

    #[track_caller]
    pub fn exit(&self, pod: &Value, code: i32) {
        self.exited(pod, code, 0);
    }

    /// A sidecar keeps the pod `Running`.
    #[track_caller]
    pub fn exited(&self, pod: &Value, code: i32, seconds_ago: i64) {
        let (phase, reason) = if code == 0 { ("Succeeded", "Completed") } else { ("Failed", "Error") };
        let phase = if pod["spec"]["containers"][1].is_null() { phase } else { "Running" };
        self.set_state(pod, phase, terminated(code, reason, seconds_ago));
    }

    /// The kubelet's last delete, once the containers have stopped.
    pub fn reap(&self, pod: &Value) {
        self.admin.delete_with(pod, &DeleteParams::default().grace_period(0));
    }
}
