//! Carries out a plan's actions.

use futures::{StreamExt, stream};

use super::Tracker;
use crate::{
    api::{meta::Kind, run::SparkRun},
    cluster::api::ApiError,
    telemetry::note::Topic,
    tracker::plan::{Action, Amendment, Hold, Removal},
};

const PARALLEL_WRITES: usize = 16;

impl Tracker {
    /// Tries every action, whatever happens to the others.
    pub(super) async fn act(&self, run: &SparkRun, actions: &[Action]) -> Result<(), ApiError> {
        let attempts = stream::iter(actions).map(|action| self.perform(run, action));
        let results: Vec<_> = attempts.buffer_unordered(PARALLEL_WRITES).collect().await;
        results.into_iter().collect()
    }

    async fn perform(&self, run: &SparkRun, action: &Action) -> Result<(), ApiError> {
        let namespace = run.namespace();
        match action {
            Action::Amend(amendment) => return self.amend(run, amendment).await,
            Action::Delete(removal) => return self.delete(run, removal).await,
            Action::Describe(spec) => {
                // The plan's status write has moved the version on.
                if let Some(current) = self.cache.read(|store| store.run(namespace, run.name())) {
                    self.cache.store_run(&SparkRun { spec: spec.clone(), ..SparkRun::clone(&current) }).await?;
                }
            }
            Action::Rehome(uid) => self.cache.update(|store| store.rehome(namespace, uid)),
            Action::Settle(uid) => self.cache.update(|store| store.settle(namespace, uid)),
        }
        Ok(())
    }

    pub(super) async fn amend(&self, run: &SparkRun, amendment: &Amendment) -> Result<(), ApiError> {
        let (namespace, object) = (run.namespace(), &amendment.object);
        // GC deletes at once whatever names an owner that is gone, so the cache's word is not enough.
        if let Some(owner) = &amendment.add_owner {
            let current = self.cache.fetch_run(namespace, &owner.name).await?;
            if current.is_none_or(|current| current.reference() != *owner || current.is_being_deleted()) {
                return Ok(());
            }
        }
        let set_released = |released| {
            if amendment.hold == Hold::Release {
                self.cache.update(|store| store.set_released(namespace, &object.uid, released));
            }
        };
        set_released(true);
        match self.cache.api.patch(amendment.kind, namespace, &object.name, &amendment.patch()).await {
            Ok(()) => {
                if let Some(note) = amendment.note() {
                    self.telemetry.metrics.repaired(amendment.kind);
                    self.telemetry.say(run, &note);
                }
                Ok(())
            }
            Err(error) if error.is_gone() => Ok(()),
            Err(error) => {
                set_released(false);
                Err(error)
            }
        }
    }

    pub(super) async fn delete(&self, run: &SparkRun, removal: &Removal) -> Result<(), ApiError> {
        let namespace = run.namespace();
        let set_dropped = |dropped| {
            if removal.kind == Kind::SparkRun {
                self.cache.update(|store| store.set_dropped_by_us(namespace, &removal.object, dropped));
            }
        };
        set_dropped(true);
        match self.cache.api.delete(removal.kind, namespace, &removal.object, removal.version).await {
            Ok(()) => {
                self.telemetry.metrics.deleted(removal.kind, removal.rule);
                self.telemetry.say(run, &removal.note(Topic::Delete));
                Ok(())
            }
            Err(error) if error.is_not_found() => Ok(()),
            Err(error) => {
                // A conflict is most often our own first delete, which the cache has yet to show.
                set_dropped(error.is_conflict());
                Err(error)
            }
        }
    }
}
