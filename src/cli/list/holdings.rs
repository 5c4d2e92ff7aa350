//! What each run's pods request now, unless they wait in the queue. A record has only what its ended pods have cost.

use std::collections::HashMap;

use kube::api::ListParams;

use crate::{
    api::{keys, meta::Kind, run::SparkRun},
    cli::rights::Needs,
    k8s::client::{Api, Query, Read},
    spark::{
        pod::{CpuAndMemory, Pod},
        role::POD_SELECTOR,
    },
};

/// By namespace and run.
pub struct Holdings(HashMap<(Box<str>, Box<str>), CpuAndMemory>);

impl Holdings {
    /// Of one run, or of all.
    pub async fn read(api: &Api, namespace: &str, run: Option<&str>) -> anyhow::Result<Self> {
        let labels = format!("{POD_SELECTOR},{}{}", keys::RUN, run.map(|run| format!("={run}")).unwrap_or_default());
        let filter = ListParams::default().labels(&labels).fields("status.phase!=Succeeded,status.phase!=Failed");
        let mut sums = HashMap::<_, CpuAndMemory>::new();
        let visit = |pod: Read<Pod>| {
            let Some(pod) = pod.ok().filter(|pod| pod.role.is_some() && !pod.is_gated()) else { return };
            let sum =
                sums.entry((pod.meta.namespace.clone(), pod.meta.run_label().unwrap_or_default().into())).or_default();
            sum.millicores = sum.millicores.saturating_add(pod.requests.millicores);
            sum.mebibytes = sum.mebibytes.saturating_add(pod.requests.mebibytes);
        };
        api.for_each(&Query::new(Kind::Pod, namespace, filter), visit).await.needs("list", "pods", namespace)?;
        Ok(Self(sums))
    }

    pub fn of(&self, run: &SparkRun) -> Option<CpuAndMemory> {
        let held = self.0.get(&(run.namespace().into(), run.name().into())).copied();
        held.or((!run.is_final()).then(CpuAndMemory::default))
    }
}
