"""Keeps a SparkConnect going through the faults, and plays the kubelet for its servers."""

from __future__ import annotations

import random
import threading
import time

from . import objects
from .api import Json, Refused, Stalled, is_deleted, name, path_of, uid, until
from .ledger import Connect
from .site import Site
from .workload import Lost

READY = {"conditions": [{"type": "Ready", "status": "True"}]}


class Operator:
    """Takes one SparkConnect after another through its life, until `over` is set."""

    def __init__(self, site: Site, namespace: str, seed: int, over: threading.Event) -> None:
        self.site, self.api, self.namespace, self.over = site, site.api, namespace, over
        self.random = random.Random(f"{seed}/connect")

    def play(self) -> None:
        while not self.over.is_set():
            self.site.ledger.connects.append(record := Connect(f"sql{len(self.site.ledger.connects):03}"))
            try:
                self._live(record)
            except Lost as error:
                record.lost.append(str(error))
            except (Refused, Stalled) as error:
                record.stalled = str(error)
            self.api.find("DELETE", path_of(objects.connect(self.namespace, record.name)))

    def _live(self, record: Connect) -> None:
        connect = self.api.create(objects.connect(self.namespace, record.name))
        server = self._serve(connect, record)
        service = self.api.call("GET", path_of({**server, "kind": "Service"}))
        if self.random.random() < 0.5:
            self.api.delete(server)
        else:
            self.site.kubelet.exit(server, 137, status={"reason": "Evicted"})
        self._serve(connect, record)
        self.api.call("PATCH", path_of(connect), {"spec": {"executor": {"instances": 2}}})
        self._serve(connect, record)
        if not self.api.refresh(service):
            raise Lost(f"the Service {name(service)}")

    def _serve(self, connect: Json, record: Connect) -> Json:
        """Starts the next server, and sees that it stays while nothing calls for another."""

        def next_server() -> Json | None:
            pod = self.site.kubelet.pods.get(f"{record.name}-server")
            return pod if pod and uid(pod) not in record.servers else None

        def is_ready() -> bool:
            if (current := self.api.refresh(server)) is None or is_deleted(current):
                raise Lost(f"server {len(record.servers)}")
            return bool(self.api.call("GET", path_of(connect)).get("status", {}).get("state") == "Ready")

        server = until(f"server {len(record.servers) + 1}", next_server)
        record.servers.append(uid(server))
        self.site.kubelet.bind(server)
        server = self.site.kubelet.start(server, READY) or server
        until("the state Ready", is_ready, pause=0.5)
        time.sleep(self.random.uniform(1, 8))
        until("the state Ready", is_ready, pause=0.5)
        return server
