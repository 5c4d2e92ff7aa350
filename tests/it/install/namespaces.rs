//! Opting namespaces in and out binds the controller as well as the webhook.

use serde_json::json;

use crate::support::{FINALIZER, assert_has, lab::Lab, objects::driver, plane::Plane, run_of};

const OPT_IN: &str = "sparkwarden.io/opt-in";

#[test]
fn only_a_namespace_that_opted_in_and_is_not_listed_is_touched() {
    let mut lab = Lab::on(Plane::pooled());
    lab.label_namespace(json!({OPT_IN: "true"}));
    let (listed, in_listed) = (lab.ns.clone(), lab.create(driver("before")));
    lab.enter_new_namespace(json!({}));
    lab.serve(&["--opt-in", "--ignore-namespaces", &format!("other,{listed}")]);
    let in_unlabelled = lab.create(driver("d"));
    assert_eq!(run_of(&in_unlabelled), "");

    lab.enter_new_namespace(json!({}));
    let pod = lab.create(driver("d"));
    lab.label_namespace(json!({OPT_IN: "true"}));
    let pod = lab.await_adopted(&pod);
    lab.await_metadata(&pod, json!({"finalizers": [FINALIZER], "ownerReferences": [{"kind": "SparkRun"}]}));
    lab.label_namespace(json!({OPT_IN: null}));
    lab.await_metadata(&pod, json!({"finalizers": null, "ownerReferences": null, "deletionTimestamp": null}));

    for untouched in [in_listed, in_unlabelled] {
        let unchanged = json!({"resourceVersion": untouched["metadata"]["resourceVersion"], "finalizers": null});
        assert_has(&lab.admin.fresh(&untouched)["metadata"], unchanged);
    }
}
