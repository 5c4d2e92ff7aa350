"""Objects in the shape that Spark gives them, and the names that Sparkwarden documents."""

from __future__ import annotations

from .api import Json, name, uid
from .ledger import Queue, Schedule
from .sizes import Demand, Size

FINALIZER = "sparkwarden.io/record-outcome"
GATE = "sparkwarden.io/queue"
APP_ID = "spark-app-selector"
APPLICATION = "sparkoperator.k8s.io/app-name"
SUBMISSION = "sparkoperator.k8s.io/submission-id"
SCHEDULE = "sparkoperator.k8s.io/scheduled-app-name"
NODE = "played-by-the-soak"
IMAGE = "registry.example.com/spark/base:4"
# The label of a namespace that names its queue's policy, and the name of its ResourceQuota.
QUEUE = "soak.example.com/queue"
QUOTA = "team"
DRIVER, SIDECAR = Size(1000, 2048), Size(250, 256)
USUAL_DEMAND = Demand(2, Size(1000, 2048))
MOST_EXECUTORS = 6
# MiB. Spark adds at least this to the heap, and so does the soak.
OVERHEAD = 384
# MiB. It leaves room for only a part of the first step.
RESCUE_LIMIT = 3072
# No scheduler has this name, so the pod's status is the soak's alone.
NO_SCHEDULER = "none"


def is_held(pod: Json) -> bool:
    return FINALIZER in pod["metadata"].get("finalizers", [])


def is_gated(pod: Json) -> bool:
    return any(gate["name"] == GATE for gate in pod["spec"].get("schedulingGates", []))


def label(thing: Json, key: str) -> str:
    return str(thing["metadata"].get("labels", {}).get(key, ""))


def is_owned_by(thing: Json, owner: Json) -> bool:
    return any(reference["uid"] == uid(owner) for reference in thing["metadata"].get("ownerReferences", []))


def is_owned_by_run(thing: Json) -> bool:
    return any(reference["kind"] == "SparkRun" for reference in thing["metadata"].get("ownerReferences", []))


def bare(kind: str, namespace: str, title: str, owner: Json | None = None, labels: Json | None = None) -> Json:
    metadata: Json = {"namespace": namespace, "name": title, "labels": labels or {}}
    if owner:
        reference = {"apiVersion": "v1", "kind": owner["kind"], "name": name(owner), "uid": uid(owner)}
        metadata["ownerReferences"] = [{**reference, "controller": True}]
    return {"kind": kind, "metadata": metadata}


def plain_pod(namespace: str, title: str, owner: Json | None = None, labels: Json | None = None) -> Json:
    # A quota wants every amount stated. Hosts outlive their sessions, so any more would fill it in the end.
    containers = [{"name": "main", "image": IMAGE, "resources": Size(0, 0).resources()}]
    spec = {"nodeName": NODE, "restartPolicy": "Never", "serviceAccountName": "spark", "containers": containers}
    return {**bare("Pod", namespace, title, owner, labels), "spec": spec}


def unscheduled(pod: Json) -> Json:
    """Kubernetes allows no gate on a pod that has a node."""
    spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
    return {**pod, "spec": {**spec, "schedulerName": NO_SCHEDULER}}


class Shapes:
    """The objects of one attempt."""

    def __init__(
        self, namespace: str, app: str, app_id: str, stem: str, demand: Demand, labels: Json | None = None
    ) -> None:
        self.namespace, self.stem, self.demand = namespace, stem, demand
        self.labels = {APP_ID: app_id, "spark-app-name": app, **(labels or {})}

    def _pod(self, title: str, role: str, marker: str, volume: Json, owner: Json | None) -> Json:
        pod = plain_pod(self.namespace, title, owner, {**self.labels, "spark-role": role})
        pod["spec"]["volumes"] = [volume]
        pod["spec"]["containers"][0].update(
            name=f"spark-kubernetes-{role}",
            env=[{"name": marker, "value": "1"}],
            resources=(DRIVER if role == "driver" else self.demand.size).resources(),
        )
        return pod

    def driver(self, owner: Json | None, sidecar: bool) -> Json:
        volume = {"name": "spark-conf-volume-driver", "configMap": {"name": f"spark-drv-{self.stem}-conf-map"}}
        pod = self._pod(f"{self.stem}-driver", "driver", "SPARK_DRIVER_BIND_ADDRESS", volume, owner)
        if sidecar:
            pod["spec"]["containers"].append({"name": "sidecar", "image": IMAGE, "resources": SIDECAR.resources()})
        return pod

    def executor(self, number: int, owner: Json | None) -> Json:
        volume = {"name": "spark-conf-volume-exec", "configMap": {"name": f"spark-exec-{self.stem}-conf-map"}}
        pod = self._pod(f"{self.stem}-exec-{number}", "executor", "SPARK_EXECUTOR_ID", volume, owner)
        pod["metadata"]["labels"]["spark-exec-id"] = str(number)
        heap = {"name": "SPARK_EXECUTOR_MEMORY", "value": f"{self.demand.size.mebibytes - OVERHEAD}m"}
        pod["spec"]["containers"][0]["env"].append(heap)
        return pod

    def driver_config_map(self, driver: Json) -> Json:
        config_map = bare("ConfigMap", self.namespace, f"spark-drv-{self.stem}-conf-map", driver)
        demand = self.demand
        settings: Json = {
            "spark.kubernetes.executor.request.cores": f"{demand.size.millicores}m",
            "spark.executor.memory": f"{demand.size.mebibytes - OVERHEAD}m",
            "spark.executor.memoryOverhead": f"{OVERHEAD}m",
        }
        if demand.dynamic:
            allocation = {"enabled": "true", "minExecutors": demand.count, "maxExecutors": MOST_EXECUTORS}
            settings |= {f"spark.dynamicAllocation.{key}": value for key, value in allocation.items()}
        else:
            settings["spark.executor.instances"] = demand.count
        properties = "".join(f"{key}={value}\n" for key, value in settings.items())
        return {**config_map, "data": {"spark.properties": properties}}

    def executor_config_map(self, owner: Json | None) -> Json:
        labels = {APP_ID: self.labels[APP_ID], "spark-role": "executor"}
        return bare("ConfigMap", self.namespace, f"spark-exec-{self.stem}-conf-map", owner, labels)

    def service(self, driver: Json) -> Json:
        service = bare("Service", self.namespace, f"{self.stem}-driver-svc", driver, {APP_ID: self.labels[APP_ID]})
        return {**service, "spec": {"clusterIP": "None"}}


def policy() -> Json:
    """Every application of the soak keeps it."""
    rules = {
        "allowedImages": [IMAGE],
        "maxCpu": {"driver": "4", "executor": "4"},
        "maxMemory": {"driver": "8Gi", "executor": "8Gi"},
        "maxExecutors": 20,
        "custom": [
            {"name": "logged", "subject": "settings", "expression": "conf[?'spark.eventLog.dir'].orValue('') != '/'"},
            {"name": "named", "subject": "driver", "expression": "user.username != 'system:anonymous'"},
            {"name": "no-host", "subject": "executor", "expression": "!object.spec.?hostNetwork.orValue(false)"},
        ],
    }
    tolerant = {"tolerations": [{"key": "spark", "operator": "Exists"}]}
    spec = {
        "mode": "Enforce",
        "labels": {"set": {"platform": "spark"}},
        "rules": rules,
        "settings": {"defaults": {"spark.eventLog.enabled": "true"}, "fixed": {"spark.eventLog.dir": "/events"}},
        "placement": {"driver": {**tolerant, "disruptionBudget": True}, "executor": tolerant},
    }
    return {"kind": "SparkPolicy", "metadata": {"name": "soak"}, "spec": spec}


def rescue_policy() -> Json:
    """It leaves out the namespaces that have a queue, whose checks hold each pod to the size that it asked for."""
    unqueued = {"matchExpressions": [{"key": QUEUE, "operator": "DoesNotExist"}]}
    spec = {"mode": "Enforce", "namespaceSelector": unqueued, "memoryRescue": {"maxMemory": f"{RESCUE_LIMIT}Mi"}}
    return {"kind": "SparkPolicy", "metadata": {"name": "soak-rescue"}, "spec": spec}


def queue_policy(title: str, queue: Queue) -> Json:
    limits = {"maxRunning": queue.max_running, "maxStarting": queue.max_starting, "budget": {"cpu": str(queue.cores)}}
    # Short, so that both overtaking and its end are played.
    terms = {**limits, "reserveAfter": "5s"}
    spec = {"mode": "Enforce", "namespaceSelector": {"matchLabels": {QUEUE: title}}, "queue": terms}
    return {"kind": "SparkPolicy", "metadata": {"name": title}, "spec": spec}


def quota(namespace: str, size: Size) -> Json:
    """It counts limits too, so that a waiting pod's limit is shrunk, and the pod could not run as it is."""
    hard = {"requests.cpu": f"{size.millicores}m", "limits.memory": f"{size.mebibytes}Mi"}
    return {**bare("ResourceQuota", namespace, QUOTA), "spec": {"hard": hard}}


def application(namespace: str, title: str, retries: int, demand: Demand) -> Json:
    def sized(size: Size) -> Json:
        memory = {"memory": f"{size.mebibytes - OVERHEAD}m", "memoryOverhead": f"{OVERHEAD}m"}
        return {"cores": 1, "coreRequest": f"{size.millicores}m", **memory}

    restart = {
        "type": "OnFailure",
        "onFailureRetries": retries,
        "onFailureRetryInterval": 1,
        "onSubmissionFailureRetries": 20,
        "onSubmissionFailureRetryInterval": 1,
    }
    spec = {
        "type": "Scala",
        "mode": "cluster",
        "image": IMAGE,
        "sparkVersion": "4.0.1",
        "mainClass": "com.example.Job",
        "mainApplicationFile": "local:///opt/job.jar",
        "restartPolicy": restart,
        "driver": {**sized(DRIVER), "serviceAccount": "spark", "schedulerName": NO_SCHEDULER},
        "executor": {**sized(demand.size), "instances": demand.count},
    }
    if demand.dynamic:
        spec["dynamicAllocation"] = {"enabled": True, "minExecutors": demand.count, "maxExecutors": MOST_EXECUTORS}
    return {**bare("SparkApplication", namespace, title), "spec": spec}


def schedule(record: Schedule) -> Json:
    spec = {
        "schedule": f"@every {record.interval}s",
        "concurrencyPolicy": record.policy,
        "successfulRunHistoryLimit": record.kept,
        "failedRunHistoryLimit": record.kept,
        "template": application(record.namespace, record.name, 0, USUAL_DEMAND)["spec"],
    }
    return {**bare("ScheduledSparkApplication", record.namespace, record.name), "spec": spec}


def connect(namespace: str, title: str) -> Json:
    template = {"spec": {"serviceAccountName": "spark", "schedulerName": NO_SCHEDULER}}
    spec = {"sparkVersion": "4.0.1", "image": IMAGE, "server": {"template": template}, "executor": {"instances": 1}}
    return {**bare("SparkConnect", namespace, title), "spec": spec}
