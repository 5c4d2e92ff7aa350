//! Who submitted an application: the last user to change its job. The webhook writes it into annotations. Pure.

use serde_json::{Map, Value, json};

use super::spec::authored_digest;
use crate::{api::keys, policy::Creator};

const STAMP: [&str; 3] = [keys::SUBMITTER, keys::SUBMITTER_GROUPS, keys::SUBMITTED_SPEC];
/// Groups past this are left out, which can only lose an exemption.
const GROUP_BYTES: usize = 32 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Submitter {
    pub user: String,
    pub groups: Vec<String>,
}

impl Submitter {
    pub fn unknown() -> Self {
        Self { user: keys::UNKNOWN_SUBMITTER.to_owned(), groups: Vec::new() }
    }

    /// `None` if the webhook missed the application, or the last change to it.
    pub fn of_application(application: &Value) -> Option<Self> {
        Self::of_spec(application, &authored_digest(&application["spec"]))
    }

    fn of_spec(application: &Value, digest: &str) -> Option<Self> {
        Self::of_object(application).filter(|_| application["metadata"]["annotations"][keys::SUBMITTED_SPEC] == digest)
    }

    /// Whom the annotations name. Anyone could have written them.
    pub fn of_object(object: &Value) -> Option<Self> {
        let annotation = |key: &str| object["metadata"]["annotations"][key].as_str();
        let groups = serde_json::from_str(annotation(keys::SUBMITTER_GROUPS)?).ok()?;
        Some(Self { user: annotation(keys::SUBMITTER)?.to_owned(), groups })
    }

    pub fn as_creator(&self) -> Creator<'_> {
        Creator { user: &self.user, groups: &self.groups }
    }

    pub fn annotate(&self, annotations: &mut Value) {
        annotations[keys::SUBMITTER] = json!(self.user);
        annotations[keys::SUBMITTER_GROUPS] = json!(json!(self.groups).to_string());
    }
}

/// All the annotations that `new` should have, unless it has them.
pub fn restamp(new: &Value, old: Option<&Value>, sender: Creator<'_>) -> Option<Value> {
    let digest = authored_digest(&new["spec"]);
    let submitter = match old.filter(|old| authored_digest(&old["spec"]) == digest) {
        Some(old) => Submitter::of_spec(old, &digest),
        None => {
            let mut bytes = 0;
            let groups = sender.groups.iter().take_while(|group| {
                bytes += group.len() + 3;
                bytes <= GROUP_BYTES
            });
            Some(Submitter { user: sender.user.to_owned(), groups: groups.cloned().collect() })
        }
    };
    let sent = new["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    let others = sent.iter().filter(|(key, _)| !STAMP.contains(&key.as_str()));
    let mut wanted = Value::Object(others.map(|(key, value)| (key.clone(), value.clone())).collect::<Map<_, _>>());
    if let Some(submitter) = submitter {
        submitter.annotate(&mut wanted);
        wanted[keys::SUBMITTED_SPEC] = json!(digest);
    }
    (wanted != Value::Object(sent)).then_some(wanted)
}
