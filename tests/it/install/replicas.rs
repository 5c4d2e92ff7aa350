//! Who leads, and how a replica goes.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::support::{
    assert_says, lab::Lab, objects::driver, plane::Plane, replica::Connection, repo, run, until, warden::Warden,
};

#[test]
fn on_sigterm_a_leader_hands_over_goes_unready_and_still_serves() {
    // So long that waiting out the Lease would fail the test.
    let flags = ["--lease-duration=2m", "--shutdown-delay=6s"];
    let lab = Lab::on(Plane::pooled());
    let mut first = Warden::start(&lab.plane().kubeconfig(), &flags, &lab.output);
    until("the first leads", || first.leads(), |leads| *leads);
    let mut second = Warden::start(&lab.plane().kubeconfig(), &[], &lab.output);
    let pod = lab.create(driver("admitted-by-a-follower"));
    lab.await_status(&pod, json!({"phase": "Pending"}));
    assert!(!second.leads());
    assert_eq!((first.metric("runs", &[]), second.metric("runs", &[])), (1.0, 0.0));

    let mut connection = Connection::local(&first, &lab.bundles()[0]).unwrap();
    assert!(!connection.ask().unwrap().contains("connection: close"));
    let signalled = Instant::now();
    first.signal("TERM");
    until("it is unready", || first.admin("/readyz"), |answer| answer.ends_with("not ready: stopping\n"));
    assert_says(&connection.ask().unwrap(), "connection: close");
    assert_says(&Connection::local(&first, &lab.bundles()[0]).unwrap().ask().unwrap(), "HTTP/1.1 404");
    until("the second leads", || second.leads(), |leads| *leads);
    lab.exit(&pod, 0);
    lab.await_status(&pod, json!({"phase": "Succeeded"}));
    assert_eq!(first.exit_code(), Some(0));
    assert!(signalled.elapsed() >= Duration::from_secs(6));

    let signalled = Instant::now();
    second.signal("INT");
    assert_eq!(second.exit_code(), Some(0));
    assert!(signalled.elapsed() < Duration::from_secs(4), "SIGINT took {:?}", signalled.elapsed());
    assert_eq!(lab.lease_holder(), "");
}

#[test]
fn a_leader_that_cannot_renew_steps_down_by_itself_and_goes_on_admitting() {
    let lab = Lab::start(&["--lease-duration=3s"]);
    until("it leads", || lab.warden().leads(), |leads| *leads);
    let rule = json!({"apiGroups": ["coordination.k8s.io"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["leases"], "resourceNames": ["sparkwarden"]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "message": "frozen by a test"}]});
    lab.admin.create(&json!({"kind": "ValidatingAdmissionPolicy", "metadata": {"name": lab.ns}, "spec": spec}));
    let spec = json!({"policyName": lab.ns, "validationActions": ["Deny"]});
    let binding = json!({"kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": lab.ns}, "spec": spec});
    let binding = lab.admin.create(&binding);

    let gave_up =
        |line: &str| line.contains("stopped leading: cannot renew the Lease") && line.contains("frozen by a test");
    until("it steps down", || lab.output.log(), |log| log.lines().any(gave_up));
    until("it tries again", || lab.output.log(), |log| log.contains("cannot take part in the election"));
    assert!(!lab.warden().leads());
    let pod = lab.create(driver("d"));
    lab.exit(&pod, 0);
    // Two batch windows, in which a controller would have written.
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!((&lab.run(&pod)["spec"]["appName"], &lab.run(&pod)["status"]), (&json!("etl"), &json!(null)));

    lab.admin.delete(&binding);
    lab.await_status(&pod, json!({"phase": "Succeeded"}));
}

#[test]
fn a_replica_that_has_lost_its_rights_is_unready_until_they_return() {
    let lab = Lab::on(Plane::disposable(true));
    let (role, account) = (
        json!({"kind": "ClusterRole", "name": "cluster-admin"}),
        json!({"kind": "ServiceAccount", "name": "spark", "namespace": lab.ns}),
    );
    let binding =
        json!({"kind": "ClusterRoleBinding", "metadata": {"name": "serve"}, "roleRef": role, "subjects": [account]});
    let granted = lab.admin.create(&binding);
    let probe = json!({"kind": "Namespace", "metadata": {"name": "probe"}});
    until("the binding is in force", || lab.tenant.dry_run(&probe), Result::is_ok).unwrap();
    let kubeconfig = lab.tenant_kubeconfig();
    let warden = Warden::start(kubeconfig.path(), &[], &lab.output);
    assert_eq!(warden.metric("ready", &[]), 1.0);

    // Rights are checked only when a watch begins.
    lab.admin.delete(&granted);
    run(Command::new(repo("hack/cluster")).arg("restart-apiserver").arg(&lab.plane().dir)).ok();
    until("it is unready", || warden.admin("/readyz"), |answer| answer.ends_with("refuses our watches\n"));
    assert_eq!(warden.metric("ready", &[]), 0.0);
    lab.admin.create(&binding);
    until("it is ready again", || warden.metric("ready", &[]), |ready| *ready == 1.0);
}
