use serde_json::json;

use super::*;
use crate::{
    api::reason::Reason,
    fixtures::{PodJson, at, driver, executor},
    spark::end::{Order, Outcome},
};

/// How the pod ended, for someone who sees only this version of it.
fn ending(pod: &PodJson) -> String {
    match pod.build().end(None).map(|end| end.outcome) {
        None => "live".to_owned(),
        Some(Outcome::Failed(cause)) => format!("{}: {}", cause.reason, cause.message),
        Some(other) => format!("{other:?}"),
    }
}

fn with_status(pod: PodJson, reason: &str, message: &str) -> PodJson {
    pod.phase("Failed")
        .edit(|pod| (pod["status"]["reason"], pod["status"]["message"]) = (json!(reason), json!(message)))
}

fn restarting(pod: PodJson, policy: &str) -> PodJson {
    pod.phase("Running").edit(|pod| pod["spec"]["restartPolicy"] = json!(policy))
}

fn with_native_sidecar(pod: PodJson, state: serde_json::Value) -> PodJson {
    pod.edit(|pod| {
        pod["spec"]["initContainers"] = json!([{"name": "proxy", "restartPolicy": "Always"}]);
        pod["status"]["initContainerStatuses"] = json!([{"name": "proxy", "state": state}]);
    })
}

fn stopped_at(code: i32, second: i64) -> serde_json::Value {
    json!({"terminated": {"exitCode": code, "finishedAt": at(second)}})
}

#[test]
fn sparks_own_container_decides_the_outcome() {
    let unmarked = |pod: PodJson| pod.edit(|pod| pod["spec"]["containers"][0]["env"] = json!([]));
    let cases = [
        (driver().running(), "live"),
        (driver().exited(0, 9).with_running_sidecar(), "Succeeded"),
        (driver().exited(0, 9).sidecar(stopped_at(1, 9)).phase("Failed"), "Succeeded"),
        (driver().running().sidecar(stopped_at(1, 9)), "live"),
        (
            driver().exited(11, 9).with_running_sidecar(),
            "Error: Spark's container exited with code 11 (too many executors failed)",
        ),
        (driver().exited(42, 9), "Error: Spark's container exited with code 42"),
        (driver().exited_because(137, "OOMKilled", 9), "OOMKilled: Spark's container exceeded its 2Gi memory limit"),
        (restarting(driver().exited(1, 9), "OnFailure"), "live"),
        (restarting(driver().exited(0, 9), "OnFailure"), "Succeeded"),
        (restarting(executor(1).exited(0, 9), "Always"), "live"),
        (unmarked(driver().exited(1, 9)).with_running_sidecar(), "live"),
        (unmarked(driver().exited(1, 9)), "Error: container main exited with code 1"),
        (driver().waiting("ErrImagePull", "no such host"), "live"),
    ];
    for (pod, expected) in cases {
        assert_eq!(ending(&pod), expected, "{}", pod.0["status"]);
    }
}

#[test]
fn a_kill_explains_any_end_but_a_success_and_only_of_the_driver_that_it_names() {
    let outcome = |pod: PodJson, uid: &str| {
        let pod = pod.edit(|pod| pod["metadata"]["annotations"] = json!({crate::api::keys::KILL: uid}));
        pod.build().end(None).map(|end| end.outcome)
    };
    let past_deadline = |code| with_status(driver().exited(code, 5).phase("Failed"), "DeadlineExceeded", "too long");
    for pod in [past_deadline(143), past_deadline(0), driver().exited(143, 5), driver().running().deleted(5, 30)] {
        assert_eq!(outcome(pod.clone(), "driver-uid"), Some(Outcome::Killed));
        assert_ne!(outcome(pod, "uid-of-the-original"), Some(Outcome::Killed));
    }
    assert_eq!(outcome(driver().running(), "driver-uid"), None);
    assert_eq!(outcome(driver().exited(0, 5), "driver-uid"), Some(Outcome::Succeeded));
    assert_ne!(outcome(executor(1).exited(143, 5), "exec-1-uid"), Some(Outcome::Killed));
}

#[test]
fn a_sidecar_that_copied_sparks_environment_decides_nothing() {
    let pod = driver().running().sidecar(stopped_at(1, 9));
    assert_eq!(
        ending(&pod.edit(|pod| pod["spec"]["containers"][0]["env"] = pod["spec"]["containers"][1]["env"].clone())),
        "live"
    );
}

#[test]
fn what_kubernetes_did_outranks_the_signal_that_it_used() {
    let cases = [
        (with_status(driver(), "Evicted", "low on memory"), "Evicted: low on memory"),
        (with_status(driver().exited(143, 9), "Evicted", "low on memory"), "Evicted: low on memory"),
        (
            with_status(driver().exited_because(137, "ContainerStatusUnknown", 9), "Terminated", "shutting down"),
            "NodeLost: shutting down",
        ),
        (with_status(driver().exited(143, 9), "DeadlineExceeded", "too long"), "DeadlineExceeded: too long"),
        (with_status(driver(), "OutOfcpu", "no room"), "Error: the pod failed (OutOfcpu): no room"),
        (driver().running().disrupted("DeletionByPodGC").phase("Failed"), "NodeLost: moved on"),
        (driver().running().disrupted("PreemptionByScheduler"), "live"),
        (driver().running().disrupted("PreemptionByScheduler").deleted(9, 30), "Preempted: moved on"),
        (driver().running().disrupted("DeletionByTaintManager").deleted(9, 30), "NodeLost: moved on"),
        (driver().exited(0, 9).with_running_sidecar().disrupted("EvictionByEvictionAPI").deleted(20, 30), "Succeeded"),
    ];
    for (pod, expected) in cases {
        assert_eq!(ending(&pod), expected, "{}", pod.0["status"]);
    }
}

#[test]
fn an_exit_with_0_is_no_success_if_kubernetes_asked_for_it() {
    let zero = || driver().exited(0, 100);
    let with_deadline = |pod: PodJson, seconds: i64| {
        with_status(pod, "DeadlineExceeded", "too long")
            .edit(|pod| pod["spec"]["activeDeadlineSeconds"] = json!(seconds))
    };
    let unmarked = zero().edit(|pod| pod["spec"]["containers"][0]["env"] = json!([]));
    let cases = [
        (with_status(zero(), "Evicted", "low on memory"), "Evicted: low on memory"),
        (with_status(zero(), "Preempting", "a critical pod"), "Preempted: a critical pod"),
        (with_status(zero(), "Terminated", "shutting down").phase("Succeeded"), "NodeLost: shutting down"),
        (zero().disrupted("TerminationByKubelet"), "Evicted: moved on"),
        (unmarked.disrupted("TerminationByKubelet"), "Evicted: moved on"),
        (with_deadline(zero(), 1), "DeadlineExceeded: too long"),
        (with_deadline(zero(), 100), "DeadlineExceeded: too long"),
        (with_deadline(zero(), 1).phase("Succeeded"), "Succeeded"),
        (with_deadline(zero().sidecar(stopped_at(143, 102)), 101), "Succeeded"),
        (with_deadline(zero(), i64::MAX), "Succeeded"),
        (zero().disrupted("EvictionByEvictionAPI"), "Succeeded"),
    ];
    for (pod, expected) in cases {
        assert_eq!(ending(&pod), expected, "{}", pod.0);
    }
}

#[test]
fn what_ends_only_the_sidecars_changes_no_outcome() {
    let lost = json!({"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}});
    // The sidecar's state, the grace period, when the pod was declared ended, and whether Spark had exited before.
    let cases = [
        (stopped_at(143, 700), 30, 700, true),
        (stopped_at(0, 700), 3600, 700, true),
        (stopped_at(137, 730), 30, 730, true),
        (lost.clone(), 30, 700, true),
        (stopped_at(0, 105), 30, 700, false),
        (stopped_at(137, 132), 30, 132, false),
        (stopped_at(137, 700), 600, 700, false),
        (lost, 30, 135, false),
    ];
    for (sidecar, grace, declared, exited_before) in cases {
        for (code, reason) in [0, 42, 143].into_iter().flat_map(|it| [(it, "Evicted"), (it, "DeadlineExceeded")]) {
            let own = driver().exited(code, 100);
            let pod =
                with_status(own.clone().sidecar(sidecar.clone()), reason, "ended").disrupted("TerminationByKubelet");
            let pod = pod.edit(|pod| {
                pod["spec"]["terminationGracePeriodSeconds"] = json!(grace);
                pod["spec"]["activeDeadlineSeconds"] = json!(SHORTEST_DEADLINE);
                pod["status"]["conditions"][0]["lastTransitionTime"] = json!(at(declared));
            });
            let expected = if exited_before { ending(&own) } else { format!("{reason}: ended") };
            assert_eq!(ending(&pod), expected, "{}", pod.0);
            assert_eq!(ending(&pod.deleted(800, 0).reported_on(2)), expected);
        }
    }
    let on_a_lost_node = driver().exited(0, 9).with_running_sidecar().disrupted("DeletionByPodGC").phase("Failed");
    assert_eq!(ending(&on_a_lost_node), "Succeeded");
}

#[test]
fn kueue_says_why_it_deleted_a_pod() {
    let cases = [
        ("WorkloadEvictedDueToPreempted", "for another", "Preempted: Kueue stopped the pod: for another"),
        ("WorkloadEvicted", "Preempted to accommodate", "Preempted: Kueue stopped the pod: Preempted to accommodate"),
        ("WorkloadEvictedDueToNodeFailures", "n1 failed", "NodeLost: Kueue stopped the pod: n1 failed"),
        ("WorkloadEvictedDueToPodsReadyTimeout", "too slow", "Evicted: Kueue stopped the pod: too slow"),
        ("NotAdmitted", "", "Evicted: Kueue stopped the pod: NotAdmitted"),
        ("WorkloadDeleted", "Workload is deleted", "Deleted"),
    ];
    for (reason, message, expected) in cases {
        let condition = json!({"type": "TerminationTarget", "status": "True", "reason": reason, "message": message, "lastTransitionTime": at(9)});
        let stopped = |pod: PodJson| pod.edit(|pod| pod["status"]["conditions"] = json!([condition]));
        assert_eq!(ending(&stopped(driver().running())), "live");
        assert_eq!(ending(&stopped(driver().running()).deleted(9, 30)), expected);
        assert_eq!(ending(&stopped(driver().exited(0, 12)).deleted(13, 0)), expected);
        assert_eq!(ending(&stopped(driver().exited(0, 8)).deleted(9, 0)), "Succeeded");
    }
}

#[test]
fn only_a_restart_rule_that_matches_keeps_spark_live() {
    let with_rule = |pod: PodJson, action: &str, operator: &str| {
        pod.phase("Running").edit(|pod| {
            let container = &mut pod["spec"]["containers"][0];
            container["restartPolicy"] = json!("Never");
            container["restartPolicyRules"] =
                json!([{"action": action, "exitCodes": {"operator": operator, "values": [42, 43]}}]);
        })
    };
    let is_live = |pod: PodJson| pod.build().is_live();
    for (operator, code, restarts) in [
        ("In", 42, true),
        ("In", 1, false),
        ("In", 0, false),
        ("NotIn", 42, false),
        ("NotIn", 0, true),
        ("Later", 1, true),
    ] {
        assert_eq!(is_live(with_rule(driver().exited(code, 9), "Restart", operator)), restarts, "{operator} {code}");
    }
    let on_failure = |pod: PodJson| pod.edit(|pod| pod["spec"]["containers"][0]["restartPolicy"] = json!("OnFailure"));
    assert!(is_live(on_failure(with_rule(driver().exited(1, 9), "Restart", "In"))));
    // Here the rule is the sidecar's.
    for (action, code, restarts) in
        [("RestartAllContainers", 42, true), ("RestartAllContainers", 1, false), ("Restart", 42, false)]
    {
        assert_eq!(is_live(with_rule(driver().exited(137, 9).sidecar(stopped_at(code, 8)), action, "In")), restarts);
    }
    let condition = json!([{"type": "AllContainersRestarting", "status": "True"}]);
    assert!(is_live(driver().exited(137, 9).phase("Running").edit(|pod| pod["status"]["conditions"] = condition)));
}

#[test]
fn a_grace_period_that_overflows_the_api_servers_clock_still_dates_the_delete() {
    // Each with what Go adds for it, in whole seconds.
    for (grace, added) in [
        (9_223_372_036, 9_223_372_036),
        (9_999_999_999, -8_446_744_075),
        (99_999_999_999, 7_766_279_630),
        (i64::MAX, -1),
    ] {
        let pod = driver()
            .running()
            .deleted(10, added)
            .edit(|pod| pod["metadata"]["deletionGracePeriodSeconds"] = json!(grace));
        assert_eq!(pod.build().end(None).unwrap().time, at(10), "{grace}");
        assert!(pod.meta().deletion.unwrap().timestamp > at(10));
    }
}

#[test]
fn a_resize_that_the_node_has_not_granted_does_not_count() {
    let pod = driver()
        .running()
        .edit(|pod| pod["status"]["containerStatuses"][0]["allocatedResources"] = json!({"cpu": "100m"}));
    assert_eq!(pod.build().requests.millicores, 500);
    let pod = pod.edit(|pod| pod["status"]["conditions"] = json!([{"type": "PodResizePending", "status": "True"}]));
    assert_eq!(pod.build().requests, CpuAndMemory { millicores: 100, mebibytes: 2048 });
}

#[test]
fn a_pod_that_shows_both_an_exit_and_a_delete_tells_which_came_first() {
    let cases = [
        // The grace period still stands, so the time of the request is known.
        (driver().exited(0, 12).deleted(10, 30), "Deleted"),
        (driver().exited(0, 9).with_running_sidecar().deleted(10, 30), "Succeeded"),
        // The kubelet's last delete has moved the timestamp.
        (driver().exited(143, 9).deleted(10, 0), "Deleted"),
        (driver().exited(0, 9).deleted(10, 0).reported_on(2), "Deleted"),
        (driver().exited(0, 9).deleted(10, 0).reported_on(1), "Succeeded"),
        (driver().exited(0, 9).deleted(10, 0), "Succeeded"),
        (with_native_sidecar(driver().exited(0, 9), stopped_at(143, 20)).deleted(21, 0).reported_on(2), "Succeeded"),
        (
            driver().exited(42, 9).sidecar(stopped_at(143, 20)).deleted(21, 0).reported_on(2),
            "Error: Spark's container exited with code 42",
        ),
        (driver().exited(143, 9).sidecar(stopped_at(137, 38)).deleted(39, 0).reported_on(2), "Deleted"),
        (driver().exited(0, 9).sidecar(stopped_at(143, 20)).deleted(21, 0).reported_on(2), "Succeeded"),
        (
            driver().exited(143, 9).deleted(100, 0),
            "Error: Spark's container exited with code 143 (it was stopped by SIGTERM)",
        ),
        (driver().exited_because(137, "ContainerStatusUnknown", 9).deleted(10, 0), "Deleted"),
        (
            executor(1).exited_because(137, "OOMKilled", 9).deleted(10, 0).reported_on(2),
            "OOMKilled: Spark's container exceeded its 2Gi memory limit",
        ),
    ];
    for (pod, expected) in cases {
        assert_eq!(ending(&pod), expected, "{}", pod.0);
    }
    let ambiguous = driver().exited(0, 9).deleted(10, 0).build();
    assert_eq!(ambiguous.end(Some(Order::DeletedFirst)).unwrap().outcome, Outcome::Deleted);
}

#[test]
fn a_stuck_init_container_is_named() {
    let with_init = |state: serde_json::Value| {
        let pod = driver().waiting("PodInitializing", "").edit(|pod| {
            pod["spec"]["initContainers"] = json!([{"name": "fetch", "image": "curl:9"}]);
            pod["status"]["initContainerStatuses"] = json!([{"name": "fetch", "state": state}]);
        });
        pod.build().waiting().cloned().unwrap()
    };
    assert_eq!(with_init(json!({"running": {}})), Reason::Initializing.because("init container fetch is running"));
    let pull = json!({"waiting": {"reason": "ImagePullBackOff", "message": "denied"}});
    assert_eq!(with_init(pull), Reason::ImagePullBackOff.because("cannot pull image curl:9: denied"));
}

#[test]
fn requests_are_what_the_scheduler_sets_aside() {
    let pod = driver().edit(|pod| {
        let asks = |cpu: &str, memory: &str| json!({"requests": {"cpu": cpu, "memory": memory}});
        pod["spec"]["initContainers"] =
            json!([{"restartPolicy": "Always", "resources": asks("100m", "64Mi")}, {"resources": asks("2", "1Mi")}]);
        pod["spec"]["overhead"] = json!({"cpu": "50m", "memory": "1M"});
    });
    assert_eq!(pod.build().requests, CpuAndMemory { millicores: 2150, mebibytes: 2048 + 64 + 1 });
}

#[test]
fn the_proxy_user_is_the_reported_one_and_a_containers_last_words_are_not_kept() {
    let with_args =
        |args: &[&str]| driver().exited(1, 9).edit(|pod| pod["spec"]["containers"][0]["args"] = json!(args)).build();
    assert_eq!(
        with_args(&["driver", "--proxy-user", "ann", "--class", "Main"]).unverified_user.as_deref(),
        Some("ann")
    );
    let pod = with_args(&["driver", "--class", "Main", "--proxy-user", "hunter2"]);
    assert!(pod.status.as_ref().unwrap().get().contains("\"exitCode\":1"));
    assert!(!format!("{pod:?}").contains("hunter2"));
}
