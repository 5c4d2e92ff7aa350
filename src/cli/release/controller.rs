//! Makes sure that no controller runs, since it would undo a release.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::{
    k8s::{
        client::{Api, timed},
        lease::{
            LEASE_NAME, Observer, {self},
        },
    },
    text::clip,
};

pub const DEPLOYMENT: &str = "sparkwarden";
const POLL: Duration = Duration::from_millis(250);
/// Enough for a replica that ignores SIGTERM to be killed.
const STOPPING: Duration = Duration::from_secs(60);

pub async fn require_absent(api: &Api, home: &str) -> anyhow::Result<()> {
    wait_out_lease(api, home, Duration::ZERO).await
}

pub async fn stop(api: &Api, home: &str) -> anyhow::Result<()> {
    let deployments = kube::Api::<Deployment>::namespaced(api.client(), home);
    let none = Patch::Merge(json!({"spec": {"replicas": 0}}));
    match timed(deployments.patch_scale(DEPLOYMENT, &PatchParams::default(), &none)).await {
        Ok(_) => super::say(format_args!("scaled the Deployment {home}/{DEPLOYMENT} to zero")),
        Err(error) if error.is_not_found() => {}
        Err(error) => return Err(error).with_context(|| format!("cannot scale the Deployment {home}/{DEPLOYMENT}")),
    }
    wait_out_lease(api, home, STOPPING).await
}

/// Fails if the Lease is renewed later than `patience` from now.
async fn wait_out_lease(api: &Api, home: &str, patience: Duration) -> anyhow::Result<()> {
    let read = async || lease::read(api, home).await.with_context(|| format!("cannot read the Lease in {home}"));
    let Some(first) = read().await? else { return Ok(()) };
    eprintln!("waiting out the Lease {home}/{LEASE_NAME}");
    let (start, mut observer, mut version) = (Instant::now(), Observer::default(), first.version);
    while let Some(record) = read().await? {
        if record.is_abandoned(observer.unchanged_for(&record, Instant::now())) {
            break;
        }
        if let Some(holder) = record.holder.filter(|_| record.version != version && start.elapsed() >= patience) {
            let advice = if patience.is_zero() { "stop it first, or pass --stop-controller" } else { "stop it first" };
            bail!("the controller {} still renews the Lease and would undo this work; {advice}", clip(&holder, 100));
        }
        version = record.version;
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}
