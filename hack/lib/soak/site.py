"""Everything that the soak runs on: the cluster, its tenants' namespaces, and two replicas behind the proxy."""

from __future__ import annotations

import itertools
import json
import os
import re
import ssl
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from . import chart
from .api import Api, Endpoint, Json, Refused, collection, path_of, until
from .driver_ui import DriverUi
from .kubelet import Kubelet
from .ledger import Ledger, Queue
from .objects import QUEUE, bare, is_held, plain_pod, policy, queue_policy, quota, rescue_policy
from .proxy import Proxy
from .replicas import Replica, Service
from .sizes import Size
from .witness import Witness

CLUSTER = Path(__file__).parents[2] / "cluster"
TENANT_PREFIX = "tenant-"
# Short, so that objects and records expire while the faults go on.
CLOCKS = {
    "lease-duration": 5,
    "keep-succeeded": 3,
    "keep-failed": 5,
    "leftover-grace": 2,
    "sidecar-grace": 2,
    "abandoned-grace": 4,
    "keep-records": 8,
    "inspect-interval": 1,
    "idle-after": 1,
    # Above the 3 s that each of a pod's two webhook calls may take.
    "unclaimed-grace": 12,
}


class Site:
    def __init__(self, folder: Path, binary: Path, applications: bool, seed: int) -> None:
        self.cluster = folder / "cluster"
        pki = self.cluster / "pki"
        [port] = re.findall(r"server: https://127\.0\.0\.1:(\d+)", (self.cluster / "kubeconfig").read_text())
        endpoint = Endpoint(int(port), ssl.create_default_context(cafile=pki / "ca.crt"))
        self.api = Api(endpoint, (pki / "admin.token").read_text().strip())
        self.ledger, self.witness = Ledger(), Witness()
        self.kubelet = Kubelet(self.api, self.witness, DriverUi().address)
        self.proxy = Proxy(endpoint, self.witness, seed)
        self._numbers = itertools.count()
        self._grant("edit", {"kind": "Group", "name": "system:serviceaccounts"})
        self.api.create(policy())
        self.api.create(rescue_policy())
        self.namespaces = [self.new_namespace() for _ in range(3)]
        # Whoever starts in this one may have it deleted under them.
        self.exposed = self.new_namespace()

        self._binary, self.archive = binary, folder / "archive"
        self.archive.mkdir()
        self.replicas: list[Replica] = []
        arguments = chart.install(self.cluster, Service(self.replicas).server_address[1], applications)
        (folder / "kubeconfig").write_text(json.dumps(self._kubeconfig()))
        command = [
            str(binary),
            *arguments,
            f"--kubeconfig={folder / 'kubeconfig'}",
            f"--archive={self.archive.as_uri()}",
        ]
        command += [f"--{flag}={seconds}s" for flag, seconds in CLOCKS.items()]
        self.replicas += [Replica(title, command, folder) for title in ("replica-a", "replica-b")]

    def _grant(self, role: str, subject: Json) -> None:
        binding = {"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [subject]}
        self.api.create({"kind": "ClusterRoleBinding", "metadata": {"name": f"soak-{role}"}, **binding})

    def _kubeconfig(self) -> Json:
        return {
            "current-context": "soak",
            "contexts": [{"name": "soak", "context": {"cluster": "soak", "user": "soak"}}],
            "clusters": [{"name": "soak", "cluster": {"server": f"http://127.0.0.1:{self.proxy.server_port}"}}],
            "users": [{"name": "soak", "user": {"token": self.api.token(chart.HOME, "sparkwarden")}}],
        }

    def start_replicas(self) -> None:
        for replica in self.replicas:
            replica.start()
        logs = " and ".join(str(replica.log) for replica in self.replicas)
        until(f"both replicas (see {logs})", lambda: all(replica.ready for replica in self.replicas), 90)
        probe = plain_pod(self.namespaces[0], "probe", labels={"spark-role": "driver"})
        path = f"{collection('Pod', self.namespaces[0])}?dryRun=All"

        def is_called() -> bool:
            with suppress(Refused):
                return is_held(self.api.call("POST", path, probe))
            return False

        until("the API server to call the webhook", is_called, 90)

    def new_namespace(self, prefix: str = TENANT_PREFIX) -> str:
        title = f"{prefix}{next(self._numbers)}"
        self.api.create({"kind": "Namespace", "metadata": {"name": title}})
        self.api.create(bare("ServiceAccount", title, "spark"))
        return title

    def new_queue(self, queue: Queue, room: Size | None) -> str:
        """A namespace with a policy of the same name, and with a ResourceQuota if `room` is given."""
        title = f"{TENANT_PREFIX}queue-{len(self.ledger.queues)}"
        self.api.create({"kind": "Namespace", "metadata": {"name": title, "labels": {QUEUE: title}}})
        self.api.create(bare("ServiceAccount", title, "spark"))
        self.ledger.queues[title] = queue
        stored = self.api.create(queue_policy(title, queue))

        def status(thing: Json) -> Json:
            return dict(self.api.call("GET", path_of(thing)).get("status", {}))

        def is_in_force() -> bool:
            true = {it["type"] for it in status(stored).get("conditions", []) if it["status"] == "True"}
            return {"InForce", "FitsResourceQuotas"} <= true

        if room:
            counted = self.api.create(quota(title, room))
            until("the quota to be enforced", lambda: status(counted).get("used"))
        until("a queue that follows ResourceQuotas, which takes Kubernetes 1.33 (see --no-queue)", is_in_force, 90)
        return title

    def lift_queue(self, namespace: str) -> None:
        self.ledger.queues[namespace].lifted = time.monotonic()
        self.api.delete(self.api.call("GET", f"{collection('SparkPolicy')}/{namespace}"))

    def leader(self) -> Replica:
        return until("a leader", lambda: next((replica for replica in self.replicas if replica.leads()), None))

    def archived(self) -> list[Json]:
        return [json.loads(file.read_text()) for file in self.archive.glob("v1/lines/*/*.jsonl")]

    def report(self) -> Json:
        command = [str(self._binary), "report", f"--archive={self.archive.as_uri()}", "--output=json"]
        return dict(json.loads(subprocess.check_output(command)))

    def audit(self) -> list[Json]:
        lines = [line for replica in self.replicas for line in replica.audit.read_text().splitlines()]
        found = []
        for line in lines:
            try:
                found.append(json.loads(line))
            except ValueError:
                continue
        return found


@contextmanager
def open_site(folder: Path, binary: Path, seed: int, applications: bool, watch_cache: bool) -> Iterator[Site]:
    flags = ["--spark-applications", "--scheduled-applications", "--spark-connect"] if applications else []
    (folder / "crds.yaml").write_bytes(subprocess.check_output([binary, "crds", *flags]))
    cluster = folder / "cluster"
    server_flags = f"{os.environ.get('KUBE_APISERVER_FLAGS', '')} --watch-cache={str(watch_cache).lower()}"
    # With that routing, the API server calls no Service of the type ExternalName.
    server_flags += " --enable-aggregator-routing=false"
    with ExitStack() as stack:
        stack.callback(subprocess.check_call, [CLUSTER, "down", cluster])
        subprocess.check_call(
            [CLUSTER, "up", cluster, "--crds", folder / "crds.yaml", "--owner", str(os.getpid())],
            env={**os.environ, "KUBE_APISERVER_FLAGS": server_flags},
        )
        site = Site(folder, binary, applications, seed)
        stack.callback(site.kubelet.stop)
        for replica in site.replicas:
            stack.callback(replica.stop)
        site.start_replicas()
        yield site
