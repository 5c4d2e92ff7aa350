//! Single decisions, on a clock that the test moves.

use serde_json::json;

use super::{
    controller::Controller,
    world::{RUN, World},
};
use crate::{
    api::{
        reason::Reason,
        run::{Phase, Usage},
    },
    controllers::runs::view::PodEvent,
    fixtures::{PodJson, at, driver, executor, settings},
    telemetry::audit_event::Topic,
};

/// Changes the driver at `second`, and lets a controller that has just started come to rest.
fn after(world: &mut World, second: i64, change: impl FnOnce(PodJson) -> PodJson) -> Controller {
    world.now = at(second);
    world.change("driver", change);
    let mut controller = Controller::start(world);
    controller.run_until_quiet(world, &settings(&[]));
    controller
}

#[test]
fn a_driver_is_deleted_on_the_clock_of_its_own_end() {
    for (code, sidecar, due) in [(0, false, 3600), (0, true, 600), (1, false, 86_400), (1, true, 86_400)] {
        let mut world = World::new();
        let controller = after(&mut world, 500, |pod| {
            if sidecar { pod.exited(code, 100).with_running_sidecar() } else { pod.exited(code, 100) }
        });
        assert_eq!((world.status().finish_time, world.status().cleanup_at), (Some(at(100)), Some(at(100 + due))));
        // A failed run is first woken when the wait for its cause is over.
        let wake_at = if code != 0 { 530 } else { 100 + due };
        assert_eq!(controller.plan(&world, &settings(&[])).wake_at, Some(at(wake_at)));
        let controller = after(&mut world, 530, |pod| pod);
        assert_eq!(controller.plan(&world, &settings(&[])).wake_at, Some(at(100 + if sidecar { 600 } else { due })));
        after(&mut world, 99 + due, |pod| pod);
        assert_eq!(world.pods.len(), 1);
        after(&mut world, 100 + due, |pod| pod);
        assert_eq!(world.pods.len(), 0);
    }
}

#[test]
fn only_a_sidecar_of_a_failed_driver_or_of_an_application_is_ended_and_only_after_the_grace() {
    let application = |pod: PodJson| pod.owned_by("sparkoperator.k8s.io/v1beta2", "SparkApplication", "app");
    let job = |pod: PodJson| pod.owned_by("batch/v1", "Job", "job");
    let kyuubi = |pod: PodJson| pod.label("kyuubi-unique-tag", "batch-1");
    let launchers: [(&dyn Fn(PodJson) -> PodJson, bool); 3] = [(&application, true), (&job, false), (&kyuubi, false)];
    for (launch, after_success) in launchers {
        for (code, is_ended) in [(0, after_success), (1, true)] {
            let mut world = World::new();
            after(&mut world, 699, |pod| launch(pod).exited(code, 100).with_running_sidecar());
            assert!(!world.pods["driver"].build().has_shortest_deadline);
            after(&mut world, 700, |pod| pod);
            assert_eq!(world.pods["driver"].build().has_shortest_deadline, is_ended);
        }
    }
}

#[test]
fn what_events_showed_stands_while_they_cannot_be_read() {
    let stuck = |pod: PodJson| pod.waiting("ContainerCreating", "").edit(|pod| pod["spec"]["nodeName"] = json!("n1"));
    for driver_runs in [false, true] {
        let mut world = World::new();
        if driver_runs {
            world.admit(stuck(executor(1).owned_by("v1", "Pod", "driver")));
        }
        let mut message_at = |second, withheld| {
            world.latest_event = Some(PodEvent { reason: "FailedMount".into(), message: "no such Secret".into() });
            world.events_withheld = withheld;
            let controller = after(&mut world, second, |pod| if driver_runs { pod.running() } else { stuck(pod) });
            assert_eq!(controller.plan(&world, &settings(&[])).wake_at.map(|wake| wake <= at(second + 60)), Some(true));
            world.status().message.unwrap()
        };
        assert!(message_at(100, true).ends_with("the node is preparing the pod"));
        assert!(message_at(200, false).ends_with("no such Secret"));
        assert!(message_at(300, true).ends_with("no such Secret"));
    }
}

#[test]
fn a_changing_message_is_stored_at_once_and_audited_once_a_minute() {
    let mut world = World::new();
    for second in [0, 10, 20, 59, 60, 61] {
        after(&mut world, second, |pod| pod.waiting("CreateContainerConfigError", &format!("try {}", second.min(59))));
        assert!(world.status().message.unwrap().ends_with(&format!("try {}", second.min(59))));
    }
    let lines: Vec<&str> = world.audit.iter().map(|note| note.message.as_str()).collect();
    assert_eq!(lines, ["container main cannot start: try 0", "container main cannot start: try 59"]);
    assert_eq!(world.status().history.len(), 1);
}

#[test]
fn a_killed_container_waits_a_moment_for_the_kubelet_to_say_why() {
    let mut world = World::new();
    after(&mut world, 100, |pod| pod.exited(137, 100).phase("Running"));
    assert_eq!(world.status().phase, Some(Phase::Running));
    after(&mut world, 101, |pod| pod.phase("Failed").edit(|pod| pod["status"]["reason"] = json!("Evicted")));
    assert_eq!(world.status().reason, Some(Reason::Evicted));
}

#[test]
fn fifty_thousand_executors_leave_the_record_exact_and_under_16_kib() {
    const BATCHES: usize = 250;
    const BATCH: usize = 200;
    let (mut world, settings) = (World::new(), settings(&[]));
    world.conf = (0..2000).map(|n| format!("spark.{}.{n}", "k".repeat(100))).collect();
    let mut controller = after(&mut world, 10, PodJson::running);
    let failed = executor(0).owned_by("v1", "Pod", "driver").exited(1, 3).deleted(9, 0);
    let failed = failed
        .edit(|pod| (pod["status"]["reason"], pod["status"]["message"]) = (json!("Evicted"), json!("<".repeat(5000))));
    for batch in 0..BATCHES {
        for number in batch * BATCH..(batch + 1) * BATCH {
            world.admit(failed.clone().edit(|pod| {
                (pod["metadata"]["name"], pod["metadata"]["uid"]) =
                    (json!(format!("{number:0253}")), json!(number.to_string()));
            }));
        }
        controller.see_pods(&world, usize::MAX);
        controller.reconcile(&mut world, &settings, usize::MAX);
        let stored = serde_json::to_string(&world.runs[RUN]).unwrap().replace('<', "\\u003c");
        assert!(stored.len() < 14 << 10, "{} bytes leave too little for managedFields", stored.len());
        controller.run_until_quiet(&mut world, &settings);
        assert_eq!(world.audit.drain(..).filter(|note| note.topic == Topic::ExecutorFailed).count(), BATCH);
    }
    let status = world.status();
    assert_eq!((status.executors.failed, status.executor_failures.len(), world.pods.len()), (50_000, 10, 1));
    // Half a core and 2 GiB each, for 3 s.
    assert_eq!(status.usage, Usage { cpu_seconds: 75_000, memory_gib_seconds: 300_000, gpu_seconds: 0 });
    assert_eq!(status.conf.unwrap().len() + status.conf_omitted as usize, 2000);
}

/// A driver that was stored while its unclaimed run was being swept.
fn world_in_mid_sweep() -> World {
    let mut world = World::empty();
    let mut swept = World::new().runs[RUN].clone();
    swept.metadata.deletion_timestamp = Some(world.now.into());
    world.write_run(swept);
    world.admit(driver().owned_by("sparkoperator.k8s.io/v1beta2", "SparkApplication", "app"));
    world
}

#[test]
fn a_driver_that_is_stored_while_its_unclaimed_run_is_being_swept_finishes_once() {
    let steps: [&dyn Fn(&mut World); 3] = [
        &|world| world.admit(executor(1).controlled_by(&world.pods["driver"].meta().reference())),
        &|world| world.change("exec-1", |pod| pod.exited(0, 0)),
        &|world| world.change("driver", |pod| pod.exited(0, 0)),
    ];
    for steps_before_it_goes in 0..=steps.len() {
        let (mut world, settings) = (world_in_mid_sweep(), settings(&[]));
        let mut controller = Controller::start(&world);
        let mut steps = steps.to_vec();
        steps.insert(steps_before_it_goes, &|world| world.delete_run(RUN, true));
        controller.run_until_quiet(&mut world, &settings);
        for step in steps {
            step(&mut world);
            controller.run_until_quiet(&mut world, &settings);
        }
        let finished = world.audit.iter().filter(|line| line.topic == Topic::Finished);
        let phases: Vec<_> = finished.map(|line| line.phase).collect();
        assert_eq!(phases, [Some(Phase::Succeeded)], "the record went after {steps_before_it_goes} steps");
        assert_eq!(world.status().executors.succeeded, 1);
    }
}

#[test]
fn a_swept_record_that_lingers_takes_up_its_pods_after_a_minute_or_when_one_is_deleted() {
    let mut world = world_in_mid_sweep();
    let controller = after(&mut world, 59, PodJson::running);
    assert_eq!((world.status().phase, controller.plan(&world, &settings(&[])).wake_at), (None, Some(at(60))));
    after(&mut world, 60, |pod| pod);
    assert_eq!(world.status().phase, Some(Phase::Running));

    let mut world = world_in_mid_sweep();
    after(&mut world, 1, |pod| pod.exited(0, 1));
    after(&mut world, 60, |pod| pod);
    assert!(!world.pods["driver"].meta().has_finalizer);

    let mut world = world_in_mid_sweep();
    after(&mut world, 1, |pod| pod.deleted(1, 0));
    assert_eq!((world.status().phase, world.pods.len()), (Some(Phase::Killed), 0));
}
