//! Judges a SparkApplication as the driver, the settings and the executors that it becomes. Pure.

use serde_json::Value;

use super::manifest::{Attempt, Faults, Objects, Options, build};
use crate::{
    api::moment::Moment,
    policy::{Context, Pod, PodRole, PolicySet, Subject, Verdict},
    spark::sizing::{Conf, has_executors},
};

/// The objects of an attempt that will never be made.
pub fn trial(application: &Value, options: &Options) -> Result<Objects, Faults> {
    build(application, &Attempt { submission_id: "00000000-0000-8000-8000-000000000000", time: Moment(0) }, options)
}

pub struct Pods<'a> {
    driver: Pod,
    executor: Pod,
    conf: &'a Conf,
}

impl<'a> Pods<'a> {
    /// Fails if one cannot be read, and so would be refused by the API server too.
    pub fn of(objects: &'a Objects) -> Result<Self, String> {
        let read = |role: &str, pod: &Value| {
            serde_path_to_error::deserialize(pod)
                .map_err(|error| format!("the {role} would have an invalid {}", error.path()))
        };
        Ok(Self {
            driver: read("driver", &objects.driver)?,
            executor: read("executor", &objects.executor_template)?,
            conf: &objects.conf,
        })
    }

    pub fn subjects(&self) -> Vec<Subject<'_>> {
        let template = has_executors(self.conf).then_some(Subject::Template(&self.executor, PodRole::Executor));
        [Subject::Pod(&self.driver, PodRole::Driver), Subject::Conf(self.conf)].into_iter().chain(template).collect()
    }
}

pub fn verdict(objects: &Objects, policies: &PolicySet, context: &Context<'_>) -> Result<Verdict, String> {
    let pods = Pods::of(objects)?;
    Ok(Verdict {
        violations: pods
            .subjects()
            .into_iter()
            .flat_map(|subject| policies.judge(subject, context).violations)
            .collect(),
    })
}
