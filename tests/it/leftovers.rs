//! What garbage collection alone would leave: executors with a second owner, placeholders, claims and dead sessions.

use serde_json::{Value, json};

use crate::support::{
    assert_has, assert_says,
    lab::Lab,
    name,
    objects::{Build, driver, executor, executor_config_map, launcher, plain_pod},
    run_of, text, until,
};

fn also_owned_by(mut object: Value, owner: &Value) -> Value {
    let reference =
        json!({"apiVersion": "v1", "kind": owner["kind"], "name": name(owner), "uid": owner["metadata"]["uid"]});
    object["metadata"]["ownerReferences"].as_array_mut().unwrap().push(reference);
    object
}

fn claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
        .label("spark-app-selector", "spark-1")
}

#[test]
fn executors_with_a_second_owner_go_with_their_driver_even_across_a_restart() {
    let mut lab = Lab::start(&["--leftover-grace", "1h"]);
    let application = lab.create(launcher());
    let [first, second] = ["first", "second"].map(|name| lab.create(driver(name).owned_by(&application)));
    let [survivor, of_next_attempt] = [("survivor", &first), ("of-next-attempt", &second)].map(|(name, driver)| {
        let executor = lab.create(also_owned_by(executor(name, name).owned_by(driver), &application));
        lab.set_running(&executor);
        executor
    });
    lab.tenant.delete(&first);
    let owners = || lab.admin.fresh(&survivor)["metadata"]["ownerReferences"].as_array().unwrap().len();
    until("GC has taken the driver off the executor's owners", owners, |owners| *owners == 1);

    // With the webhook down, the copied label stays.
    lab.kill();
    let stranger = lab.create(executor("stranger", "other").label("sparkwarden.io/run", run_of(&first)));
    lab.serve(&["--leftover-grace", "1s"]);
    lab.await_gone(&[&survivor]);
    lab.await_audit(json!({"event": "delete", "pod": "survivor", "reason": "Leftover"}));
    lab.await_status(&first, json!({"phase": "Killed", "executors": {"removed": 1}}));
    lab.catch_up();
    lab.assert_untouched(&[&of_next_attempt, &second, &stranger, &application]);
}

#[test]
fn a_finished_drivers_gang_placeholders_go() {
    let lab = Lab::start(&["--leftover-grace", "1s"]);
    let [finished, live] =
        ["finished", "live"].map(|name| lab.create(driver(name).annotation("yunikorn.apache.org/task-groups", "[]")));
    let member = |name, label, driver| plain_pod(name).label(label, "spark-1").owned_by(driver);
    let placeholder = |pod: Value| lab.create(pod.annotation("internal.yunikorn.apache.org/placeholder", "true"));
    let newer = placeholder(member("tg-newer", "yunikorn.apache.org/app-id", &finished));
    let older = placeholder(member("tg-older", "applicationId", &finished));
    let of_live = placeholder(member("tg-live", "applicationId", &live));
    let users_own = lab.create(member("helper", "applicationId", &finished));
    lab.exit(&finished, 1);
    lab.await_gone(&[&newer, &older]);
    lab.await_status(&finished, json!({"ledger": {"leftoversCleared": true}}));
    lab.assert_untouched(&[&finished, &of_live, &users_own]);
}

#[test]
fn on_request_a_finished_drivers_scratch_claims_go_and_no_other_claim() {
    let lab = Lab::start(&["--leftover-grace", "1s", "--delete-scratch-claims"]);
    let [finished, live] = ["finished", "live"].map(|name| lab.create(driver(name)));
    let kept = lab.create(driver("kept").annotation("sparkwarden.io/keep", "1h"));
    let scratch = ["a-exec-1-pvc-0", "a-driver-pvc-0"].map(|name| lab.create(claim(name).owned_by(&finished)));
    let others = [
        claim("checkpoints").owned_by(&finished),
        also_owned_by(claim("a-exec-2-pvc-0").owned_by(&finished), &lab.create(launcher())),
        claim("a-exec-3-pvc-0"),
        claim("b-exec-1-pvc-0").owned_by(&live),
        claim("c-exec-1-pvc-0").owned_by(&kept),
    ]
    .map(|claim| lab.create(claim));
    for driver in [&finished, &kept] {
        lab.exit(driver, 1);
        lab.await_status(driver, json!({"ledger": {"leftoversCleared": true}}));
    }
    lab.await_gone(&scratch.each_ref());
    lab.assert_untouched(&others.each_ref());
}

#[test]
fn on_request_a_laptops_idle_session_expires_and_can_still_wake_up() {
    let mut lab = Lab::start(&[]);
    let idle = lab.create(executor_config_map("idle"));
    let (busy, working) = (lab.create(executor_config_map("busy")), lab.create(executor("working", "busy")));
    let hosted = lab.create_as(&lab.inside(&lab.create(plain_pod("notebook"))), executor_config_map("hosted"));
    lab.set_running(&working);
    lab.catch_up();
    lab.await_status(&idle, json!({"phase": "Running"}));

    let expiring = ["--session-expiry", "1s", "--keep-succeeded", "0"];
    lab.serve(&expiring);
    let run = lab.await_status(&idle, json!({"phase": "Ended", "reason": "DriverGone"}));
    assert_says(text(&run["status"]["message"]), "no sign of the driver for 1s");

    // As a webhook admits it whose watch has not yet shown that end.
    lab.kill();
    let early = lab.create(
        executor("early", "idle")
            .label("sparkwarden.io/run", run_of(&idle))
            .with("/metadata/annotations", working["metadata"]["annotations"].clone())
            .with("/metadata/finalizers", working["metadata"]["finalizers"].clone()),
    );
    lab.serve(&expiring);
    let in_next_run = json!({"labels": {"sparkwarden.io/run": format!("{}-2", run_of(&idle))}});
    lab.await_metadata(&early, in_next_run.clone());
    let woken = lab.create(executor("woken", "idle"));
    assert_has(&woken["metadata"], in_next_run);
    lab.await_status(&woken, json!({"executors": {"pending": 2}}));
    lab.catch_up();
    for session in [&busy, &hosted, &woken] {
        assert_has(&lab.run(session)["status"], json!({"phase": "Running"}));
    }
    lab.assert_untouched(&[&idle, &busy, &hosted, &working, &early, &woken]);
}

#[test]
fn a_record_restored_without_its_status_is_kept_and_not_reported_again() {
    let lab = Lab::start(&["--unclaimed-grace", "2s"]);
    let driver = lab.create(driver("d"));
    lab.exit(&driver, 0);
    let original = lab.await_status(&driver, json!({"phase": "Succeeded", "ledger": {"reported": true}}));
    lab.admin.delete(&original);
    lab.await_gone(&[&original, &driver]);
    lab.catch_up();

    let mut copy = original.clone();
    copy["status"] = Value::Null;
    for field in ["uid", "resourceVersion", "creationTimestamp"] {
        copy["metadata"][field] = Value::Null;
    }
    lab.admin.create(&copy);
    let restored = lab.await_status(&driver, json!({"phase": "Ended", "reason": "Restored"}));
    assert_eq!(restored["spec"], original["spec"]);
    lab.catch_up();
    lab.assert_untouched(&[&restored]);
    assert_eq!(lab.audit(&json!({"event": "finished", "run": name(&original)})).len(), 1);
}
