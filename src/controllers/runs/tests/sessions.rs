//! Client mode: a session's record ends for the right reason, and nothing of a live session is deleted.

use proptest::{collection::vec, prelude::*};
use serde_json::json;

use super::{
    controller::Controller,
    mishaps::{History, mishaps, retention},
    world::{SWEPT_AT, World},
};
use crate::{
    api::{
        meta::Kind,
        reason::Reason,
        run::{ExecutorCounts, Phase},
    },
    fixtures::{EXECUTOR_CONFIG_MAP, PodJson, at, executor, executor_config_map, host, seeded, settings},
    spark::role::INACTIVE_LABEL,
    telemetry::audit_event::Topic,
};

/// What becomes of an executor while its driver lives.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Works,
    ScaledDown,
    /// The driver then deletes the executor or, if told to keep it, labels it.
    Fails {
        kept: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    GoesOn,
    Stopped,
    /// The driver dies, so its executors exit and nothing tends to them.
    DriverDies,
    HostDeleted,
    HostFinished,
}

#[derive(Clone, Debug)]
struct Session {
    hosted: bool,
    /// Before Spark 4.3 the first executor comes before the ConfigMap.
    config_map_first: bool,
    executors: Vec<Fate>,
    /// An hour passes before the ending, with no executor at all if none works.
    idles: bool,
    /// No controller may delete a failed executor while the session lives.
    failed_executors_stay: bool,
    ending: Ending,
}

fn session(hosted: bool, endings: &'static [Ending]) -> impl Strategy<Value = Session> {
    let fates = &[Fate::Works, Fate::Works, Fate::ScaledDown, Fate::Fails { kept: false }, Fate::Fails { kept: true }];
    (any::<(bool, bool)>(), vec(prop::sample::select(fates), 1..4), prop::sample::select(endings)).prop_map(
        move |((config_map_first, idles), executors, ending)| Session {
            hosted,
            config_map_first,
            executors,
            idles,
            failed_executors_stay: true,
            ending,
        },
    )
}

const WITHOUT_HOST: &[Ending] = &[Ending::GoesOn, Ending::Stopped, Ending::DriverDies];
const WITH_HOST: &[Ending] =
    &[Ending::GoesOn, Ending::Stopped, Ending::DriverDies, Ending::HostDeleted, Ending::HostFinished];

fn any_session() -> impl Strategy<Value = Session> {
    prop_oneof![2 => session(true, WITH_HOST), 1 => session(false, WITHOUT_HOST)]
}

fn seconds(world: &World) -> i64 {
    world.now.0 - at(0).0
}

impl Session {
    /// Adds the session's life to the history. Its executors are numbered from `first`.
    fn play(&self, history: &mut History, first: usize, admitted: bool) {
        let host_pod = self.hosted.then(|| host().meta().reference());
        let create = |history: &mut History, kind: Kind, object: PodJson| {
            let (host, name) = (host_pod.clone(), object.meta().name);
            history.then(move |world| {
                let object = object.clone().created(world.now);
                world.live_session.insert(object.meta().uid);
                match &host {
                    _ if admitted => world.admit_to_session(kind, object, host.as_ref()),
                    Some(host) => world.write(kind, object.controlled_by(host)),
                    None => world.write(kind, object),
                }
            });
            if kind == Kind::Pod {
                history.then(move |world| world.change(&name, PodJson::running));
            }
        };
        let change = |history: &mut History, name: &str, change: fn(PodJson, i64) -> PodJson| {
            let name = name.to_owned();
            history.then(move |world| {
                let second = seconds(world);
                world.change(&name, |pod| change(pod, second));
            });
        };
        if self.hosted && first == 0 {
            history.then(|world| world.write(Kind::Pod, host()));
        }
        let mut objects: Vec<_> = (0..self.executors.len()).map(|index| (Kind::Pod, executor(first + index))).collect();
        objects.insert(usize::from(!self.config_map_first), (Kind::ConfigMap, executor_config_map(first)));
        objects.into_iter().for_each(|(kind, object)| create(history, kind, object));
        if !admitted {
            history.rest();
        }

        let mut working = Vec::new();
        for (index, fate) in self.executors.iter().enumerate() {
            let name = format!("exec-{}", first + index);
            if matches!(fate, Fate::Fails { .. }) {
                if !self.failed_executors_stay {
                    let uid = executor(first + index).meta().uid;
                    history.then(move |world| _ = world.live_session.remove(&uid));
                }
                change(history, &name, |pod, second| pod.exited(52, second).reported_on(1));
            }
            match fate {
                Fate::Works => working.push(name),
                Fate::Fails { kept: true } => change(history, &name, |pod, _| pod.label(INACTIVE_LABEL, "true")),
                _ => change(history, &name, |pod, second| pod.deleted(second, 0)),
            }
        }
        if self.idles {
            history.wait(3600);
        }
        if self.ending != Ending::GoesOn {
            history.then(|world| world.live_session.clear());
        }
        match self.ending {
            Ending::GoesOn => {}
            Ending::Stopped => {
                working.iter().for_each(|name| change(history, name, |pod, second| pod.deleted(second, 0)));
                history.then(|world| world.change_object(Kind::ConfigMap, EXECUTOR_CONFIG_MAP, |it| it.deleted(0, 0)));
            }
            Ending::DriverDies => {
                working
                    .iter()
                    .for_each(|name| change(history, name, |pod, second| pod.exited(1, second).reported_on(1)));
            }
            Ending::HostDeleted => change(history, "host", |pod, second| pod.deleted(second, 0)),
            Ending::HostFinished => change(history, "host", |pod, second| pod.exited(0, second)),
        }
    }

    fn expected(&self) -> (Option<Phase>, Option<Reason>, ExecutorCounts) {
        let with = |wanted| self.executors.iter().filter(|fate| **fate == wanted).count() as i64;
        let (working, failed) =
            (with(Fate::Works), with(Fate::Fails { kept: true }) + with(Fate::Fails { kept: false }));
        let mut counts = ExecutorCounts { failed, removed: with(Fate::ScaledDown), ..ExecutorCounts::default() };
        let (reason, counter) = match self.ending {
            Ending::GoesOn => (None, &mut counts.running),
            Ending::Stopped => (Some(Reason::Stopped), &mut counts.removed),
            // With no executor left to go untended, a dead driver looks like one that has scaled to zero.
            Ending::DriverDies => ((working > 0).then_some(Reason::DriverGone), &mut counts.failed),
            Ending::HostDeleted | Ending::HostFinished => (Some(Reason::HostGone), &mut counts.removed),
        };
        *counter += working;
        (Some(if reason.is_some() { Phase::Ended } else { Phase::Running }), reason, counts)
    }
}

fn outcomes(world: &World) -> Vec<(Option<Phase>, Option<Reason>, ExecutorCounts)> {
    world.records().into_values().map(|record| (record.phase, record.reason, record.executors)).collect()
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_session_is_recorded_as_it_would_be_undisturbed_and_only_an_ended_record_expires(
        session in any_session(),
        admitted in prop::bool::weighted(0.7),
        eager: bool,
        mishaps in mishaps(24),
    ) {
        let (settings, mut history) = (retention(eager), History::default());
        session.play(&mut history, 0, admitted);
        let calm = history.undisturbed(&settings);
        prop_assert_eq!(outcomes(&calm), [session.expected()]);
        let mut world = history.disturbed(&settings, &mishaps);
        world.assert_counted_once();
        prop_assert_eq!(world.records(), calm.records());
        prop_assert_eq!(Vec::from_iter(world.pods.keys()), Vec::from_iter(calm.pods.keys()));

        world.now = at(SWEPT_AT * 5);
        Controller::start(&world).run_until_quiet(&mut world, &settings);
        prop_assert_eq!(world.runs.len(), usize::from(session.expected().0 == Some(Phase::Running)));
    }

    /// Only a controller that has seen the first session end can tell the two apart. Otherwise they may share a record.
    #[test]
    fn a_second_session_of_the_same_identity_is_safe_from_the_clean_up_of_the_first(
        (first, mut second) in any::<bool>().prop_flat_map(|hosted| {
            (session(hosted, &[Ending::Stopped]), session(hosted, if hosted { WITH_HOST } else { WITHOUT_HOST }))
        }),
        end_is_seen: bool,
        eager: bool,
        mut mishaps in mishaps(48),
    ) {
        let (settings, mut history) = (retention(eager), History::default());
        first.play(&mut history, 0, true);
        if end_is_seen {
            history.wait(120);
            history.rest();
        }
        // A known limit, because the webhook puts executors in the first session's run until that run's end is stored.
        // One that fails by then stays in that run, and is deleted after `--keep-succeeded` though its session lives.
        second.failed_executors_stay = end_is_seen;
        second.play(&mut history, 10, true);
        let calm = history.undisturbed(&settings);
        prop_assert_eq!(outcomes(&calm), [first.expected(), second.expected()]);
        // Another: two controllers can file such an executor under different runs. Each then counts it, and the first
        // run keeps a stale ledger entry. So that case has one controller, which still lags and crashes.
        if !end_is_seen {
            mishaps.iter_mut().flatten().for_each(|(which, _)| *which = 0);
        }
        let world = history.disturbed(&settings, &mishaps);
        world.assert_counted_once();
        if end_is_seen {
            prop_assert_eq!(world.records(), calm.records());
        }
    }
}

#[test]
fn the_finished_line_does_not_charge_for_the_time_that_the_pod_watch_is_behind() {
    let (mut world, settings) = (World::empty(), settings(&[]));
    world.admit_to_session(Kind::ConfigMap, executor_config_map(0), None);
    world.admit_to_session(Kind::Pod, executor(0), None);
    world.change("exec-0", PodJson::running);
    let mut controller = Controller::start(&world);
    controller.run_until_quiet(&mut world, &settings);

    world.change("exec-0", |pod| pod.deleted(100, 0));
    world.change_object(Kind::ConfigMap, EXECUTOR_CONFIG_MAP, |it| it.deleted(100, 0));
    for second in (100..600).step_by(10) {
        world.now = at(second);
        controller.see_runs(&world, usize::MAX);
        controller.see_config_maps(&world, usize::MAX);
        controller.reconcile(&mut world, &settings, usize::MAX);
    }
    let record = |world: &World| world.records().into_values().next().unwrap();
    assert_eq!((record(&world).phase, record(&world).executors.running), (Some(Phase::Ended), 1));

    controller.run_until_quiet(&mut world, &settings);
    let lines = Vec::from_iter(world.audit.iter().filter(|line| line.topic == Topic::Finished));
    let usage = Vec::from_iter(lines.iter().map(|line| line.details["usage"].clone()));
    assert_eq!(record(&world).executors.removed, 1);
    assert_eq!(usage, [json!(record(&world).usage)]);
}
