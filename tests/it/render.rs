//! `sparkwarden render`, and whether a real API server takes what it prints.

use std::{io::Write, process::Command};

use serde_json::Value;

use crate::support::{BINARY, Ran, assert_says, lab::Lab, plane::Plane, repo, run, text, until};

const PI: &str = include_str!("../../examples/applications/pi.yaml");

fn render(args: &[&str], stdin: &str) -> Ran {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(stdin.as_bytes()).unwrap();
    run(Command::new(BINARY).current_dir(repo("")).arg("render").args(args).stdin(file.reopen().unwrap()))
}

#[test]
fn several_documents_render_the_same_in_yaml_and_json() {
    let documents = format!("{PI}---\nkind: ConfigMap\n---\n{}  labels: {{}}\n", PI.replace("name: pi", "name: tau"));
    let (yaml, json) =
        (render(&["-", "-n", "jobs"], &documents), render(&["-", "-n", "jobs", "-o", "json"], &documents));
    assert_eq!(
        yaml.stderr,
        "skipped: <stdin>:16: not a SparkApplication\n\
         warning: <stdin>:32: spec.labels: is not a field of a SparkApplication, and is dropped\n"
    );
    let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml.ok()).unwrap();
    assert_eq!(json.json()["items"].as_array().unwrap(), &objects);
    let kinds: Vec<_> = objects.iter().map(|object| text(&object["kind"])).collect();
    assert_eq!(kinds, ["Pod", "Service", "ConfigMap", "ConfigMap", "Service"].repeat(2));
    assert!(objects.iter().all(|object| object["metadata"]["namespace"] == "jobs"));
    assert_eq!(objects[5]["metadata"]["name"], "tau-driver");
}

#[test]
fn bad_input_is_told_by_line_and_prints_no_objects() {
    let faulty = format!("{PI}---\n{}  mode: client\n", PI.replace("instances: 2", "instances: two"));
    let elsewhere = PI.replace("name: pi", "name: pi\n  namespace: other");
    for (stdin, errors) in [
        (
            &*faulty,
            &["<stdin>:29: spec.executor.instances: expected a whole number", "<stdin>:30: spec.mode: client"][..],
        ),
        (&elsewhere, &["<stdin>:6: metadata.namespace: is not jobs"]),
        (&PI.replace("v1beta2", "v1"), &["<stdin>:2: apiVersion: expected sparkoperator.k8s.io/v1beta2"]),
        ("kind: SparkApplication\nmetadata: 5", &["<stdin>:2: metadata: expected"]),
        ("", &["<stdin>: holds no SparkApplication"]),
    ] {
        let ran = render(&["-", "-n", "jobs"], stdin);
        assert_eq!(
            (ran.code, ran.stdout.as_str(), ran.stderr.lines().count()),
            (2, "", errors.len()),
            "{}",
            ran.stderr
        );
        errors.iter().for_each(|error| assert_says(&ran.stderr, error));
    }
}

#[test]
fn the_api_server_takes_every_example_and_all_that_it_becomes() {
    let lab = Lab::on(Plane::disposable(false));
    let crds = run(Command::new(BINARY).args(["crds", "--spark-applications"])).ok();
    lab.kubectl_file(&["apply"], crds).ok();
    let examples = repo("examples/applications");
    let apply = || lab.kubectl(&["create", "--dry-run=server", "--validate=strict", "-f", examples.to_str().unwrap()]);
    until("the examples are valid", || apply().stderr, String::is_empty);

    // The differential tests' applications have no image of their own.
    let recorded = std::fs::read_to_string(repo("tests/fixtures/spark-submit/applications.yaml")).unwrap();
    let mut recorded: Value = serde_saphyr::from_str(&recorded).unwrap();
    let applications = recorded["items"].as_array_mut().unwrap();
    // That one needs a cluster with IPv6.
    applications.retain(|application| application["metadata"]["name"] != "service");
    for application in applications {
        application["spec"]["image"] = "spark:test".into();
        application["spec"]["sparkVersion"] = "4.3.0".into();
    }
    lab.kubectl(&["create", "serviceaccount", "from-template"]).ok();
    let format = "--ingress-url-format=example.com/{{$appNamespace}}/{{$appName}}";
    let objects = render(&["examples/applications", "-", "-n", &lab.ns, format], &recorded.to_string()).ok();
    let created = lab.kubectl_file(&["create", "--dry-run=server", "--validate=strict"], objects).ok();
    assert_eq!(created.lines().filter(|line| line.starts_with("pod/")).count(), 39, "{created}");
}
