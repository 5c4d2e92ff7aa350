"""Objects in the shape that Spark gives them, and the names that Sparkwarden documents."""

from __future__ import annotations

from .api import Json, name, uid

FINALIZER = "sparkwarden.io/record-outcome"
APP_ID = "spark-app-selector"
APPLICATION = "sparkoperator.k8s.io/app-name"
SUBMISSION = "sparkoperator.k8s.io/submission-id"
NODE = "played-by-the-soak"
IMAGE = "registry.example.com/spark/base:4"


def is_held(pod: Json) -> bool:
    return FINALIZER in pod["metadata"].get("finalizers", [])


def label(thing: Json, key: str) -> str:
    return str(thing["metadata"].get("labels", {}).get(key, ""))


def is_owned_by(thing: Json, owner: Json) -> bool:
    return any(reference["uid"] == uid(owner) for reference in thing["metadata"].get("ownerReferences", []))


def bare(kind: str, namespace: str, title: str, owner: Json | None = None, labels: Json | None = None) -> Json:
    metadata: Json = {"namespace": namespace, "name": title, "labels": labels or {}}
    if owner:
        reference = {"apiVersion": "v1", "kind": owner["kind"], "name": name(owner), "uid": uid(owner)}
        metadata["ownerReferences"] = [{**reference, "controller": True}]
    return {"kind": kind, "metadata": metadata}


def plain_pod(namespace: str, title: str, owner: Json | None = None, labels: Json | None = None) -> Json:
    containers = [{"name": "main", "image": IMAGE}]
    spec = {"nodeName": NODE, "restartPolicy": "Never", "serviceAccountName": "spark", "containers": containers}
    return {**bare("Pod", namespace, title, owner, labels), "spec": spec}


class Shapes:
    """The objects of one attempt."""

    def __init__(self, namespace: str, app: str, app_id: str, stem: str, labels: Json | None = None) -> None:
        self.namespace, self.stem = namespace, stem
        self.labels = {APP_ID: app_id, "spark-app-name": app, **(labels or {})}

    def _pod(self, title: str, role: str, marker: str, volume: Json, owner: Json | None) -> Json:
        pod = plain_pod(self.namespace, title, owner, {**self.labels, "spark-role": role})
        pod["spec"]["volumes"] = [volume]
        pod["spec"]["containers"][0].update(
            name=f"spark-kubernetes-{role}",
            env=[{"name": marker, "value": "1"}],
            resources={"requests": {"cpu": "1", "memory": "2Gi"}, "limits": {"memory": "2Gi"}},
        )
        return pod

    def driver(self, owner: Json | None, sidecar: bool) -> Json:
        volume = {"name": "spark-conf-volume-driver", "configMap": {"name": f"spark-drv-{self.stem}-conf-map"}}
        pod = self._pod(f"{self.stem}-driver", "driver", "SPARK_DRIVER_BIND_ADDRESS", volume, owner)
        if sidecar:
            pod["spec"]["containers"].append({"name": "sidecar", "image": IMAGE})
        return pod

    def executor(self, number: int, owner: Json | None) -> Json:
        volume = {"name": "spark-conf-volume-exec", "configMap": {"name": f"spark-exec-{self.stem}-conf-map"}}
        pod = self._pod(f"{self.stem}-exec-{number}", "executor", "SPARK_EXECUTOR_ID", volume, owner)
        pod["metadata"]["labels"]["spark-exec-id"] = str(number)
        return pod

    def driver_config_map(self, driver: Json) -> Json:
        config_map = bare("ConfigMap", self.namespace, f"spark-drv-{self.stem}-conf-map", driver)
        return {**config_map, "data": {"spark.properties": "spark.executor.instances=2\n"}}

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
    }
    spec = {"mode": "Enforce", "labels": {"set": {"platform": "spark"}}, "rules": rules}
    return {"kind": "SparkPolicy", "metadata": {"name": "soak"}, "spec": spec}


def application(namespace: str, title: str, retries: int) -> Json:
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
        # No scheduler has this name, so the pod's status is the soak's alone.
        "driver": {"cores": 1, "memory": "1g", "serviceAccount": "spark", "schedulerName": "none"},
        "executor": {"instances": 2, "cores": 1, "memory": "1g"},
    }
    return {**bare("SparkApplication", namespace, title), "spec": spec}
