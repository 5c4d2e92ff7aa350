//! The store as the rest of the process shares it, with the calls that stand in where it is behind.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::{
    api::{Api, ApiError},
    lineage::Allocators,
    queue::Queue,
    store::{Key, Store, Urgency},
};
use crate::{
    api::{
        meta::{Deletion, Kind, Meta},
        moment::Moment,
        run::SparkRun,
    },
    settings::{Reach, Scope, Settings},
};

const BATCH_WINDOW: Duration = Duration::from_secs(1);

pub struct Cache {
    pub api: Api,
    pub settings: Settings,
    pub reach: Reach,
    pub queue: Queue<Key>,
    pub(super) allocators: Allocators,
    store: Mutex<Store>,
}

impl Cache {
    pub fn new(api: Api, settings: Settings, reach: Reach) -> Self {
        let store = Mutex::new(Store::new(settings.max_records));
        Self { api, settings, reach, queue: Queue::default(), allocators: Allocators::default(), store }
    }

    pub fn read<T>(&self, read: impl FnOnce(&Store) -> T) -> T {
        read(&self.store.lock())
    }

    /// Changes the store, and queues the work that follows from that.
    pub fn update<T>(&self, change: impl FnOnce(&mut Store) -> T) -> T {
        let mut store = self.store.lock();
        let result = change(&mut store);
        let work = store.take_work();
        drop(store);
        for (key, urgency) in work {
            self.queue.add(key, if urgency == Urgency::Now { Duration::ZERO } else { BATCH_WINDOW });
        }
        result
    }

    /// The namespace and how far we may go in it. One that is too new for the cache is fetched.
    pub async fn namespace(&self, name: &str) -> Result<(Arc<Meta>, Scope), ApiError> {
        let meta = match self.read(|store| store.namespace(name)) {
            Some(meta) => meta,
            None => Arc::new(self.api.get_meta(Kind::Namespace, "", name).await?.unwrap_or_else(|| {
                let deletion = Some(Deletion { timestamp: Moment::default(), grace_seconds: 0 });
                Meta { name: name.into(), deletion, ..Meta::default() }
            })),
        };
        let scope = self.reach.scope(name, &meta.labels, &self.settings);
        Ok((meta, scope))
    }

    /// The run as the API server has it now. Only such a uid is safe to give out as an owner.
    pub async fn fetch_run(&self, namespace: &str, name: &str) -> Result<Option<SparkRun>, ApiError> {
        let run: Option<SparkRun> = self.api.get(Kind::SparkRun, namespace, name).await?;
        Ok(run.inspect(|run| self.learn(run)))
    }

    pub async fn create_run(&self, run: &SparkRun) -> Result<SparkRun, ApiError> {
        self.api.create(Kind::SparkRun, run.namespace(), run, false).await.inspect(|run| self.learn(run))
    }

    pub async fn store_status(&self, run: &SparkRun) -> Result<(), ApiError> {
        self.api.replace_status(run).await.map(|run| self.learn(&run))
    }

    pub async fn store_run(&self, run: &SparkRun) -> Result<(), ApiError> {
        self.api.replace_run(run).await.map(|run| self.learn(&run))
    }

    fn learn(&self, run: &SparkRun) {
        self.update(|store| store.learn_run(run.clone()));
    }
}
