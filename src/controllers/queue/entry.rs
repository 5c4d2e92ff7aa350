//! What one run holds, what it was promised and what it waits for, worked out from its record and its pods. Pure.

mod driver;
mod executors;

use std::{cmp::Reverse, collections::HashSet, sync::Arc};

use super::limits::{Charge, Limits};
use crate::{
    api::{
        duration::HumanDuration,
        meta::{Meta, Uid},
        queue::Size,
        run::SparkRun,
        time::UnixSeconds,
    },
    index::{Index, IndexedPod},
    policy::{PolicySet, QueueTerms, Workload},
    settings::Scope,
    spark::{identity::is_session_name, parking::Parked, pod::Pod},
};

/// Stands for the executors whose run is not known.
pub const NO_RUN: &str = "";
/// Nobody waits for the end of a run that is older than this: it may be a stream.
const LASTING: HumanDuration = HumanDuration::from_secs(3600);

/// The order of the queue: by priority, and then by age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub priority: Reverse<i32>,
    pub arrival_millis: i64,
    pub run: Arc<str>,
}

/// A run's part in the accounts, or the sum of all such parts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holding {
    pub used: Charge,
    /// Room that is kept for pods that are yet to be made or released.
    pub promised: Charge,
    /// The same for a run that a queue only reports on. No room is kept.
    pub rehearsed: Charge,
    /// The part of `used` that quotas charge for pods that wait, unless their job has had its turn.
    pub parked: Charge,
    /// The part of `used` and `promised` whose end is not in sight.
    pub lasting: Charge,
}

impl Holding {
    pub fn nothing(limits: &Limits) -> Self {
        let zero = || limits.zero();
        Self { used: zero(), promised: zero(), rehearsed: zero(), parked: zero(), lasting: zero() }
    }

    pub fn add(&mut self, other: &Self, times: i128) {
        self.used.add(&other.used, times);
        self.promised.add(&other.promised, times);
        self.rehearsed.add(&other.rehearsed, times);
        self.parked.add(&other.parked, times);
        self.lasting.add(&other.lasting, times);
    }
}

/// An application whose turn has not come.
#[derive(Clone, Debug)]
pub struct Waiter {
    pub run: Arc<SparkRun>,
    /// A SparkApplication has none yet.
    pub driver: Option<Arc<Pod>>,
    /// What its start takes on top of `parked`, without executors.
    pub start: Charge,
    /// The same with one executor, if it wants any.
    pub least: Charge,
    pub executor: Charge,
    pub parked: Charge,
    /// `None` until its settings have been read.
    pub wanted: Option<u32>,
    /// Its settings are about to come, so those behind it do not go first yet.
    pub is_being_sized: bool,
    /// From then on, no smaller application overtakes it.
    pub reserves_at: UnixSeconds,
}

/// How good a parked pod's right to room is. The best comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Promised,
    /// It is promised, but larger than its settings let on. It must not take what others were promised.
    Larger,
    /// No queue holds it any longer.
    Loose,
    /// Its application has no other executor, and so can do nothing.
    First,
    /// Its application asked for this many at its submission.
    Wanted,
    Extra,
}

#[derive(Clone, Debug)]
pub struct ParkedPod {
    pub pod: Arc<Pod>,
    pub claim: Claim,
    /// What its release takes on top of `parked`.
    pub need: Charge,
    pub parked: Charge,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub rank: Rank,
    pub holding: Holding,
    pub waiter: Option<Waiter>,
    /// Oldest first. The driver of a `waiter` is not among them.
    pub parked: Vec<ParkedPod>,
    /// How many executors room is kept for, if the run's turn has come.
    pub promise: Option<u32>,
    /// Its executors that take room.
    pub executors: u32,
    /// What quotas will charge for its driver, which is on its way through admission. It is no part of `holding`,
    /// because a stream of drivers that are refused must not stop the queue.
    pub arriving: Option<Charge>,
    pub run: Option<Arc<SparkRun>>,
    /// It stands for a SparkApplication that no controller will start.
    pub is_stray: bool,
    /// Then it changes by the clock alone.
    pub expires: Option<UnixSeconds>,
}

/// All that an entry depends on.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub index: &'a Index,
    pub namespace: &'a Meta,
    pub scope: Scope,
    pub runs_applications: bool,
    pub now: UnixSeconds,
}

/// `lead` is the driver or, in client mode, an executor.
pub fn terms_of(
    policies: &PolicySet,
    namespace: &Meta,
    run: Option<&SparkRun>,
    lead: Option<&Pod>,
) -> Option<QueueTerms> {
    let labels = lead.map(|pod| &pod.meta.labels as _);
    let workload = Workload { labels, ..Workload::without_pod(&namespace.labels) };
    // A label that is added to a job that has joined the queue does not take it out.
    let has_joined = run.is_some_and(|run| run.ticket().is_some());
    policies.queue_terms_of_run(workload, run).filter(|_| has_joined || !lead.is_some_and(Pod::is_outside_queue))
}

struct Draft<'a> {
    at: Surroundings<'a>,
    limits: &'a Limits,
    /// Pods that have been released, although the watch has yet to show that.
    unparked: &'a HashSet<Uid>,
    run: Option<&'a Arc<SparkRun>>,
    terms: Option<QueueTerms>,
    /// The terms by which its pods wait. `None` if they wait for nothing but the API server's consent.
    enforced: Option<QueueTerms>,
    /// It has ended, and the controller of runs will clear away its pods.
    is_over: bool,
    entry: Entry,
}

impl Entry {
    /// `None` for a run that has no part in the accounts.
    pub fn of(name: &Arc<str>, at: Surroundings<'_>, limits: &Limits, unparked: &HashSet<Uid>) -> Option<Self> {
        let (index, namespace) = (at.index, &*at.namespace.name);
        let run = index.whole_run(namespace, name);
        let is_charged = |pod: &&IndexedPod| {
            !pod.gone && !pod.pod.stopped && pod.meta().deletion.is_none_or(|deletion| deletion.timestamp >= at.now)
        };
        let recorded = run.and_then(|run| run.driver());
        let driver = index.drivers(namespace, name).find(|pod| recorded.is_none_or(|it| it.uid == pod.meta().uid));
        let executors: Vec<&IndexedPod> = match &**name {
            NO_RUN => index.unassigned_executors(namespace).filter(is_charged).collect(),
            _ => index.executors(namespace, name).filter(is_charged).collect(),
        };
        if run.is_none_or(|run| run.is_final()) && executors.is_empty() && driver.filter(is_charged).is_none() {
            return None;
        }
        let lead = driver.or(executors.first().copied()).map(|lead| &*lead.pod);
        let terms = terms_of(&index.policies(), at.namespace, run.map(|run| &**run), lead);
        let terms = terms.filter(|_| at.scope != Scope::Ignored && **name != *NO_RUN);
        let has_ended = index.run(namespace, name).is_some_and(|run| run.is_final())
            || driver.is_some_and(|driver| !driver.is_live());
        let ticket = run.and_then(|run| run.ticket());
        let created = run.map(|run| run.created()).or(lead.map(|lead| lead.meta.created)).unwrap_or(at.now);
        let rank = Rank {
            priority: Reverse(ticket.map_or(0, |ticket| ticket.priority)),
            arrival_millis: ticket.map_or(created.0.saturating_mul(1000), |ticket| ticket.arrival_millis),
            run: Arc::clone(name),
        };
        let entry = Self {
            rank,
            holding: Holding::nothing(limits),
            waiter: None,
            parked: Vec::new(),
            promise: None,
            executors: 0,
            arriving: None,
            run: run.cloned(),
            is_stray: false,
            expires: None,
        };
        let enforced = terms.clone().filter(|terms| terms.is_enforced() && at.scope == Scope::Managed);
        let is_over = has_ended && at.scope == Scope::Managed;
        let mut draft = Draft { at, limits, unparked, run, terms, enforced, is_over, entry };
        match driver {
            Some(driver) if is_charged(&driver) => draft.count_driver(driver, &executors),
            Some(_) => {}
            None => draft.await_driver(),
        }
        draft.count_executors(&executors, has_ended);
        Some(draft.finish(is_session_name(name), has_ended))
    }
}

impl Draft<'_> {
    /// Whether `moment` has come. If it has not, the entry expires then.
    fn reached(&mut self, moment: UnixSeconds) -> bool {
        if moment > self.at.now {
            self.entry.expires = Some(self.entry.expires.map_or(moment, |earlier| earlier.min(moment)));
        }
        moment <= self.at.now
    }

    fn left_at(&self) -> UnixSeconds {
        let stored = self.run.and_then(|run| run.left_queue_at());
        stored.unwrap_or(UnixSeconds(self.entry.rank.arrival_millis / 1000))
    }

    fn promise(&self) -> Option<u32> {
        self.run?.promised_executors()
    }

    fn parked<'p>(&self, pod: &'p Pod) -> Option<&'p Parked> {
        pod.parked.as_deref().filter(|_| !self.unparked.contains(&pod.meta.uid))
    }

    /// Charges for a pod of this true size. If it is parked, returns what that costs and what its release will.
    fn charge(&mut self, pod: &Pod, size: &Size, to_come: Option<&Charge>) -> Option<(Charge, Charge)> {
        if let Some(deletion) = pod.meta.deletion {
            self.reached(UnixSeconds(deletion.timestamp.0.saturating_add(1)));
        }
        let (limits, budget) = (self.limits, self.limits.in_budget(size, self.terms.as_ref()));
        let mut growth = pod.parked.as_ref().map_or_else(|| limits.zero(), |it| limits.in_quotas(size, &it.growth));
        to_come.inspect(|to_come| growth.add(to_come, 1));
        let whole = limits.in_quotas(size, &size.amounts);
        let shrunk = limits.each(|limit, _| (whole[limit] - growth[limit]).max(0));
        let (parked, holding) = (self.parked(pod), &mut self.entry.holding);
        holding.used.add(&shrunk, 1);
        match parked {
            None => holding.used.add(&growth.plus(&budget, 1), 1),
            Some(Parked { is_gated: false, .. }) => {
                holding.used.add(&budget, 1);
                return Some((limits.zero(), growth));
            }
            Some(_) => {
                holding.parked.add(&shrunk, 1);
                return Some((shrunk, growth.plus(&budget, 1)));
            }
        }
        None
    }

    fn without_budget(&self, charge: &Charge) -> Charge {
        self.limits.each(|index, limit| if limit.is_quota() { charge[index] } else { 0 })
    }

    fn finish(mut self, is_session: bool, has_ended: bool) -> Entry {
        let is_batch = !is_session && (self.entry.promise.is_some() || self.terms.is_some());
        let waits = self.entry.waiter.is_some();
        // A job whose turn has come gives all of it back at its end. That matters for a pod that has its true size
        // again, and is about to lose the gate.
        if self.entry.promise.is_some() {
            self.entry.holding.parked = self.limits.zero();
        }
        if !has_ended && !waits && (!is_batch || self.reached(self.left_at() + LASTING)) {
            let Holding { used, promised, parked, lasting, .. } = &mut self.entry.holding;
            *lasting = used.clone().plus(promised, 1).plus(parked, -1);
        }
        self.entry
    }
}
