//! The accounts of one namespace. Only the entries of runs that have changed are worked out again. Pure.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use super::{
    entry::{Entry, Holding, NO_RUN, Rank, Surroundings, Waiter},
    limits::{Charge, Limits},
    room::{Others, Room},
};
use crate::{
    api::{
        duration::HumanDuration,
        meta::{Labels, Uid},
        policy::Mode,
        time::UnixSeconds,
    },
    index::{Change, QuotaAccess},
    policy::PolicySet,
    settings::Scope,
    spark::pod::Pod,
};

/// A replica that does not lead may not look at a line for days, and must not collect names meanwhile.
const MOST_STALE: usize = 1024;
const LONGEST_RETRY_SECONDS: u64 = 60;

/// If one of these changes, every entry does.
struct Basis {
    policies: Arc<PolicySet>,
    labels: Labels,
    scope: Scope,
}

/// The API server has refused a release that the accounts allowed.
#[derive(Clone, Debug)]
pub struct Retry {
    pub at: UnixSeconds,
    pub error: Arc<str>,
    failures: u32,
}

#[derive(Default)]
pub struct Line {
    basis: Option<Basis>,
    pub limits: Limits,
    entries: HashMap<Arc<str>, Arc<Entry>>,
    /// The entries that have a waiter.
    waiting: BTreeMap<Rank, Arc<Entry>>,
    /// For each limit, how many waiters need each amount at the least.
    least_needs: Vec<BTreeMap<i128, usize>>,
    /// Those that have parked pods or are strays.
    parked: BTreeMap<Rank, Arc<Entry>>,
    expiries: BTreeSet<(UnixSeconds, Arc<str>)>,
    pub total: Holding,
    pub others: Others,
    stale: HashSet<Arc<str>>,
    unparked: HashSet<Uid>,
    /// By the uid of the pod.
    retries: HashMap<Uid, Retry>,
    /// Nothing is released until then, because the accounts have just been proved wrong.
    pub paused_until: UnixSeconds,
    /// Its queue is to fit quotas that have yet to be loaded.
    pub awaits_quotas: bool,
}

impl Line {
    /// `change` is one of this namespace.
    pub fn observe(&mut self, change: &Change) {
        match change {
            Change::Pod { pod, run, gone, .. } => self.pod_changed(pod, run.as_ref(), *gone),
            Change::PodLeftRun { run, .. } | Change::Run { name: run, .. } => self.run_changed(run),
            Change::RunRemoved(run) => self.run_changed(&run.name().into()),
            _ => {}
        }
    }

    fn run_changed(&mut self, run: &Arc<str>) {
        if self.stale.len() >= MOST_STALE {
            (self.basis, self.stale) = (None, HashSet::new());
        }
        if self.basis.is_some() {
            self.stale.insert(Arc::clone(run));
        }
    }

    fn pod_changed(&mut self, pod: &Pod, run: Option<&Arc<str>>, is_gone: bool) {
        if is_gone || pod.parked.is_none() {
            self.unparked.remove(&pod.meta.uid);
            self.retries.remove(&pod.meta.uid);
        }
        // The index tells of no pod that leaves the executors without a run.
        if run.is_none() || self.entries.contains_key(NO_RUN) {
            self.run_changed(&NO_RUN.into());
        }
        run.inspect(|run| self.run_changed(run));
    }

    /// The pod counts as released from now on, whatever the watch still shows.
    pub fn released(&mut self, run: &Arc<str>, pod: &Uid) {
        self.unparked.insert(pod.clone());
        self.run_changed(run);
    }

    pub fn refused(&mut self, pod: &Uid, error: &str, now: UnixSeconds) {
        let failures = self.retries.get(pod).map_or(0, |retry| retry.failures) + 1;
        let wait = HumanDuration::from_secs((1 << (failures - 1).min(16)).min(LONGEST_RETRY_SECONDS));
        self.retries.insert(pod.clone(), Retry { at: now + wait, error: error.into(), failures });
    }

    /// `None` if the pod may be tried now.
    pub fn retry(&self, pod: &Pod, now: UnixSeconds) -> Option<&Retry> {
        self.retries.get(&pod.meta.uid).filter(|retry| retry.at > now)
    }

    pub fn last_refusal(&self, pod: &Pod) -> Option<&Arc<str>> {
        self.retries.get(&pod.meta.uid).map(|retry| &retry.error)
    }

    /// Brings the accounts up to date with the index.
    pub fn refresh(&mut self, at: Surroundings<'_>) {
        let (index, namespace, policies) = (at.index, at.namespace, at.index.policies());
        let limits = Limits::of(&policies, &namespace.labels, &index.limits(&namespace.name));
        let is_same = |basis: &Basis| {
            Arc::ptr_eq(&basis.policies, &policies) && (&basis.labels, basis.scope) == (&namespace.labels, at.scope)
        };
        let starts_over = !self.basis.as_ref().is_some_and(is_same) || !limits.has_shape_of(&self.limits);
        self.limits = limits;
        self.awaits_quotas = *index.quota_access() == QuotaAccess::Unknown
            && at.scope == Scope::Managed
            && (policies.queues(&namespace.labels))
                .any(|(_, mode, queue)| mode == Mode::Enforce && queue.resource_quotas != Some(false));
        let mut stale = Vec::from_iter(self.stale.drain());
        if starts_over {
            self.basis = Some(Basis { policies, labels: namespace.labels.clone(), scope: at.scope });
            (self.entries, self.waiting, self.parked, self.expiries) = Default::default();
            self.least_needs = vec![BTreeMap::new(); self.limits.len()];
            self.total = Holding::nothing(&self.limits);
            stale = index.run_names(&namespace.name).cloned().chain([NO_RUN.into()]).collect();
        }
        stale.extend(self.expiries.iter().take_while(|(time, _)| *time <= at.now).map(|(_, run)| Arc::clone(run)));
        for run in stale {
            self.remove(&run);
            if let Some(entry) = Entry::of(&run, at, &self.limits, &self.unparked) {
                self.insert(entry);
            }
        }
        let others = self.limits.each(|index, limit| (limit.reported.millis() - self.total.used[index]).max(0));
        if starts_over { self.others = Others::new(others, at.now) } else { self.others.observe(others, at.now) }
    }

    /// For quotas that were read when Spark's pods used `used_then`. A pod that has come since may be missing from their
    /// figures, and would hide as much of what they charge for others. It holds until the next refresh.
    pub fn allow_for_pods_since(&mut self, used_then: &Charge) {
        for ((others, limit), used) in self.others.now.iter_mut().zip(self.limits.iter()).zip(used_then.iter()) {
            *others = (*others).max(limit.reported.millis() - used);
        }
    }

    fn remove(&mut self, run: &Arc<str>) {
        let Some(entry) = self.entries.remove(run) else { return };
        self.total.add(&entry.holding, -1);
        self.waiting.remove(&entry.rank);
        for (counts, need) in self.least_needs.iter_mut().zip(entry.waiter.iter().flat_map(|it| it.least.iter())) {
            if *counts.entry(*need).and_modify(|count| *count -= 1).or_default() == 0 {
                counts.remove(need);
            }
        }
        self.parked.remove(&entry.rank);
        entry.expires.map(|time| self.expiries.remove(&(time, Arc::clone(run))));
    }

    fn insert(&mut self, entry: Entry) {
        let entry = Arc::new(entry);
        self.total.add(&entry.holding, 1);
        if let Some(waiter) = &entry.waiter {
            self.least_needs
                .iter_mut()
                .zip(waiter.least.iter())
                .for_each(|(counts, need)| *counts.entry(*need).or_default() += 1);
            self.waiting.insert(entry.rank.clone(), Arc::clone(&entry));
        }
        if !entry.parked.is_empty() || entry.is_stray {
            self.parked.insert(entry.rank.clone(), Arc::clone(&entry));
        }
        self.expiries.extend(entry.expires.map(|time| (time, Arc::clone(&entry.rank.run))));
        self.entries.insert(Arc::clone(&entry.rank.run), entry);
    }

    pub fn room(&self) -> Room {
        Room::new(&self.limits, &self.total, &self.others.now, &self.others.steady)
    }

    /// The entries that arrived before `run`, or all others if it has none.
    pub fn before(&self, run: &str) -> impl Iterator<Item = &Entry> {
        let own = self.entry(run).map(|own| (own.rank.arrival_millis, &own.rank.run));
        self.entries().filter(move |entry| own.is_none_or(|own| (entry.rank.arrival_millis, &entry.rank.run) < own))
    }

    pub fn entry(&self, run: &str) -> Option<&Entry> {
        self.entries.get(run).map(|entry| &**entry)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().map(|entry| &**entry)
    }

    /// In the order of the queue, as is `with_parked_pods`.
    pub fn waiting(&self) -> impl Iterator<Item = &Entry> {
        self.waiting.values().map(|entry| &**entry)
    }

    pub fn waiters(&self) -> impl Iterator<Item = &Waiter> {
        self.waiting().filter_map(|entry| entry.waiter.as_ref())
    }

    /// No waiter can start in less room than this.
    pub fn smallest_start(&self) -> Charge {
        self.least_needs.iter().map(|counts| counts.keys().next().copied().unwrap_or(0)).collect()
    }

    pub fn with_parked_pods(&self) -> impl Iterator<Item = &Entry> {
        self.parked.values().map(|entry| &**entry)
    }

    /// Whether any change in the namespace may let something go.
    pub fn is_busy(&self) -> bool {
        !self.waiting.is_empty() || !self.parked.is_empty() || !self.unparked.is_empty()
    }

    /// When the clock alone will next make a difference.
    pub fn changes_at(&self, now: UnixSeconds) -> Option<UnixSeconds> {
        let retries = self.retries.values().map(|retry| retry.at).chain([self.paused_until]);
        let others = self.expiries.first().map(|(time, _)| *time).into_iter().chain(self.others.settles_at());
        retries.filter(|time| *time > now).chain(others).min()
    }
}
