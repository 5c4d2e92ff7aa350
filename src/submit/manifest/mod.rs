//! From a `SparkApplication` to the objects that `spark-submit` would create. Pure.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::{meta::Kind, moment::Moment};

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {}

pub struct Attempt<'a> {
    pub submission_id: &'a str,
    pub time: Moment,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Faults(String);

pub struct Objects {
    pub app_id: String,
    pub driver: Value,
    pub dependents: Vec<(Kind, Value)>,
    pub ui: Option<Ui>,
    pub conf: BTreeMap<String, String>,
    pub executor_template: Value,
    pub warnings: Vec<String>,
}

pub struct Ui {
    pub service: Value,
    pub port: i32,
    pub ingress: Option<(Value, String)>,
}

pub fn with_defaults(spec: &Value) -> Value {
    spec.clone()
}

pub fn build(_application: &Value, _attempt: &Attempt, _options: &Options) -> Result<Objects, Faults> {
    unimplemented!()
}
