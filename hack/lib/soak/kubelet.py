"""Plays the kubelet: reports the states that the workload asks for, and stops and reaps deleted pods."""

from __future__ import annotations

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from .api import BROKEN, Api, Json, Refused, collection, is_deleted, name, path_of, uid
from .objects import NODE, is_gated, label
from .witness import Witness

SIGTERM = 143


def now() -> str:
    # Without an argument it reads a coarse clock, by which a pod can start in the second before it was bound.
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time()))


def terminated(pod: Json, code: int, reason: str = "") -> Json:
    started = pod["status"].get("startTime", now())
    reason = reason or ("Error" if code else "Completed")
    return {"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now()}}


def states(pod: Json) -> list[Json]:
    return [status["state"] for status in pod["status"].get("containerStatuses", [])]


class Kubelet:
    def __init__(self, api: Api, witness: Witness, driver_address: str) -> None:
        self._api, self._witness, self._driver_address = api, witness, driver_address
        # Enough that none waits for another: a rerun waits for its last driver to be reaped.
        self._reapers = ThreadPoolExecutor(64)
        self._reaping: set[str] = set()
        self._stopped = False
        # The latest that the watch has shown, by name. No name is used in two namespaces.
        self.pods: dict[str, Json] = {}
        node = api.create({"kind": "Node", "metadata": {"name": NODE, "labels": {"class": "spot"}}})
        api.call("PATCH", f"{path_of(node)}/status", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
        threading.Thread(target=self._follow, daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        self._reapers.shutdown(wait=False, cancel_futures=True)

    def bind(self, pod: Json) -> None:
        binding = {"metadata": {"name": name(pod), "uid": uid(pod)}, "target": {"kind": "Node", "name": NODE}}
        # If it is bound already or gone, its start will tell which.
        with suppress(Refused):
            self._api.call("POST", f"{path_of(pod)}/binding", binding)

    def start(self, pod: Json, status: Json | None = None) -> Json | None:
        # The API server would store the status, but no real kubelet is ever given such a pod.
        if is_gated(pod):
            raise ValueError(f"{name(pod)} is gated, and cannot be started")
        # A host gets no address, because the inspector would try ports on it that are not the soak's.
        if label(pod, "spark-role") == "driver":
            status = {"podIP": self._driver_address, "podIPs": [{"ip": self._driver_address}], **(status or {})}
        return self._report(pod, [{"running": {"startedAt": now()}}] * len(pod["spec"]["containers"]), status)

    def exit(self, pod: Json, code: int, reason: str = "", status: Json | None = None) -> Json | None:
        """Ends the first container. A sidecar runs on."""
        return self._report(pod, [terminated(pod, code, reason), *states(pod)[1:]], status)

    def _report(
        self, pod: Json, container_states: list[Json], more: Json | None = None, guard: str = ""
    ) -> Json | None:
        """Returns the pod as it is then, or None if it is gone. `guard` is a resourceVersion that it must have."""
        codes = [state.get("terminated", {}).get("exitCode") for state in container_states]
        common = {"imageID": "", "ready": False, "restartCount": 0}
        status = {
            "phase": "Running" if None in codes else "Failed" if any(codes) else "Succeeded",
            "startTime": pod["status"].get("startTime", now()),
            "observedGeneration": pod["metadata"].get("generation"),
            "containerStatuses": [
                {"name": container["name"], "image": container["image"], "state": state, **common}
                for container, state in zip(pod["spec"]["containers"], container_states)
            ],
            **(more or {}),
        }
        metadata = {"uid": uid(pod), **({"resourceVersion": guard} if guard else {})}
        try:
            stored = self._api.find("PATCH", f"{path_of(pod)}/status", {"metadata": metadata, "status": status})
        except Refused as error:
            if "metadata.uid" in str(error):
                return None
            raise
        if stored:
            self._witness.saw(stored)
        return stored

    def _reap(self, pod: Json) -> None:
        current: Json | None = pod
        while current and current["status"]["phase"] not in ("Succeeded", "Failed"):
            before = states(current) or [{}] * len(current["spec"]["containers"])
            after = [state if "terminated" in state else terminated(current, SIGTERM) for state in before]
            try:
                current = self._report(current, after, guard=current["metadata"]["resourceVersion"])
            except Refused:
                current = self._api.refresh(pod)
        if current:
            self._api.delete(pod, gracePeriodSeconds=0)

    def _notice(self, pod: Json, gone: bool = False) -> None:
        self._witness.saw(pod)
        if gone:
            self.pods.pop(name(pod), None)
            return
        self.pods[name(pod)] = pod
        graceful = pod["metadata"].get("deletionGracePeriodSeconds")
        # An API server that is killed in mid-delete leaves the pod marked, and its kubelet finishes the job.
        cut_short = pod["status"]["phase"] in ("Succeeded", "Failed") and not pod["metadata"].get("finalizers")
        if is_deleted(pod) and (graceful or cut_short) and uid(pod) not in self._reaping:
            self._reaping.add(uid(pod))
            # It refuses work once the soak is over.
            with suppress(RuntimeError):
                self._reapers.submit(self._reap, pod)

    def _follow(self) -> None:
        while not self._stopped:
            listed = self._api.call("GET", collection("Pod"))
            self.pods = {}
            for pod in listed["items"]:
                self._notice({"kind": "Pod", **pod})
            path = f"{collection('Pod')}?watch=true&resourceVersion={listed['metadata']['resourceVersion']}"
            with closing(self._api.endpoint.connect(timeout=None)) as connection, suppress(*BROKEN, ValueError):
                connection.request("GET", path, headers=self._api.headers)
                for line in connection.getresponse():
                    event = json.loads(line)
                    if event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                        break
                    self._notice(event["object"], gone=event["type"] == "DELETED")
