//! The record itself: what it keeps of the configuration, and when it goes.

use super::{Action, Delete, Draft, Plan, Rule};
use crate::{
    api::{
        duration::HumanDuration,
        meta::Kind,
        reason::Reason,
        run::{Phase, SparkRun},
        time::UnixSeconds,
    },
    controllers::runs::view::{Lookup, RunPod},
    settings::Settings,
};

/// How long pods go without a record while a swept one lingers, as it does under someone else's finalizer. An ended pod
/// keeps our finalizer meanwhile, and that may never wait for longer than a minute.
const SWEEP_PATIENCE: HumanDuration = HumanDuration::from_secs(60);

impl Draft<'_> {
    /// Reads the configuration while it is there: its ConfigMap goes with the driver.
    pub(super) fn capture_conf(&mut self) -> Result<(), Lookup> {
        if self.status.conf.is_some() || self.status.phase == Some(Phase::Pending) || self.run.is_final() {
            return Ok(());
        }
        let of_driver = self.pods.driver.and_then(|driver| driver.pod.conf_map.as_deref());
        if let Some(name) = of_driver.or(self.pods.config_map.map(|config_map| &*config_map.name)) {
            self.status.conf =
                self.view.live.conf.clone().ok_or_else(|| Lookup::Conf { config_map: name.to_owned() })?;
        }
        Ok(())
    }

    /// A run with no status and no pod was made for a pod that was never stored, or it came from a backup.
    pub(super) fn sweep_unclaimed(mut self) -> Result<Plan, Lookup> {
        if !self.reached(claim_deadline(self.run, self.settings)) || self.run.is_being_deleted() {
            return Ok(self.plan);
        }
        if self.view.live.run_is_restored.ok_or(Lookup::Origin)? {
            let cause =
                Reason::Restored.because("the record was restored without its status, so the outcome is unknown");
            self.enter(Phase::Ended, Some(cause), self.run.created(), None);
            // The original has had its `finished` line, and a second one would be counted as another job.
            self.status.ledger.reported = true;
            self.plan.status = Some(self.status);
        } else {
            self.plan.actions.extend(drop_record(self.run, Rule::Unclaimed));
        }
        Ok(self.plan)
    }

    /// A SparkApplication's driver can be sent again just as its unclaimed run is swept. Starting that record would
    /// count the attempt twice. A deleted pod cannot wait, because it may be what holds the record.
    pub(super) fn leaves_pods_to_next_record(&mut self) -> bool {
        let Some(deleted) = self.run.metadata.deletion_timestamp.as_ref().map(UnixSeconds::from) else { return false };
        let can_wait = |pod: &RunPod| pod.is_live() || (!pod.gone && pod.meta().deletion.is_none());
        self.status.phase.is_none() && self.view.pods.iter().all(can_wait) && !self.reached(deleted + SWEEP_PATIENCE)
    }

    pub(super) fn expire_record(&mut self) {
        let Some(finish) = self.status.finish_time else { return };
        let uid = self.run.reference().uid;
        let needed = self.view.pods.iter().any(|member| {
            !member.gone && (member.meta().is_owned_by(&uid) || member.meta().has_finalizer || member.is_live())
        });
        let busy =
            self.cleanup_pending || !self.plan.actions.is_empty() || self.run.status.as_ref() != Some(&self.status);
        if needed
            || busy
            || !self.status.ledger.reported
            || self.awaits_archive()
            || !self.reached(self.status.ledger.kept_until.unwrap_or(self.now))
        {
            return;
        }
        self.plan.record_is_spare = true;
        if self.reached(finish + self.settings.keep_records) {
            self.plan.actions.extend(drop_record(self.run, Rule::RecordExpired));
        } else if self.view.surplus {
            self.plan.actions.extend(drop_record(self.run, Rule::RecordLimit));
        }
    }
}

/// Until then its pod may be on its way, naming it as owner, and GC would delete that pod if the run were gone.
pub(super) fn claim_deadline(run: &SparkRun, settings: &Settings) -> UnixSeconds {
    // Creation times are rounded down.
    UnixSeconds(run.created().0 + 1) + settings.unclaimed_grace
}

pub(super) fn drop_record(run: &SparkRun, rule: Rule) -> Option<Action> {
    let delete = Delete { kind: Kind::SparkRun, object: run.reference(), version: run.version(), rule };
    (!run.is_being_deleted()).then_some(Action::Delete(delete))
}
