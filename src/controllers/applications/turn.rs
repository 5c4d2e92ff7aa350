//! An application in the queue. It waits as a run that has a ticket and no driver, so no quota charges for it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;

use super::{
    Applications,
    application::Application,
    controller::Key,
    launch::{Stop, not_created, refused},
    plan::Submission,
};
use crate::{
    api::{
        application::status::State,
        meta::{Kind, Meta},
        quantity::Quantity,
        queue::{Amounts, MEMORY_LIMIT, Ticket},
        reason::Reason,
        run::{RunSpec, SparkRun},
        time::UnixSeconds,
    },
    controllers::{
        queue::{new_ticket, withdraw},
        runs::records,
    },
    index::Index,
    k8s::client::ApiError,
    manifest::{Objects, judge::in_fields, submitter::Submitter},
    policy::{QueueTerms, Violation, Workload},
    settings::Scope,
    spark::{
        identity::{driver_spec, new_run, run_labels},
        job::job_labels,
        limits::{self, Demand},
        parking::is_kueues,
        pod::Pod,
        sizing::Conf,
    },
};

/// For an application that exists, and that the cache does not have yet.
const WHILE_UNKNOWN: Duration = Duration::from_secs(30);

/// The runs that wait for a driver, by their application.
#[derive(Default)]
pub struct Tickets(Mutex<HashMap<Key, BTreeSet<Arc<str>>>>);

impl Tickets {
    /// Returns the application that the run's change concerns, if the run waits for a driver or has until now.
    pub fn note(&self, index: &Index, namespace: &Arc<str>, name: &Arc<str>) -> Option<Key> {
        let run = index.whole_run(namespace, name)?;
        let application = run.ticket()?.application.as_ref().filter(|_| run.driver().is_none())?;
        let key = Key { namespace: Arc::clone(namespace), name: application.name.as_str().into() };
        self.0.lock().entry(key.clone()).or_default().insert(Arc::clone(name));
        Some(key)
    }

    /// Forgets those that wait no longer.
    fn of(&self, index: &Index, key: &Key) -> Vec<Arc<SparkRun>> {
        let mut tickets = self.0.lock();
        let runs = tickets.remove(key).into_iter().flatten().filter_map(|name| index.whole_run(&key.namespace, &name));
        let runs = Vec::from_iter(runs.filter(|run| run.waiting_application().is_some()).cloned());
        if !runs.is_empty() {
            tickets.insert(key.clone(), runs.iter().map(|run| run.name().into()).collect());
        }
        runs
    }

    pub fn clear(&self) {
        *self.0.lock() = HashMap::new();
    }
}

/// What an application says while its run waits. `None` once its turn has come.
pub(super) fn verdict_of(run: &SparkRun) -> Option<Submission> {
    run.ticket()?.application.as_ref().filter(|_| run.driver().is_none())?;
    if run.is_final() {
        return Some(Submission::Refused(run.status.as_ref()?.message.clone().unwrap_or_default()));
    }
    let told = run.queue_status().filter(|status| status.place.is_some());
    run.promised_executors().is_none().then(|| Submission::Queued(told.map(|status| status.message())))
}

impl Applications {
    pub(super) fn wake_if_in_queue(&self, key: Key) {
        if self.tickets.0.lock().contains_key(&key) {
            self.queue.add(key, Duration::ZERO);
        }
    }

    /// Ends the runs that wait for an attempt that is over. Returns when to come back.
    pub(super) async fn withdraw_stale_tickets(
        &self,
        key: &Key,
        application: Option<&Application>,
    ) -> Result<Option<Duration>, ApiError> {
        for run in self.cluster.read(|index| self.tickets.of(index, key)) {
            let is_current = application.is_some_and(|application| {
                // In these states it has a driver, which the watch has yet to show.
                let has_driver =
                    matches!(application.status.state(), State::Submitted | State::Running | State::Unknown);
                application.run_name().as_deref() == Some(run.name()) && (application.is_submitting() || has_driver)
            });
            if is_current {
                continue;
            }
            if application.is_none() {
                let stored = self.cluster.api.get_meta(Kind::SparkApplication, &key.namespace, &key.name).await?;
                if stored.is_some_and(|stored| run.waiting_application().is_some_and(|it| it.uid == stored.uid)) {
                    return Ok(Some(WHILE_UNKNOWN));
                }
            }
            let is_killed = application.is_some_and(Application::is_killed);
            withdraw(&self.cluster, &run, if is_killed { Reason::KillRequested } else { Reason::Deleted }).await?;
        }
        Ok(None)
    }

    pub(super) fn has_had_turn(&self, application: &Application) -> bool {
        let (namespace, name) = (&application.meta.namespace, application.run_name().unwrap_or_default());
        self.cluster.read(|index| {
            let has_queue = |meta: Arc<Meta>| index.policies().queues(&meta.labels).next().is_some();
            index.whole_run(namespace, &name).is_some_and(|run| run.promised_executors().is_some())
                && index.namespace(namespace).is_some_and(has_queue)
        })
    }

    /// Stops unless the driver may be made now.
    pub(super) async fn take_turn(
        &self,
        application: &Application,
        objects: &Objects,
        submitter: &Submitter,
    ) -> Result<(), Stop> {
        let (namespace, scope) = self.cluster.namespace(&application.meta.namespace).await?;
        let name = application.run_name().unwrap_or_default();
        let (policies, run) = self.cluster.read(|index| (index.policies(), index.run(&namespace.name, &name)));
        if let Some(mut run) = run {
            if run.is_summary() {
                run = records::fetch(&self.cluster, &namespace.name, &name).await?.ok_or_else(ApiError::outdated)?;
            }
            return verdict_of(&run).map(Stop::Verdict).map_or(Ok(()), Err);
        }
        if scope != Scope::Managed || policies.queues(&namespace.labels).next().is_none() {
            return Ok(());
        }
        let driver: Pod = serde_json::from_str(&objects.driver.to_string()).map_err(refused)?;
        let workload = Workload::new(&namespace.labels, &driver.meta.labels);
        let terms = policies.queue_terms(workload, submitter.as_creator(), &[]).filter(|terms| {
            let is_left_alone =
                is_kueues(&application.meta.labels) || driver.is_outside_queue() || driver.node.is_some();
            terms.is_enforced()
                && !is_left_alone
                && self.lines.with(&namespace, scope, |line, _| line.has_limit_for(terms))
        });
        let Some(terms) = terms else { return Ok(()) };
        let mut conf = objects.conf.clone();
        conf.extend(policies.adjusters(workload, submitter.as_creator()).settings(&conf).written);
        let ticket = self.ticket(application, (objects, &conf), &driver, &terms).await?;
        if let Some(violation) = self.never_fits(&namespace, &terms, &ticket) {
            self.telemetry.application_refused(
                Kind::SparkApplication,
                &application.meta,
                &submitter.user,
                std::slice::from_ref(&violation),
            );
            return Err(refused(violation));
        }
        let started_under = policies.fingerprints(workload, submitter.as_creator()).to_string();
        let spec = RunSpec {
            started_under: Some(started_under).filter(|text| !text.is_empty()),
            submitter_groups: policies.groups_to_record(submitter.as_creator()),
            queue: Some(Box::new(ticket)),
            ..driver_spec(&driver, &submitter.user)
        };
        let mut labels = job_labels(&driver.meta.labels);
        labels.extend(policies.run_labels(&namespace, Some(&driver.meta)));
        labels.extend(run_labels(&name, &submitter.user));
        records::create(&self.cluster, &new_run(&namespace.name, &name, spec, labels)).await?;
        Err(Stop::Verdict(Submission::Queued(None)))
    }

    /// Only the API server knows a driver's priority, its defaults and the sidecars that it will get. `conf` has the
    /// settings that policies will write.
    async fn ticket(
        &self,
        application: &Application,
        (objects, conf): (&Objects, &Conf),
        driver: &Pod,
        terms: &QueueTerms,
    ) -> Result<Ticket, Stop> {
        let namespace = &application.meta.namespace;
        let ranges = &self.cluster.read(|index| index.limits(namespace)).ranges.clone();
        let demand = |pod: &Value| Demand::of_pod(&pod.to_string());
        let whole = match self.send_driver::<Value>(namespace, &objects.driver, true).await {
            Ok(completed) => demand(&completed).unwrap_or_default().restored(),
            Err(error) if error.exceeds_quota() || error.is_conflict() => {
                demand(&objects.driver).unwrap_or_default().with_defaults(ranges)
            }
            Err(error) => return Err(not_created(Kind::Pod, error, false)),
        };
        let mut executors = limits::executors(conf, demand(&objects.executor_template), ranges).map_err(refused)?;
        if let Some(limit) = executors.size.amounts.get_mut(MEMORY_LIMIT) {
            *limit = *limit + Quantity::from_mebibytes(objects.executor_headroom);
        }
        if !objects.driver["spec"]["priorityClassName"].is_string() && executors.size.priority_class.is_none() {
            executors.size.priority_class = whole.size().priority_class;
        }
        Ok(Ticket {
            parked: Amounts::new(),
            application: Some(application.meta.reference()),
            executors: Some(executors),
            ..new_ticket(terms, driver, &whole, &whole, UnixSeconds::now_in_millis())
        })
    }

    fn never_fits(&self, namespace: &Meta, terms: &QueueTerms, ticket: &Ticket) -> Option<Violation> {
        let executor =
            ticket.executors.as_ref().filter(|executors| executors.count > 0).map(|executors| &executors.size);
        let found = self
            .lines
            .with(namespace, Scope::Managed, |line, _| line.never_fits(terms, &ticket.driver, executor, false));
        found.map(|violation| violation.reworded(in_fields))
    }
}
