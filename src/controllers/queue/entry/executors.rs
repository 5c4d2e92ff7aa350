//! The executors' part of an entry: what they hold, what is left of the promise, and the claim of each parked one.

use std::{collections::BTreeMap, sync::Arc};

use super::{Charge, Claim, Draft, ParkedPod};
use crate::{
    api::queue::Size,
    index::IndexedPod,
    spark::{
        identity::is_session_name,
        pod::{CpuAndMemory, Pod},
    },
};

impl Draft<'_> {
    pub(super) fn count_executors(&mut self, executors: &[&IndexedPod], has_ended: bool) {
        let wanted = self.run.and_then(|run| run.wanted_executors());
        let (limits, expected) = (self.limits, wanted.map(|wanted| &wanted.size));
        // Executors are alike, and a run can have thousands.
        let mut alike = BTreeMap::<([CpuAndMemory; 2], Option<&str>, bool), (&Pod, i128)>::new();
        let (mut parked, mut taken, mut live) = (Vec::new(), limits.zero(), 0);
        for pod in executors.iter().map(|executor| &executor.pod) {
            let is_gated = self.parked(pod).is_some_and(|parked| parked.is_gated);
            live += u32::from(!is_gated && pod.is_live());
            self.entry.executors += u32::from(!is_gated);
            if pod.parked.is_none() && pod.meta.deletion.is_none() {
                let key = ([pod.requests, pod.limits], pod.priority_class.as_deref(), pod.has_deadline);
                alike.entry(key).or_insert((pod, 0)).1 += 1;
                continue;
            }
            let size = pod.size(expected);
            if !is_gated {
                taken.add(&self.need(&size), 1);
            }
            let charges = self.charge(pod, &size, None).filter(|_| pod.is_live() && !self.is_over);
            parked.extend(charges.map(|charges| (pod, is_gated, charges)));
        }
        for (pod, count) in alike.into_values() {
            let size = pod.size(expected);
            let whole = limits.in_quotas(&size, &size.amounts).plus(&limits.in_budget(&size, self.terms.as_ref()), 1);
            self.entry.holding.used.add(&whole, count);
            taken.add(&self.need(&size), count);
        }
        let each = expected.map_or_else(|| limits.zero(), |size| self.need(size));
        let unmet = |count: u32, have: u32| {
            let (count, missing) = (i128::from(count), i128::from(count.saturating_sub(have)));
            limits.each(|limit, _| (missing * each[limit]).min(count * each[limit] - taken[limit]).max(0))
        };
        let kept = unmet(self.entry.promise.unwrap_or(0), self.entry.executors);
        // A real executor shows what webhooks add. No new job gets that room, but it is taken from no other promise.
        let real = executors.iter().filter(|it| it.is_live()).min_by_key(|it| (it.meta().created, &it.meta().name));
        let real = real.map_or_else(|| limits.zero(), |it| self.need(&it.pod.size(expected)));
        let missing = i128::from(self.entry.promise.unwrap_or(0).saturating_sub(self.entry.executors));
        self.entry.holding.promised.add(&limits.each(|limit, _| kept[limit].max(missing * real[limit])), 1);
        if self.enforced.is_none() && !has_ended {
            self.entry.holding.rehearsed = unmet(wanted.map_or(0, |wanted| wanted.count), self.entry.executors);
        }
        parked.sort_by_key(|(pod, ..)| (pod.meta.created, pod.meta.name.len(), &pod.meta.name));
        self.claim_room(parked, kept, live, wanted.map(|wanted| wanted.count));
    }

    fn need(&self, size: &Size) -> Charge {
        self.terms.as_ref().map_or_else(|| self.limits.zero(), |terms| self.limits.need(size, terms))
    }

    /// `kept` is what is left of the promise, and `live` the number of executors that work.
    fn claim_room(
        &mut self,
        parked: Vec<(&Arc<Pod>, bool, (Charge, Charge))>,
        mut kept: Charge,
        mut live: u32,
        wanted: Option<u32>,
    ) {
        let (promise, mut have) = (self.entry.promise, self.entry.executors);
        let is_session = is_session_name(&self.entry.rank.run);
        // A job that began before the policy, or while we were down, is counted in the budget and not held by it.
        let is_held = promise.is_some() || is_session;
        for (pod, is_gated, (parked, need)) in parked {
            let is_within_count = promise.is_some_and(|promise| have < promise);
            let is_promised = is_within_count && (have == 0 || need.fits(&kept));
            let claim = match () {
                () if self.enforced.is_none() => Claim::Loose,
                () if is_promised || !is_gated => Claim::Promised,
                () if is_within_count => Claim::Larger,
                () if live == 0 => Claim::First,
                () if !is_session && wanted.is_none_or(|wanted| live < wanted) => Claim::Wanted,
                () => Claim::Extra,
            };
            let need = if is_held && claim != Claim::Loose { need } else { self.without_budget(&need) };
            if is_gated {
                kept.add(&need, -i128::from(is_promised));
                (have, live) = (have + 1, live + 1);
            }
            self.entry.parked.push(ParkedPod { pod: Arc::clone(pod), claim, need, parked });
        }
    }
}
