//! The little that Sparkwarden keeps of an object's metadata.

use std::{borrow::Cow, fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{keys, time::UnixSeconds};

mod labels;

pub use labels::{LabelMap, Labels};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Uid(Arc<str>);

impl Uid {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Uid {
    fn from(uid: &str) -> Self {
        Self(uid.into())
    }
}

/// The kinds of object that Sparkwarden reads, creates or deletes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Kind {
    Pod,
    ConfigMap,
    Service,
    PersistentVolumeClaim,
    ResourceQuota,
    LimitRange,
    Namespace,
    Node,
    Event,
    StatefulSet,
    ReplicaSet,
    Deployment,
    SparkRun,
    SparkPolicy,
    SparkApplication,
    ScheduledSparkApplication,
    SparkConnect,
    PodDisruptionBudget,
    /// That of scheduler-plugins.
    PodGroup,
    #[serde(rename = "PodGroup")]
    VolcanoPodGroup,
    NetworkPolicy,
    Ingress,
    CustomResourceDefinition,
    Lease,
}

impl Kind {
    /// The kind's apiVersion, and the name of its resource.
    fn resource(self) -> (&'static str, &'static str) {
        match self {
            Self::Pod => ("v1", "pods"),
            Self::ConfigMap => ("v1", "configmaps"),
            Self::Service => ("v1", "services"),
            Self::PersistentVolumeClaim => ("v1", "persistentvolumeclaims"),
            Self::ResourceQuota => ("v1", "resourcequotas"),
            Self::LimitRange => ("v1", "limitranges"),
            Self::Namespace => ("v1", "namespaces"),
            Self::Node => ("v1", "nodes"),
            Self::Event => ("v1", "events"),
            Self::StatefulSet => ("apps/v1", "statefulsets"),
            Self::ReplicaSet => ("apps/v1", "replicasets"),
            Self::Deployment => ("apps/v1", "deployments"),
            Self::SparkRun => ("sparkwarden.io/v1alpha1", "sparkruns"),
            Self::SparkPolicy => ("sparkwarden.io/v1alpha1", "sparkpolicies"),
            Self::SparkApplication => ("sparkoperator.k8s.io/v1beta2", "sparkapplications"),
            Self::ScheduledSparkApplication => ("sparkoperator.k8s.io/v1beta2", "scheduledsparkapplications"),
            Self::SparkConnect => ("sparkoperator.k8s.io/v1alpha1", "sparkconnects"),
            Self::PodDisruptionBudget => ("policy/v1", "poddisruptionbudgets"),
            Self::PodGroup => ("scheduling.x-k8s.io/v1alpha1", "podgroups"),
            Self::VolcanoPodGroup => ("scheduling.volcano.sh/v1beta1", "podgroups"),
            Self::NetworkPolicy => ("networking.k8s.io/v1", "networkpolicies"),
            Self::Ingress => ("networking.k8s.io/v1", "ingresses"),
            Self::CustomResourceDefinition => ("apiextensions.k8s.io/v1", "customresourcedefinitions"),
            Self::Lease => ("coordination.k8s.io/v1", "leases"),
        }
    }

    pub fn api_version(self) -> &'static str {
        self.resource().0
    }

    pub fn plural(self) -> &'static str {
        self.resource().1
    }

    fn of_owner(api_version: &str, kind: &str) -> Option<Self> {
        match (api_version.split_once('/').map_or("", |(group, _)| group), kind) {
            ("", "Pod") => Some(Self::Pod),
            ("apps", "StatefulSet") => Some(Self::StatefulSet),
            ("apps", "ReplicaSet") => Some(Self::ReplicaSet),
            ("apps", "Deployment") => Some(Self::Deployment),
            ("sparkwarden.io", "SparkRun") => Some(Self::SparkRun),
            ("sparkoperator.k8s.io", "SparkApplication") => Some(Self::SparkApplication),
            ("sparkoperator.k8s.io", "ScheduledSparkApplication") => Some(Self::ScheduledSparkApplication),
            ("sparkoperator.k8s.io", "SparkConnect") => Some(Self::SparkConnect),
            _ => None,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One object in a known namespace. Names are used again; the uid tells the objects apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Ref {
    /// The object's name.
    pub name: String,
    /// The object's uid.
    pub uid: Uid,
}

impl Ref {
    /// Never `controller`, which lets a drain evict a bare driver, nor `blockOwnerDeletion`, which tenants may not set.
    pub fn as_owner(&self, kind: Kind) -> serde_json::Value {
        serde_json::json!({"apiVersion": kind.api_version(), "kind": kind, "name": self.name, "uid": self.uid})
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// `None` for a kind that Sparkwarden does not follow, such as a Job.
    pub kind: Option<Kind>,
    pub object: Ref,
    pub controller: bool,
}

impl Owner {
    pub fn is_run(&self) -> bool {
        self.kind == Some(Kind::SparkRun)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deletion {
    pub timestamp: UnixSeconds,
    pub grace_seconds: i64,
}

impl Deletion {
    /// The API server adds the grace period to the time in 64-bit nanoseconds, which wrap around past 292 years.
    fn stored(timestamp: UnixSeconds, grace_seconds: i64) -> Self {
        const NANOSECONDS: i64 = 1_000_000_000;
        let added = grace_seconds.wrapping_mul(NANOSECONDS).div_euclid(NANOSECONDS);
        let grace_seconds = if added == grace_seconds { added } else { i64::MAX / NANOSECONDS };
        Self { timestamp: UnixSeconds(timestamp.0 - added + grace_seconds), grace_seconds }
    }

    /// When the delete was asked for; once the grace period has been cut to nothing, when that happened.
    pub fn requested(self) -> UnixSeconds {
        UnixSeconds(self.timestamp.0.saturating_sub(self.grace_seconds))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub uid: Uid,
    /// The resourceVersion, which within one kind only grows.
    pub version: u64,
    pub generation: Option<i64>,
    pub created: UnixSeconds,
    pub deletion: Option<Deletion>,
    pub labels: Labels,
    pub owners: Arc<[Owner]>,
    /// Carries Sparkwarden's finalizer.
    pub has_finalizer: bool,
    pub has_any_finalizer: bool,
    /// The size of all annotations, if there are any.
    pub annotation_bytes: Option<usize>,
    pub submitter: Option<Arc<str>>,
    pub keep: Option<Box<str>>,
    /// The annotation `KILL` names this very object.
    pub is_killed: bool,
    /// A kubelet's mirror pod or a YuniKorn placeholder: it may have Spark's labels, but Spark does not run in it.
    pub is_placeholder: bool,
    /// It asks YuniKorn for a gang, so it may own placeholders.
    pub has_task_groups: bool,
}

pub const PLACEHOLDER_ANNOTATIONS: [&str; 3] =
    ["kubernetes.io/config.mirror", "internal.yunikorn.apache.org/placeholder", "yunikorn.apache.org/placeholder"];

/// Drops `own` for a handle on `other`, if they are equal.
pub fn share<T: Clone + PartialEq>(own: &mut T, other: &T) {
    if own == other {
        own.clone_from(other);
    }
}

impl Meta {
    /// Keeps one copy of what the two have in common.
    pub fn share_with(&mut self, other: &Self) {
        share(&mut self.uid, &other.uid);
        share(&mut self.labels.lines, &other.labels.lines);
        share(&mut self.owners, &other.owners);
        share(&mut self.submitter, &other.submitter);
    }

    pub fn reference(&self) -> Ref {
        Ref { name: self.name.to_string(), uid: self.uid.clone() }
    }

    pub fn run_label(&self) -> Option<&str> {
        self.labels.get(keys::RUN)
    }

    pub fn is_owned_by(&self, uid: &Uid) -> bool {
        self.owners.iter().any(|owner| owner.object.uid == *uid)
    }

    pub fn run_owners(&self) -> impl Iterator<Item = &Ref> {
        self.owners.iter().filter(|owner| owner.is_run()).map(|owner| &owner.object)
    }

    /// Whether anything other than a `SparkRun` owns it.
    pub fn has_other_owner(&self) -> bool {
        self.owners.iter().any(|owner| !owner.is_run())
    }

    /// The owner of that kind; of several, the controller.
    pub fn owner(&self, kind: Kind) -> Option<&Ref> {
        let of_kind = self.owners.iter().filter(|owner| owner.kind == Some(kind));
        of_kind.min_by_key(|owner| !owner.controller).map(|owner| &owner.object)
    }
}

/// A string that borrows from the input where it can, and reads `null` as empty.
#[derive(Default)]
pub struct Text<'a>(Cow<'a, str>);

impl std::ops::Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Cannot be `null`. A map's key must be read as this, or the path in an error would lack the key.
#[derive(Deserialize)]
#[serde(transparent)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::<Borrowed>::deserialize(deserializer)?.map_or_else(Self::default, |text| Self(text.0)))
    }
}

/// Reads `null` as the default, as the API server does.
pub fn nullable<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Labels or annotations, borrowed from the input.
#[derive(Default)]
pub struct Pairs<'a>(Vec<(Text<'a>, Text<'a>)>);

impl Pairs<'_> {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| **name == *key).map(|(_, value)| &**value)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Pairs<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Pairs<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map of strings")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let entries = std::iter::from_fn(|| map.next_entry().transpose());
                let pairs = entries.map(|entry| entry.map(|(Borrowed(key), value)| (Text(key), value)));
                pairs.collect::<Result<_, _>>().map(Pairs)
            }
        }
        deserializer.deserialize_map(Visitor)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct WireMeta<'a> {
    namespace: Text<'a>,
    name: Text<'a>,
    uid: Text<'a>,
    resource_version: Text<'a>,
    generation: Option<i64>,
    creation_timestamp: Option<UnixSeconds>,
    deletion_timestamp: Option<UnixSeconds>,
    deletion_grace_period_seconds: Option<i64>,
    #[serde(deserialize_with = "nullable")]
    labels: Pairs<'a>,
    #[serde(deserialize_with = "nullable")]
    annotations: Pairs<'a>,
    #[serde(deserialize_with = "nullable")]
    finalizers: Vec<Text<'a>>,
    #[serde(deserialize_with = "nullable")]
    owner_references: Vec<WireOwner<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct WireOwner<'a> {
    api_version: Text<'a>,
    kind: Text<'a>,
    name: Text<'a>,
    uid: Text<'a>,
    controller: Option<bool>,
}

impl<'de> Deserialize<'de> for Meta {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wire = WireMeta::deserialize(deserializer)?;
        let annotations = &wire.annotations.0;
        let annotation = |key: &str| wire.annotations.get(key);
        let owner = |owner: &WireOwner| Owner {
            kind: Kind::of_owner(&owner.api_version, &owner.kind),
            object: Ref { name: owner.name.to_string(), uid: Uid::from(&*owner.uid) },
            controller: owner.controller == Some(true),
        };
        let grace_seconds = wire.deletion_grace_period_seconds.unwrap_or(0);
        Ok(Self {
            namespace: (*wire.namespace).into(),
            name: (*wire.name).into(),
            uid: Uid::from(&*wire.uid),
            version: wire.resource_version.parse().unwrap_or(0),
            generation: wire.generation,
            created: wire.creation_timestamp.unwrap_or_default(),
            deletion: wire.deletion_timestamp.map(|timestamp| Deletion::stored(timestamp, grace_seconds)),
            labels: Labels::new(wire.labels.0.iter().map(|(key, value)| (&**key, &**value))),
            owners: wire.owner_references.iter().map(owner).collect(),
            has_finalizer: wire.finalizers.iter().any(|finalizer| **finalizer == *keys::FINALIZER),
            has_any_finalizer: !wire.finalizers.is_empty(),
            annotation_bytes: annotations.iter().map(|(key, value)| key.len() + value.len()).reduce(|a, b| a + b),
            submitter: annotation(keys::SUBMITTER).map(Into::into),
            keep: annotation(keys::KEEP).map(|keep| crate::text::clip(keep, 40).into()),
            is_killed: !wire.uid.is_empty() && annotation(keys::KILL) == Some(&*wire.uid),
            has_task_groups: annotation("yunikorn.apache.org/task-groups").is_some(),
            is_placeholder: PLACEHOLDER_ANNOTATIONS
                .iter()
                .any(|key| annotation(key).is_some_and(|value| value != "false")),
        })
    }
}

/// Any object, of which only the metadata is read.
#[derive(Clone, Debug, Deserialize)]
pub struct Object {
    pub metadata: Meta,
}
