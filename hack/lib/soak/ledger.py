"""What really happened, by the account of the workload that made it happen."""

from __future__ import annotations

from dataclasses import dataclass, field

from .sizes import Amounts

# A phase and its reason, which may be empty.
Outcome = tuple[str, str]

SUCCEEDED = ("Succeeded", "")
KILLED = ("Killed", "Deleted")
DRIVER_LOST = ("Failed", "DriverLost")
STOPPED = ("Ended", "Stopped")
HOST_GONE = ("Ended", "HostGone")
DRIVER_GONE = ("Ended", "DriverGone")


@dataclass
class Executor:
    # Whether it had the finalizer when it was last seen alive.
    held: bool = False
    # The count that it belongs in. One that the workload does not end is deleted while healthy.
    end: str = "removed"


@dataclass
class Attempt:
    """One driver, or one client-mode session."""

    app_id: str
    # Whether a record is owed: the driver, or any executor of a session, had the finalizer.
    tracked: bool = False
    # What the record may say. Empty until the attempt has been ended.
    outcomes: set[Outcome] = field(default_factory=set)
    executors: list[Executor] = field(default_factory=list)


@dataclass
class Pod:
    """A driver or an executor in a namespace that has a queue. Its times are those of `time.monotonic`."""

    name: str
    app_id: str
    # Its `spark-exec-id`, or 0 for a driver.
    number: int
    # Its true size.
    amounts: Amounts
    asked: float
    # Whether it was created with the gate.
    gated: bool
    # Whether it was created with its run as its owner, which shows that the webhook did all that it meant to.
    placed: bool
    # Whether it had the finalizer when it was last seen alive.
    held: bool = False
    # Until then the workload did nothing to end it.
    kept_until: float | None = None
    # For a driver: until then no executor of its job had started or ended.
    starting_until: float | None = None

    def is_driver(self) -> bool:
        return self.number == 0


@dataclass
class Refusal:
    """A pod for which there was no room."""

    app_id: str
    number: int
    time: float
    message: str


@dataclass
class Queue:
    """The limits of one namespace's policy."""

    max_running: int
    max_starting: int
    cores: int
    # When the policy was deleted.
    lifted: float | None = None
    # For each wait that has ended, when it began and when it ended.
    turns: list[tuple[float, float]] = field(default_factory=list)

    def is_closed(self) -> bool:
        return self.max_running == 0 and self.lifted is None

    def was_lifted(self, moment: float) -> bool:
        return self.lifted is not None and self.lifted <= moment


@dataclass
class App:
    name: str
    kind: str
    fate: str
    namespace: str = ""
    # Whether it is there to do harm, once the faults are over.
    planted: bool = False
    attempts: list[Attempt] = field(default_factory=list)
    # Pods that were found deleted though the workload still had them running, or had not given them up.
    lost: list[str] = field(default_factory=list)
    # Why it could not be played to its end.
    stalled: str = ""
    # Whether that was a wait in the queue.
    starved: bool = False
    # Whether its namespace was deleted before it had been played to its end.
    interrupted: bool = False
    # A host pod that outlives its session, and is not Sparkwarden's to delete.
    host: str = ""
    # What the documentation says will stay, as KIND/NAME.
    stays: set[str] = field(default_factory=set)
    # For a SparkApplication: the final state that it is owed.
    state: str = ""
    # Under a queue: its pods by uid, in the order of their creation, and those that were refused.
    pods: dict[str, Pod] = field(default_factory=dict)
    refusals: list[Refusal] = field(default_factory=list)


@dataclass
class Schedule:
    """A ScheduledSparkApplication. Its times are those of `time.monotonic`."""

    name: str
    namespace: str
    policy: str
    # The seconds between its due times.
    interval: int
    # Both of its history limits.
    kept: int
    planted: bool = False
    began: float = 0
    ended: float = 0
    # Drivers that were found deleted though the workload still had them running, and its policy is not Replace.
    lost: list[str] = field(default_factory=list)
    overlaps: list[str] = field(default_factory=list)
    stalled: str = ""


@dataclass
class Connect:
    """A SparkConnect."""

    name: str
    # The uid of each server pod.
    servers: list[str] = field(default_factory=list)
    # What was found deleted though nothing had called for a replacement.
    lost: list[str] = field(default_factory=list)
    stalled: str = ""


@dataclass
class Ledger:
    apps: list[App] = field(default_factory=list)
    schedules: list[Schedule] = field(default_factory=list)
    connects: list[Connect] = field(default_factory=list)
    # When each deleted namespace was deleted.
    doomed: dict[str, float] = field(default_factory=dict)
    # By namespace.
    queues: dict[str, Queue] = field(default_factory=dict)
    # When the API server was killed, and when it was back.
    restarts: list[tuple[float, float]] = field(default_factory=list)

    def restarted_between(self, first: float, last: float) -> bool:
        return any(began < last and first < ended for began, ended in self.restarts)

    def unplanted(self) -> int:
        return sum(not app.planted for app in self.apps)
