//! The finalizer never wedges anything.

use serde_json::{Value, json};

use crate::support::{
    FINALIZER, RUN_LABEL, assert_has, assert_says,
    lab::Lab,
    objects::{Build, driver, executor},
    plane::NODE,
    text, until,
};

#[test]
fn a_namespace_full_of_held_pods_deletes() {
    let lab = Lab::start(&[]);
    for app in 0..4 {
        let driver = lab.create(driver(&format!("d{app}")));
        for n in 0..10 {
            lab.create(executor(&format!("d{app}-{n}"), "s").owned_by(&driver));
            lab.create(executor(&format!("laptop{app}-{n}"), &format!("laptop{app}")));
        }
    }
    let namespace = lab.admin.get("Namespace", "", &lab.ns);
    lab.admin.delete(&namespace);
    lab.await_gone(&[&namespace]);
    let finished = || lab.audit(&json!({"event": "finished", "namespace": lab.ns})).len();
    until("each of the 8 runs has its finished line", finished, |lines| *lines == 8);
}

#[test]
fn a_drain_is_not_held_up() {
    let lab = Lab::start(&[]);
    let driver = lab.create(driver("d").on_node());
    let executor = lab.create(executor("e", "s").owned_by(&driver).on_node());
    [&driver, &executor].iter().for_each(|pod| lab.set_running(pod));
    lab.await_status(&driver, json!({"executors": {"running": 1}}));
    // Our owner does not make a bare driver look as if something would replace it.
    assert_says(&lab.kubectl(&["drain", NODE, "--dry-run=server"]).stderr, "declare no controller");

    std::thread::scope(|scope| {
        scope.spawn(|| {
            for pod in [&executor, &driver] {
                until("it is evicted", || lab.admin.fresh(pod), |pod| !pod["metadata"]["deletionTimestamp"].is_null());
                lab.reap(pod);
            }
        });
        lab.kubectl(&["drain", NODE, "--force", "--timeout=45s"]).ok();
    });
    lab.kubectl(&["uncordon", NODE]).ok();
    lab.await_status(
        &driver,
        json!({"phase": "Failed", "reason": "Evicted", "executorFailures": [{"pod": "e", "reason": "Evicted"}]}),
    );
}

#[test]
fn with_status_writes_refused_a_deleted_pod_is_still_released() {
    let lab = Lab::start(&[]);
    let driver = lab.create(driver("d"));
    let run = lab.await_status(&driver, json!({"phase": "Pending"}));
    let refused = || lab.admin.try_patch_status(&run, json!({"message": "probe"}), true).is_err();
    let binding = lab.forbid("UPDATE", "sparkruns/status", refused);
    lab.exit(&driver, 0);
    lab.tenant.delete(&driver);
    until("it shows as waiting", || lab.warden().metric("finalizers_waiting", &[]), |waiting| *waiting == 1.0);
    lab.await_gone(&[&driver]);
    let line = lab.await_audit(json!({"event": "released", "pod": "d", "phase": "Succeeded"}));
    assert_says(text(&line["message"]), "frozen by a test");

    lab.admin.delete(&binding);
    lab.await_status(&driver, json!({"phase": "Succeeded"}));
}

#[test]
fn a_driver_that_loses_its_role_label_is_released_and_keeps_its_executors() {
    let flags = ["--leftover-grace", "0", "--keep-failed", "0", "--keep-records", "0"];
    let mut lab = Lab::start(&flags);
    let applications = ["watched", "unwatched", "stripped"].map(|name| {
        let driver = lab.create(driver(name));
        lab.set_running(&driver);
        let executor = lab.create(executor(&format!("{name}-1"), "s").owned_by(&driver));
        lab.set_running(&executor);
        lab.await_status(&driver, json!({"executors": {"running": 1}}));
        (driver, executor)
    });
    let unlabel =
        |lab: &Lab, pod: &Value, labels: Value| drop(lab.tenant.patch(pod, json!({"metadata": {"labels": labels}})));
    unlabel(&lab, &applications[0].0, json!({"spark-role": null}));
    lab.await_metadata(&applications[0].0, json!({"finalizers": null}));
    let lone = lab.create(executor("lone", "s").owned_by(&applications[1].0));
    lab.kill();
    unlabel(&lab, &applications[1].0, json!({"spark-role": "debug"}));
    unlabel(&lab, &applications[2].0, json!({"spark-role": null, RUN_LABEL: null}));
    unlabel(&lab, &lone, json!({"spark-role": null}));
    lab.serve(&flags);

    lab.await_metadata(&lone, json!({"finalizers": null}));
    lab.catch_up();
    assert_eq!(lab.audit(&json!({"event": "repair", "pod": "watched"})).len(), 1);
    for (driver, executor) in &applications {
        lab.await_metadata(driver, json!({"finalizers": null, "ownerReferences": null}));
        lab.assert_untouched(&[driver, executor]);
        assert_has(&lab.run(driver)["status"], json!({"phase": "Running", "executors": {"running": 1}}));
    }
}

#[test]
fn pods_are_released_when_their_namespace_is_observed_or_ignored() {
    let lab = Lab::start(&[]);
    let driver = lab.create(driver("d"));
    let pods = [&driver, &lab.create(executor("e", "s").owned_by(&driver))];
    let all_have = |finalizers: Value| {
        pods.iter().for_each(|pod| drop(lab.await_metadata(pod, json!({"finalizers": finalizers}))))
    };
    lab.label_namespace(json!({"sparkwarden.io/observe": "true"}));
    all_have(Value::Null);
    lab.label_namespace(json!({"sparkwarden.io/observe": null}));
    all_have(json!([FINALIZER]));
    lab.label_namespace(json!({"sparkwarden.io/ignore": "true"}));
    all_have(Value::Null);
    until("the record is gone", || lab.runs(), Vec::is_empty);
    lab.await_metadata(&driver, json!({"ownerReferences": null}));
    lab.assert_untouched(&pods);
}
