//! An object's labels.

use std::{collections::BTreeMap, sync::Arc};

pub type LabelMap = BTreeMap<String, String>;

/// The one label in which the executors of a run differ.
const EXECUTOR_ID: &str = "spark-exec-id";

/// Labels as `key=value` lines: a map for each of 30,000 pods would be most of our memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    pub(super) lines: Arc<str>,
    executor_id: Option<Box<str>>,
}

impl Labels {
    /// Admission sees labels before they are validated; ones that cannot be stored must not pose as others.
    pub fn new<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Self {
        let mut lines = String::with_capacity(pairs.clone().map(|(key, value)| key.len() + value.len() + 2).sum());
        let mut executor_id = None;
        let has = |text: &str, byte: u8| text.bytes().fold(false, |found, other| found | (other == byte));
        for (key, value) in pairs.filter(|(key, value)| !has(key, b'=') && !has(key, b'\n') && !has(value, b'\n')) {
            match key {
                EXECUTOR_ID => executor_id = Some(value.into()),
                _ => lines.extend([key, "=", value, "\n"]),
            }
        }
        Self { lines: lines.into(), executor_id }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let lines = self.lines.split('\n').filter_map(|line| line.split_once('='));
        lines.chain(self.executor_id.as_deref().map(|id| (EXECUTOR_ID, id)))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        match key {
            EXECUTOR_ID => self.executor_id.as_deref(),
            _ => self.lines.split('\n').find_map(|line| line.strip_prefix(key)?.strip_prefix('=')),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn to_map(&self) -> LabelMap {
        self.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_read_back_as_given_but_for_those_that_could_pose_as_others() {
        let given = [("a", "1"), (EXECUTOR_ID, "7"), ("b", ""), ("c=d", "2"), ("e", "3\nf=4")];
        let labels = Labels::new(given.into_iter());
        assert_eq!(Vec::from_iter(labels.iter()), [("a", "1"), ("b", ""), (EXECUTOR_ID, "7")]);
        assert_eq!(
            ["a", EXECUTOR_ID, "b", "c", "f"].map(|key| labels.get(key)),
            [Some("1"), Some("7"), Some(""), None, None]
        );
    }
}
