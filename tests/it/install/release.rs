//! `sparkwarden release`, from outside the cluster.

use serde_json::{Value, json};

use crate::support::{
    FINALIZER,
    application::{SERVE, application, message},
    assert_has, assert_says,
    helm::rendered,
    lab::Lab,
    name,
    objects::{Build, driver, executor, executor_config_map},
    owner::Owner,
    queue::{is_gated, numbered_executor, resources},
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
    assert_says(&refused.stderr, "still renews the Lease and would undo this work; stop it first");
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

#[test]
fn with_the_hooks_rights_queue_only_frees_pods_and_places_and_with_fewer_it_says_what_it_left() {
    let mut lab = Lab::start(SERVE);
    let ns = lab.ns.clone();
    let roles =
        rendered("ClusterRole", &json!({"sparkApplications": {"enabled": true}, "queue": {"resourceQuotas": true}}));
    let hook =
        lab.owner_with("hook", roles.iter().find(|it| name(it) == "sparkwarden-release").unwrap()["rules"].clone());
    lab.quota(json!({"requests.cpu": "8"}));
    lab.queue(json!({"maxRunning": 0}));
    let [whole, bare, ended, ungated] = ["whole", "bare", "ended", "ungated"].map(|it| lab.submit_job(driver(it), 1));
    let waiting = lab.create(application("waiting"));
    until("it has a place", || lab.admin.fresh(&waiting), |now| message(now).contains("in the queue"));
    let ticket = lab.runs().into_iter().find(|run| run["spec"]["queue"]["application"].is_object()).unwrap();
    lab.kill();
    lab.admin.patch(&bare, json!({"metadata": {"labels": null}}));
    lab.admin.patch(&ungated, json!({"spec": {"schedulingGates": null}}));
    lab.set_status(&ended, json!({"phase": "Failed"}));

    let (pods, what) = if lab.can_resize() { (3, "size and gate") } else { (2, "gate") };
    let plan = hook.cli(&["release", "--queue-only", "-n", &ns, "--dry-run"]).ok();
    assert_says(&plan, &format!("would take Pod {ns}/whole out of the queue: {what}\nwould take Pod {ns}/bare out"));
    assert_says(&plan, &format!("would delete SparkRun {ns}/{}: a SparkApplication's place", name(&ticket)));
    assert!(is_gated(&lab.admin.fresh(&whole)));

    // The tenant may neither list runs nor resize pods.
    let tenant = lab.tenant_kubeconfig();
    let as_tenant = ["release", "--queue-only", "-n", &ns, "--kubeconfig", tenant.path().to_str().unwrap()];
    if lab.can_resize() {
        let failed = lab.cli(&as_tenant).ends(1, "3 could not leave the queue; remove the cause");
        failed.ends(1, &format!("Pod {ns}/whole is still gated: ")).ends(1, "cannot patch resource \"pods/resize\"");
        assert!(is_gated(&lab.admin.fresh(&whole)), "a pod must not start at its shrunk size");
    }

    let report = hook.cli(&["release", "--queue-only", "-n", &ns]).ok();
    assert_eq!(report, format!("took {pods} pods and 1 SparkApplication out of the queue\n"));
    for pod in [&whole, &bare, &ungated].map(|pod| lab.admin.fresh(pod)) {
        assert!(!is_gated(&pod) && resources(&pod) == resources(&driver("any")), "{pod}");
        assert_has(&pod["metadata"], json!({"finalizers": [FINALIZER], "ownerReferences": [{"kind": "SparkRun"}]}));
    }
    lab.await_gone(&[&ticket]);
    assert_eq!((lab.runs().len(), is_registered(&lab)), (4, [true; 2]));
    lab.cli(&as_tenant).ends(0, "took 0 pods and 0 SparkApplications").ends(0, "no right to list sparkruns");

    lab.serve(SERVE);
    let is_new_ticket = |run: &Value| run["spec"]["queue"]["application"]["name"] == "waiting";
    until("it queues again", || lab.runs(), |runs| runs.iter().any(is_new_ticket));
}

#[test]
fn under_a_full_quota_release_frees_executors_and_then_drivers_in_order_and_names_what_is_left() {
    let mut lab = Lab::start(&[]);
    if !lab.can_resize() {
        return;
    }
    let (ns, quota) = (lab.ns.clone(), lab.quota(json!({"requests.cpu": "1500m"})));
    lab.queue(json!({"budget": {"cpu": "500m"}}));
    let running = lab.await_released(&lab.submit_job(driver("running"), 0));
    // Their names are not in the order of the queue.
    let [first, second, third] = ["z", "y", "x"].map(|name| lab.submit_job(driver(name), 0));
    let executor = lab.create(numbered_executor(&running, 1));
    lab.await_queued(&third, "place 3 in");
    lab.kill();
    let gates = |lab: &Lab| [&executor, &first, &second, &third].map(|pod| is_gated(&lab.admin.fresh(pod)));
    assert_says(&lab.cli(&["release", "--finalizers-only", "--dry-run"]).ok(), "would release 5 pods");
    assert_eq!(gates(&lab), [true; 4]);

    let failed = lab.cli(&["release", "--timeout=0"]).ends(1, "took 2 pods and 0 SparkApplications out of the queue");
    assert_says(&failed.stderr, &format!("Pod {ns}/y is still gated: exceeded quota: team"));
    assert_says(&failed.stderr, &format!("Pod {ns}/x is still gated: exceeded quota: team"));
    assert_says(&failed.stderr, "2 could not leave the queue within 0s; raise the ResourceQuota");
    assert_eq!((gates(&lab), is_registered(&lab)), ([false, false, true, true], [false; 2]));
    assert_has(&lab.admin.fresh(&third)["metadata"], json!({"finalizers": null, "ownerReferences": null}));

    let admin = Owner { kubeconfig: tempfile::NamedTempFile::new().unwrap() };
    std::fs::copy(lab.plane().kubeconfig(), &admin.kubeconfig).unwrap();
    let release = admin.start(&["release"]);
    release.await_words("2 pods cannot leave the queue yet; trying for up to 1m");
    lab.admin.delete(&second);
    lab.change_quota(&quota, json!({"requests.cpu": "2"}));
    release.finish().ends(0, "took 1 pod and 0 SparkApplications out of the queue");
    assert_eq!(resources(&lab.await_released(&third)), resources(&driver("any")));
}
