//! One run, as `list` shows it. Pure.

use serde::Serialize;

use crate::{
    api::{
        duration::HumanDuration,
        failure::Failure,
        keys,
        reason::Reason,
        run::{Phase, RunSpec, SparkRun, Usage},
        time::UnixSeconds,
    },
    cli::{find::label, outcome::brief_cause, output::relative},
    spark::pod::CpuAndMemory,
    text::clip,
};

pub const HEADINGS: [&str; 10] =
    ["NAMESPACE", "NAME", "PHASE", "TEAM", "USER", "CORES", "MEMORY", "DURATION", "AGE", "CAUSE"];

/// Serialized, this is `-o json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row<'a> {
    namespace: &'a str,
    name: &'a str,
    job: Option<&'a str>,
    app_name: Option<&'a str>,
    app_id: Option<&'a str>,
    launcher: &'a str,
    team: Option<&'a str>,
    submitter: &'a str,
    unverified_user: Option<&'a str>,
    phase: Option<Phase>,
    reason: Option<Reason>,
    message: Option<&'a str>,
    failure: Option<&'a Failure>,
    cores: Option<f64>,
    #[serde(rename = "memoryMiB")]
    memory_mib: Option<i64>,
    running_executors: i64,
    pub creation_time: UnixSeconds,
    start_time: Option<UnixSeconds>,
    finish_time: Option<UnixSeconds>,
    duration_seconds: Option<u64>,
    usage: Usage,
    #[serde(skip)]
    run: &'a SparkRun,
    #[serde(skip)]
    now: UnixSeconds,
}

/// The person, as far as that is known. Kyuubi and Livy submit every job with their own account.
pub fn user(spec: &RunSpec) -> &str {
    user_of(&spec.launcher, &spec.submitter, spec.unverified_user.as_deref())
}

pub fn user_of<'a>(launcher: &str, submitter: &'a str, unverified_user: Option<&'a str>) -> &'a str {
    let is_for_others = matches!(launcher, "kyuubi" | "livy") || submitter == keys::UNKNOWN_SUBMITTER;
    unverified_user
        .filter(|_| is_for_others)
        .unwrap_or(submitter.strip_prefix("system:serviceaccount:").unwrap_or(submitter))
}

impl<'a> Row<'a> {
    pub fn new(run: &'a SparkRun, team_label: &str, held: Option<CpuAndMemory>, now: UnixSeconds) -> Self {
        let (spec, status) = (&run.spec, run.status.as_ref());
        let (start_time, finish_time) = status.map_or((None, None), |status| (status.start_time, status.finish_time));
        Self {
            namespace: run.namespace(),
            name: run.name(),
            job: label(run, keys::JOB),
            app_name: spec.app_name.as_deref(),
            app_id: spec.app_id.as_deref(),
            launcher: &spec.launcher,
            team: label(run, team_label),
            submitter: &spec.submitter,
            unverified_user: spec.unverified_user.as_deref(),
            phase: status.and_then(|status| status.phase),
            reason: status.and_then(|status| status.reason),
            message: status.and_then(|status| status.message.as_deref()),
            failure: status.and_then(|status| status.failure.as_ref()),
            cores: held.map(|held| held.millicores as f64 / 1000.0),
            memory_mib: held.map(|held| held.mebibytes),
            running_executors: status.map_or(0, |status| status.executors.running),
            creation_time: run.created(),
            start_time,
            finish_time,
            duration_seconds: start_time.map(|start| finish_time.unwrap_or(now).seconds_since(start)),
            usage: status.map(|status| status.usage).unwrap_or_default(),
            run,
            now,
        }
    }

    /// In the order of `HEADINGS`. None is empty but the last, so that `awk` counts the columns right.
    pub fn cells(&self) -> [String; 10] {
        let or_dash = |text: Option<String>| text.filter(|text| !text.is_empty()).unwrap_or_else(|| "-".to_owned());
        let age = relative(self.creation_time.min(self.now), self.now);
        [
            self.namespace.to_owned(),
            self.name.to_owned(),
            or_dash(self.phase.map(|phase| phase.to_string())),
            or_dash(self.team.map(Into::into)),
            or_dash(Some(clip(user(&self.run.spec), 48))),
            or_dash(self.cores.map(|cores| cores.to_string())),
            or_dash(self.memory_mib.map(memory)),
            or_dash(self.duration_seconds.map(|seconds| HumanDuration::from_secs(seconds).to_string())),
            age.trim_end_matches(" ago").to_owned(),
            self.run.status.as_ref().map(brief_cause).unwrap_or_default(),
        ]
    }
}

fn memory(mebibytes: i64) -> String {
    match mebibytes {
        ..1024 => format!("{mebibytes}Mi"),
        _ => format!("{}Gi", (mebibytes as f64 / 102.4).round() / 10.0),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::at;

    #[test]
    fn a_live_run_has_a_duration_so_far_and_a_gateways_run_has_its_user() {
        let cells = |launcher: &str, finish: Option<UnixSeconds>, held| {
            let run = serde_json::from_value(json!({
                "metadata": {"namespace": "etl", "name": "a", "creationTimestamp": at(0), "labels": {"squad": "ads"}},
                "spec": {"launcher": launcher, "submitter": "system:serviceaccount:etl:spark", "unverifiedUser": "a\u{1b}b"},
                "status": {"phase": "Running", "startTime": at(10), "finishTime": finish},
            }));
            Row::new(&run.unwrap(), "squad", held, at(200)).cells().join("|")
        };
        let held = CpuAndMemory { millicores: 2500, mebibytes: 1433 };
        assert_eq!(cells("spark-submit", None, Some(held)), "etl|a|Running|ads|etl:spark|2.5|1.4Gi|3m10s|3m|");
        assert_eq!(cells("kyuubi", Some(at(15)), None), "etl|a|Running|ads|a b|-|-|5s|3m|");
    }
}
