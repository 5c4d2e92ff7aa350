//! The webhook: a review comes in over HTTPS, and a patch goes back.

mod marks;
mod mutate;
mod notices;
mod review;
pub mod server;

use std::{sync::Arc, time::Instant};

use crate::{cluster::cache::Cache, telemetry::Telemetry};
use notices::Notices;
use review::{Answer, BadReview, Review};

pub struct Webhook {
    cache: Arc<Cache>,
    telemetry: Arc<Telemetry>,
    notices: Notices,
}

impl Webhook {
    /// Also returns the task that writes notices onto runs.
    pub fn new(cache: Arc<Cache>, telemetry: Arc<Telemetry>) -> (Self, impl Future<Output = ()>) {
        let (notices, writing) = Notices::new(Arc::clone(&cache));
        (Self { cache, telemetry, notices }, writing)
    }

    async fn answer_mutation(&self, body: Result<&[u8], BadReview>) -> Answer {
        let start = Instant::now();
        let (subject, result, answer) = match body.and_then(Review::parse) {
            Ok(review) => {
                let (result, patch) = self.mutate(&review).await;
                (review.subject.name(), result, Answer::patched(&review.uid, &patch))
            }
            Err(bad) => ("other", "malformed", bad.answer()),
        };
        self.telemetry.metrics.admission("mutate", subject, result, start.elapsed());
        answer
    }
}
