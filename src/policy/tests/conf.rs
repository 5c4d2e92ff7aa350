use super::*;

#[test]
fn each_rule_says_what_it_found_its_limit_and_what_to_change() {
    for (rules, accepted, refused, expected) in [
        (
            "allowedImages: ['corp.io/*']",
            "spark.kubernetes.container.image=spark spark.kubernetes.executor.container.image=corp.io/a",
            "spark.kubernetes.container.image=spark",
            "allowedImages: the executor image is spark; allowed: corp.io/*; change spark.kubernetes.container.image",
        ),
        (
            "maxCpu: {executor: 2}",
            "spark.executor.cores=8 spark.kubernetes.executor.request.cores=2000m",
            "spark.executor.cores=3",
            "maxCpu: each executor requests 3 CPU; the limit is 2; lower spark.executor.cores",
        ),
        (
            "maxMemory: {executor: 8Gi}",
            "spark.executor.memory=7g spark.executor.memoryOverhead=1g",
            "spark.executor.memory=8g",
            "maxMemory: each executor requests 9011Mi of memory (8192Mi heap + 819Mi overhead); the limit is 8Gi; \
             lower spark.executor.memory or spark.executor.memoryOverhead",
        ),
        (
            "maxMemory: {executor: 8Gi}",
            "spark.executor.instances=secret",
            "spark.executor.memory=secret",
            "maxMemory: spark.executor.memory is not a size such as 4g or 512m; the limit is 8Gi; \
             correct spark.executor.memory",
        ),
        (
            "maxExecutors: 10",
            "spark.executor.instances=10",
            "spark.executor.instances=11",
            "maxExecutors: the application asks for 11 executors; the limit is 10; lower spark.executor.instances",
        ),
        (
            "maxExecutors: 10",
            "spark.dynamicAllocation.enabled=true spark.kubernetes.driver.master=local[4]",
            "spark.dynamicAllocation.enabled=true",
            "maxExecutors: dynamic allocation has no maximum; the limit is 10; set spark.dynamicAllocation.maxExecutors",
        ),
        (
            "forbiddenConf: ['spark.*.token', spark.b]",
            "spark.a.tokenFile=secret",
            "spark.a.token=secret",
            "forbiddenConf: the application sets spark.a.token; forbidden: spark.*.token; remove that setting",
        ),
        (
            "forbidHostAccess: true",
            "spark.kubernetes.executor.volumes.emptyDir.v.mount.path=/secret",
            "spark.kubernetes.executor.volumes.hostPath.v.options.path=/secret",
            "forbidHostAccess: the executor has hostPath volume v; host access is forbidden; \
             remove spark.kubernetes.executor.volumes.hostPath.*",
        ),
    ] {
        assert_eq!(refusal(&enforcing(rules), Subject::Conf(&pairs(accepted))), "");
        assert_eq!(refusal(&enforcing(rules), Subject::Conf(&pairs(refused))), format!("policy p, {expected}"));
    }
}

#[test]
fn a_label_that_executors_would_be_refused_for_is_refused_at_submission() {
    let policies = policies(&[("p", "mode: Enforce, labels: {set: {team: ads}}")]);
    assert_eq!(refusal(&policies, Subject::Conf(&pairs("spark.kubernetes.executor.label.team=ads"))), "");
    assert_eq!(
        refusal(&policies, Subject::Conf(&pairs("spark.kubernetes.executor.label.team=search"))),
        "policy p, labels.set: the executor is given another value for team; it must be team=ads; \
         remove spark.kubernetes.executor.label.team"
    );
}

#[test]
fn the_driver_is_judged_from_settings_only_where_it_has_no_pod_yet() {
    let policies = enforcing("maxCpu: {driver: 1}, allowedServiceAccounts: [spark], requiredLabels: [team]");
    let conf = pairs("spark.driver.cores=2 spark.kubernetes.authenticate.driver.serviceAccountName=admin");
    assert_eq!(found(&policies, Subject::Conf(&conf)), [""; 0]);
    assert_eq!(
        found(&policies, Subject::Defaults(&conf)),
        ["the driver is given another service account", "the driver requests 2 CPU"]
    );
}
