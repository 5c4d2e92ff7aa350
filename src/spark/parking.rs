//! A pod that waits in the queue: its gate, the record of its true size, and the pods that never wait.
//!
//! A quota charges a gated pod in full, so the pod is shrunk as it is created. Its true size goes into a variable of
//! each shrunk container. Nobody can edit that, it is what policies judge, and it outlasts the run and its CRD.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    limits::Demand,
    pod::Pod,
    role::APP_NAME_LABEL,
    wire::{Environment, Spec},
};
use crate::api::{
    keys,
    meta::Labels,
    quantity::Quantity,
    queue::{Amounts, CPU, CPU_LIMIT, MEMORY, MEMORY_LIMIT, PODS, Size},
    reason::Reason,
};

/// Ours are a fifth of this.
const LONGEST_RECORD: usize = 1024;

/// The value of `keys::SHRUNK`. Its keys are such as `requests.cpu`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shrinking {
    /// Some injectors copy the environment into their sidecar, which must not get Spark's size with it.
    pub container: String,
    pub from: Amounts,
    pub to: Amounts,
}

impl Shrinking {
    pub fn read(environment: &Environment<'_>, container: &str) -> Option<Self> {
        Self::parse(environment).filter(|shrinking| shrinking.container == container)
    }

    pub(super) fn parse(environment: &Environment<'_>) -> Option<Self> {
        serde_json::from_str(environment.shrunk.as_deref().filter(|text| text.len() <= LONGEST_RECORD)?).ok()
    }

    /// An amount that is not what we made it has been restored, or changed by someone whose word then stands.
    pub fn true_amount(&self, key: &str, current: Quantity) -> Quantity {
        let original = self.from.get(key).filter(|_| self.to.get(key) == Some(&current));
        original.map_or(current, |original| current.max(*original))
    }
}

#[derive(Clone, Debug)]
pub struct Parked {
    pub is_gated: bool,
    /// What a quota will charge on top of what it does now.
    pub growth: Amounts,
    /// The `spec` of a patch to `pods/resize` that restores the pod. `None` if the pod has its true size.
    pub resize: Option<Box<RawValue>>,
}

impl Parked {
    pub(super) fn of(spec: &Spec<'_>) -> Option<Self> {
        let is_gated = spec.has_our_gate();
        if !is_gated && spec.all_containers().all(|container| container.env.shrunk.is_none()) {
            return None;
        }
        let demand = Demand::from(spec);
        let resize = demand.restoring_patch().and_then(|patch| serde_json::value::to_raw_value(&patch).ok());
        (is_gated || resize.is_some()).then(|| Self { is_gated, growth: demand.growth(), resize })
    }
}

impl Spec<'_> {
    pub fn has_our_gate(&self) -> bool {
        self.scheduling_gates.iter().any(|gate| *gate.name == *keys::GATE)
    }
}

/// YuniKorn and Volcano have queues of their own, and Kyuubi gives up on an interactive engine after 180 s.
pub(super) fn shuns_queue(spec: &Spec<'_>) -> bool {
    matches!(&*spec.scheduler_name, "yunikorn" | "volcano")
        || spec.containers.iter().any(|container| container.args.starts_kyuubi_engine)
}

/// Whether Kueue manages the object, or will.
pub fn is_kueues(labels: &Labels) -> bool {
    labels.iter().any(|(key, _)| key.starts_with("kueue.x-k8s.io/"))
}

/// Kyuubi names an engine after its share level. In client mode nothing else on an executor shows it.
fn is_of_kyuubi_engine(labels: &Labels) -> bool {
    let rest = labels.get(APP_NAME_LABEL).and_then(|name| name.strip_prefix("kyuubi-"));
    let level = rest.and_then(|rest| rest.split_once("-spark-sql")).map(|(level, _)| level);
    matches!(level, Some("connection" | "user" | "group" | "server" | "server-local"))
}

impl Pod {
    /// Whether the queue neither holds nor counts the application of this driver or client-mode executor.
    pub fn is_outside_queue(&self) -> bool {
        let labels = &self.meta.labels;
        self.shuns_queue || self.meta.has_task_groups || is_kueues(labels) || is_of_kyuubi_engine(labels)
    }

    pub fn is_gated(&self) -> bool {
        self.parked.as_ref().is_some_and(|parked| parked.is_gated)
    }

    /// Whether the scheduler has found a node that would do, if it had room. A wrong selector reads differently.
    pub fn finds_nodes_full(&self) -> bool {
        let message = self.waiting().filter(|cause| cause.reason == Reason::Unschedulable).map(|cause| &cause.message);
        message.is_some_and(|message| ["Insufficient ", "Too many pods"].iter().any(|words| message.contains(words)))
    }

    /// Its true size. The cache has only its CPU and memory, so the rest is taken from `expected`.
    pub fn size(&self, expected: Option<&Size>) -> Size {
        let mut amounts = expected.map(|size| size.amounts.clone()).unwrap_or_default();
        for (cpu, memory, held) in [(CPU, MEMORY, self.requests), (CPU_LIMIT, MEMORY_LIMIT, self.limits)] {
            amounts.insert(cpu.to_owned(), Quantity::from_millis(held.millicores.into()));
            // The cache rounds memory up to whole mebibytes.
            let rounded = Quantity::from_mebibytes(held.mebibytes.max(0).unsigned_abs());
            let planned = amounts.entry(memory.to_owned()).or_default();
            if !(0..1000 << 20).contains(&(rounded.millis() - planned.millis())) {
                *planned = rounded;
            }
        }
        amounts.retain(|_, amount| *amount > Quantity::default());
        amounts.insert(PODS.to_owned(), Quantity::ONE);
        Size {
            amounts,
            priority_class: self.priority_class.as_deref().map(Into::into),
            has_deadline: self.has_deadline,
        }
    }
}

#[cfg(test)]
mod tests;
