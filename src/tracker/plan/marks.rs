//! Keeps Sparkwarden's labels, owner and finalizer right on each object: repairs what is missing, releases what is done.

use super::{Action, Amendment, Draft, Hold, executors::is_counted};
use crate::{
    api::{
        keys,
        meta::{Kind, LabelMap, Meta},
        run::Mode,
    },
    settings::Scope,
    spark::{identity::run_labels, role::Role},
    tracker::{ledger::Entry, view::Member},
};

impl Draft<'_> {
    pub(super) fn mark_pods(&mut self) {
        let labels = run_labels(&self.view.name, &self.run.spec.submitter);
        let ledger = Entry::all_in(&self.status.ledger);
        let mut actions = Vec::new();
        for member in self.cast.pods() {
            let (role, recorded) = match member.pod.role {
                Some(Role::Driver) => (Role::Driver, self.status.is_final()),
                _ => (Role::Executor, is_counted(member, &self.view.name, &ledger)),
            };
            if recorded && (member.gone || member.owed) {
                actions.push(Action::Settle(member.meta().uid.clone()));
            }
            if !member.gone && (recorded || member.is_live()) {
                actions.extend(self.amend_pod(member, role, recorded, &labels).map(Action::Amend));
            }
        }
        if let Some(config_map) = self.cast.config_map.filter(|_| !self.status.is_final()) {
            let amendment = self.repair(Kind::ConfigMap, config_map, true, &labels);
            actions.extend((!amendment.is_empty()).then_some(Action::Amend(amendment)));
        }
        self.plan.actions.append(&mut actions);
    }

    fn amend_pod(&self, member: &Member, role: Role, recorded: bool, labels: &LabelMap) -> Option<Amendment> {
        let meta = member.meta();
        let hold = !recorded && self.settings.holds(role, self.view.scope);
        let mut repair =
            self.repair(Kind::Pod, meta, role == Role::Driver || self.run.spec.mode == Mode::Client, labels);
        if meta.held && !hold {
            // Alone, so that nothing else can make it fail. The label says that the pod is accounted for.
            repair.labels.retain(|key, _| key == keys::RUN);
            return member.is_held().then(|| Amendment { labels: repair.labels, ..Amendment::release(meta) });
        }
        if hold && !meta.held && !self.status.is_final() {
            repair.hold = Hold::Add;
        }
        (!repair.is_empty()).then_some(repair)
    }

    fn repair(&self, kind: Kind, meta: &Meta, ownable: bool, labels: &LabelMap) -> Amendment {
        let mut amendment = Amendment::of(kind, meta);
        let missed = meta.run_label() != Some(&self.view.name);
        let wrong = |(key, value): &(&String, &String)| {
            meta.labels.get(key) != Some(value) && (missed || meta.deletion.is_none())
        };
        amendment.labels = labels.iter().filter(wrong).map(|(key, value)| (key.clone(), value.clone())).collect();

        // With a copied manifest, a pod that was missed has our label. It still lacks those that policies gave its run.
        let lacks_runs_label = || self.run.metadata.labels.iter().flatten().any(|(key, _)| !meta.labels.has(key));
        if kind == Kind::Pod && (missed || (!self.status.is_final() && meta.deletion.is_none() && lacks_runs_label())) {
            amendment.labels.extend(self.view.policies.pod_labels(
                &self.view.namespace,
                meta,
                self.cast.driver.map(Member::meta),
            ));
        }

        let run = self.run.reference();
        // An earlier run of this name was deleted, and whoever did that meant its pods to go with it.
        let doomed = meta.run_owners().any(|owner| owner.name == run.name && owner.uid != run.uid);
        if doomed || meta.deletion.is_some() || self.run.is_being_deleted() {
            return amendment;
        }
        // GC waits for all owners, so ours gives way to one that a later webhook added.
        let unwanted = meta.run_owners().filter(|owner| meta.has_other_owner() || owner.uid != run.uid);
        amendment.drop_owners = unwanted.map(|owner| owner.uid.clone()).collect();
        if ownable && self.view.scope == Scope::Managed && !meta.has_other_owner() && !meta.is_owned_by(&run.uid) {
            amendment.add_owner = Some(run);
        }
        amendment
    }
}
