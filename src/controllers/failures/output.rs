//! What a failed driver left behind, and the failure that follows from it. Pure.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{
        failure::Failure,
        meta::{Meta, Uid},
        reason::Reason,
        run::RunStatus,
    },
    settings::FailureDetail,
    spark::{
        diagnosis::{Evidence, diagnose},
        pod::spark_container,
        role::Role,
        wire::WirePod,
    },
};

const EXIT_EXCEPTION: &str = "spark.exit-exception";

/// The driver's own words. They can hold its data and secrets, so no cache has them, and this type has no `Debug`.
#[derive(Default)]
pub struct Output {
    exit_exception: Option<String>,
    termination_message: Option<String>,
    pub(super) log: Option<String>,
}

/// A driver that has ended, as far as its pod tells.
pub struct EndedDriver {
    pub meta: Meta,
    /// The container that failed, if one did: Spark's, or an init container that kept Spark's from starting.
    pub container: Option<String>,
    pub spark_container: Option<String>,
    pub output: Output,
}

impl EndedDriver {
    /// `None` if the pod cannot be read, or is a later one of the driver's name.
    pub fn read(stored: &Value, driver: &Uid) -> Option<Self> {
        let pod = WirePod::deserialize(stored).ok().filter(|pod| pod.metadata.uid == *driver)?;
        let spark = spark_container(&pod.spec, Role::Driver);
        let mut candidates = spark.into_iter().chain(&pod.spec.init_containers).chain(&pod.spec.containers);
        let failed =
            candidates.find(|it| pod.status.of(it).and_then(|it| it.exit()).is_some_and(|it| it.exit_code != 0));
        let container = failed.map(|container| container.name.to_string());
        let lists = ["containerStatuses", "initContainerStatuses"].map(|list| stored["status"][list].as_array());
        let status = lists.into_iter().flatten().flatten().find(|it| it["name"].as_str() == container.as_deref());
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let output = Output {
            exit_exception: text(&stored["metadata"]["annotations"][EXIT_EXCEPTION]),
            termination_message: status.and_then(|status| text(&status["state"]["terminated"]["message"])),
            log: None,
        };
        let spark_container = spark.map(|container| container.name.to_string());
        Some(Self { meta: pod.metadata, container, spark_container, output })
    }
}

/// `status` is that of a failed run which has no failure yet.
pub fn failure_of(status: &RunStatus, output: &Output, detail: FailureDetail) -> Failure {
    let failure = diagnose(&Evidence {
        exit_exception: output.exit_exception.as_deref(),
        log: output.log.as_deref(),
        termination_message: output.termination_message.as_deref(),
        cause: &status.reason.unwrap_or(Reason::Error).because(status.message.as_deref().unwrap_or_default()),
        exit_code: status.driver.as_ref().and_then(|driver| driver.exit_code),
        executor_failures: &status.executor_failures,
    });
    Failure { message: failure.message.filter(|_| detail == FailureDetail::Message), ..failure }
}
