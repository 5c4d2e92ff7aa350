//! `sparkwarden release`, from outside the cluster.

use serde_json::{Value, json};

use crate::support::{
    FINALIZER, assert_has, assert_says,
    lab::Lab,
    objects::{Build, driver, executor, executor_config_map},
    replica::CONFIGURATIONS,
    until,
};

fn is_registered(lab: &Lab) -> [bool; 2] {
    CONFIGURATIONS.map(|kind| !lab.admin.get(kind, "", "sparkwarden").is_null())
}

#[test]
fn release_takes_off_all_that_is_ours_and_nothing_else() {
    let mut lab = Lab::start(&["--lease-duration=3s", "--namespace=platform"]);
    let (other_namespace, elsewhere) = (lab.ns.clone(), lab.create(driver("elsewhere")));
    lab.enter_new_namespace(json!({}));
    let job = lab.create(driver("job").with("/metadata/finalizers", json!(["example.com/theirs"])));
    let its_executor = lab.create(executor("job-1", "job").owned_by(&job));
    let (config_map, laptops) = (lab.create(executor_config_map("s")), lab.create(executor("laptop-1", "s")));
    let relabelled = lab.create(driver("relabelled"));
    lab.await_status(&job, json!({"phase": "Pending"}));

    let refused = lab.cli(&["release"]);
    assert_eq!((refused.code, is_registered(&lab)), (1, [true; 2]));
    assert_says(&refused.stderr, "still renews the Lease and would undo a release; stop it first");
    assert_says(&lab.cli(&["release", "-n", "platform"]).stderr, "platform is Sparkwarden's own");

    let mistyped = lab.cli(&["release", "--stop-controller", "--own-namespace", "platfrom"]);
    assert_says(&mistyped.stderr, "Sparkwarden is installed in platform, not in platfrom");
    assert_says(&lab.cli(&["release", "--finalizers-only", "-n", "nosuch"]).stderr, "there is no namespace nosuch");

    // Unlike `kill`, this leaves the Lease held.
    lab.warden().signal("KILL");
    lab.admin.patch(&relabelled, json!({"metadata": {"labels": null}}));
    let plan = lab.cli(&["release", "--dry-run"]).ok();
    assert_says(&plan, "would delete MutatingWebhookConfiguration sparkwarden\n");
    assert_says(&plan, &format!("would release Pod {}/job: finalizer and owner\n", lab.ns));
    assert_says(&plan, &format!("would release Pod {}/job-1: finalizer\n", lab.ns));
    assert_says(&plan, "would release 5 pods and 1 ConfigMap\n");

    let free = json!({"finalizers": null, "ownerReferences": null});
    assert_eq!(lab.cli(&["release", "-n", &other_namespace]).ok(), "released 1 pod and 0 ConfigMaps\n");
    assert_has(&lab.admin.fresh(&elsewhere)["metadata"], free.clone());
    assert_eq!(is_registered(&lab), [true; 2]);

    let report = lab.cli(&["release"]).ok();
    assert_says(&report, "deleted ValidatingWebhookConfiguration sparkwarden\nreleased 4 pods and 1 ConfigMap\n");
    assert_eq!(is_registered(&lab), [false; 2]);
    for object in [&config_map, &laptops, &relabelled] {
        assert_has(&lab.admin.fresh(object)["metadata"], free.clone());
    }
    let kept =
        json!({"finalizers": ["example.com/theirs"], "ownerReferences": null, "labels": job["metadata"]["labels"]});
    assert_has(&lab.admin.fresh(&job)["metadata"], kept);
    assert_has(
        &lab.admin.fresh(&its_executor)["metadata"],
        json!({"finalizers": null, "ownerReferences": [{"name": "job"}]}),
    );
    assert_eq!(lab.cli(&["release"]).ok(), "released 0 pods and 0 ConfigMaps\n");

    lab.admin.delete_all("SparkRun", &lab.ns);
    until("no run is stuck", || lab.runs(), Vec::is_empty);
    lab.assert_untouched(&[&job, &its_executor, &config_map, &laptops, &relabelled]);
}

#[test]
fn in_an_outage_finalizers_only_frees_held_pods_and_names_those_that_it_cannot() {
    let mut lab = Lab::start(&[]);
    let (deleted, live) = (lab.create(driver("deleted")), lab.create(driver("live")));
    lab.kill();
    lab.admin.delete(&deleted);
    assert_has(&lab.admin.fresh(&deleted)["metadata"], json!({"finalizers": [FINALIZER]}));

    let role = lab.admin.get("Role", &lab.ns, "spark");
    lab.admin.patch(&role, json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]}));
    until("the tenant may not patch", || lab.tenant.try_patch(&live, json!({})), Result::is_err).unwrap_err();
    let tenant = lab.tenant_kubeconfig();
    let failed =
        lab.cli(&["release", "--finalizers-only", "-n", &lab.ns, "--kubeconfig", tenant.path().to_str().unwrap()]);
    assert_eq!((failed.code, &*failed.stdout), (1, "released 0 pods and 0 ConfigMaps\n"));
    assert_says(&failed.stderr, &format!("Pod {}/live: pods \"live\" is forbidden", lab.ns));
    assert_says(&failed.stderr, "2 could not be released");

    assert_eq!(lab.cli(&["release", "--finalizers-only"]).ok(), "released 2 pods and 0 ConfigMaps\n");
    assert_eq!((lab.admin.fresh(&deleted), is_registered(&lab)), (Value::Null, [true; 2]));
    assert_has(
        &lab.admin.fresh(&live)["metadata"],
        json!({"finalizers": null, "ownerReferences": [{"kind": "SparkRun"}]}),
    );

    lab.serve(&[]);
    lab.await_metadata(&live, json!({"finalizers": [FINALIZER]}));
}
