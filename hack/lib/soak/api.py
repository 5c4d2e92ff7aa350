"""A small client for the API server, which outlasts its restarts."""

from __future__ import annotations

import http.client
import json
import ssl
import threading
import time
from dataclasses import dataclass
from typing import Any, Callable, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

PATIENCE = 180
GROUPS = {
    "SparkRun": "sparkwarden.io/v1alpha1",
    "SparkPolicy": "sparkwarden.io/v1alpha1",
    "SparkApplication": "sparkoperator.k8s.io/v1beta2",
    "ScheduledSparkApplication": "sparkoperator.k8s.io/v1beta2",
    "SparkConnect": "sparkoperator.k8s.io/v1alpha1",
    "PodDisruptionBudget": "policy/v1",
    "ClusterRoleBinding": "rbac.authorization.k8s.io/v1",
}
FINAL_REFUSALS = ("being terminated", "webhook", "exceeded quota")
BROKEN = (OSError, http.client.HTTPException)


class Stalled(Exception):
    """Something did not happen in time."""


class Refused(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


def until(what: str, look: Callable[[], T | None], seconds: float = PATIENCE, pause: float = 0.1) -> T:
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            raise Stalled(f"waited {seconds:.0f} s for {what}")
        time.sleep(pause)
    return found


def collection(kind: str, namespace: str = "") -> str:
    root = f"/apis/{GROUPS[kind]}" if kind in GROUPS else "/api/v1"
    return f"{root}{namespace and '/namespaces/' + namespace}/{kind.lower().replace('policy', 'policie')}s"


def path_of(thing: Json) -> str:
    return f"{collection(thing['kind'], thing['metadata'].get('namespace', ''))}/{name(thing)}"


def name(thing: Json) -> str:
    return str(thing["metadata"]["name"])


def uid(thing: Json) -> str:
    return str(thing["metadata"]["uid"])


def is_deleted(thing: Json) -> bool:
    return "deletionTimestamp" in thing["metadata"]


@dataclass(frozen=True)
class Endpoint:
    """A port on loopback, with TLS if there is a context."""

    port: int
    tls: ssl.SSLContext | None = None

    def connect(self, timeout: float | None) -> http.client.HTTPConnection:
        if self.tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=timeout, context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)


class Api:
    def __init__(self, endpoint: Endpoint, token: str) -> None:
        self.endpoint = endpoint
        self.headers = {"Authorization": f"Bearer {token}"}
        self._local = threading.local()

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        """Repeats the request until it is answered, so each must be safe to repeat."""
        return until(f"an answer to {method} {path}", lambda: self._attempt(method, path, body), pause=0.3)

    def _attempt(self, method: str, path: str, body: Json | None) -> Json | None:
        if not hasattr(self._local, "connection"):
            self._local.connection = self.endpoint.connect(timeout=70)
        connection = self._local.connection
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            connection.request(method, path, body and json.dumps(body), {**self.headers, "Content-Type": content})
            response = connection.getresponse()
            text = response.read().decode()
        except BROKEN:
            connection.close()
            return None
        # An API server that has just started knows neither its roles nor its custom resources yet.
        starting = response.status in (401, 403) and not any(words in text for words in FINAL_REFUSALS)
        # Admission loses races with the quota controller, and then has stored nothing.
        outraced = response.status == 409 and "Operation cannot be fulfilled on resourcequotas" in text
        if response.status == 429 or response.status >= 500 or starting or outraced or not text.startswith("{"):
            return None
        answer: Json = json.loads(text)
        if response.status >= 400:
            raise Refused(response.status, answer.get("message", text))
        return answer

    def find(self, method: str, path: str, body: Json | None = None) -> Json | None:
        try:
            return self.call(method, path, body)
        except Refused as error:
            if error.code != 404:
                raise
            return None

    def create(self, thing: Json) -> Json:
        thing = {"apiVersion": GROUPS.get(thing["kind"], "v1"), **thing}
        try:
            return self.call("POST", collection(thing["kind"], thing["metadata"].get("namespace", "")), thing)
        except Refused as error:
            # No name is used twice, so this is our own request, whose reply was lost.
            if error.code == 409:
                return self.call("GET", path_of(thing))
            # A quota refuses a second copy before its name is found to be taken.
            if "exceeded quota" in str(error) and (stored := self.find("GET", path_of(thing))):
                return stored
            raise

    def refresh(self, thing: Json) -> Json | None:
        """That very object as it is now, and not a later one of its name."""
        found = self.find("GET", path_of(thing))
        return found if found and uid(found) == uid(thing) else None

    def delete(self, thing: Json, **options: object) -> None:
        try:
            self.find("DELETE", path_of(thing), {"preconditions": {"uid": uid(thing)}, **options})
        except Refused as error:
            if error.code != 409:
                raise

    def items(self, kind: str, namespace: str = "") -> list[Json]:
        return [{"kind": kind, **item} for item in self.call("GET", collection(kind, namespace))["items"]]

    def token(self, namespace: str, account: str, pod: Json | None = None) -> str:
        spec: Json = {"expirationSeconds": 86400}
        if pod:
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": name(pod), "uid": uid(pod)}
        path = f"{collection('ServiceAccount', namespace)}/{account}/token"
        return str(self.call("POST", path, {"spec": spec})["status"]["token"])
