//! `Pod`: the few hundred bytes that Sparkwarden keeps of a Kubernetes pod.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{
    end::{self, Exit},
    parking::{self, Parked},
    request::Resource,
    role::{Role, is_spark_config_map},
    waiting,
    wire::{Container, Spec, WirePod},
};
use crate::{
    api::{
        meta::{Kind, Meta, share},
        quantity::Quantity,
        reason::Cause,
        time::UnixSeconds,
    },
    text::clip,
};

/// The lowest `activeDeadlineSeconds` that the API server accepts.
pub const SHORTEST_DEADLINE: i64 = 1;

#[derive(Clone, Debug)]
pub struct Pod {
    pub meta: Meta,
    /// `None` for a pod that is not, or no longer, Spark's.
    pub role: Option<Role>,
    pub node: Option<Box<str>>,
    pub requests: CpuAndMemory,
    /// Each is 0 if no container states it.
    pub limits: CpuAndMemory,
    /// Unlike the other requests, this one cannot be resized.
    pub gpus: u16,
    /// `None` unless it has our gate, or is still shrunk.
    pub parked: Option<Box<Parked>>,
    /// Its spec shows that the queue must leave it alone. See `is_outside_queue`.
    pub(super) shuns_queue: bool,
    /// It has a scheduling gate, ours or another's.
    pub has_any_gate: bool,
    /// These two decide which quotas charge it.
    pub priority_class: Option<Arc<str>>,
    pub has_deadline: bool,
    /// A hash that changes with any container's image.
    pub images: u64,
    /// The ConfigMap that holds its Spark configuration.
    pub conf_map: Option<Arc<str>>,
    /// For a driver, every ConfigMap of Spark's that it mounts.
    pub spark_config_maps: Box<[Box<str>]>,
    pub unverified_user: Option<Arc<str>>,
    /// Kept for a driver only.
    pub service_account: Option<Box<str>>,
    /// When it was given a node, or else created.
    pub(super) scheduled: UnixSeconds,
    /// When this version was read.
    pub seen: UnixSeconds,
    /// When a kubelet took the pod, and the pod's requests began to count.
    pub on_node_since: Option<UnixSeconds>,
    pub spark_started: Option<UnixSeconds>,
    pub progress: Progress,
    /// No container runs any more. Sidecars can keep this false long after Spark has exited.
    pub stopped: bool,
    /// Its `activeDeadlineSeconds` is as low as it can be, so its kubelet will fail it.
    pub has_shortest_deadline: bool,
    /// Why Kubernetes is about to end the pod. A disruption alone ends nothing, because an eviction can be called off.
    pub disruption: Option<Box<Cause>>,
    /// Conditions and container states, kept only while the pod waits or once the pod has failed.
    pub status: Option<Box<RawValue>>,
    /// Only its metadata is known. It counts as running, and nothing is done to it until it is deleted.
    pub is_unreadable: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Waiting(Box<Cause>),
    Running,
    /// Spark's container has exited, and the kubelet will start it again.
    Restarting(Box<Cause>),
    Exited(Box<Exit>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CpuAndMemory {
    pub millicores: i64,
    pub mebibytes: i64,
}

impl Pod {
    pub fn unreadable(meta: Meta) -> Self {
        Self {
            role: Role::of(&meta),
            scheduled: meta.created,
            seen: meta.created,
            meta,
            node: None,
            requests: CpuAndMemory::default(),
            limits: CpuAndMemory::default(),
            gpus: 0,
            parked: None,
            shuns_queue: false,
            has_any_gate: false,
            priority_class: None,
            has_deadline: false,
            images: 0,
            conf_map: None,
            spark_config_maps: Box::default(),
            unverified_user: None,
            service_account: None,
            on_node_since: None,
            spark_started: None,
            progress: Progress::Running,
            stopped: false,
            has_shortest_deadline: false,
            disruption: None,
            status: None,
            is_unreadable: true,
        }
    }

    /// Keeps one copy of what the two have in common, which for executors of one run is half of all they hold.
    pub fn share_with(&mut self, other: &Self) {
        self.meta.share_with(&other.meta);
        share(&mut self.priority_class, &other.priority_class);
        share(&mut self.conf_map, &other.conf_map);
        share(&mut self.unverified_user, &other.unverified_user);
    }

    pub fn exit(&self) -> Option<&Exit> {
        match &self.progress {
            Progress::Exited(exit) => Some(exit),
            _ => None,
        }
    }

    /// Spark has not exited, and the pod is not being deleted.
    pub fn is_live(&self) -> bool {
        self.exit().is_none() && self.meta.deletion.is_none()
    }

    pub fn waiting(&self) -> Option<&Cause> {
        match &self.progress {
            Progress::Waiting(cause) => Some(cause),
            _ => None,
        }
    }
}

impl<'de> Deserialize<'de> for Pod {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wire = WirePod::deserialize(deserializer)?;
        let pod = Self::without_meta(&wire);
        Ok(Self { meta: wire.metadata, ..pod })
    }
}

impl From<&WirePod<'_>> for Pod {
    fn from(wire: &WirePod<'_>) -> Self {
        Self { meta: wire.metadata.clone(), ..Self::without_meta(wire) }
    }
}

impl Pod {
    /// Leaves `meta` empty, for the caller to move or to copy.
    fn without_meta(wire: &WirePod<'_>) -> Self {
        let role = Role::of(&wire.metadata);
        // A driver that has lost its label is still followed, so its container must still be found.
        let layout = Role::claimed_by(&wire.metadata).unwrap_or(Role::Driver);
        let spark = spark_container(&wire.spec, layout);
        let spark_started = match spark {
            Some(container) => wire.status.of(container).and_then(|status| status.started()),
            None => wire.status.container_statuses.iter().filter_map(|status| status.started()).min(),
        };
        let progress = match end::exit(wire, spark) {
            Some(exit) => Progress::Exited(Box::new(exit)),
            None => waiting::progress(wire, spark),
        };
        let disruption = end::disruption(&wire.status).map(Box::new);
        let troubled = match &progress {
            Progress::Running => disruption.is_some(),
            Progress::Exited(exit) => exit.failure.is_some(),
            Progress::Waiting(_) | Progress::Restarting(_) => true,
        };
        let scheduled = wire.status.condition("PodScheduled", "True").and_then(|it| it.last_transition_time);
        let config_maps = wire.spec.volumes.iter().filter_map(|volume| Some(&*volume.config_map.as_ref()?.name));
        Self {
            role,
            node: Some(&*wire.spec.node_name).filter(|node| !node.is_empty()).map(Into::into),
            requests: cpu_and_memory(|resource| wire.granted_request(resource)),
            limits: cpu_and_memory(|resource| wire.spec.limit(resource)),
            gpus: u16::try_from(wire.granted_request(Resource::Gpus).millis().max(0) / 1000).unwrap_or(u16::MAX),
            parked: Parked::of(&wire.spec).map(Box::new),
            shuns_queue: parking::shuns_queue(&wire.spec),
            has_any_gate: !wire.spec.scheduling_gates.is_empty(),
            priority_class: Some(&*wire.spec.priority_class_name)
                .filter(|it| !it.is_empty())
                .map(|it| clip(it, 253).into()),
            has_deadline: wire.spec.active_deadline_seconds.is_some(),
            images: images(&wire.spec),
            conf_map: conf_map(&wire.spec, layout),
            spark_config_maps: config_maps
                .filter(|name| layout == Role::Driver && is_spark_config_map(name))
                .map(Into::into)
                .take(8)
                .collect(),
            unverified_user: spark.and_then(unverified_user).map(|user| clip(user, 128).into()),
            service_account: (layout == Role::Driver).then(|| (*wire.spec.service_account_name).into()),
            scheduled: scheduled.unwrap_or(wire.metadata.created),
            seen: wire.metadata.created,
            on_node_since: wire.status.start_time.or(spark_started),
            spark_started,
            stopped: wire.status.is_terminal(),
            has_shortest_deadline: wire.spec.active_deadline_seconds == Some(SHORTEST_DEADLINE),
            status: troubled.then(|| serde_json::value::to_raw_value(&wire.status).ok()).flatten(),
            disruption,
            is_unreadable: false,
            progress,
            meta: Meta::default(),
        }
    }
}

/// Whether the finalizer may hold this pod. A StatefulSet replaces an executor only once that pod is gone, so a held one
/// would cost its job an executor for as long as Sparkwarden is down.
pub fn may_be_held(pod: &Meta) -> bool {
    pod.owner(Kind::StatefulSet).is_none() || Role::of(pod) != Some(Role::Executor)
}

/// The name of the ConfigMap that holds a pod's Spark configuration, as it is cached.
pub fn conf_map(spec: &Spec, role: Role) -> Option<Arc<str>> {
    spec.conf_map(role).map(|name| clip(name, 253).into())
}

pub fn spark_container<'s, 'a>(spec: &'s Spec<'a>, role: Role) -> Option<&'s Container<'a>> {
    let marked = |container: &&Container| container.env.marks(role);
    let named = |container: &&Container| *container.name == *role.default_container();
    let mut candidates = spec.containers.iter().filter(marked);
    match (candidates.next(), candidates.next()) {
        (Some(only), None) => Some(only),
        // Some injectors copy the environment into their sidecar. Guessing between the two could end a live job.
        (Some(_), Some(_)) => spec.containers.iter().filter(marked).find(named),
        (None, _) => spec.containers.iter().find(named),
    }
}

fn images(spec: &Spec) -> u64 {
    let mut hasher = DefaultHasher::new();
    spec.containers.iter().chain(&spec.init_containers).for_each(|container| container.image.hash(&mut hasher));
    hasher.finish()
}

fn unverified_user<'s>(spark: &'s Container) -> Option<&'s str> {
    spark.args.proxy_user.as_deref().or(spark.env.spark_user.as_deref()).filter(|user| !user.is_empty())
}

fn cpu_and_memory(amount: impl Fn(Resource) -> Quantity) -> CpuAndMemory {
    const MILLIBYTES_IN_MEBIBYTE: i128 = 1000 << 20;
    let millis = |resource| amount(resource).millis();
    let narrow = |amount: i128| i64::try_from(amount).unwrap_or(i64::MAX);
    CpuAndMemory {
        millicores: narrow(millis(Resource::Cpu)),
        mebibytes: narrow((millis(Resource::Memory) + MILLIBYTES_IN_MEBIBYTE - 1) / MILLIBYTES_IN_MEBIBYTE),
    }
}

#[cfg(test)]
mod tests;
