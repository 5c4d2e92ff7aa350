//! The controller of the archive: it uploads each run's lines, its final record and the end of its driver's log.
//!
//! The run's ledger says what is still to be uploaded, and is cleared only afterwards. So a crash repeats an upload and
//! loses none, and nothing waits in memory but the runs whose records have been deleted.

mod files;
mod inbox;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, family::Family};
use serde_json::Value;

pub use self::inbox::Inbox;
use super::{
    failures::EndedDriver,
    runs::{RunKey, records},
};
use crate::{
    api::{
        meta::{Kind, Uid},
        run::{RunStatus, SparkRun},
        time::UnixSeconds,
    },
    archive::{Archive, layout},
    index::{Change, Index, Resource},
    k8s::{
        client::ApiError,
        queue::WorkQueue,
        rights::{Right, right},
    },
    runtime::{Cluster, Controller, Failure},
    telemetry::metrics::{Counters, MetricSet},
};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A kubelet that gives no log in so many tries is gone, and the rest of the run must not wait for it.
const LOG_READS: u32 = 3;
const BETWEEN_LOG_READS: Duration = Duration::from_secs(5);

pub struct Archiver {
    cluster: Arc<Cluster>,
    archive: Archive,
    inbox: Arc<Inbox>,
    /// For each run that waits: how many more times its log may be read. It is 0 once the log is dealt with.
    log_reads: Mutex<HashMap<RunKey, (Uid, u32)>>,
    waiting: Mutex<HashMap<RunKey, UnixSeconds>>,
    pause: Mutex<Option<Pause>>,
    metrics: MetricSet,
    uploads: Counters,
    logs_missed: Counter,
}

/// While the store takes no line, one run at a time tries it, and not each of thousands.
#[derive(Clone, Copy)]
struct Pause {
    until: Instant,
    length: Duration,
}

impl Archiver {
    /// `None` without `--archive`.
    pub fn new(cluster: &Arc<Cluster>) -> anyhow::Result<Option<Self>> {
        let Some(location) = &cluster.settings.archive else { return Ok(None) };
        let mut metrics = MetricSet::new();
        let lost =
            metrics.add("archive_lost_runs", "Deleted runs that the archive will never have", Counter::default());
        let archiver = Self {
            cluster: Arc::clone(cluster),
            archive: Archive::open(location)?,
            inbox: Arc::new(Inbox::new(lost)),
            log_reads: Mutex::default(),
            waiting: Mutex::default(),
            pause: Mutex::default(),
            uploads: metrics.add("archive_uploads", "Files sent to the archive", Family::default()),
            logs_missed: metrics.add("archive_missed_logs", "Drivers whose log could not be read", Counter::default()),
            metrics,
        };
        [true, false].into_iter().for_each(|is_stored| drop(archiver.uploads(is_stored)));
        Ok(Some(archiver))
    }

    pub fn inbox(&self) -> Arc<Inbox> {
        Arc::clone(&self.inbox)
    }

    fn uploads(&self, is_stored: bool) -> Counter {
        self.uploads.get_or_create_owned(&vec![("result", if is_stored { "stored" } else { "failed" }.to_owned())])
    }

    fn queue_if_due(&self, index: &Index, namespace: &Arc<str>, run: &Arc<str>) {
        let key = || RunKey { namespace: Arc::clone(namespace), run: Arc::clone(run) };
        match index.whole_run(namespace, run).and_then(|run| files::waiting_since(run.status.as_ref()?)) {
            Some(since) => {
                self.waiting.lock().insert(key(), since);
                self.inbox.queue.add(key(), Duration::ZERO);
            }
            None => _ = self.waiting.lock().remove(&key()),
        }
    }

    async fn put(&self, key: &str, bytes: Vec<u8>) -> Result<(), Failure> {
        let result = self.archive.put(key, bytes).await;
        self.uploads(result.is_ok()).inc();
        self.pause.lock().take_if(|_| result.is_ok());
        let error = |error| ApiError::Stuck(format!("cannot write {key} to {}: {error:#}", self.archive.location));
        result.map_err(|it| Failure { error: error(it), longest_wait: LONGEST_PAUSE })
    }

    /// How long to stay away. Whoever finds the pause over begins the next one, which a success calls off.
    fn paused_for(&self) -> Option<Duration> {
        let (mut pause, now) = (self.pause.lock(), Instant::now());
        let pause = pause.as_mut()?;
        if now < pause.until {
            return Some(pause.until - now);
        }
        pause.length = (pause.length * 2).min(LONGEST_PAUSE);
        pause.until = now + pause.length;
        None
    }

    /// Every namespace's lines share a folder, so unlike a refused log, a refused line says that the store is down.
    async fn put_lines(&self, run: &SparkRun, status: &RunStatus) -> Result<(), Failure> {
        for file in files::lines_of(run, status) {
            let (key, line) = file.map_err(ApiError::from)?;
            self.put(&key, line).await.inspect_err(|_| {
                self.pause.lock().get_or_insert(Pause { until: Instant::now() + FIRST_PAUSE, length: FIRST_PAUSE });
            })?;
        }
        Ok(())
    }

    /// Returns whether the log is dealt with.
    async fn put_log(&self, key: &RunKey, run: &SparkRun) -> Result<bool, Failure> {
        let uid = run.reference().uid;
        let left = self.log_reads.lock().get(key).filter(|(of, _)| *of == uid).map_or(LOG_READS, |(_, left)| *left);
        if left == 0 || !self.cluster.settings.archives_logs() {
            return Ok(true);
        }
        let left = match self.read_log(run).await {
            Ok(Some(log)) => self.put(&layout::log(run), log.into_bytes()).await.map(|()| 0)?,
            Ok(None) => 0,
            // The container never started, or its pod has just gone.
            Err(error) if matches!(error.code(), Some(400 | 404)) => 0,
            Err(_) if left > 1 => left - 1,
            Err(error) => {
                self.logs_missed.inc();
                tracing::warn!(namespace = run.namespace(), run = run.name(), %error, "archiving a run without its log");
                0
            }
        };
        self.log_reads.lock().insert(key.clone(), (uid, left));
        Ok(left == 0)
    }

    async fn read_log(&self, run: &SparkRun) -> Result<Option<String>, ApiError> {
        let Some(driver) = run.driver().filter(|driver| driver.node.is_some()) else { return Ok(None) };
        let stored: Option<Value> = self.cluster.api.get(Kind::Pod, run.namespace(), &driver.pod).await?;
        let Some(pod) = stored.and_then(|it| EndedDriver::read(&it, &driver.uid)) else { return Ok(None) };
        let has_started = run.status.as_ref().is_some_and(|status| status.start_time.is_some());
        match pod.spark_container.filter(|_| has_started).or(pod.container) {
            Some(container) => self.cluster.api.log_tail(&pod.meta, &container).await,
            None => Ok(None),
        }
    }

    /// Returns whether all that was ready is stored. The log does not wait for the `finished` line, because its pod may not.
    async fn upload(&self, key: &RunKey, run: &SparkRun) -> Result<bool, Failure> {
        let Some(status) = &run.status else { return Ok(true) };
        self.put_lines(run, status).await?;
        if status.is_final() && !self.put_log(key, run).await? {
            return Ok(false);
        }
        if status.is_final() && status.ledger.reported {
            self.put(&layout::record(run), files::record_of(run).map_err(ApiError::from)?).await?;
        }
        Ok(true)
    }
}

impl Controller for Archiver {
    type Key = RunKey;

    const NAME: &str = "archive";
    const CACHES: &[Resource] = &[Resource::Runs];

    fn rights(&self) -> Vec<Right<'_>> {
        let logs = self.cluster.settings.archives_logs().then_some(right("", "pods/log", &["get"]));
        logs.into_iter().chain([right("sparkwarden.io", "sparkruns/status", &["update"])]).collect()
    }

    fn queue(&self) -> &WorkQueue<RunKey> {
        &self.inbox.queue
    }

    fn start(&self, index: &mut Index) {
        for namespace in index.namespace_names() {
            index.claimed_runs(namespace).for_each(|run| self.queue_if_due(index, namespace, run.name));
        }
        self.inbox.all_deleted().iter().for_each(|run| self.inbox.queue.add(RunKey::of(run), Duration::ZERO));
    }

    fn on_change(&self, index: &mut Index, change: &Change) {
        match change {
            Change::Run { namespace, name, .. } => self.queue_if_due(index, namespace, name),
            Change::RunRemoved(run) => _ = self.waiting.lock().remove(&RunKey::of(run)),
            _ => {}
        }
    }

    async fn reconcile(&self, key: &RunKey) -> Result<Option<Duration>, Failure> {
        let deleted = self.inbox.deleted(key);
        let stored = || self.cluster.read(|index| index.whole_run(&key.namespace, &key.run).cloned());
        let is_due = |run: &Arc<SparkRun>| run.status.as_ref().and_then(files::waiting_since).is_some();
        let Some(run) = deleted.clone().or_else(|| stored().filter(is_due)) else {
            self.log_reads.lock().remove(key);
            return Ok(None);
        };
        if let Some(wait) = self.paused_for() {
            return Ok(Some(wait));
        }
        if !self.upload(key, &run).await? {
            return Ok(Some(BETWEEN_LOG_READS));
        }
        if deleted.is_some() {
            self.inbox.forget(&run);
        } else {
            let mut updated = run.status.clone().unwrap_or_default();
            files::mark_uploaded(&mut updated);
            if run.status.as_ref() == Some(&updated) {
                return Ok(None);
            }
            // A record that has changed meanwhile is uploaded again.
            records::update_status(&self.cluster, &run, updated).await?;
        }
        Ok(Some(Duration::ZERO))
    }

    fn stop(&self, _: &mut Index) {
        self.log_reads.lock().clear();
        self.waiting.lock().clear();
    }

    fn write_metrics(&self, page: &mut String) {
        let mut waits = Vec::from_iter(self.waiting.lock().values().copied());
        waits.extend(self.inbox.all_deleted().iter().filter_map(|run| files::waiting_since(run.status.as_ref()?)));
        let longest = waits.iter().min().map_or(0, |since| UnixSeconds::now().seconds_since(*since));
        let mut gauges = MetricSet::new();
        gauges.gauge("archive_waiting_runs", "Runs that have something that the archive lacks", waits.len());
        gauges.gauge("archive_longest_wait_seconds", "The longest that one of them has waited", longest);
        [&self.metrics, &gauges].into_iter().for_each(|set| set.write(page));
    }
}
