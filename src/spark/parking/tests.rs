use proptest::{collection::vec, option, prelude::*};
use serde_json::{Value, json};

use crate::{
    fixtures::{PodJson, driver, executor, seeded},
    spark::{
        limits::{self, Demand, NamespaceLimits},
        role::APP_NAME_LABEL,
        sizing::Conf,
    },
    webhook::patch::{Additions, Parking},
};

fn quota(keys: &[&str]) -> NamespaceLimits {
    let hard: Value = keys.iter().map(|key| (*key, "1Ti")).collect();
    NamespaceLimits {
        quotas: vec![serde_json::from_value(json!({"status": {"hard": hard}})).unwrap()],
        ranges: Vec::new(),
    }
}

fn demand(pod: &PodJson) -> Demand {
    Demand::of_pod(&pod.0.to_string()).unwrap()
}

/// One pass of the mutating webhook.
fn park(mut pod: PodJson, limits: &NamespaceLimits) -> PodJson {
    let (sent, built) = (demand(&pod), pod.build());
    let parking = Some(Parking::new(&built, &sent, &sent.restored().shrunk(limits)));
    let patch = Additions { parking, ..Additions::default() }.patch(&built.meta);
    json_patch::patch(&mut pod.0, &serde_json::from_str::<json_patch::Patch>(patch.json()).unwrap()).unwrap();
    pod
}

/// As `pods/resize` applies the patch that the cached pod has.
fn restore(mut pod: PodJson) -> PodJson {
    let resize = pod.build().parked.and_then(|parked| parked.resize);
    let resize: Value = resize.map_or(Value::Null, |spec| serde_json::from_str(spec.get()).unwrap());
    for list in ["containers", "initContainers"] {
        for patch in resize[list].as_array().into_iter().flatten() {
            let mut containers = pod.0["spec"][list].as_array_mut().unwrap().iter_mut();
            json_patch::merge(containers.find(|it| it["name"] == patch["name"]).unwrap(), patch);
        }
    }
    pod
}

fn any_resources() -> impl Strategy<Value = Value> {
    let amounts = |unit: &'static str| {
        option::of((1..5000_u32, option::of(prop_oneof![Just(0), 1..5000_u32]))).prop_map(move |it| {
            it.map(|(request, gap)| (format!("{request}{unit}"), gap.map(|gap| format!("{}{unit}", request + gap))))
        })
    };
    (amounts("m"), amounts("Mi")).prop_map(|(cpu, memory)| {
        let mut resources = json!({});
        for (name, (request, limit)) in
            [("cpu", cpu), ("memory", memory)].into_iter().filter_map(|(name, it)| Some((name, it?)))
        {
            resources["requests"][name] = json!(request);
            limit.into_iter().for_each(|limit| resources["limits"][name] = json!(limit));
        }
        resources
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_parked_pod_counts_at_its_true_size_survives_a_second_pass_and_is_restored_exactly(
        spark in any_resources(),
        others in vec((any_resources(), 0..3), 0..3),
        keys in proptest::sample::subsequence(vec!["cpu", "requests.memory", "limits.cpu", "limits.memory"], 0..=4),
    ) {
        let pod = driver().edit(|pod| {
            (pod["spec"]["containers"][0]["resources"], pod["spec"]["initContainers"]) = (spark, json!([]));
            for (number, (resources, kind)) in others.into_iter().enumerate() {
                let container = json!({"name": format!("c{number}"), "resources": resources, "restartPolicy": (kind == 1).then_some("Always")});
                pod["spec"][if kind == 0 { "containers" } else { "initContainers" }].as_array_mut().unwrap().push(container);
            }
        });
        let (limits, size) = (quota(&keys), demand(&pod).size());
        let parked = park(pod.clone(), &limits);
        prop_assert!(parked.build().is_gated());
        prop_assert_eq!(parked.build().requests, pod.build().requests);
        prop_assert_eq!(&parked.build().size(None), &size);
        prop_assert_eq!(&park(parked.clone(), &limits).0, &parked.0);
        let (growth, small) = (parked.build().parked.unwrap().growth, demand(&parked).size());
        for (key, amount) in &size.amounts {
            let [small, growth] = [&small.amounts, &growth].map(|amounts| amounts.get(key).copied().unwrap_or_default());
            prop_assert_eq!(small + growth, *amount, "{}", key);
        }
        let restored = restore(parked);
        prop_assert_eq!(demand(&restored).size(), size);
        prop_assert!(restored.build().parked.unwrap().resize.is_none());
    }
}

#[test]
fn a_sidecar_that_is_injected_with_sparks_variables_keeps_its_own_size() {
    let limits = quota(&["requests.cpu"]);
    let injected = park(driver(), &limits).edit(|pod| {
        let sidecar = json!({"name": "proxy", "env": pod["spec"]["containers"][0]["env"], "resources": {"requests": {"cpu": "100m"}}});
        pod["spec"]["containers"].as_array_mut().unwrap().push(sidecar);
    });
    let parked = park(injected, &limits);
    assert!(!demand(&parked).size().amounts.contains_key("requests.cpu"));
    assert_eq!(demand(&restore(parked)).size().amounts["requests.cpu"].to_string(), "600m");
}

#[test]
fn only_an_engine_of_kyuubis_is_taken_for_one() {
    for (name, expected) in [("kyuubi-user-spark-sql-ann-default-1", true), ("kyuubi-batch-etl", false), ("etl", false)]
    {
        assert_eq!(executor(1).label(APP_NAME_LABEL, name).build().is_outside_queue(), expected, "{name}");
    }
}

#[test]
fn executors_are_foreseen_with_their_count_gpus_and_claims() {
    let foreseen = |settings: &str| {
        let pairs = settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        let conf: Conf = pairs.map(|(key, value)| (format!("spark.{key}"), value.to_owned())).collect();
        limits::executors(&conf, None, &[]).unwrap()
    };
    let dynamic = "dynamicAllocation.enabled=true executor.instances=9";
    for (settings, count) in
        [("", 2), ("executor.instances=7", 7), ("kubernetes.driver.master=local[4]", 0), (dynamic, 1)]
    {
        assert_eq!(foreseen(settings).count, count, "{settings}");
    }
    assert_eq!(foreseen(&format!("{dynamic} dynamicAllocation.minExecutors=3")).count, 3);

    let claim = "kubernetes.executor.volumes.persistentVolumeClaim.scratch.options";
    let gpus = "executor.resource.gpu.amount=2 executor.resource.gpu.vendor=nvidia.com";
    let size = foreseen(&format!("{gpus} {claim}.claimName=OnDemand {claim}.sizeLimit=5Gi")).size;
    let expected = json!({
        "pods": "1", "requests.cpu": "1", "requests.memory": "1408Mi", "limits.memory": "1408Mi",
        "requests.nvidia.com/gpu": "2", "persistentvolumeclaims": "1", "requests.storage": "5Gi",
    });
    assert_eq!(json!(size.amounts), expected);
}

#[test]
fn a_burstable_pod_under_a_ratio_is_not_made_guaranteed() {
    let range =
        json!({"spec": {"limits": [{"type": "Container", "maxLimitRequestRatio": {"cpu": "2", "memory": "2"}}]}});
    let limits = NamespaceLimits { ranges: vec![serde_json::from_value(range).unwrap()], ..quota(&["cpu", "memory"]) };
    let pod = driver().edit(|pod| pod["spec"]["containers"][0]["resources"]["limits"]["cpu"] = json!("1"));
    let expected = json!({"requests": {"cpu": "10m", "memory": "1Mi"}, "limits": {"cpu": "11m", "memory": "1Mi"}});
    assert_eq!(park(pod, &limits).0["spec"]["containers"][0]["resources"], expected);
}
