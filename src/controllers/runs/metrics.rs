//! The metrics of runs, their executors and their usage.

mod tenants;
mod usage;
mod waits;

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    histogram::{Histogram, exponential_buckets},
};

use super::{
    bookkeeping::Bookkeeping,
    plan::{ExecutorEnd, Plan},
};
use crate::{
    api::{
        meta::Kind,
        reason::Reason,
        run::{Phase, RunStatus, SparkRun},
        time::UnixSeconds,
    },
    index::Index,
    settings::Settings,
    telemetry::metrics::{Counters, Labels, MetricSet, Tenants},
};

type Outcome = (Phase, Option<Reason>);

/// How any pod can fail.
const POD_FAILURES: [Reason; 6] =
    [Reason::Error, Reason::OomKilled, Reason::Evicted, Reason::Preempted, Reason::NodeLost, Reason::DeadlineExceeded];

/// The ways in which a run ends. Their series exist before their first event.
fn final_outcomes() -> impl Iterator<Item = Outcome> {
    let reasons: [(Phase, &[Reason]); 4] = [
        (Phase::Failed, &POD_FAILURES),
        (Phase::Failed, &[Reason::PendingTimeout, Reason::QueueTimeout, Reason::DriverLost]),
        (Phase::Killed, &[Reason::Deleted, Reason::KillRequested, Reason::Refused]),
        (Phase::Ended, &[Reason::Stopped, Reason::HostGone, Reason::DriverGone]),
    ];
    let others = reasons.into_iter().flat_map(|(phase, reasons)| reasons.iter().map(move |it| (phase, Some(*it))));
    others.chain([(Phase::Succeeded, None)])
}

fn newly_final(before: Option<&RunStatus>, after: &RunStatus) -> Option<Outcome> {
    let phase = after.phase.filter(|phase| phase.is_final() && !before.is_some_and(RunStatus::is_final))?;
    Some((phase, after.reason))
}

/// The state of the index at one moment. Only the leader reports one.
#[derive(Default)]
pub struct Census {
    runs: BTreeMap<Outcome, usize>,
    live_runs: Vec<Arc<SparkRun>>,
    finalizers_waiting: usize,
    oldest_finalizer_wait_seconds: u64,
}

impl Census {
    pub fn of(index: &Index, books: &Bookkeeping, now: UnixSeconds) -> Self {
        let mut census = Self { live_runs: index.live_runs().collect(), ..Self::default() };
        index.run_counts().for_each(|(outcome, count)| *census.runs.entry(outcome).or_default() += count);
        let ended = index.all_pods().filter(|pod| !pod.gone && !pod.is_live()).map(|pod| &pod.pod);
        for pod in ended.filter(|pod| pod.meta.has_finalizer && !books.is_released(&pod.meta.uid)) {
            let since = pod.exit().map(|exit| exit.time).or(pod.meta.deletion.map(|deletion| deletion.timestamp));
            let waited = now.seconds_since(since.unwrap_or(now));
            census.finalizers_waiting += 1;
            census.oldest_finalizer_wait_seconds = census.oldest_finalizer_wait_seconds.max(waited);
        }
        census
    }

    fn oldest_pending_seconds(&self, now: UnixSeconds) -> u64 {
        let is_pending = |status: &RunStatus| status.phase == Some(Phase::Pending);
        let pending = self.live_runs.iter().filter(|run| run.status.as_ref().is_some_and(is_pending));
        let since = pending.filter(|run| !run.is_queued()).map(|run| run.left_queue_at().unwrap_or(run.created()));
        since.map(|since| now.seconds_since(since)).max().unwrap_or(0)
    }
}

pub struct Metrics {
    set: MetricSet,
    runs_finished: Counters,
    time_to_start: Histogram,
    executor_ends: Counters,
    repairs: Counters,
    pub usage: Mutex<usage::UsageCounters>,
    tenants: Mutex<Tenants<tenants::Figures>>,
}

fn outcome_labels((phase, reason): Outcome) -> Labels {
    vec![("phase", phase.to_string()), ("reason", reason.map(|reason| reason.to_string()).unwrap_or_default())]
}

impl Metrics {
    pub fn new(settings: &Settings) -> Self {
        let mut set = MetricSet::new();
        let labels = settings.run_metric_labels.clone().unwrap_or_default();
        let metrics = Self {
            runs_finished: set.add("runs_finished", "Runs that reached a final phase", Family::default()),
            time_to_start: set.add(
                "time_to_start_seconds",
                "From a driver's creation, or its leaving the queue, to the start of Spark's container",
                Histogram::new(exponential_buckets(1.0, 2.0, 14)),
            ),
            executor_ends: set.add("executor_ends", "Executors that ended", Family::default()),
            repairs: set.add(
                "repairs",
                "Objects given labels, an owner or a finalizer after admission",
                Family::default(),
            ),
            usage: Mutex::new(usage::UsageCounters::new(settings.node_class_label.is_some())),
            tenants: Mutex::new(Tenants::new(&labels, settings.max_metric_label_sets.into())),
            set,
        };
        final_outcomes().for_each(|outcome| drop(metrics.runs_finished.get_or_create(&outcome_labels(outcome))));
        let ends =
            POD_FAILURES.map(ExecutorEnd::Failed).into_iter().chain([ExecutorEnd::Succeeded, ExecutorEnd::Removed]);
        ends.for_each(|end| drop(metrics.executor_ends(&end)));
        [Kind::Pod, Kind::ConfigMap].into_iter().for_each(|kind| drop(metrics.repairs(kind)));
        metrics
    }

    fn executor_ends(&self, end: &ExecutorEnd) -> Counter {
        let (outcome, reason) = match end {
            ExecutorEnd::Succeeded => ("succeeded", String::new()),
            ExecutorEnd::Removed => ("removed", String::new()),
            ExecutorEnd::Failed(reason) => ("failed", reason.to_string()),
        };
        self.executor_ends.get_or_create_owned(&vec![("outcome", outcome.to_owned()), ("reason", reason)])
    }

    fn repairs(&self, kind: Kind) -> Counter {
        self.repairs.get_or_create_owned(&vec![("kind", kind.to_string())])
    }

    /// Counts what a stored plan changed. `run` is as it was before.
    pub fn status_stored(&self, run: &SparkRun, after: &RunStatus, plan: &Plan) {
        self.count_outcome_and_usage(run, after);
        if let Some(span) = plan.time_to_start {
            self.time_to_start.observe(span.get().as_secs_f64());
        }
        for end in &plan.executor_ends {
            self.executor_ends(end).inc();
        }
    }

    /// Counts what the run's `finished` line has, and its record never will.
    pub fn run_deleted(&self, run: &SparkRun, last: &RunStatus) {
        // The series of a deleted namespace must not come back for an expired record.
        if run.status.as_ref().is_some_and(|stored| (stored.phase, &stored.ledger) != (last.phase, &last.ledger)) {
            self.count_outcome_and_usage(run, last);
        }
    }

    fn count_outcome_and_usage(&self, run: &SparkRun, after: &RunStatus) {
        let before = run.status.as_ref();
        if let Some(outcome) = newly_final(before, after) {
            self.runs_finished.get_or_create(&outcome_labels(outcome)).inc();
        }
        // A finished run may be a summary, which has no labels. It has nothing left to count, either.
        if !run.is_final() {
            let labels = run.metadata.labels.as_ref();
            self.tenants.lock().of(run.namespace(), labels, UnixSeconds::now()).count(before, after);
        }
        self.usage.lock().count(run.namespace(), before, after);
    }

    pub fn repaired(&self, kind: Kind) {
        self.repairs(kind).inc();
    }

    pub fn retain_namespaces(&self, exists: impl Fn(&str) -> bool) {
        self.usage.lock().retain_namespaces(&exists);
        self.tenants.lock().retain_namespaces(exists);
    }

    pub fn write(&self, page: &mut String, census: &Census, backlog_pods: usize, queue_depth: usize, now: UnixSeconds) {
        let mut gauges = MetricSet::new();
        let mut runs = BTreeMap::from(Phase::ALL.map(|phase| ((phase, None), 0)));
        runs.extend(&census.runs);
        let runs = runs.into_iter().map(|(outcome, count): (Outcome, usize)| (outcome_labels(outcome), count));
        gauges.gauges("runs", "SparkRuns that exist", runs);
        let oldest_pending = census.oldest_pending_seconds(now);
        gauges.gauge(
            "oldest_pending_run_age_seconds",
            "Age of the oldest Pending run, without its time in the queue",
            oldest_pending,
        );
        gauges.gauge(
            "finalizers_waiting",
            "Ended or deleted pods that still carry the finalizer",
            census.finalizers_waiting,
        );
        gauges.gauge(
            "oldest_finalizer_wait_seconds",
            "The longest that such a pod has waited since it ended or its grace period did",
            census.oldest_finalizer_wait_seconds,
        );
        gauges.gauge("backlog_pods", "Finished pods that only --clean-backlog would remove", backlog_pods);
        gauges.gauge("queue_depth", "Work that is due and waits for the controller", queue_depth);
        let tenants = tenants::snapshot(&mut self.tenants.lock(), &census.live_runs, now);
        let usage = self.usage.lock().snapshot(&census.live_runs, now);
        [&self.set, &usage, &gauges, &tenants].into_iter().for_each(|set| set.write(page));
    }
}
