//! The commands of the manual's first page, as they stand there.

use std::{fs, process::Command};

use serde_json::json;

use super::site::IMAGE;
use crate::support::{
    BINARY, assert_says,
    lab::Lab,
    plane::Plane,
    repo, run,
    spark::{JAVA_OPTIONS, SPARK_4},
    tool,
};

#[test]
#[ignore = "needs the real node: hack/test node"]
fn at_length_the_first_steps_work() {
    let (lab, home) = (Lab::on(Plane::real_node()), tempfile::tempdir().unwrap());
    // The node's cluster starts with the CRDs, and a newcomer's has none that Helm does not own.
    let helms = json!({"metadata": {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": "sparkwarden", "meta.helm.sh/release-namespace": "sparkwarden"},
    }});
    for crd in ["sparkruns.sparkwarden.io", "sparkpolicies.sparkwarden.io"] {
        lab.admin.patch(&lab.admin.get("CustomResourceDefinition", "", crd), helms.clone());
    }
    lab.kubectl(&["-n", "sparkwarden", "delete", "secret/sparkwarden-tls", "lease/sparkwarden", "--ignore-not-found"]);

    let page = fs::read_to_string(repo("docs/getting-started.md")).unwrap();
    let script = String::from_iter(page.split("```sh\n").skip(1).filter_map(|block| block.split("```").next()));
    let tools = ["kube", "helm", "spark", "java"].map(tool);
    let ours = std::path::Path::new(BINARY).parent().unwrap().to_owned();
    let path = tools
        .iter()
        .cloned()
        .chain([ours])
        .chain(std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect::<Vec<_>>());
    let mut shell = Command::new("bash");
    shell.current_dir(repo("")).args(["-euxc", &script]).env("PATH", std::env::join_paths(path).unwrap());
    shell.env("HOME", home.path()).env("KUBECONFIG", lab.plane().kubeconfig());
    shell.env("SPARK_HOME", tools[2].parent().unwrap()).env("JAVA_HOME", tools[3].parent().unwrap());
    shell.envs([("SPARK_LOCAL_IP", "127.0.0.1"), ("SPARK_SUBMIT_OPTS", JAVA_OPTIONS)]);
    let ran = run(shell.envs([("IMAGE_REPOSITORY", IMAGE), ("IMAGE_TAG", "test"), ("SPARK_IMAGE", SPARK_4.image)]));
    if ran.code != 0 {
        lab.helm(&["uninstall", "sparkwarden", "--no-hooks"], &serde_json::Value::Null);
    }
    let output = ran.ok();
    for words in ["Pi is roughly 3.", ": Succeeded", "CORE-HOURS", "spark.executor.instances", "uninstalled"] {
        assert_says(&output, words);
    }
}
