//! What the scheduler sets aside for a pod, and its limits. Usage, policies and gang annotations all count it here.
//!
//! A pod that is shrunk to wait in the queue counts at its true size.

use super::{
    parking::Shrinking,
    wire::{Amounts, Container, Resources, Spec, WirePod},
};
use crate::api::{
    quantity::{Quantity, QuantityError},
    queue::{CPU, CPU_LIMIT, MEMORY, MEMORY_LIMIT},
};

#[derive(Debug, Clone, Copy)]
pub enum Resource {
    Cpu,
    Memory,
    EphemeralStorage,
    Gpus,
}

impl Resource {
    /// The names of its request and its limit in a `Shrinking`, if the queue shrinks it.
    fn keys(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Cpu => Some((CPU, CPU_LIMIT)),
            Self::Memory => Some((MEMORY, MEMORY_LIMIT)),
            Self::EphemeralStorage | Self::Gpus => None,
        }
    }
}

/// Adds up what a pod's containers request of one resource. Init containers must be added in their order.
#[derive(Default)]
pub struct Tally {
    sidecars: Quantity,
    init_peak: Quantity,
    main: Quantity,
}

impl Tally {
    /// Init containers run in turn, each beside the sidecars (`restartPolicy: Always`) that started before it.
    pub fn add_init(&mut self, amount: Quantity, is_sidecar: bool) {
        self.init_peak = self.init_peak.max(self.sidecars + amount);
        if is_sidecar {
            self.sidecars = self.sidecars + amount;
        }
    }

    pub fn add_main(&mut self, amount: Quantity) {
        self.main = self.main + amount;
    }

    /// The most that the containers request at any one time.
    pub fn total(&self) -> Quantity {
        self.init_peak.max(self.sidecars + self.main)
    }
}

impl WirePod<'_> {
    /// The pod's request, but for a resize that its node has not granted.
    pub fn granted_request(&self, resource: Resource) -> Quantity {
        let is_pending = self.status.condition("PodResizePending", "True").is_some();
        let allocated = |container: &Container<'_>| {
            is_pending.then(|| self.status.of(container)?.allocated_resources.get(resource)?.ok()).flatten()
        };
        self.spec.request_with(resource, |_| true, allocated)
    }
}

impl Spec<'_> {
    /// The pod's request, as if the pod had only the containers that `counts` accepts.
    ///
    /// A quantity that cannot be read counts as absent. [`Self::unreadable_quantity`] finds such a quantity.
    pub fn request(&self, resource: Resource, counts: impl Fn(&Container<'_>) -> bool) -> Quantity {
        self.request_with(resource, counts, |_| None)
    }

    fn request_with(
        &self,
        resource: Resource,
        counts: impl Fn(&Container<'_>) -> bool,
        allocated: impl Fn(&Container<'_>) -> Option<Quantity>,
    ) -> Quantity {
        let read = |amounts: &Amounts<'_>| amounts.get(resource)?.ok();
        // The API server defaults a missing request to the limit; a file has not been through that yet.
        let amount = |container: &Container<'_>| {
            let Resources { requests, limits } = &container.resources;
            let stated = || match resource {
                // Each kind of GPU needs a limit, and a request may repeat only some of them.
                Resource::Gpus => read(requests).max(read(limits)).unwrap_or_default(),
                _ => read(requests).or_else(|| read(limits)).unwrap_or_default(),
            };
            allocated(container).unwrap_or_else(|| container.true_amount(resource.keys().map(|keys| keys.0), stated()))
        };
        let containers = self.total(counts, amount);
        // A request for the whole pod replaces its containers'. The pod's limit counts only if nothing is requested.
        let limit = || read(&self.resources.limits).filter(|_| containers == Quantity::default());
        let whole = read(&self.resources.requests).or_else(limit);
        whole.unwrap_or_default().max(containers) + read(&self.overhead).unwrap_or_default()
    }

    /// The pod's limit, as a quota charges it. It is 0 if nothing in the pod states one.
    pub fn limit(&self, resource: Resource) -> Quantity {
        let read = |amounts: &Amounts<'_>| amounts.get(resource)?.ok();
        let amount = |container: &Container<'_>| {
            let stated = read(&container.resources.limits).unwrap_or_default();
            container.true_amount(resource.keys().map(|keys| keys.1), stated)
        };
        let limit = read(&self.resources.limits).unwrap_or_else(|| self.total(|_| true, amount));
        limit + read(&self.overhead).filter(|_| limit > Quantity::default()).unwrap_or_default()
    }

    fn total(&self, counts: impl Fn(&Container<'_>) -> bool, amount: impl Fn(&Container<'_>) -> Quantity) -> Quantity {
        let mut tally = Tally::default();
        for container in self.init_containers.iter().filter(|container| counts(container)) {
            tally.add_init(amount(container), *container.restart_policy == *"Always");
        }
        for container in self.containers.iter().filter(|container| counts(container)) {
            tally.add_main(amount(container));
        }
        tally.total()
    }

    /// The path of the first amount of CPU or memory that is not a quantity. No rule can judge such a pod.
    pub fn unreadable_quantity(&self) -> Option<String> {
        let in_list = |(list, containers): (&str, &Vec<Container<'_>>)| {
            containers.iter().enumerate().find_map(|(index, container)| {
                container.resources.unreadable().map(|field| format!("spec.{list}[{index}].resources.{field}"))
            })
        };
        [("containers", &self.containers), ("initContainers", &self.init_containers)]
            .into_iter()
            .find_map(in_list)
            .or_else(|| self.resources.unreadable().map(|field| format!("spec.resources.{field}")))
            .or_else(|| self.overhead.unreadable().map(|field| format!("spec.overhead.{field}")))
    }
}

impl Container<'_> {
    /// What `stated` was before the queue shrank it. `key` is `None` for an amount that the queue never shrinks.
    fn true_amount(&self, key: Option<&str>, stated: Quantity) -> Quantity {
        let shrinking = Shrinking::read(&self.env, &self.name).zip(key);
        shrinking.map_or(stated, |(shrinking, key)| shrinking.true_amount(key, stated))
    }
}

impl Resources<'_> {
    fn unreadable(&self) -> Option<String> {
        let bounds = [("requests", &self.requests), ("limits", &self.limits)];
        bounds.into_iter().find_map(|(bound, amounts)| amounts.unreadable().map(|field| format!("{bound}.{field}")))
    }
}

impl Amounts<'_> {
    pub(super) fn get(&self, resource: Resource) -> Option<Result<Quantity, QuantityError>> {
        // The API server trims quantities too.
        let parse = |text: &str| text.trim().parse::<Quantity>();
        match resource {
            Resource::Cpu => self.cpu.as_deref().map(parse),
            Resource::Memory => self.memory.as_deref().map(parse),
            Resource::EphemeralStorage => self.ephemeral_storage.as_deref().map(parse),
            Resource::Gpus => self.gpus.iter().map(|text| parse(text)).reduce(|sum, next| Ok(sum? + next?)),
        }
    }

    fn unreadable(&self) -> Option<&'static str> {
        let resources = [("cpu", Resource::Cpu), ("memory", Resource::Memory)];
        resources.into_iter().find(|(_, resource)| matches!(self.get(*resource), Some(Err(_)))).map(|(name, _)| name)
    }
}
