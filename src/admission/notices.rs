//! Writes onto a run what only the webhook sees. Any replica may do so, after it has answered the review.

use std::{sync::Arc, time::Duration};

use tokio::sync::mpsc;

use crate::{
    api::{
        moment::Moment,
        run::{Condition, SparkRun},
    },
    cluster::{api::ApiError, cache::Cache},
};

const QUEUE_LENGTH: usize = 256;
const ATTEMPTS: u32 = 5;

pub struct Notices(mpsc::Sender<Notice>);

struct Notice {
    namespace: String,
    run: String,
    condition: Condition,
}

impl Notices {
    pub fn new(cache: Arc<Cache>) -> (Self, impl Future<Output = ()>) {
        let (queue, mut queued) = mpsc::channel::<Notice>(QUEUE_LENGTH);
        let writing = async move {
            while let Some(notice) = queued.recv().await {
                for attempt in 1..=ATTEMPTS {
                    match write(&cache, &notice).await {
                        Err(error) if error.is_conflict() && attempt < ATTEMPTS => {
                            tokio::time::sleep(Duration::from_millis(20) * attempt).await
                        }
                        Err(error) => {
                            tracing::warn!(namespace = notice.namespace, run = notice.run, %error, "cannot set a condition");
                            break;
                        }
                        Ok(()) => break,
                    }
                }
            }
        };
        (Self(queue), writing)
    }

    pub fn executors_are_not_stored(&self, namespace: &str, run: &str) {
        let message = "Spark keeps asking for executors, and none is created; a ResourceQuota or an admission check \
                       refuses them, and the driver's log says which";
        self.post(
            namespace,
            run,
            Condition::new(Condition::EXECUTORS_REFUSED, true, "NotStored", message, Moment::now()),
        );
    }

    /// Dropped if the queue is full: what caused it will come again.
    fn post(&self, namespace: &str, run: &str, condition: Condition) {
        let _ = self.0.try_send(Notice { namespace: namespace.to_owned(), run: run.to_owned(), condition });
    }
}

async fn write(cache: &Cache, notice: &Notice) -> Result<(), ApiError> {
    let Some(run) = cache.read(|store| store.run(&notice.namespace, &notice.run)).filter(|run| !run.is_final()) else {
        return Ok(());
    };
    let mut updated = SparkRun::clone(&run);
    updated.status.get_or_insert_default().set_condition(notice.condition.clone());
    if updated.status == run.status { Ok(()) } else { cache.store_status(&updated).await }
}
