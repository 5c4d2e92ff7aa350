//! What the webhook adds to an object, as explicit operations on its metadata. Pure.
//!
//! A patch that does not apply rejects the pod even under `failurePolicy: Ignore`, and a diff against a typed pod would
//! drop the fields that we do not know.

use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::{Value, json};

use crate::api::{
    keys,
    meta::{Kind, LabelMap, Meta, Ref},
};

/// The API server refuses an object whose annotations add up to more.
const ANNOTATION_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Default)]
pub struct Marks {
    pub labels: LabelMap,
    pub submitter: Option<String>,
    pub hold: bool,
    /// Given only to an object that would otherwise have none: GC waits for all owners.
    pub owner: Option<(Kind, Ref)>,
}

impl Marks {
    /// `meta` has Spark's role label, so its labels exist.
    pub fn patch(&self, meta: &Meta) -> Patch {
        let path = |tokens: &[&str]| PointerBuf::from_tokens(["metadata"].iter().chain(tokens).copied());
        let add = |tokens: &[&str], value: Value| PatchOperation::Add(AddOperation { path: path(tokens), value });
        let remove = |tokens: &[&str]| PatchOperation::Remove(RemoveOperation { path: path(tokens) });

        let mut operations: Vec<_> =
            self.labels.iter().map(|(key, value)| add(&["labels", key], json!(value))).collect();
        if !self.labels.contains_key(keys::RUN) && meta.run_label().is_some() {
            operations.push(remove(&["labels", keys::RUN]));
        }
        let fits =
            |name: &&str| meta.annotation_bytes.unwrap_or(0) + keys::SUBMITTER.len() + name.len() <= ANNOTATION_BYTES;
        match (self.submitter.as_deref().filter(fits), meta.annotation_bytes) {
            (Some(name), Some(_)) => operations.push(add(&["annotations", keys::SUBMITTER], json!(name))),
            (Some(name), None) => operations.push(add(&["annotations"], json!({keys::SUBMITTER: name}))),
            (None, _) if meta.submitter.is_some() => operations.push(remove(&["annotations", keys::SUBMITTER])),
            (None, _) => {}
        }
        if self.hold && !meta.held {
            operations.push(match meta.has_finalizers {
                true => add(&["finalizers", "-"], json!(keys::FINALIZER)),
                false => add(&["finalizers"], json!([keys::FINALIZER])),
            });
        }
        // A run among the owners came with a copied manifest, and would take this pod along when it goes.
        match self.owner.as_ref().filter(|_| !meta.has_other_owner()) {
            Some((kind, owner)) => operations.push(add(&["ownerReferences"], json!([owner.as_owner(*kind)]))),
            None => {
                let copied = meta.owners.iter().enumerate().rev().filter(|(_, owner)| owner.is_run());
                operations.extend(copied.map(|(index, _)| remove(&["ownerReferences", &index.to_string()])));
            }
        }
        Patch(operations)
    }
}

#[cfg(test)]
mod tests;
