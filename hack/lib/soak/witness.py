"""What the API server has said of the objects that are gone by the time of the check."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

from .api import Json, uid
from .objects import APPLICATION, SUBMISSION, label


@dataclass
class History:
    """Every stored version of one SparkRun or SparkApplication."""

    uid: str
    name: str
    app_id: str
    statuses: dict[int, Json] = field(default_factory=dict)
    # When Sparkwarden deleted it.
    dropped: float | None = None

    def in_order(self) -> list[Json]:
        return [status for _, status in sorted(self.statuses.items())]


class Witness:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.runs: dict[str, History] = {}
        self.applications: dict[str, History] = {}
        # For each SparkApplication, the submission id of every driver pod, by uid.
        self.drivers: dict[str, dict[str, str]] = defaultdict(dict)

    def saw(self, thing: Json, dropped: bool = False) -> None:
        with self._lock:
            if thing["kind"] == "Pod":
                if label(thing, "spark-role") == "driver" and label(thing, APPLICATION):
                    self.drivers[label(thing, APPLICATION)][uid(thing)] = label(thing, SUBMISSION)
            elif thing["kind"] in ("SparkRun", "SparkApplication"):
                histories = self.runs if thing["kind"] == "SparkRun" else self.applications
                first = History(uid(thing), thing["metadata"]["name"], thing["spec"].get("appId", ""))
                history = histories.setdefault(uid(thing), first)
                history.statuses[int(thing["metadata"]["resourceVersion"])] = thing.get("status", {})
                if dropped and history.dropped is None:
                    history.dropped = time.monotonic()
