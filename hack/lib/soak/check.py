"""Compares what the cluster and the audit stream say with the ledger. Pure."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .api import Json, is_deleted, name
from .check_archive import ARCHIVE, Archive, check_report
from .check_policy import OVERGROWN, check_rescue
from .check_queue import PARKED, STARVED, check_charge, check_queues, is_parked
from .check_schedules import check_schedule
from .ledger import DRIVER_LOST, HOST_GONE, KILLED, STOPPED, App, Attempt, Ledger, Outcome
from .objects import is_held
from .witness import History, Witness

LIVE_POD = "live pods deleted"
LEAK = "objects leaked"
STUCK = "finalizers stuck"
WRONG = "wrong outcomes"
CHANGED = "changed outcomes"
MISCOUNT = "miscounts"
DUPLICATE = "duplicate drivers"
MEMORY = "replicas that grew"
CRASH = "crashes and stalls"
INVARIANTS = [LIVE_POD, LEAK, STUCK, WRONG, CHANGED, MISCOUNT, DUPLICATE, ARCHIVE, OVERGROWN, MEMORY, CRASH]

FINAL_PHASES = ("Succeeded", "Failed", "Killed", "Ended")
ENDS = ("succeeded", "failed", "removed")
# MiB. An allocator keeps some of what a burst made it take, and in a short soak a replica is still warming up.
MEMORY_ALLOWANCE = 5
# How many applications' worth of pods one fault may keep from the webhook, and the share that none may.
MISSED_PER_FAULT = 3
LEAST_HELD = 0.25
# Of so many drivers, some live long enough to be inspected.
SURELY_INSPECTED = 20


@dataclass(frozen=True)
class Finding:
    invariant: str
    subject: str
    detail: str


@dataclass
class Evidence:
    ledger: Ledger
    witness: Witness
    audit: list[Json]
    # The tenants' objects, and deleted namespaces, that still exist.
    remains: list[Json]
    # The most that any replica had early in the run, and the most that each had after that.
    early_memory: float
    late_memory: dict[str, float]
    crashes: dict[str, list[str]]
    faults: int
    # The archive's lines, and what `sparkwarden report` makes of them.
    archived: list[Json]
    report: Json


def check(evidence: Evidence) -> list[Finding]:
    findings = [*check_remains(evidence.ledger, evidence.remains), *check_held(evidence.ledger, evidence.faults)]
    findings += [Finding(*breach) for breach in check_queues(evidence.ledger, evidence.witness, evidence.faults)]
    findings += [Finding(*breach) for breach in check_rescue(evidence.ledger, evidence.witness)]
    runs: dict[str, list[History]] = defaultdict(list)
    for run in evidence.witness.runs.values():
        # One without a phase was made for a pod that was never stored.
        if any("phase" in status for status in run.statuses.values()):
            runs[run.app_id].append(run)
    reports: dict[str, list[Json]] = defaultdict(list)
    for line in evidence.audit:
        if line["event"] == "finished":
            reports[line["uid"]].append(line)
    applications = {history.name: history for history in evidence.witness.applications.values()}
    archive = Archive(evidence.archived, evidence.witness)
    findings += [Finding(ARCHIVE, "report", text) for text in check_report(evidence.archived, evidence.report)]

    for app in evidence.ledger.apps:
        problems = [(LIVE_POD, pod) for pod in app.lost]
        if app.stalled:
            problems.append((STARVED if app.starved else CRASH, app.stalled))
        for attempt in app.attempts:
            problems += check_attempt(app, attempt, runs[attempt.app_id], reports, evidence.ledger)
            if attempt.tracked and is_complete(app, runs[attempt.app_id], evidence.ledger):
                problems += archive.check_attempt(attempt.app_id)
            if app.pods and not (app.lost or app.stalled):
                for run in runs[attempt.app_id]:
                    problems += check_charge(app, attempt.app_id, run.in_order()[-1].get("usage", {}), evidence.witness)
        if app.kind == "application":
            problems += check_application(app, applications.get(app.name), evidence.witness.drivers[app.name])
        findings += [Finding(invariant, app.name, f"({app.kind}, {app.fate}) {text}") for invariant, text in problems]

    for schedule in evidence.ledger.schedules:
        problems = [(LIVE_POD, pod) for pod in schedule.lost] + [(CRASH, schedule.stalled)] * bool(schedule.stalled)
        problems += check_schedule(schedule, evidence.ledger, evidence.witness, evidence.faults)
        findings += [Finding(invariant, schedule.name, f"({schedule.policy}) {text}") for invariant, text in problems]

    for connect in evidence.ledger.connects:
        problems = [(LIVE_POD, what) for what in connect.lost] + [(CRASH, connect.stalled)] * bool(connect.stalled)
        findings += [Finding(invariant, connect.name, f"(SparkConnect) {text}") for invariant, text in problems]
    if sum(app.kind != "client" for app in evidence.ledger.apps) >= SURELY_INSPECTED and not inspected(
        evidence.witness
    ):
        findings.append(Finding(CRASH, "inspection", "no run has figures from its driver"))

    for replica, late in evidence.late_memory.items():
        if late > evidence.early_memory + MEMORY_ALLOWANCE:
            findings.append(Finding(MEMORY, replica, f"from {evidence.early_memory:.1f} to {late:.1f} MiB"))
    findings += [Finding(CRASH, replica, how) for replica, crashes in evidence.crashes.items() for how in crashes]
    return findings


def inspected(witness: Witness) -> int:
    """How many runs have figures from their drivers."""
    return sum(bool(run.in_order()[-1].get("efficiency", {}).get("answers")) for run in witness.runs.values())


def check_remains(ledger: Ledger, remains: list[Json]) -> Iterator[Finding]:
    present = {f"{thing['kind']}/{name(thing)}": thing for thing in remains}
    for app in ledger.apps:
        host = present.pop(f"Pod/{app.host}", None) if app.namespace not in ledger.doomed else None
        if app.host and app.namespace not in ledger.doomed and (host is None or is_deleted(host)):
            yield Finding(LIVE_POD, app.name, app.host)
        for documented in app.stays:
            present.pop(documented, None)
    for title, thing in present.items():
        owner = re.search(r"app\d+", f"{title} {thing.get('spec', {}).get('appId')}")
        invariant = PARKED if is_parked(thing, ledger) else STUCK if is_held(thing) else LEAK
        yield Finding(invariant, owner[0] if owner else title, title)


def check_held(ledger: Ledger, faults: int) -> Iterator[Finding]:
    """Less is asked for a pod without the finalizer, which must not excuse a product that seldom adds it."""
    apps = [app for app in ledger.apps if not (app.interrupted or app.lost or app.stalled)]
    attempts = [attempt for app in apps for attempt in app.attempts]
    floor = max(LEAST_HELD, 1 - MISSED_PER_FAULT * faults / ledger.unplanted())
    for what, held in {
        "attempts": [attempt.tracked for attempt in attempts],
        "executors": [executor.held for attempt in attempts for executor in attempt.executors],
    }.items():
        if sum(held) < floor * len(held):
            yield Finding(MISCOUNT, what, f"{sum(held)} of {len(held)} had the finalizer, and {floor:.0%} should")


def outcome_of(status: Json) -> Outcome:
    return status["phase"], status.get("reason") or ""


def is_complete(app: App, runs: list[History], ledger: Ledger) -> bool:
    """A namespace's deletion takes its records too, finished or not. What they did say must still be true."""
    doomed = ledger.doomed.get(app.namespace)
    outlived = doomed is None or (bool(runs) and all(run.dropped and run.dropped < doomed for run in runs))
    return outlived and not (app.interrupted or app.lost or app.stalled)


def check_attempt(
    app: App, attempt: Attempt, runs: list[History], reports: dict[str, list[Json]], ledger: Ledger
) -> Iterator[tuple[str, str]]:
    complete = is_complete(app, runs, ledger)
    allowed = set(attempt.outcomes)
    if not complete and (app.interrupted or app.lost or KILLED in allowed or app.kind == "client"):
        allowed |= {STOPPED, HOST_GONE} if app.kind == "client" else {KILLED}
        allowed |= set() if attempt.tracked else {DRIVER_LOST}

    if len(runs) > 1:
        yield WRONG, f"one attempt has the records {[run.name for run in runs]}"
    if complete and attempt.tracked and not runs:
        yield WRONG, f"{attempt.app_id} has no record"
    counted: Counter[str] = Counter()
    for run in runs:
        statuses = run.in_order()
        last = statuses[-1]
        counted.update(last.get("executors", {}))
        first_final = next((index for index, it in enumerate(statuses) if it.get("phase") in FINAL_PHASES), None)
        if first_final is None:
            if complete:
                yield WRONG, f"{run.name} never left {last.get('phase')}"
            continue
        told = {(it.get("phase"), it.get("reason"), it.get("finishTime")) for it in statuses[first_final:]}
        if len(told) > 1:
            yield CHANGED, f"{run.name} has said each of {told}"
        if outcome_of(last) not in allowed:
            yield WRONG, f"{run.name} says {outcome_of(last)}, and should say one of {allowed}"
        if complete and {outcome_of(line) for line in reports[run.uid]} != {outcome_of(last)}:
            yield WRONG, f"{run.name} has the finished lines {[outcome_of(line) for line in reports[run.uid]]}"
    yield from check_counts(attempt, counted, exact=complete and (attempt.tracked or bool(runs)))


def check_counts(attempt: Attempt, counted: Counter[str], exact: bool) -> Iterator[tuple[str, str]]:
    """An executor without the finalizer may go uncounted, or vanish unseen and count as removed. None counts twice."""
    held = Counter(executor.end for executor in attempt.executors if executor.held)
    real = Counter(executor.end for executor in attempt.executors)
    too_many = sum(counted[end] for end in ENDS) > len(attempt.executors)
    too_many |= any(counted[end] > real[end] for end in ("succeeded", "failed"))
    too_few = any(counted[end] < held[end] for end in ENDS) or counted["pending"] or counted["running"]
    if too_many or (exact and too_few):
        yield MISCOUNT, f"{attempt.app_id} counts {dict(+counted)} of {dict(real)}, with {dict(held)} held"


def check_application(app: App, history: History | None, drivers: dict[str, str]) -> Iterator[tuple[str, str]]:
    for submission, count in Counter(drivers.values()).items():
        if count > 1:
            yield DUPLICATE, f"submission {submission} had {count} drivers"
    statuses = history.in_order() if history else []
    states = [status.get("applicationState", {}).get("state") for status in statuses]
    first_final = next((index for index, state in enumerate(states) if state in ("COMPLETED", "FAILED")), len(states))
    if len(set(states[first_final:])) > 1:
        yield CHANGED, f"it went through {states[first_final:]}"
    if app.state and not app.interrupted:
        if len(drivers) != len(app.attempts):
            yield DUPLICATE, f"{len(app.attempts)} attempts had {len(drivers)} drivers"
        said = (states[-1], statuses[-1].get("executionAttempts"))
        if said != (app.state, len(app.attempts)):
            yield WRONG, f"its state and attempts are {said}, and should be {(app.state, len(app.attempts))}"
