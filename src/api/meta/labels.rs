//! An object's labels.

use std::collections::BTreeMap;

pub type LabelMap = BTreeMap<String, String>;

/// Labels as `key=value` lines in one allocation: a map for each of 30,000 pods would be most of our memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Box<str>);

impl Labels {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split('\n').filter_map(|line| line.split_once('='))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split('\n').find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn to_map(&self) -> LabelMap {
        self.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// Admission sees labels before they are validated; ones that cannot be stored must not pose as others.
    pub fn new<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Self {
        let mut lines = String::with_capacity(pairs.clone().map(|(key, value)| key.len() + value.len() + 2).sum());
        let has = |text: &str, byte: u8| text.bytes().fold(false, |found, other| found | (other == byte));
        for (key, value) in pairs.filter(|(key, value)| !has(key, b'=') && !has(key, b'\n') && !has(value, b'\n')) {
            lines.extend([key, "=", value, "\n"]);
        }
        Self(lines.into())
    }
}
