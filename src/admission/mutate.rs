//! Finds or makes the run and the owner for an arriving object. Whatever fails here, the object is admitted.

use std::{sync::Arc, time::Duration};

use json_patch::Patch;
use tokio::time::{Instant, timeout_at};

use super::{
    Webhook,
    marks::Marks,
    review::{Review, Subject},
};
use crate::{
    api::{
        keys,
        meta::{Kind, Meta, Ref},
        moment::Moment,
        run::{RunSpec, SparkRun},
    },
    cluster::{api::ApiError, lineage::Parent},
    settings::Scope,
    spark::{
        identity::{Session, config_map_spec, driver_spec, executor_spec, new_run, run_labels, run_name},
        pod::Pod,
        role::Role,
    },
};

/// For all the calls of one review. Past it, the controller adds what is missing.
const DEADLINE: Duration = Duration::from_secs(1);

impl Marks {
    fn join(&mut self, run: &str, submitter: &str) {
        self.labels = run_labels(run, submitter);
        self.submitter = Some(submitter.to_owned());
    }
}

/// One review being worked on. `marks` is always safe to send as it stands.
struct Arrival<'a> {
    webhook: &'a Webhook,
    review: &'a Review,
    meta: &'a Meta,
    scope: Scope,
    marks: Marks,
}

impl Webhook {
    /// Returns the result, for the metrics, and the patch.
    pub(super) async fn mutate(&self, review: &Review) -> (&'static str, Patch) {
        let deadline = Instant::now() + DEADLINE;
        let Some(meta) = review.subject.meta() else { return ("skipped", Patch::default()) };
        // Not knowing whether the namespace is only observed, we add no more than we would there.
        let scope = match timeout_at(deadline, self.cache.namespace(&meta.namespace)).await {
            Ok(Ok((_, scope))) => scope,
            _ => Scope::Observed,
        };
        if scope == Scope::Ignored {
            return ("skipped", Patch::default());
        }
        let mut arrival = Arrival { webhook: self, review, meta, scope, marks: Marks::default() };
        let result = match timeout_at(deadline, arrival.place()).await.unwrap_or(Err(ApiError::TimedOut)) {
            Ok(()) => "patched",
            Err(error) => {
                tracing::warn!(namespace = &*meta.namespace, %error, "admitted a {} that the controller must complete", review.subject.name());
                "partial"
            }
        };
        (result, arrival.marks.patch(meta))
    }
}

impl Arrival<'_> {
    async fn place(&mut self) -> Result<(), ApiError> {
        match &self.review.subject {
            Subject::Driver(driver) => self.place_driver(driver).await,
            Subject::Executor(executor) => self.place_dependent(Some(executor), executor.conf_map.as_deref()).await,
            Subject::ExecutorConfigMap(config_map) => self.place_dependent(None, Some(&config_map.name)).await,
            Subject::Other => Ok(()),
        }
    }

    async fn place_driver(&mut self, driver: &Pod) -> Result<(), ApiError> {
        let (name, user) = (run_name(self.meta, &self.review.uid), &self.review.user.username);
        self.marks.join(&name, user);
        self.marks.hold = self.webhook.cache.settings.holds(Role::Driver, self.scope);
        if !self.review.dry_run {
            let run = self.webhook.cache.create_run(&self.new_run(&name, driver_spec(driver, user))).await?;
            self.own(Kind::SparkRun, run.reference());
        }
        Ok(())
    }

    /// An executor or, without one, the executor ConfigMap.
    async fn place_dependent(&mut self, executor: Option<&Pod>, config_map: Option<&str>) -> Result<(), ApiError> {
        let (cache, user, namespace) = (&self.webhook.cache, &self.review.user, &*self.meta.namespace);
        let sender = user.pod_in(namespace);
        self.marks.hold = executor.is_some() && cache.settings.holds(Role::Executor, self.scope);
        if let Some(sender) = &sender {
            self.own(Kind::Pod, sender.clone());
        }
        match cache.parent(self.meta, config_map, sender.as_ref(), &user.username).await? {
            Parent::Gone => self.marks.hold = false,
            Parent::Driver { run: name, pod } => {
                let run = cache.read(|store| store.run(namespace, &name));
                let admitted_driver = pod.as_ref().filter(|driver| driver.meta.run_label() == Some(&name));
                let submitter = run
                    .as_ref()
                    .map(|run| &*run.spec.submitter)
                    .or(admitted_driver.and_then(|driver| driver.meta.submitter.as_deref()));
                self.marks.join(&name, submitter.unwrap_or(keys::UNKNOWN_SUBMITTER));
            }
            Parent::Client { host, session } => self.place_in_session(executor, host.as_ref(), &session).await?,
        }
        if let Some(run) = self.marks.labels.get(keys::RUN).filter(|_| executor.is_some() && !self.review.dry_run)
            && cache.update(|store| store.executor_admitted(namespace, run, Moment::now()))
        {
            self.webhook.notices.executors_are_not_stored(namespace, run);
        }
        Ok(())
    }

    async fn place_in_session(
        &mut self,
        executor: Option<&Pod>,
        host: Option<&Ref>,
        session: &Session,
    ) -> Result<(), ApiError> {
        let (cache, user, namespace) = (&self.webhook.cache, &self.review.user.username, &*self.meta.namespace);
        let needs_owner = self.marks.owner.is_none() && !self.meta.has_other_owner() && self.scope == Scope::Managed;
        let name = cache.current_run(namespace, session);
        let cached = cache.read(|store| store.run(namespace, &name));
        self.marks.join(&name, cached.as_ref().map_or(user, |run| &run.spec.submitter));
        if self.review.dry_run || (cached.is_some() && !needs_owner) {
            return Ok(());
        }
        let spec = executor
            .map_or_else(|| config_map_spec(self.meta, user, host), |executor| executor_spec(executor, user, host));
        let Some(run) = self.fetch_or_create(&name, spec, cached).await? else { return Ok(()) };
        self.marks.join(&name, &run.spec.submitter);
        if needs_owner && !run.is_being_deleted() && !run.is_final() {
            self.own(Kind::SparkRun, run.reference());
        }
        Ok(())
    }

    /// A session's first executors arrive together, and at any replica, so creating its run is a race.
    async fn fetch_or_create(
        &self,
        name: &str,
        spec: RunSpec,
        cached: Option<Arc<SparkRun>>,
    ) -> Result<Option<SparkRun>, ApiError> {
        let (cache, namespace) = (&self.webhook.cache, &*self.meta.namespace);
        if cached.is_some()
            && let Some(run) = cache.fetch_run(namespace, name).await?
        {
            return Ok(Some(run));
        }
        match cache.create_run(&self.new_run(name, spec)).await {
            Err(error) if error.is_conflict() => cache.fetch_run(namespace, name).await,
            result => result.map(Some),
        }
    }

    fn new_run(&self, name: &str, spec: RunSpec) -> SparkRun {
        new_run(&self.meta.namespace, name, spec, self.marks.labels.clone())
    }

    fn own(&mut self, kind: Kind, owner: Ref) {
        if self.scope == Scope::Managed {
            self.marks.owner = Some((kind, owner));
        }
    }
}
