//! What a `SparkRun` stores for the queue. The doc comments here are the CRD's descriptions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{meta::Ref, quantity::Quantity, reason::Reason, run::SparkRun, time::UnixSeconds};

/// By the names that a ResourceQuota uses, such as `requests.cpu` and `pods`.
pub type Amounts = BTreeMap<String, Quantity>;

pub const CPU: &str = "requests.cpu";
pub const MEMORY: &str = "requests.memory";
pub const CPU_LIMIT: &str = "limits.cpu";
pub const MEMORY_LIMIT: &str = "limits.memory";
pub const PODS: &str = "pods";
pub const SERVICES: &str = "services";
pub const CONFIG_MAPS: &str = "configmaps";

/// The last place of each range that a message names. Only a run that crosses into another range needs a write.
const PLACE_RANGES: [u32; 11] = [1, 2, 3, 10, 30, 100, 300, 1000, 3000, 10_000, i32::MAX as u32];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Size {
    /// What a ResourceQuota charges, by the names that it uses.
    pub amounts: Amounts,
    /// The pod's PriorityClass, which decides the quotas that apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class: Option<String>,
    /// The pod has activeDeadlineSeconds, and so is in the scope Terminating.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_deadline: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Ticket {
    /// When the job was submitted, in milliseconds since 1970.
    pub arrival_millis: i64,
    /// The value of the driver's PriorityClass. A higher one goes first.
    pub priority: i32,
    /// The policies whose queue the job joined.
    pub policies: Vec<String>,
    /// False if the job was not held back, and the run only says whether it would have been.
    pub enforced: bool,
    /// The driver's true size, with its Service and ConfigMaps.
    pub driver: Size,
    /// What of that a quota charges while the driver waits.
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub parked: Amounts,
    /// The SparkApplication that waits, whose driver is made only when its turn comes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<Ref>,
    /// That application's executors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executors: Option<Executors>,
}

impl Ticket {
    pub fn arrival(&self) -> UnixSeconds {
        UnixSeconds(self.arrival_millis / 1000)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Executors {
    /// spark.executor.instances or, with dynamic allocation, the larger of minExecutors and 1.
    pub count: u32,
    /// The size of each, as the job's settings and pod template give it.
    pub size: Size,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueStatus {
    /// The executors that the job asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executors: Option<Executors>,
    /// While it waits: the last place of the range that it is in. The ranges end at 1, 2, 3, 10, 30, 100 and so on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<u32>,
    /// While it waits: what for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
    /// How many executors room is kept for. It is set when the job's turn comes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promised: Option<u32>,
    /// When its turn came, or its gate was found to be gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_at: Option<UnixSeconds>,
    /// Why the SparkApplication that waited will make no driver for this run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withdrawn: Option<Reason>,
}

impl QueueStatus {
    /// The value of `place` for a run at this exact place, which counts from 1.
    pub fn range_of(place: usize) -> u32 {
        PLACE_RANGES.into_iter().find(|last| place <= *last as usize).unwrap_or_default()
    }

    /// The message of a run whose reason is `Queued`.
    pub fn message(&self) -> String {
        let (last, waiting_for) = match (self.place, &self.waiting_for) {
            (Some(last), Some(waiting_for)) => (last, waiting_for),
            (None, Some(it)) => {
                return Reason::Queued.because(format!("no longer in a queue, and waiting for {it}")).message;
            }
            _ if self.promised.is_some() => return "its turn in the queue has come".into(),
            _ => return "in the queue".into(),
        };
        let first = PLACE_RANGES.into_iter().rfind(|end| *end < last).unwrap_or(0) + 1;
        let place = match last {
            _ if first == last => format!("place {last}"),
            _ if Some(&last) == PLACE_RANGES.last() => format!("place {first} or later"),
            _ => format!("between places {first} and {last}"),
        };
        Reason::Queued.because(format!("{place} in the queue, waiting for {waiting_for}")).message
    }
}

impl SparkRun {
    pub fn ticket(&self) -> Option<&Ticket> {
        self.spec.queue.as_deref()
    }

    pub fn queue_status(&self) -> Option<&QueueStatus> {
        self.status.as_ref()?.queue.as_deref()
    }

    /// `None` until the job's settings have been read.
    pub fn wanted_executors(&self) -> Option<&Executors> {
        self.queue_status().and_then(|status| status.executors.as_ref()).or_else(|| self.ticket()?.executors.as_ref())
    }

    pub fn promised_executors(&self) -> Option<u32> {
        self.queue_status()?.promised
    }

    pub fn left_queue_at(&self) -> Option<UnixSeconds> {
        self.queue_status()?.left_at
    }

    pub fn is_queued(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.reason == Some(Reason::Queued))
    }

    /// Whether it was in the queue when its status was last written, or at its admission if there has been no write.
    pub fn was_last_seen_queued(&self) -> bool {
        self.is_queued() || (!self.is_claimed() && self.ticket().is_some_and(|ticket| ticket.enforced))
    }

    /// The SparkApplication that has yet to make this run's driver.
    pub fn waiting_application(&self) -> Option<&Ref> {
        self.ticket()?.application.as_ref().filter(|_| self.driver().is_none() && !self.is_final())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_names_the_range_that_holds_the_place() {
        for (place, words) in [
            (1, "place 1"),
            (3, "place 3"),
            (4, "between places 4 and 10"),
            (100, "between places 31 and 100"),
            (101, "between places 101 and 300"),
            (10_001, "place 10001 or later"),
        ] {
            let (place, waiting_for) = (Some(QueueStatus::range_of(place)), Some("room".into()));
            let status = QueueStatus { place, waiting_for, ..QueueStatus::default() };
            assert_eq!(status.message(), format!("{words} in the queue, waiting for room"));
        }
    }
}
