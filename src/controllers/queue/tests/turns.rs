//! Particular queues, and who goes when.

use serde_json::json;

use super::world::{Crash, JOB, Job, World, is_gated, millicores};
use crate::{
    controllers::queue::{places::notices, schedule::schedule},
    fixtures::{at, executor},
    index::QuotaAccess,
};

fn submit_all(world: &mut World, jobs: &[(&str, Job)]) {
    jobs.iter().for_each(|(name, job)| world.submit(name, *job).unwrap());
}

/// Stores the notices that are due, and returns whom they are for and what they say.
fn tell(world: &mut World) -> Vec<(String, String)> {
    world.watch();
    let told = notices(&world.line, at(world.now)).0.into_iter().map(|notice| {
        let name = notice.run.name().to_owned();
        world.edit_run(&name, |run| notice.apply(run.status.get_or_insert_default()));
        (name.clone(), world.run(&name).queue_status().unwrap().message())
    });
    told.collect()
}

#[test]
fn priority_goes_before_age() {
    let mut world = World::new(json!({}), Some(2000));
    let with = |priority| Job { priority, ..JOB };
    submit_all(&mut world, &[("old", JOB), ("low", with(-5)), ("young", JOB), ("high", with(10))]);
    world.pass(40);
    assert_eq!(world.order(), ["high", "old", "young", "low"]);
}

#[test]
fn an_endless_stream_of_small_jobs_delays_a_large_one_by_no_more_than_the_set_time() {
    let mut world = World::new(json!({"reserveAfter": "30s"}), Some(8000));
    submit_all(&mut world, &[("first", JOB), ("large", Job { instances: 7, ..JOB })]);
    while !world.order().contains(&"large") {
        assert!(world.now < 30 + 10, "it is still waiting");
        world.submit(&format!("small{}", world.now), JOB).unwrap();
        world.pass(2);
    }
    assert!(world.now >= 30 && world.started.len() > 10, "the small jobs did not overtake: {:?}", world.order());
    assert_eq!(world.started.last(), Some(&("large".to_owned(), 7)));
}

#[test]
fn a_promise_leaves_out_what_other_workloads_and_streams_hold() {
    let mut world = World::new(json!({}), Some(10_000));
    world.others = 3000;
    submit_all(&mut world, &[("stream", Job { seconds: u32::MAX, ..JOB }), ("greedy", Job { instances: 100, ..JOB })]);
    world.pass(5);
    assert_eq!(world.order(), ["stream"], "the first may still end soon");
    world.now += 3600;
    world.pass(1);
    assert_eq!(world.started[1], ("greedy".to_owned(), 4));
}

#[test]
fn a_pod_that_the_quota_still_counts_after_its_end_lowers_no_promise() {
    let mut world = World::new(json!({}), Some(4000));
    submit_all(&mut world, &[("first", JOB), ("whole", Job { instances: 3, ..JOB })]);
    world.pass(3);
    world.end("first");
    world.others = 2000;
    world.pass(2);
    world.others = 0;
    world.pass(1);
    assert_eq!(world.started[1], ("whole".to_owned(), 3));
}

#[test]
fn a_job_that_no_longer_fits_says_so_and_holds_nobody_up() {
    let mut world = World::new(json!({"reserveAfter": "0s"}), Some(8000));
    submit_all(&mut world, &[("large", Job { driver: 5000, ..JOB }), ("small", JOB)]);
    world.quota = Some(4000);
    world.pass(3);
    assert_eq!(world.order(), ["small"]);
    assert!(tell(&mut world)[0].1.ends_with("ResourceQuota team to be raised, because it needs more than all of it"));
}

#[test]
fn extra_executors_get_only_the_room_that_no_waiting_job_can_use() {
    let mut world = World::new(json!({"maxStarting": 1}), Some(5000));
    submit_all(&mut world, &[("elastic", Job { extra: 3, seconds: 60, ..JOB })]);
    world.pass(1);
    world.work();
    submit_all(&mut world, &[("next", JOB)]);
    world.pass(2);
    assert_eq!(world.order(), ["elastic", "next"]);
    assert_eq!(world.pods_of("elastic").filter(|pod| is_gated(pod)).count(), 2);
    world.pass(10);
    assert_eq!(world.pods_of("elastic").filter(|pod| is_gated(pod)).count(), 0);
}

#[test]
fn a_driver_that_never_starts_keeps_room_for_one_executor_only() {
    let mut world = World::new(json!({"maxStarting": 1, "startingTimeout": "1m"}), Some(6000));
    submit_all(&mut world, &[("broken", Job { instances: 5, ..JOB }), ("next", Job { instances: 3, ..JOB })]);
    for (now, started) in [(0, 1), (59, 1), (60, 2)] {
        world.now = now;
        world.watch();
        world.lead(None);
        assert_eq!(world.started.len(), started, "after {now} s");
    }
}

#[test]
fn nothing_starts_before_the_quotas_are_known() {
    let mut world = World::new(json!({"maxRunning": 5}), None);
    world.index.set_quota_access(QuotaAccess::Unknown);
    submit_all(&mut world, &[("job", JOB)]);
    world.pass(3);
    assert!(tell(&mut world)[0].1.ends_with("waiting for Sparkwarden to load the ResourceQuotas"));
    world.index.set_quota_access(QuotaAccess::Unavailable("too old".into()));
    world.pass(1);
    assert_eq!(world.order(), ["job"]);
}

#[test]
fn where_waiting_pods_cost_a_little_a_release_leaves_room_for_the_next_submission() {
    let mut world = World::new(json!({}), Some(4000));
    let job = Job { is_guaranteed: true, seconds: 60, ..JOB };
    submit_all(&mut world, &[("first", job), ("second", job)]);
    world.pass(5);
    assert_eq!(world.order(), ["first"]);
    assert_eq!(world.submit("third", job), Ok(()));
}

#[test]
fn one_release_changes_the_message_of_one_run_in_each_range() {
    let mut world = World::new(json!({"maxRunning": 1}), None);
    (0..150).for_each(|number| world.submit(&format!("job{number:03}"), Job { seconds: 60, ..JOB }).unwrap());
    world.pass(2);
    assert_eq!([(); 3].map(|()| tell(&mut world).len()), [100, 49, 0]);
    world.end("job000");
    world.pass(1);
    let told = tell(&mut world);
    let names = Vec::from_iter(told.iter().map(|(name, _)| name.as_str()));
    assert_eq!(names, ["job002", "job003", "job004", "job011", "job031", "job101"]);
    assert_eq!(told[3].1, "between places 4 and 10 in the queue, waiting for room under maxRunning of policy p");
}

#[test]
fn of_two_jobs_that_each_need_the_room_that_the_other_waits_in_the_second_is_refused() {
    let mut world = World::new(json!({}), Some(4000));
    let (small, whole) = (Job { is_guaranteed: true, ..JOB }, Job { is_guaranteed: true, executor: 3000, ..JOB });
    submit_all(&mut world, &[("small", small)]);
    world.watch();
    submit_all(&mut world, &[("whole", whole)]);
    world.watch();
    assert!(
        world.submit("twin", whole).unwrap_err().contains("the job needs 4 of requests.cpu, and other jobs that wait")
    );
    world.pass(20);
    assert_eq!(world.order(), ["small", "whole"]);
}

#[test]
fn a_job_keeps_its_place_for_a_moment_while_its_settings_come() {
    for (settings_after, order) in [(2, ["first", "second"]), (5, ["second", "first"])] {
        let mut world = World::new(json!({}), Some(2000));
        submit_all(&mut world, &[("first", JOB), ("second", JOB)]);
        let settings = world.run("first").status.clone();
        world.edit_run("first", |run| run.status = None);
        world.pass(settings_after);
        world.edit_run("first", |run| run.status = settings);
        world.pass(20);
        assert_eq!(world.order(), order);
    }
}

#[test]
fn a_promised_executor_that_comes_while_the_quota_is_read_hides_nobody_elses_pod() {
    let mut world = World::new(json!({}), Some(4000));
    submit_all(&mut world, &[("first", JOB)]);
    world.watch();
    world.lead(None);
    submit_all(&mut world, &[("second", JOB)]);
    world.others = 1000;
    world.watch();
    let used = world.line.total.used.clone();
    world.work();
    assert_eq!(world.pods_of("first").count(), 2);
    // The quota's figure is from before that executor, and so is less by as much as the other pod takes.
    world.others = 0;
    world.refresh();
    assert_eq!(schedule(&world.line, at(world.now)).len(), 1);
    world.line.allow_for_pods_since(&used);
    assert_eq!(schedule(&world.line, at(world.now)).len(), 0);
}

#[test]
fn an_executor_with_no_expected_size_counts_under_a_quota_on_limits() {
    let resources = json!({"requests": {"cpu": "1", "memory": "4Gi"}, "limits": {"cpu": "3", "memory": "5Gi"}});
    let size = executor(1).edit(|pod| pod["spec"]["containers"][0]["resources"] = resources).build().size(None);
    assert_eq!(size.amounts["limits.cpu"].millis(), 3000);
    assert_eq!(size.amounts["limits.memory"].millis(), 1000 * (5 << 30));
}

#[test]
fn a_driver_between_its_resize_and_its_release_does_not_make_the_queue_seem_full() {
    let (mut world, job) = (World::new(json!({}), Some(3000)), Job { is_guaranteed: true, ..JOB });
    submit_all(&mut world, &[("first", job), ("second", job)]);
    world.watch();
    world.lead(Some(Crash::AfterResize));
    assert!(is_gated(&world.pods["first"]) && millicores(&world.pods["first"]) == 1000);
    assert_eq!(world.submit("third", job), Ok(()));
    world.pass(40);
    assert_eq!(world.order(), ["first", "second", "third"]);
}
