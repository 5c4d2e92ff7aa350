//! What happens at `kubectl apply`, and who the job is taken to be from.

use serde_json::{Value, json};

use crate::support::{
    application::{SERVE, application, message},
    assert_has, assert_says,
    lab::Lab,
    objects::Build,
    plane::Plane,
};

#[test]
fn what_cannot_run_is_refused_by_name_at_apply_and_by_check() {
    let lab = Lab::start(SERVE);
    let limits = json!({"mode": "Enforce", "rules": {"maxExecutors": 5, "forbidHostAccess": true}});
    let policy = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    std::fs::write(&policy, lab.apply_policy("p", limits).to_string()).unwrap();
    let privileged = json!([{"name": "s", "image": "i", "securityContext": {"privileged": true}}]);
    let cases = [
        ("/spec/mode", json!("client"), "spec.mode", 2),
        ("/spec/sparkConf/spark.kubernetes.namespace", json!("kube-system"), "spark.kubernetes.namespace", 2),
        ("/spec/sparkUIOptions/serviceType", json!("NodePort"), "--ui-service-types", 2),
        (
            "/spec/executor/instances",
            json!(6),
            "maxExecutors: the application asks for 6 executors; the limit is 5; lower spec.executor.instances",
            1,
        ),
        ("/spec/executor/sidecars", privileged, "policy p, forbidHostAccess", 1),
    ];
    let check = |app: &Value| {
        let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
        std::fs::write(&file, app.to_string()).unwrap();
        lab.cli(&["check", file.path().to_str().unwrap(), "--policy", policy.path().to_str().unwrap()])
    };
    for (place, value, words, code) in cases {
        let app = application("etl").with(place, value);
        assert_says(&lab.kubectl_file(&["apply"], &app).stderr, words);
        let checked = check(&app);
        assert_says(&(checked.stdout + &checked.stderr), words);
        assert_eq!(checked.code, code, "{place}");
    }
    assert_says(&check(&application("etl")).ok(), "SparkApplication etl: passed (p)");
    lab.await_audit(json!({"event": "violation", "kind": "SparkApplication", "rule": "maxExecutors"}));

    // A rule that came later never keeps anyone from stopping a job.
    let app = lab.create(application("etl").with("/spec/executor/instances", json!(5)));
    lab.await_driver(&app, 1);
    lab.apply_policy("p", json!({"rules": {"maxExecutors": 1}}));
    lab.tenant.patch(&app, json!({"spec": {"suspend": true}}));
    lab.await_state(&app, "SUSPENDED", json!({}));
    lab.tenant.patch(&app, json!({"spec": {"suspend": false}}));
    assert_says(message(&lab.await_state(&app, "FAILED", json!({}))), "policy p, maxExecutors");
}

#[test]
fn policy_and_labels_see_the_tenant_and_not_us() {
    let mut lab = Lab::start(SERVE);
    let exempt = json!({"groups": ["analysts", "system:masters"]});
    lab.apply_policy(
        "p",
        json!({"mode": "Enforce", "exempt": exempt, "rules": {"maxExecutors": 1, "maxCpu": {"driver": "1"}}}),
    );
    let large =
        |name| application(name).with("/spec/executor/instances", json!(9)).with("/spec/driver/cores", json!(2));
    let anns = lab.create_as(&lab.admin.impersonating("ann", "analysts"), large("anns"));
    let driver = lab.await_driver(&anns, 1);
    assert_has(&driver["metadata"]["labels"], json!({"sparkwarden.io/submitter": "ann"}));
    assert_eq!(lab.run(&driver)["spec"]["submitter"], "ann");

    let unnamed = large("").with("/metadata", json!({"generateName": "any-"}));
    lab.await_state(&lab.create_as(&lab.admin.impersonating("ann", "analysts"), unnamed), "SUBMITTED", json!({}));

    let copy = lab.here(large("copy")).with("/metadata/annotations", anns["metadata"]["annotations"].clone());
    assert_says(&lab.tenant.try_create(&copy).unwrap_err().message, "policy p, maxCpu");
    let edit = lab.tenant.try_patch(&anns, json!({"spec": {"arguments": ["mine"]}}));
    assert_says(&edit.unwrap_err().message, "policy p, maxCpu");

    lab.kill();
    let (missed, small) = (lab.create(large("missed")), lab.create(application("small")));
    lab.serve(SERVE);
    assert_says(message(&lab.await_state(&missed, "FAILED", json!({}))), "policy p, maxCpu");
    assert_has(&lab.await_driver(&small, 1)["metadata"]["labels"], json!({"sparkwarden.io/submitter": "unknown"}));
    assert_eq!(lab.admin.fresh(&small)["spec"]["executor"]["instances"], 1);
}

#[test]
fn only_the_chosen_namespaces_are_served() {
    let mut lab = Lab::on(Plane::pooled());
    let (chosen, app) = (lab.ns.clone(), lab.here(application("etl")));
    lab.enter_new_namespace(json!({}));
    lab.serve(&["--spark-applications", "--application-namespaces", &chosen]);
    let theirs = lab.create(application("theirs").with("/spec/mode", json!("client")));
    lab.await_state(&lab.tenant.create(&app), "SUBMITTED", json!({}));
    lab.catch_up();
    assert_eq!((lab.admin.fresh(&theirs), &theirs["metadata"]["annotations"]), (theirs.clone(), &Value::Null));
}

#[test]
fn another_operators_crd_is_kept_and_worked_with() {
    let mut lab = Lab::on(Plane::disposable(true));
    let ours = lab.admin.get("CustomResourceDefinition", "", "sparkapplications.sparkoperator.k8s.io");
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status";
    let strict = ours
        .clone()
        .with(&format!("{status}/required"), json!(["driverInfo"]))
        .with(&format!("{status}/properties/applicationState/required"), json!(["state"]));
    let unmarked = json!({"annotations": {"sparkwarden.io/installed": null}});
    let theirs = lab.admin.patch(&ours, json!({"metadata": unmarked, "spec": strict["spec"]}));
    lab.serve(SERVE);
    assert_eq!(lab.admin.fresh(&theirs), theirs);
    let app = lab.create(application("etl"));
    lab.exit(&lab.await_driver(&app, 1), 0);
    lab.await_state(&app, "COMPLETED", json!({}));
    assert_eq!(lab.await_reasons(&app, 5).iter().filter(|reason| *reason == "SparkApplicationSubmitted").count(), 1);
}
