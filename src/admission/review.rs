//! Reads an AdmissionReview and writes the answer. Pure.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, de};
use serde_json::{Value, json, value::RawValue};

use crate::{
    api::meta::{Meta, Object, Ref, nullable},
    policy::Creator,
    spark::{pod::Pod, role::Role},
    text::clip,
};

/// A write is at most 3 MiB, and a review can hold two objects.
pub const BODY_LIMIT: usize = 7 << 20;

pub struct Review<'a> {
    pub uid: String,
    /// The object's JSON.
    pub object: &'a str,
    /// On an update, the JSON that it replaces.
    pub old_object: Option<&'a str>,
    pub user: User,
    pub dry_run: bool,
    pub subject: Subject,
    /// We sent it ourselves, for a SparkApplication, and `user` is that application's submitter.
    pub on_behalf: bool,
}

pub enum Subject {
    Driver(Box<Pod>),
    Executor(Box<Pod>),
    ExecutorConfigMap(Box<Meta>),
    DriverConfigMap(Box<Meta>),
    Policy,
    Application(Box<Meta>),
    /// Well-formed, but nothing that we act on.
    Other,
}

impl Subject {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Driver(_) => "driver",
            Self::Executor(_) => "executor",
            Self::ExecutorConfigMap(_) => "configmap",
            Self::DriverConfigMap(_) => "settings",
            Self::Policy => "policy",
            Self::Application(_) => "application",
            Self::Other => "other",
        }
    }

    pub fn meta(&self) -> Option<&Meta> {
        match self {
            Self::Driver(pod) | Self::Executor(pod) => Some(&pod.meta),
            Self::ExecutorConfigMap(meta) | Self::DriverConfigMap(meta) | Self::Application(meta) => Some(meta),
            Self::Policy | Self::Other => None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    #[serde(deserialize_with = "nullable")]
    groups: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    extra: Extra,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extra {
    #[serde(rename = "authentication.kubernetes.io/pod-name", deserialize_with = "nullable")]
    pod_name: Vec<String>,
    #[serde(rename = "authentication.kubernetes.io/pod-uid", deserialize_with = "nullable")]
    pod_uid: Vec<String>,
}

impl User {
    pub fn new(username: String, groups: Vec<String>) -> Self {
        Self { username, groups, extra: Extra::default() }
    }

    pub fn as_creator(&self) -> Creator<'_> {
        Creator { user: &self.username, groups: &self.groups }
    }

    /// Whether this is what creates the pods of StatefulSets and Deployments.
    pub fn is_workload_controller(&self) -> bool {
        let account = self.username.strip_prefix("system:serviceaccount:kube-system:");
        matches!(account, Some("statefulset-controller" | "replicaset-controller"))
            || self.username == "system:kube-controller-manager"
    }

    /// The pod whose token made the request, if it is in `namespace`. An owner from another counts as absent to GC.
    pub fn pod_in(&self, namespace: &str) -> Option<Ref> {
        let (home, _) = self.username.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        match (&self.extra.pod_name[..], &self.extra.pod_uid[..]) {
            ([name], [uid]) if home == namespace && !name.is_empty() && !uid.is_empty() => {
                Some(Ref { name: name.clone(), uid: uid.as_str().into() })
            }
            _ => None,
        }
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    kind: String,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    kind: GroupKind,
    operation: String,
    #[serde(default, deserialize_with = "nullable")]
    namespace: String,
    #[serde(default, deserialize_with = "nullable")]
    user_info: User,
    #[serde(default, deserialize_with = "nullable")]
    dry_run: bool,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct GroupKind {
    #[serde(default)]
    group: String,
    kind: String,
}

impl<'a> Review<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, BadReview> {
        let bad = |problem: String| BadReview { uid: find_uid(body), code: 400, problem };
        let Envelope { kind, request } = serde_json::from_slice(body)
            .map_err(|error| bad(format!("not an AdmissionReview: {}", unquoted(&error))))?;
        if kind != "AdmissionReview" {
            return Err(bad(format!("the body is a {}, not an AdmissionReview", clip(&kind, 60))));
        }
        let object = || request.object.map(RawValue::get).ok_or_else(|| bad("the request has no object".into()));
        let unreadable = |error| bad(format!("the {} cannot be read: {}", request.kind.kind, unquoted(&error)));
        let namespace = || request.namespace.as_str().into();
        let meta = || {
            let metadata = serde_json::from_str::<Object>(object()?).map_err(unreadable)?.metadata;
            Ok(Box::new(Meta { namespace: namespace(), ..metadata }))
        };
        let subject = match (request.kind.group.as_str(), request.kind.kind.as_str()) {
            ("", "Pod" | "ConfigMap") if request.operation != "CREATE" => Subject::Other,
            ("", "Pod" | "ConfigMap") if request.namespace.is_empty() => {
                return Err(bad("the request has no namespace".into()));
            }
            ("", "Pod") => {
                let mut pod: Box<Pod> = serde_json::from_str(object()?).map_err(unreadable)?;
                pod.meta.namespace = namespace();
                match Role::claimed_by(&pod.meta) {
                    Some(Role::Driver) => Subject::Driver(pod),
                    Some(Role::Executor) => Subject::Executor(pod),
                    None => Subject::Other,
                }
            }
            ("", "ConfigMap") => {
                let meta = meta()?;
                if meta.name.starts_with("spark-drv-") && meta.name.ends_with("-conf-map") {
                    Subject::DriverConfigMap(meta)
                } else if Role::of(&meta) == Some(Role::Executor) {
                    Subject::ExecutorConfigMap(meta)
                } else {
                    Subject::Other
                }
            }
            ("sparkwarden.io", "SparkPolicy") if request.object.is_some() => Subject::Policy,
            ("sparkoperator.k8s.io", "SparkApplication") if request.object.is_some() => Subject::Application(meta()?),
            (_, other) => {
                let expected = "a Pod, a ConfigMap, a SparkPolicy or a SparkApplication";
                return Err(bad(format!("expected {expected}, not a {}", clip(other, 60))));
            }
        };
        Ok(Self {
            object: request.object.map_or("", RawValue::get),
            old_object: request.old_object.map(RawValue::get),
            uid: request.uid,
            user: request.user_info,
            dry_run: request.dry_run,
            subject,
            on_behalf: false,
        })
    }
}

/// serde quotes a value of the wrong type, and that could be a secret.
pub fn unquoted(error: &serde_json::Error) -> String {
    let words = error.to_string();
    match words.rsplit_once(", expected ") {
        Some((_, expected)) if error.is_data() => format!("expected {expected}"),
        _ => clip(&words, 200),
    }
}

pub struct BadReview {
    uid: Option<String>,
    code: u16,
    problem: String,
}

impl BadReview {
    /// `start` is as much of the body as was kept.
    pub fn too_large(start: &[u8]) -> Self {
        Self { uid: find_uid(start), code: 413, problem: format!("the review is larger than {} MiB", BODY_LIMIT >> 20) }
    }

    pub fn cut_short(start: &[u8]) -> Self {
        Self { uid: find_uid(start), code: 400, problem: "the body ended early".into() }
    }

    /// Mutation fails open: with a uid to answer to, the object is admitted unchanged and its sender is warned.
    pub fn answer(&self) -> Answer {
        tracing::warn!(problem = self.problem, "bad review");
        let status = json!({"code": self.code, "message": self.problem});
        match &self.uid {
            Some(uid) => Answer::new(
                json!({"uid": uid, "allowed": true, "status": status, "warnings": [format!("sparkwarden: {}", self.problem)]}),
            ),
            None => Answer { code: self.code, body: status.to_string() },
        }
    }
}

/// Reads `request.uid` from JSON that may break off, or go wrong, after it.
pub(super) fn find_uid(body: &[u8]) -> Option<String> {
    struct Seek<'s> {
        path: &'s [&'s str],
        found: &'s mut Option<String>,
    }
    impl<'de> de::DeserializeSeed<'de> for Seek<'_> {
        type Value = ();

        fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
            if !self.path.is_empty() {
                return deserializer.deserialize_map(self);
            }
            *self.found = Some(String::deserialize(deserializer)?);
            Err(de::Error::custom("no need to read on"))
        }
    }
    impl<'de> de::Visitor<'de> for Seek<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key::<String>()? {
                match self.path {
                    [next, path @ ..] if key == *next => return map.next_value_seed(Seek { path, found: self.found }),
                    _ => map.next_value::<de::IgnoredAny>()?,
                };
            }
            Ok(())
        }
    }
    let mut found = None;
    let _ = de::DeserializeSeed::deserialize(
        Seek { path: &["request", "uid"], found: &mut found },
        &mut serde_json::Deserializer::from_slice(body),
    );
    found
}

pub struct Answer {
    pub code: u16,
    pub body: String,
}

impl Answer {
    fn new(response: Value) -> Self {
        Self {
            code: 200,
            body: json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
                .to_string(),
        }
    }

    pub fn verdict(uid: &str, refusal: Option<String>, warnings: Vec<String>) -> Self {
        let mut response = json!({"uid": uid, "allowed": refusal.is_none()});
        if let Some(message) = refusal {
            response["status"] = json!({"code": 403, "reason": "Forbidden", "message": message});
        }
        if !warnings.is_empty() {
            response["warnings"] = json!(warnings);
        }
        Self::new(response)
    }

    /// A failed call, so that the webhook's `failurePolicy` decides.
    pub fn undecided(why: &str) -> Self {
        Self { code: 500, body: json!({"code": 500, "message": why}).to_string() }
    }

    pub fn patched(uid: &str, patch: &json_patch::Patch) -> Self {
        Self::new(match serde_json::to_vec(patch) {
            Ok(json) if !patch.is_empty() => {
                json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(json)})
            }
            _ => json!({"uid": uid, "allowed": true}),
        })
    }
}

#[cfg(test)]
mod tests;
