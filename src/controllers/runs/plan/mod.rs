//! Decides what to do about one run, given all that is known of it. Pure: no client and no clock.

mod action;
mod cleanup;
mod days;
mod deadline;
mod driver;
mod executors;
mod failure;
mod idleness;
mod leftovers;
mod progress;
mod queue;
mod record;
mod repair;
mod report;
mod run_pods;
mod session;
mod terminate;
mod unrecorded;
mod usage;

pub use action::{Action, Delete, FinalizerChange, MetadataPatch, Rule};
pub use executors::ExecutorEnd;
pub use report::record_deleted;
pub use terminate::Terminate;
pub use unrecorded::{give_up, subject};

use super::view::{Lookup, View};
use crate::{
    api::{
        duration::HumanDuration,
        meta::Uid,
        run::{Mode, RunStatus, SparkRun},
        time::UnixSeconds,
    },
    settings::{Scope, Settings},
    telemetry::audit_event::AuditEvent,
};
use run_pods::RunPods;

/// How often to look at a pod that no watch shows us.
const POLL: HumanDuration = HumanDuration::from_secs(30);

/// To be carried out in the order of the fields. Each step counts on the success of the writes before it.
#[derive(Debug, Default)]
pub struct Plan {
    /// Written first, so that a crash cannot lose them. Later plans may repeat them.
    pub audit_before_write: Vec<AuditEvent>,
    pub create: Option<SparkRun>,
    pub status: Option<RunStatus>,
    /// What the new status changes.
    pub audit_after_write: Vec<AuditEvent>,
    pub executor_ends: Vec<ExecutorEnd>,
    pub time_to_start: Option<HumanDuration>,
    pub actions: Vec<Action>,
    pub wake_at: Option<UnixSeconds>,
    /// Some ended executors must wait for the next plan.
    pub overflow: bool,
    /// For a finished application that gets no record: the one that it would have had.
    pub unrecorded: Option<SparkRun>,
    /// It is from before the install, or its record has gone, so only `--clean-backlog` removes it.
    pub backlog: bool,
    /// Nothing but its age keeps the record.
    pub record_is_spare: bool,
    /// It must not be carried out, but made again from a view that omits no executor.
    pub needs_all_pods: bool,
}

impl Plan {
    pub fn is_idle(&self) -> bool {
        self.audit_before_write.is_empty() && self.create.is_none() && self.status.is_none() && self.actions.is_empty()
    }

    /// The pods that the next plan must read even if they do not change.
    pub fn unfinished_pods<'a>(&'a self, view: &'a View) -> impl Iterator<Item = &'a Uid> {
        let uncounted = view.pods.iter().filter(|pod| !pod.is_live() && executors::is_unsettled(pod, &view.name));
        let acted_on = self.actions.iter().filter_map(|action| match action {
            Action::Patch(MetadataPatch { object, .. }) | Action::Delete(Delete { object, .. }) => Some(&object.uid),
            Action::Terminate(terminate) => Some(&terminate.object.uid),
            Action::Reassign(uid) | Action::MarkCounted(uid) => Some(uid),
            Action::UpdateSpec(..) => None,
        });
        uncounted.map(|pod| &pod.meta().uid).chain(acted_on)
    }
}

/// The plan, or the lookup that must be answered first.
pub fn plan(view: &View, settings: &Settings, now: UnixSeconds) -> Result<Plan, Lookup> {
    match &view.run {
        _ if view.scope == Scope::Ignored => Ok(unrecorded::withdraw(view, settings, now)),
        Some(run) => Draft::new(view, run, settings, now).track(),
        None if view.run_is_unreadable => Ok(unrecorded::leave_alone(view)),
        None => unrecorded::plan(view, settings, now),
    }
}

/// A plan in the making. Its methods are spread over this folder by topic.
struct Draft<'a> {
    view: &'a View,
    /// As stored.
    run: &'a SparkRun,
    settings: &'a Settings,
    now: UnixSeconds,
    pods: RunPods<'a>,
    /// As it will be stored.
    status: RunStatus,
    plan: Plan,
    /// Something is still to be deleted on this record's authority.
    cleanup_pending: bool,
}

impl<'a> Draft<'a> {
    fn new(view: &'a View, run: &'a SparkRun, settings: &'a Settings, now: UnixSeconds) -> Self {
        let pods = RunPods::new(view, Some(run));
        let plan = Plan { actions: pods.reassign_foreign_pods(), ..Plan::default() };
        Self {
            view,
            run,
            settings,
            now,
            pods,
            status: run.status.clone().unwrap_or_default(),
            plan,
            cleanup_pending: false,
        }
    }

    fn track(mut self) -> Result<Plan, Lookup> {
        if self.status.phase.is_none() && !self.pods.has_pods(self.run.spec.mode) && !self.awaits_application()? {
            return self.sweep_unclaimed();
        }
        if self.leaves_pods_to_next_record() {
            return Ok(self.plan);
        }
        self.count_executors()?;
        self.follow()?;
        let midnights = self.midnights_to_close();
        let concerns_all_pods = self.status.is_final()
            || !midnights.is_empty()
            || self.plan.actions.iter().any(|action| matches!(action, Action::UpdateSpec(..)));
        // Foreign pods can make a session seem to have live executors, when it has none.
        if self.view.omitted.all > 0 && (concerns_all_pods || !self.pods.has_live_executor()) {
            return Ok(Plan { needs_all_pods: true, ..Plan::default() });
        }
        self.note_failure();
        self.set_links();
        self.capture_conf()?;
        self.note_holding();
        self.settle_efficiency();
        self.close_days(&midnights);
        self.offer_to_archive();
        self.mark_pods();
        self.note_second_owners();
        self.clean_up()?;
        self.audit_retention();
        self.report()?;
        self.expire_record();
        self.postpone_pruning();
        if self.run.status.as_ref() != Some(&self.status) {
            self.status.fit(self.run);
        }
        if self.run.status.as_ref() != Some(&self.status) {
            if self.run.is_summary() {
                return Err(Lookup::Run);
            }
            self.plan.status = Some(self.status);
        }
        Ok(self.plan)
    }

    fn follow(&mut self) -> Result<(), Lookup> {
        match self.run.spec.mode {
            _ if self.status.is_final() => Ok(()),
            Mode::Cluster if self.awaits_application()? => {
                self.follow_application();
                Ok(())
            }
            Mode::Cluster => self.follow_driver(),
            Mode::Client => self.follow_session(),
        }
    }

    /// Whether `moment` has come. If it has not, the run is planned again then.
    fn reached(&mut self, moment: UnixSeconds) -> bool {
        if moment > self.now {
            self.wake_at(moment);
        }
        moment <= self.now
    }

    fn wake_at(&mut self, moment: UnixSeconds) {
        self.plan.wake_at = Some(self.plan.wake_at.map_or(moment, |earlier| earlier.min(moment)));
    }
}
