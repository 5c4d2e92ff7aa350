"""What really happened, by the account of the workload that made it happen."""

from __future__ import annotations

from dataclasses import dataclass, field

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
class App:
    name: str
    kind: str
    fate: str
    namespace: str = ""
    attempts: list[Attempt] = field(default_factory=list)
    # Pods that were found deleted though the workload still had them running, or had not given them up.
    lost: list[str] = field(default_factory=list)
    # Why it could not be played to its end.
    stalled: str = ""
    # Whether its namespace was deleted before it had been played to its end.
    interrupted: bool = False
    # A host pod that outlives its session, and is not Sparkwarden's to delete.
    host: str = ""
    # What the documentation says will stay, as KIND/NAME.
    stays: set[str] = field(default_factory=set)
    # For a SparkApplication: the final state that it is owed.
    state: str = ""


@dataclass
class Ledger:
    apps: list[App] = field(default_factory=list)
    # When each deleted namespace was deleted.
    doomed: dict[str, float] = field(default_factory=dict)
