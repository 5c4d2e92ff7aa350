//! Real Spark against the control plane, with no node to run its pods.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    BINARY, assert_says,
    lab::Lab,
    run,
    spark::{SPARK_3, SPARK_4, Spark},
    text, until,
};

#[test]
fn spark_submit_fails_at_the_terminal_for_its_executors_and_leaves_nothing() {
    let lab = Lab::start(&[]);
    let rules = json!({"maxExecutors": 10, "maxMemory": {"executor": "4Gi"}, "allowedImages": ["sparkwarden.test/*"]});
    lab.apply_policy("tenants", json!({"mode": "Enforce", "rules": rules}));
    let greedy = [
        "spark.executor.instances=11",
        "spark.executor.memory=4g",
        "spark.kubernetes.executor.container.image=spark:4",
    ];
    for (name, spark) in [("three", SPARK_3), ("four", SPARK_4)] {
        let submit = run(lab.spark_submit(spark, name, &greedy).arg("local:///job.py"));
        assert_eq!(submit.code, 1, "{}", submit.stderr);
        for words in [
            "3 violations",
            "asks for 11 executors; the limit is 10",
            "policy tenants, maxMemory",
            "policy tenants, allowedImages",
        ] {
            assert_says(&submit.stderr, words);
        }
        until("nothing is left", || lab.leftovers(), Vec::is_empty);
        let explain = || lab.cli(&["explain", name, "-n", &lab.ns]).stdout;
        until("the record says why", explain, |story| {
            story.contains("Killed") && story.contains("tenants/maxExecutors")
        });
    }
}

const SIZES: [&[(&str, &str)]; 7] = [
    &[],
    &[("spark.executor.memory", "4gb"), ("spark.executor.cores", "3")],
    &[
        ("spark.executor.memory", "7777m"),
        ("spark.executor.memoryOverheadFactor", "0.33"),
        ("spark.kubernetes.executor.request.cores", "1500m"),
    ],
    &[
        ("spark.executor.memory", "2G"),
        ("spark.executor.memoryOverhead", "1000"),
        ("spark.executor.memoryOverheadFactor", "0.9"),
    ],
    &[
        ("spark.executor.memory", "3g"),
        ("spark.kubernetes.memoryOverheadFactor", "0.4"),
        ("spark.executor.pyspark.memory", "1g"),
    ],
    &[("spark.kubernetes.resource.type", "python"), ("spark.executor.pyspark.memory", "700")],
    &[
        ("spark.memory.offHeap.enabled", "true"),
        ("spark.memory.offHeap.size", "1073741824"),
        ("spark.executor.memory", "1048576k"),
    ],
];

/// Starts and stops a client-mode session for each group of settings, once its executor has been requested.
const SESSIONS: &str = r#"
import json, os, sys, time
from pyspark import SparkConf, SparkContext
SparkContext._ensure_initialized()
for number, settings in enumerate(json.loads(sys.argv[1])):
    conf = SparkConf().setAppName(f"size-{number}").setAll(settings)
    for key in {"spark.executor.memory", "spark.kubernetes.executor.request.cores"} - dict(settings).keys():
        conf._jconf.remove(key)
    context = SparkContext(conf=conf)
    while not os.path.exists(f"{sys.argv[0]}.{number}"):
        time.sleep(0.05)
    context.stop()
"#;

fn requests_of_real_executors(lab: &Lab, spark: Spark, folder: &std::path::Path) -> Vec<Value> {
    let script = folder.join("sessions.py");
    std::fs::write(&script, SESSIONS).unwrap();
    let mut submit = lab.spark_client(spark);
    let log = std::fs::File::create(folder.join("log")).unwrap();
    let mut child =
        crate::support::Stopper(submit.arg(&script).arg(json!(SIZES).to_string()).stderr(log).spawn().unwrap());
    let requests = (0..SIZES.len()).map(|number| {
        let look = || {
            (
                lab.admin.list("Pod", &lab.ns, &format!("spark-app-name=size-{number}")).pop(),
                child.0.try_wait().unwrap(),
            )
        };
        let (executor, _) =
            until("Spark asks for an executor", look, |(executor, exit)| executor.is_some() || exit.is_some());
        let executor = executor.unwrap_or_else(|| panic!("{}", std::fs::read_to_string(folder.join("log")).unwrap()));
        lab.await_status(&executor, json!({"phase": "Running"}));
        std::fs::write(folder.join(format!("sessions.py.{number}")), "").unwrap();
        lab.await_status(&executor, json!({"phase": "Ended", "reason": "Stopped"}));
        executor["spec"]["containers"][0]["resources"]["requests"].clone()
    });
    requests.collect()
}

#[test]
fn our_executor_sizes_are_what_real_spark_requests() {
    let mut lab = Lab::start(&[]);
    for spark in [SPARK_3, SPARK_4] {
        lab.enter_new_namespace(json!({}));
        let folder = tempfile::tempdir().unwrap();
        for (settings, real) in SIZES.iter().zip(requests_of_real_executors(&lab, spark, folder.path())) {
            let conf: String = settings.iter().map(|(key, value)| format!("{key} {value}\n")).collect();
            std::fs::write(folder.path().join("spark-defaults.conf"), conf + "spark.app.name size\n").unwrap();
            let rules = json!({"maxCpu": {"executor": "1m"}, "maxMemory": {"executor": "1Mi"}});
            let policy = json!({"apiVersion": "sparkwarden.io/v1alpha1", "kind": "SparkPolicy", "metadata": {"name": "p"}, "spec": {"rules": rules}});
            std::fs::write(folder.path().join("policy.json"), policy.to_string()).unwrap();
            let ours = run(Command::new(BINARY).current_dir(&folder).args([
                "check",
                "spark-defaults.conf",
                "--policy",
                "policy.json",
            ]))
            .ok();
            assert_says(&ours, &format!("requests {} CPU", text(&real["cpu"])));
            assert_says(&ours, &format!("requests {} of memory", text(&real["memory"])));
        }
        assert_eq!(lab.runs().len(), SIZES.len());
    }
}
