//! When a run's `finished` line is written, and when the run is ready for the archive.

use super::{Action, Draft, POLL, executors::is_counted, run_pods::RunPods, usage::charge};
use crate::{
    api::{
        duration::HumanDuration,
        meta::Kind,
        reason::Reason,
        run::{Phase, RunStatus, SparkRun},
        time::UnixSeconds,
        usage::ClosedPeriod,
    },
    controllers::runs::{
        ledger::Entry,
        lines::lines,
        view::{Lookup, View},
    },
    telemetry::audit_event::{AuditEvent, Topic},
};

/// How long the line waits for leftover executors that we are failing to delete.
const PATIENCE: HumanDuration = HumanDuration::from_secs(60);
/// A run's last executors are torn down together, so a few of them stand for thousands.
const EXECUTORS_CONFIRMED: usize = 8;

impl Draft<'_> {
    /// The line tells only of what is already stored, so that it is the same if a crash makes us say it twice.
    pub(super) fn report(&mut self) -> Result<(), Lookup> {
        let Some(stored) = self.run.status.as_ref().filter(|stored| stored.is_final() && !stored.ledger.reported)
        else {
            return Ok(());
        };
        if self.awaits_diagnosis() {
            return Ok(());
        }
        let ledger = Entry::all_in(&stored.ledger);
        let mut ended = self.pods.executors.iter().filter(|executor| !executor.is_live());
        if stored.executors != self.status.executors || ended.any(|it| !is_counted(it, &self.view.name, &ledger)) {
            return Ok(());
        }
        if self.pods.has_live_executor() {
            let grace = self.settings.leftover_grace;
            let deleting = self.plan.actions.iter().any(|action| matches!(action, Action::Delete(_)));
            let driver_going = self.pods.driver.is_none_or(|driver| driver.gone || driver.meta().deletion.is_some());
            let deadline = match deleting || (driver_going && stored.driver.is_some()) {
                true => stored.ledger.announced_at.unwrap_or(self.now) + grace + PATIENCE,
                false => stored.finish_time.unwrap_or(self.now) + grace,
            };
            if !self.reached(deadline) || self.pod_watch_is_behind()? {
                return Ok(());
            }
        }
        let mut status = stored.clone();
        charge_the_uncounted(&mut status, &self.pods, self.view, self.now);
        let last = last_period(self.run, &status, self.now);
        self.plan.audit_before_write.extend(lines(self.run, &status, &last).map(|(_, line)| line));
        self.status.ledger.closed.extend(self.settings.archive.is_some().then_some(last));
        self.status.ledger.reported = true;
        Ok(())
    }

    /// The line charges live executors until now, and cannot be taken back, so the API server must agree that they live.
    fn pod_watch_is_behind(&mut self) -> Result<bool, Lookup> {
        let live = self.pods.executors.iter().filter(|executor| executor.is_live());
        for executor in live.take(EXECUTORS_CONFIRMED) {
            if self.view.live.pod(&executor.meta().reference())?.is_none_or(|current| !current.is_live()) {
                self.wake_at(self.now + POLL);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Marks a run that has just ended for the controller of the archive.
    pub(super) fn offer_to_archive(&mut self) {
        let (is_due, ledger) = (self.status.is_final() && !self.status.ledger.reported, &mut self.status.ledger);
        match self.settings.archive {
            None => ledger.archive_until = None,
            Some(_) if is_due => _ = ledger.archive_until.get_or_insert(self.now + self.settings.archive_patience),
            Some(_) => {}
        }
    }

    /// If it does, the run is planned again when that wait is over.
    pub(super) fn awaits_archive(&mut self) -> bool {
        self.status.ledger.archive_until.is_some_and(|until| !self.reached(until))
    }
}

fn charge_the_uncounted(status: &mut RunStatus, pods: &RunPods, view: &View, now: UnixSeconds) {
    let ledger = Entry::all_in(&status.ledger);
    for executor in &pods.executors {
        if !is_counted(executor, &view.name, &ledger) {
            charge(status, executor, executor.end().map_or(now, |end| end.time));
        }
    }
}

/// The audit lines for a record that has been deleted, and its status with all that no write will now add to it.
///
/// `by_us` says that the delete itself has had its line.
pub fn record_deleted(
    run: &SparkRun,
    by_us: bool,
    view: &View,
    now: UnixSeconds,
) -> (Vec<AuditEvent>, Option<RunStatus>) {
    let uid = run.reference().uid;
    let orphaned =
        run.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == crate::api::keys::ORPHAN_FINALIZER)
            && run.is_being_deleted();
    let takes_pods = !by_us && !orphaned && view.pods.iter().any(|member| member.meta().is_owned_by(&uid));
    let message = match takes_pods {
        true => "the SparkRun was deleted, and its pods go with it",
        false => "the SparkRun was deleted; it took no pods with it",
    };
    let mut events = Vec::new();
    if !by_us {
        events.push(AuditEvent::new(Topic::RunDeleted, message).about(Kind::SparkRun, run.name()));
    }
    let Some(mut status) = run.status.clone().filter(|status| status.phase.is_some()) else {
        return (events, None);
    };
    let pods = RunPods::new(view, Some(run));
    // Otherwise the application goes on, and its next record will charge for the pods that still run.
    if takes_pods || status.is_final() {
        charge_the_uncounted(&mut status, &pods, view, now);
    }
    if !status.is_final() {
        (status.finish_time, status.message) = (Some(now), Some(message.to_owned()));
        if takes_pods {
            (status.phase, status.reason) = (Some(Phase::Killed), Some(Reason::Deleted));
            pods.driver.inspect(|driver| charge(&mut status, driver, driver.end().map_or(now, |end| end.time)));
        }
    }
    if !status.ledger.reported {
        let last = last_period(run, &status, now);
        let unannounced = status.ledger.closed.iter().filter(|closed| !closed.announced).chain([&last]);
        events.extend(unannounced.flat_map(|closed| lines(run, &status, closed)).map(|(_, line)| line));
        status.ledger.closed.push(last);
        (status.ledger.reported, status.holding) = (true, None);
    }
    (events, Some(status))
}

/// The period with which the run ends. `status` has charged every pod.
fn last_period(run: &SparkRun, status: &RunStatus, now: UnixSeconds) -> ClosedPeriod {
    let mut period = run.open_period(status, status.finish_time.unwrap_or(now), status.charged());
    // A driver that vanished is never charged, and that is no reason to take back the days that were closed.
    if status.reason == Some(Reason::DriverLost) {
        period.used = period.used.map(|amount| amount.max(0));
    }
    ClosedPeriod { period, announced: true, last: true }
}
