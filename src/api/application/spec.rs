//! The fields of a `SparkApplication`'s spec. Those that we refuse are here too, or they would be pruned unseen.

use std::collections::BTreeMap;

use k8s_openapi::api::{core::v1 as core, networking::v1::IngressTLS};
use serde_json::Value;

use super::typed::{ExactText, Flag, Fragment, Fragments, Text, TextMap, Texts, Whole, choices, objects};

type Count = Whole<0, { i32::MAX as i64 }>;
type Positive = Whole<1, { i32::MAX as i64 }>;
type Long = Whole<{ i64::MIN }, { i64::MAX }>;
/// In seconds.
pub type Interval = Whole<1, { i64::MAX }>;

choices! {
    pub enum ApplicationType { Java = "Java", Scala = "Scala", Python = "Python", R = "R", LeftOutByKueue = "" }
    pub enum DeployMode { Cluster = "cluster", Client = "client" }
    pub enum PythonVersion { Two = "2", Three = "3" }
    pub enum RestartType { Never = "Never", OnFailure = "OnFailure", Always = "Always" }
}

objects! {
    pub struct Spec {
        kind "type": Option<ApplicationType> = "The language. As with spark-submit, the main file's extension decides.",
        spark_version "sparkVersion": Text<'a> = "The image's Spark, such as 4.0.1. The driver is built as that version builds it; without this, as 3.5 does.",
        mode "mode": Option<DeployMode> = "Only cluster is supported.",
        main_application_file "mainApplicationFile": Text<'a> = "The jar or script: local:///path in the image, or a URL that the driver can fetch.",
        main_class "mainClass": Text<'a> = "The class to run. The default is the one that the jar names.",
        arguments "arguments": Texts<'a> = "The application's arguments. Kubernetes fills in $(NAME) from the driver's variables, and makes $ of $$.",
        proxy_user "proxyUser": Text<'a> = "The user to impersonate.",
        image "image": Text<'a> = "The image of the driver and the executors.",
        image_pull_policy "imagePullPolicy": Text<'a> = "Always, IfNotPresent (the default) or Never.",
        image_pull_secrets "imagePullSecrets": Texts<'a> = "The names of Secrets for pulling images.",
        spark_conf "sparkConf": TextMap<'a> = "Spark's settings. They cannot change the namespace, the master or credentials.",
        hadoop_conf "hadoopConf": TextMap<'a> = "Hadoop's settings, without the prefix spark.hadoop.",
        spark_config_map "sparkConfigMap": Text<'a> = "A ConfigMap to mount as SPARK_CONF_DIR.",
        hadoop_config_map "hadoopConfigMap": Text<'a> = "A ConfigMap to mount as HADOOP_CONF_DIR.",
        deps "deps": Dependencies<'a> = "What the driver fetches before it starts.",
        python_version "pythonVersion": Option<PythonVersion> = "Python's major version. Spark has only 3.",
        memory_overhead_factor "memoryOverheadFactor": Text<'a> = "Memory beyond the heap, as a share of it. The default is 0.1, or 0.4 for Python and R.",
        node_selector "nodeSelector": TextMap<'a> = "Node labels for every pod. A role's own nodeSelector wins.",
        volumes "volumes": Fragments<'a, core::Volume> = "Volumes. A pod gets those that its containers mount.",
        driver "driver": DriverSpec<'a> = "The driver's pod.",
        executor "executor": ExecutorSpec<'a> = "The executors' pods.",
        dynamic_allocation "dynamicAllocation": DynamicAllocation<'a> = "Lets Spark vary the number of executors.",
        restart_policy "restartPolicy": RestartPolicy<'a> = "Whether and when to run again.",
        suspend "suspend": Flag = "Stops the job while true. It then starts afresh.",
        time_to_live_seconds "timeToLiveSeconds": Long = "Deletes the application this long after it has ended.",
        monitoring "monitoring": Monitoring<'a> = "Metrics through Prometheus' JMX exporter.",
        batch_scheduler "batchScheduler": Text<'a> = "The scheduler of every pod. yunikorn also gets task groups, and volcano and scheduler-plugins a pod group.",
        batch_scheduler_options "batchSchedulerOptions": BatchSchedulerOptions<'a> = "Options for batchScheduler.",
        spark_ui_options "sparkUIOptions": UiOptions<'a> = "The Service and Ingress of the driver's UI.",
        driver_ingress_options "driverIngressOptions": Vec<DriverIngress<'a>> = "More Services and Ingresses, for other ports of the driver.",
        driver_pod_disruption_budget "driverPodDisruptionBudget": Flag = "Keeps drains from evicting the driver while it runs.",
        failure_retries "failureRetries": Count = "Has no effect: use restartPolicy.onFailureRetries.",
        retry_interval "retryInterval": Long = "Has no effect: use restartPolicy.onFailureRetryInterval.",
    }

    /// What the driver and the executors both have.
    pub struct RoleSpec {
        cores "cores": Positive = "The cores that Spark uses, and the CPU request unless coreRequest is set. The default is 1.",
        core_request "coreRequest": Text<'a> = "The CPU request, such as 500m.",
        core_limit "coreLimit": Text<'a> = "The CPU limit.",
        memory "memory": Text<'a> = "The heap, such as 512m or 4g. The default is 1g.",
        memory_overhead "memoryOverhead": Text<'a> = "Memory beyond the heap, in MiB unless it has a unit.",
        memory_limit "memoryLimit": Text<'a> = "The memory limit, if above the request.",
        gpu "gpu": Gpu<'a> = "GPUs for Spark's container.",
        image "image": Text<'a> = "This role's image, in place of spec.image.",
        service_account "serviceAccount": Text<'a> = "The pod's service account. Executors default to the driver's.",
        java_options "javaOptions": Text<'a> = "Extra options for the JVM.",
        labels "labels": TextMap<'a> = "The pod's labels, on top of the application's own.",
        annotations "annotations": TextMap<'a> = "The pod's annotations.",
        env "env": Fragments<'a, core::EnvVar> = "Variables. They come after Spark's own, so they can refer to those and replace them.",
        env_from "envFrom": Fragments<'a, core::EnvFromSource> = "ConfigMaps and Secrets to take variables from.",
        env_vars "envVars": TextMap<'a> = "Variables. Deprecated: use env.",
        env_secret_key_refs "envSecretKeyRefs": Fragment<'a, BTreeMap<String, core::SecretKeySelector>> = "Variables from Secrets, each a name and a key. Deprecated: use env.",
        secrets "secrets": Vec<SecretMount<'a>> = "Secrets to mount.",
        config_maps "configMaps": Vec<ConfigMapMount<'a>> = "ConfigMaps to mount.",
        volume_mounts "volumeMounts": Fragments<'a, core::VolumeMount> = "Mounts of spec.volumes. Spark spills to those named spark-local-dir-*.",
        ports "ports": Fragments<'a, core::ContainerPort> = "More ports of Spark's container.",
        sidecars "sidecars": Fragments<'a, core::Container> = "More containers.",
        init_containers "initContainers": Fragments<'a, core::Container> = "Containers that run first.",
        lifecycle "lifecycle": Fragment<'a, core::Lifecycle> = "The hooks of Spark's container.",
        security_context "securityContext": Fragment<'a, core::SecurityContext> = "The security context of Spark's container.",
        pod_security_context "podSecurityContext": Fragment<'a, core::PodSecurityContext> = "The pod's security context.",
        node_selector "nodeSelector": TextMap<'a> = "Labels that the node must have.",
        affinity "affinity": Fragment<'a, core::Affinity> = "The pod's affinity.",
        tolerations "tolerations": Fragments<'a, core::Toleration> = "The pod's tolerations.",
        scheduler_name "schedulerName": Text<'a> = "The pod's scheduler, unless batchScheduler is set.",
        priority_class_name "priorityClassName": Text<'a> = "The pod's priority class.",
        host_network "hostNetwork": Flag = "Uses the node's network.",
        host_aliases "hostAliases": Fragments<'a, core::HostAlias> = "Lines for /etc/hosts.",
        dns_config "dnsConfig": Fragment<'a, core::PodDNSConfig> = "The pod's DNS settings.",
        share_process_namespace "shareProcessNamespace": Flag = "Lets the pod's containers see each other's processes.",
        termination_grace_period_seconds "terminationGracePeriodSeconds": Whole<0, { i64::MAX }> = "How long the pod has to stop.",
        template "template": Fragment<'a, core::PodTemplateSpec> = "A pod template, on top of which the other fields apply.",
    }

    pub struct DriverSpec extends role: RoleSpec {
        pod_name "podName": Text<'a> = "The pod's name. The default is the application's, then -driver.",
        kubernetes_master "kubernetesMaster": Text<'a> = "The API server that the driver asks for executors, or local[*] for none.",
        service_labels "serviceLabels": TextMap<'a> = "Labels of the Service through which executors reach the driver.",
        service_annotations "serviceAnnotations": TextMap<'a> = "Annotations of that Service.",
    }

    pub struct ExecutorSpec extends role: RoleSpec {
        instances "instances": Positive = "How many executors. The default is 1, unless allocation is dynamic.",
        delete_on_termination "deleteOnTermination": Flag = "Whether Spark deletes executors that have ended. The default is true.",
    }

    pub struct Gpu requires name, quantity {
        name "name": Text<'a> = "Such as nvidia.com/gpu.",
        quantity "quantity": Long = "How many.",
    }

    pub struct ConfigMapMount requires name, path {
        name "name": ExactText<'a> = "The object's name.",
        path "path": ExactText<'a> = "Where to mount it.",
    }

    pub struct SecretMount requires name, path {
        name "name": ExactText<'a> = "The object's name.",
        path "path": ExactText<'a> = "Where to mount it.",
        secret_type "secretType": Text<'a> = "Generic; GCPServiceAccount, for a key.json; or HadoopDelegationToken, for a hadoop.token.",
    }

    pub struct Dependencies {
        jars "jars": Texts<'a> = "URLs of jars for the class path.",
        files "files": Texts<'a> = "URLs of files for each working directory.",
        py_files "pyFiles": Texts<'a> = "URLs of .py, .zip and .egg files for Python's path.",
        archives "archives": Texts<'a> = "URLs of archives to unpack in each working directory.",
        packages "packages": Texts<'a> = "Maven coordinates, as group:artifact:version.",
        exclude_packages "excludePackages": Texts<'a> = "Dependencies of those to leave out, as group:artifact.",
        repositories "repositories": Texts<'a> = "More Maven repositories.",
    }

    pub struct DynamicAllocation {
        enabled "enabled": Flag = "The other fields need this to be true.",
        initial_executors "initialExecutors": Count = "How many to start with.",
        min_executors "minExecutors": Count = "The fewest.",
        max_executors "maxExecutors": Count = "The most.",
        shuffle_tracking_enabled "shuffleTrackingEnabled": Flag = "Keeps executors that hold shuffle data. The default is true.",
        shuffle_tracking_timeout "shuffleTrackingTimeout": Long = "For how many milliseconds.",
    }

    pub struct RestartPolicy {
        kind "type": Option<RestartType> = "The default is Never.",
        on_failure_retries "onFailureRetries": Count = "With OnFailure, how often to rerun a failed driver. The default is 0.",
        on_failure_retry_interval "onFailureRetryInterval": Interval = "Seconds to wait, times the short attempts in a row, up to 5 minutes. The default is 5.",
        on_submission_failure_retries "onSubmissionFailureRetries": Count = "With OnFailure, how often to retry creating a driver.",
        on_submission_failure_retry_interval "onSubmissionFailureRetryInterval": Interval = "Seconds to wait for that, likewise.",
    }

    pub struct Monitoring {
        expose_driver_metrics "exposeDriverMetrics": Flag = "Runs the exporter in the driver.",
        expose_executor_metrics "exposeExecutorMetrics": Flag = "Runs the exporter in each executor.",
        metrics_properties "metricsProperties": Text<'a> = "The text of Spark's metrics.properties.",
        metrics_properties_file "metricsPropertiesFile": Text<'a> = "Or the path of that file in the image.",
        prometheus "prometheus": Prometheus<'a> = "The exporter. The other fields need this.",
    }

    pub struct Prometheus requires jmx_exporter_jar {
        jmx_exporter_jar "jmxExporterJar": Text<'a> = "The path of the exporter's jar in the image.",
        port "port": Whole<1024, 49151> = "The default is 8090.",
        port_name "portName": Text<'a> = "The default is jmx-exporter.",
        configuration "configuration": Text<'a> = "The text of the exporter's configuration.",
        config_file "configFile": Text<'a> = "Or the path of that file in the image.",
    }

    pub struct BatchSchedulerOptions {
        queue "queue": Text<'a> = "YuniKorn's or Volcano's queue.",
        priority_class_name "priorityClassName": Text<'a> = "The priority class of Volcano's pod group.",
        resources "resources": Fragment<'a, Value> = "What Volcano's pod group reserves, in place of the sum of its pods.",
    }

    pub struct UiOptions {
        service_port "servicePort": Whole<1, 65535> = "The Service's port. For the UI, the default is 4040.",
        service_port_name "servicePortName": Text<'a> = "The name of that port.",
        service_type "serviceType": Text<'a> = "ClusterIP; or NodePort or LoadBalancer, if the administrator allows it.",
        service_labels "serviceLabels": TextMap<'a> = "The Service's labels.",
        service_annotations "serviceAnnotations": TextMap<'a> = "The Service's annotations.",
        ingress_annotations "ingressAnnotations": TextMap<'a> = "The annotations of the Ingress, in place of the administrator's.",
        ingress_tls "ingressTLS": Fragments<'a, IngressTLS> = "Its TLS settings, likewise.",
    }

    pub struct DriverIngress extends options: UiOptions {
        ingress_url_format "ingressURLFormat": Text<'a> = "The URL of the Ingress, whose host the administrator must allow. Without it there is only a Service.",
    }
}
