//! The controller of the queue: it takes the steps that `schedule` gives, one namespace at a time.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, stream};

use super::{
    Lines,
    line::Line,
    metrics::Metrics,
    quotas,
    schedule::{Step, schedule},
    unpark::{promise, take_promise_back, unpark, withdraw},
};
use crate::{
    api::{
        duration::HumanDuration,
        meta::{Meta, Ref},
        reason::Reason,
        run::SparkRun,
        time::UnixSeconds,
    },
    index::{Change, Index, Resource},
    k8s::{
        client::ApiError,
        queue::{self, WorkQueue},
        rights::{Right, right},
    },
    runtime::{Cluster, Controller, Failure, WORKERS},
    settings::Scope,
    spark::pod::Pod,
};

/// More wait for the next pass, which sees what these have changed.
const STEPS_IN_A_PASS: usize = 32;
const PARALLEL_STEPS: usize = 8;
/// A job's end changes several objects, and one pass can cover them.
const GATHERING: Duration = Duration::from_millis(10);
const BETWEEN_PLACES: Duration = Duration::from_secs(2);
const PAUSE: HumanDuration = HumanDuration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Release(Arc<str>),
    /// Apart from releases, which must not wait for a message.
    Places(Arc<str>),
    /// A parked pod that has lost Spark's labels, and so is in no line.
    Unlabelled(Arc<str>, Ref),
}

impl queue::Key for Key {
    fn namespace(&self) -> &str {
        let (Self::Release(namespace) | Self::Places(namespace) | Self::Unlabelled(namespace, _)) = self;
        namespace
    }
}

pub struct Queue {
    pub(super) cluster: Arc<Cluster>,
    pub(super) lines: Arc<Lines>,
    queue: WorkQueue<Key>,
    metrics: Metrics,
    is_leading: AtomicBool,
}

impl Queue {
    pub fn new(lines: &Arc<Lines>) -> Self {
        let (cluster, lines) = (Arc::clone(&lines.cluster), Arc::clone(lines));
        Self { cluster, lines, queue: WorkQueue::new(WORKERS), metrics: Metrics::new(), is_leading: false.into() }
    }

    /// Returns when to come back.
    async fn release(&self, namespace: &Meta, scope: Scope) -> Result<Option<Duration>, ApiError> {
        let (mut steps, used_under_quota) = self.lines.with(namespace, scope, |line, _| {
            let has_quota = line.limits.iter().any(|limit| limit.is_quota());
            (schedule(line, UnixSeconds::now()), has_quota.then(|| line.total.used.clone()))
        });
        if let Some(used) = used_under_quota.filter(|_| !steps.is_empty()) {
            quotas::catch_up(&self.cluster, &namespace.name).await;
            steps = self.lines.with(namespace, scope, |line, _| {
                line.allow_for_pods_since(&used);
                schedule(line, UnixSeconds::now())
            });
        }
        let has_more = steps.len() > STEPS_IN_A_PASS;
        let steps = steps.into_iter().take(STEPS_IN_A_PASS);
        let results =
            stream::iter(steps).map(|step| self.take(namespace, scope, step)).buffer_unordered(PARALLEL_STEPS);
        let results: Vec<_> = results.collect().await;
        let (has_waiters, changes_at) = self.lines.with(namespace, scope, |line, _| {
            // A write whose answer was lost may have been stored, and the watch needs a moment to show it.
            if results.iter().any(|result| result.as_ref().is_err_and(|error| error.code().is_none())) {
                line.paused_until = UnixSeconds::now() + PAUSE + PAUSE;
            }
            (line.is_busy() && scope != Scope::Ignored, line.changes_at(UnixSeconds::now()))
        });
        if has_waiters {
            self.queue.add(Key::Places((*namespace.name).into()), BETWEEN_PLACES);
        }
        results.into_iter().collect::<Result<(), _>>()?;
        Ok(if has_more { Some(Duration::ZERO) } else { changes_at.map(UnixSeconds::remaining) })
    }

    async fn take(&self, namespace: &Meta, scope: Scope, step: Step) -> Result<(), ApiError> {
        match step {
            Step::Withdraw(run) => withdraw(&self.cluster, &run, Reason::Deleted).await,
            Step::Release { run, pod } => self.release_pod(namespace, scope, &run, &pod).await.map(drop),
            Step::Start { run, driver, executors } => {
                if !promise(&self.cluster, &run, executors).await? {
                    return Ok(());
                }
                if let Some(driver) = driver
                    && !self.release_pod(namespace, scope, &run.name().into(), &driver).await?
                {
                    return take_promise_back(&self.cluster, &run).await;
                }
                self.metrics.left(&run, UnixSeconds::now_in_millis());
                Ok(())
            }
        }
    }

    /// Returns false if the API server refuses. The pod is then tried again later, and holds up no other.
    async fn release_pod(&self, namespace: &Meta, scope: Scope, run: &Arc<str>, pod: &Pod) -> Result<bool, ApiError> {
        let (name, uid, now) = (&*namespace.name, &pod.meta.uid, UnixSeconds::now());
        let refusal = match unpark(&self.cluster.api, pod).await {
            Ok(()) => None,
            Err(error) if error.is_gone() || !error.is_refusal() => return Err(error),
            Err(error) => Some(error),
        };
        let note = |line: &mut Line| match &refusal {
            None => line.released(run, uid),
            Some(error) => {
                line.refused(uid, &error.without_values(), now);
                if error.exceeds_quota() && line.limits.iter().any(|limit| limit.is_quota()) {
                    line.paused_until = now + PAUSE;
                }
            }
        };
        self.lines.with(namespace, scope, |line, index| {
            // If the watch is ahead of the answer, no change will come to clear the note.
            if index.pod(name, uid).is_some_and(|it| !it.gone && it.pod.parked.is_some()) {
                note(line);
            }
        });
        match &refusal {
            Some(error) if error.exceeds_quota() => self.lines.want_quotas(),
            Some(error) => {
                let (pod, error) = (&*pod.meta.name, error.without_values());
                tracing::warn!(namespace = name, pod, error, "cannot let a pod out of the queue");
            }
            None => {}
        }
        Ok(refusal.is_none())
    }

    fn wake(&self, index: &Index, namespace: &str, shows_waiter: bool) {
        if shows_waiter || self.lines.is_busy(namespace) {
            self.queue.add(Key::Release(index.namespace_name(namespace)), GATHERING);
        }
    }
}

fn is_waiting_application(run: &SparkRun) -> bool {
    run.waiting_application().is_some()
}

/// It looks at all of the namespace's runs and pods.
fn has_waiters(index: &Index, namespace: &str) -> bool {
    let mut runs = index.run_names(namespace).filter_map(|run| index.whole_run(namespace, run));
    runs.any(|run| is_waiting_application(run)) || index.pods_in(namespace).any(|it| it.pod.parked.is_some())
}

impl Controller for Queue {
    type Key = Key;

    const NAME: &str = "queue";
    const CACHES: &[Resource] = &[Resource::Pods, Resource::Runs, Resource::Namespaces, Resource::Policies];

    /// Without those for quotas, which `follow_quotas` asks about once a policy needs them.
    fn rights(&self) -> Vec<Right<'_>> {
        vec![right("", "pods", &["patch"]), right("sparkwarden.io", "sparkruns/status", &["update"])]
    }

    fn queue(&self) -> &WorkQueue<Key> {
        &self.queue
    }

    fn start(&self, index: &mut Index) {
        self.is_leading.store(true, Ordering::Relaxed);
        index.namespace_names().for_each(|namespace| self.wake(index, namespace, has_waiters(index, namespace)));
    }

    fn on_change(&self, index: &mut Index, change: &Change) {
        match change {
            Change::Pod { pod, .. } | Change::PodLeftRun { pod, .. } => {
                self.wake(index, &pod.meta.namespace, pod.parked.is_some());
            }
            Change::Run { namespace, name, .. } => {
                let has_ticket = index.whole_run(namespace, name).is_some_and(|run| is_waiting_application(run));
                let is_parked = || index.drivers(namespace, name).any(|driver| driver.pod.parked.is_some());
                self.wake(index, namespace, has_ticket || is_parked());
            }
            Change::PodLeftWatch(pod) if pod.parked.is_some() && pod.is_live() => {
                self.queue
                    .add(Key::Unlabelled(index.namespace_name(&pod.meta.namespace), pod.meta.reference()), GATHERING);
            }
            Change::RunRemoved(run) => self.wake(index, run.namespace(), false),
            Change::Limits(namespace) => self.wake(index, namespace, false),
            // A line leaves out what the old scope did not let it touch.
            Change::Namespace(namespace) => self.wake(index, namespace, has_waiters(index, namespace)),
            Change::PoliciesInForce | Change::QuotaAccess => {
                index.namespace_names().for_each(|namespace| self.wake(index, namespace, false));
            }
            _ => {}
        }
    }

    async fn reconcile(&self, key: &Key) -> Result<Option<Duration>, Failure> {
        let (namespace, scope) = self.cluster.namespace(queue::Key::namespace(key)).await?;
        Ok(match key {
            _ if namespace.deletion.is_some() => None,
            Key::Release(_) => self.release(&namespace, scope).await?,
            Key::Unlabelled(_, pod) => {
                let found = self.cluster.fetch_pod(&namespace.name, pod).await?;
                if let Some(pod) = found.filter(|pod| pod.role.is_none() && pod.is_live()) {
                    unpark(&self.cluster.api, &pod).await?;
                }
                None
            }
            Key::Places(_) => self.tell_places(&namespace, scope).await?.then_some(BETWEEN_PLACES),
        })
    }

    fn stop(&self, _: &mut Index) {
        self.is_leading.store(false, Ordering::Relaxed);
    }

    fn write_metrics(&self, page: &mut String) {
        self.metrics.write(page, Some(&*self.lines).filter(|_| self.is_leading.load(Ordering::Relaxed)));
    }
}
