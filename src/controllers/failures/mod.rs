//! The controller of failures: it reads the end of a failed driver's log, and stores the cause on the driver's run.
//!
//! It begins once the outcome is stored, so neither that write nor the finalizer ever waits for a kubelet.

mod output;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;

pub use self::output::{EndedDriver, Output, failure_of};
use super::runs::{RunKey as Key, records};
use crate::{
    api::{
        failure::Failure as RunFailure,
        meta::{Kind, Uid},
        run::{RunStatus, SparkRun},
    },
    index::{Change, Index, Resource},
    k8s::{
        client::ApiError,
        queue::WorkQueue,
        rights::{Right, right},
    },
    runtime::{Cluster, Controller, Failure, WORKERS, blocking::Blocking},
    settings::FailureDetail,
    telemetry::Telemetry,
};

pub struct Failures {
    cluster: Arc<Cluster>,
    telemetry: Arc<Telemetry>,
    queue: WorkQueue<Key>,
    blocking: Blocking,
    /// Causes whose write has failed, with the uids of their runs, so that no log is read twice.
    unwritten: Mutex<HashMap<Key, (Uid, RunFailure)>>,
    has_named_missing_right: AtomicBool,
}

impl Failures {
    /// `None` under `--failure-detail=none`.
    pub fn new(cluster: &Arc<Cluster>, telemetry: &Arc<Telemetry>) -> Option<Self> {
        (cluster.settings.failure_detail != FailureDetail::None).then(|| Self {
            cluster: Arc::clone(cluster),
            telemetry: Arc::clone(telemetry),
            queue: WorkQueue::new(WORKERS),
            blocking: Blocking::default(),
            unwritten: Mutex::default(),
            has_named_missing_right: AtomicBool::new(false),
        })
    }

    fn queue_if_due(&self, index: &Index, namespace: &Arc<str>, run: &Arc<str>) {
        if undiagnosed(index, namespace, run).is_some() {
            self.queue.add(Key { namespace: Arc::clone(namespace), run: Arc::clone(run) }, Duration::ZERO);
        }
    }

    async fn diagnose(&self, run: &SparkRun) -> Result<RunFailure, ApiError> {
        let (output, detail) = (self.output_of(run).await?, self.cluster.settings.failure_detail);
        let status = run.status.clone().unwrap_or_default();
        let failure = self.blocking.run(run.namespace(), move || failure_of(&status, &output, detail)).await;
        Ok(failure.unwrap_or_else(|_| RunFailure { class: RunFailure::UNKNOWN.to_owned(), message: None, hint: None }))
    }

    async fn output_of(&self, run: &SparkRun) -> Result<Output, ApiError> {
        let (api, namespace) = (&self.cluster.api, run.namespace());
        let Some(driver) = run.driver() else { return Ok(Output::default()) };
        let stored: Option<Value> = api.get(Kind::Pod, namespace, &driver.pod).await?;
        let Some(EndedDriver { meta, container, mut output, .. }) =
            stored.and_then(|it| EndedDriver::read(&it, &driver.uid))
        else {
            return Ok(Output::default());
        };
        let Some(container) = container else { return Ok(output) };
        match api.log_tail(&meta, &container).await {
            Ok(log) => output.log = log,
            Err(error) if error.code() == Some(403) => {
                if !self.has_named_missing_right.swap(true, Ordering::Relaxed) {
                    tracing::warn!(%error, "cannot read the logs of failed drivers; grant get on pods/log, or set --failure-detail=none");
                }
            }
            Err(error) => tracing::info!(namespace, pod = driver.pod, %error, "cannot read a failed driver's log"),
        }
        Ok(output)
    }
}

fn undiagnosed(index: &Index, namespace: &str, name: &str) -> Option<Arc<SparkRun>> {
    index.whole_run(namespace, name).filter(|run| run.status.as_ref().is_some_and(is_undiagnosed)).cloned()
}

fn is_undiagnosed(status: &RunStatus) -> bool {
    status.ledger.diagnosis_until.is_some()
}

impl Controller for Failures {
    type Key = Key;

    const NAME: &str = "failures";
    const CACHES: &[Resource] = &[Resource::Runs];

    /// Without `pods/log`, because an install that has an earlier release's rights must still start.
    fn rights(&self) -> Vec<Right<'_>> {
        vec![right("sparkwarden.io", "sparkruns/status", &["update"])]
    }

    fn queue(&self) -> &WorkQueue<Key> {
        &self.queue
    }

    fn start(&self, index: &mut Index) {
        for namespace in index.namespace_names() {
            index.claimed_runs(namespace).for_each(|run| self.queue_if_due(index, namespace, run.name));
        }
    }

    fn on_change(&self, index: &mut Index, change: &Change) {
        if let Change::Run { namespace, name, .. } = change {
            self.queue_if_due(index, namespace, name);
        }
    }

    async fn reconcile(&self, key: &Key) -> Result<Option<Duration>, Failure> {
        let unwritten = self.unwritten.lock().remove(key);
        let Some(run) = self.cluster.read(|index| undiagnosed(index, &key.namespace, &key.run)) else {
            return Ok(None);
        };
        let uid = run.reference().uid;
        let failure = match unwritten {
            Some((of, failure)) if of == uid => failure,
            _ => self.diagnose(&run).await?,
        };
        let store = |status: &mut RunStatus| {
            if is_undiagnosed(status) && status.driver.as_ref() == run.driver() {
                status.ledger.diagnosis_until = None;
                status.set_failure(failure.clone());
            }
        };
        match records::edit_status(&self.cluster, &key.namespace, &key.run, store).await {
            Ok(Some(status)) => self.telemetry.events.record_failure(&run, &status),
            Ok(None) => {}
            Err(error) if error.is_not_found() => {}
            Err(error) => {
                self.unwritten.lock().insert(key.clone(), (uid, failure));
                return Err(error.into());
            }
        }
        Ok(None)
    }

    fn stop(&self, _: &mut Index) {
        self.unwritten.lock().clear();
    }
}
