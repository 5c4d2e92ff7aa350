//! Judges a SparkApplication as the driver, the settings and the executors that it becomes. Pure.

use serde_json::Value;

use super::manifest::{Attempt, Faults, Objects, Options, build};
use crate::{
    api::moment::Moment,
    policy::{Context, Pod, PodRole, PolicySet, Subject, Verdict},
    spark::sizing::has_executors,
};

/// The objects of an attempt that will never be made.
pub fn trial(application: &Value, options: &Options) -> Result<Objects, Faults> {
    build(application, &Attempt { submission_id: "00000000-0000-8000-8000-000000000000", time: Moment(0) }, options)
}

/// Fails if one of the pods cannot be read, and so would be refused by the API server too.
pub fn verdict(objects: &Objects, policies: &PolicySet, context: &Context<'_>) -> Result<Verdict, String> {
    let read = |role: &str, pod: &Value| {
        serde_path_to_error::deserialize::<_, Pod>(pod)
            .map_err(|error| format!("spec.{role}: the pod would have an invalid {}", error.path()))
    };
    let (driver, executor) = (read("driver", &objects.driver)?, read("executor", &objects.executor_template)?);
    let template = has_executors(&objects.conf).then_some(Subject::Template(&executor, PodRole::Executor));
    let mut verdict = Verdict::default();
    for subject in [Subject::Pod(&driver, PodRole::Driver), Subject::Conf(&objects.conf)].into_iter().chain(template) {
        verdict.violations.extend(policies.judge(subject, context).violations);
    }
    Ok(verdict)
}
