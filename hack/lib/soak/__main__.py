"""Soaks two replicas in faults on a throwaway control plane, and checks the end state against a ledger."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from .api import Refused, Stalled
from .check import CRASH, INVARIANTS, MEMORY, Evidence, Finding, check, inspected
from .check_archive import Archive
from .check_policy import changes, enlarged
from .check_queue import QUEUE_INVARIANTS, cases, refused_promises
from .check_schedules import SCHEDULE_INVARIANTS, account
from .faults import FAULTS
from .run import Soak, say
from .site import open_site
from .workload import FATES


def some_of(known: Iterable[str], text: str) -> list[str]:
    chosen = list(dict.fromkeys(text.split(",")))
    if unknown := [word for word in chosen if word not in known]:
        raise argparse.ArgumentTypeError(f"'{unknown[0]}' is not one of {', '.join(known)}")
    return chosen


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def program(text: str) -> Path:
    path = Path(text).resolve()
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"'{text}' is not an executable file")
    return path


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("hack/chaos", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1, help="fixes the applications and the faults, though not their timing (1)")
    add("--applications", type=count, default=1000, metavar="COUNT", help="how many to run (1000)")
    add("--kinds", type=partial(some_of, FATES), default=list(FATES), help=f"some of {','.join(FATES)} (all)")
    faults = partial(some_of, [*FAULTS, "none"])
    add("--faults", type=faults, default=list(FAULTS), help=f"none, or some of {', '.join(FAULTS)} (all)")
    add("--plant", action="store_true", help="then break each invariant, and fail unless the checker notices")
    add("--no-queue", action="store_true", help="leave out the queue, as Kubernetes before 1.33 needs")
    add("--binary", type=program, metavar="FILE", help="the sparkwarden to test (a fresh debug build)")
    return parser.parse_args()


def build() -> Path:
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=Path(__file__).parents[3]).splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{number} × {what}" for what, number in sorted((+counts).items())) or "none"


def describe(soak: Soak, evidence: Evidence) -> None:
    apps = [app for app in evidence.ledger.apps if not app.planted]
    attempts = [attempt for app in apps for attempt in app.attempts]
    executors = [executor for attempt in attempts for executor in attempt.executors]
    stayed = {f"{thing['kind']}/{thing['metadata']['name']}" for thing in evidence.remains}
    print(f"Applications  {tally(Counter(app.kind for app in apps))}")
    print(f"              {sum(app.namespace in evidence.ledger.doomed for app in apps)} in deleted namespaces")
    played = {(app.kind, app.fate) for app in apps}
    if unplayed := Counter(kind for kind in soak.kinds for fate in FATES[kind] if (kind, fate) not in played):
        print(f"              too few to play every fate; left out: {tally(unplayed)}")
    print(f"Attempts      {len(attempts)}, of which {sum(attempt.tracked for attempt in attempts)} were owed a record")
    print(f"Executors     {len(executors)}, of which {sum(it.held for it in executors)} carried the finalizer")
    print(f"Archive       {Archive(evidence.archived, evidence.witness).describe()}")
    print(f"Runs changed  {tally(changes(evidence.witness))}")
    print(f"              {enlarged(evidence.witness)} executors were enlarged")
    print(f"Inspected     {inspected(evidence.witness)} runs have figures from their drivers")
    if connects := evidence.ledger.connects:
        print(f"Connect       {len(connects)} SparkConnects had {sum(len(it.servers) for it in connects)} servers")
    print(f"Faults        {tally(Counter(soak.injected))}")
    print(f"The proxy saw {tally(soak.site.proxy.injected)}")
    print(f"Memory        {evidence.early_memory:.1f} MiB early, {max(evidence.late_memory.values()):.1f} MiB late")
    print(
        f"Unowned       {sum(len(app.stays & stayed) for app in apps)} ConfigMaps of sessions that the webhook missed"
    )
    for schedule in (it for it in evidence.ledger.schedules if not it.planted):
        times = account(schedule, evidence.witness)
        print(f"Schedule      {schedule.policy}: {len(times.run)} times run, and {len(times.skipped)} skipped")
    if soak.queued:
        describe_queue(soak, evidence)


def describe_queue(soak: Soak, evidence: Evidence) -> None:
    """Says how much the checks of the queue had to judge."""
    ledger, witness = evidence.ledger, evidence.witness
    known = [case for case in cases(ledger, witness) if case.app.namespace == soak.queued]
    drivers = Counter(case.way() for case in known if case.pod.is_driver())
    executors = Counter(case.way() for case in known if not case.pod.is_driver())
    app_ids = {case.pod.app_id for case in known}
    statuses = [status for run in witness.runs.values() if run.app_id in app_ids for status in run.in_order()]
    limits = {it for status in statuses for it in re.findall(r"room under (\S+)", status.get("message", ""))}
    refusals = sum(len(app.refusals) for app in ledger.apps if app.namespace == soak.queued)
    excuses = Counter(excuse for _, _, excuse in refused_promises(ledger, witness) if excuse)
    print(f"In the queue  drivers: {tally(drivers)}")
    print(f"              executors: {tally(executors)}")
    print(f"              jobs waited for: {', '.join(sorted(limits)) or 'no limit'}")
    print(f"              {refusals} creates refused; of promised executors, and excused: {tally(excuses)}")


def judge(soak: Soak, evidence: Evidence, findings: list[Finding], plant: bool) -> bool:
    real = [finding for finding in findings if finding.subject not in soak.planted]
    print()
    for invariant in (
        INVARIANTS + (QUEUE_INVARIANTS if soak.queued else []) + SCHEDULE_INVARIANTS * bool(soak.scheduled)
    ):
        broken = [finding for finding in real if finding.invariant == invariant]
        print(f"{len(broken):5} {invariant}")
        for finding in broken[:20]:
            print(f"        {finding.subject}: {finding.detail}")
    if not plant:
        return not real
    print()
    caught = [
        (invariant, [finding for finding in findings if (finding.subject, finding.invariant) == (subject, invariant)])
        for subject, invariant in soak.planted.items()
    ]
    afterwards = check(dataclasses.replace(evidence, late_memory=soak.plant_in_replicas()))
    for invariant in (MEMORY, CRASH):
        caught.append((invariant, [it for it in afterwards if it.invariant == invariant and it not in findings]))
    for invariant, found in caught:
        print(f"Planted {invariant}: " + (f"caught: {found[0].detail}" if found else "MISSED"))
    return not real and all(found for _, found in caught)


def keep_evidence(folder: Path, evidence: Evidence) -> None:
    for title, content in {
        "ledger": dataclasses.asdict(evidence.ledger),
        "runs": [dataclasses.asdict(run) for run in evidence.witness.runs.values()],
        "applications": [dataclasses.asdict(history) for history in evidence.witness.applications.values()],
        "schedules": [dataclasses.asdict(history) for history in evidence.witness.schedules.values()],
        "pods": {key: dataclasses.asdict(history) for key, history in evidence.witness.pods.copy().items()},
        "remains": evidence.remains,
    }.items():
        (folder / f"{title}.json").write_text(json.dumps(content, default=sorted))


def main() -> int:
    options = arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    faults = [fault for fault in options.faults if fault != "none"]
    binary = options.binary or build()
    folder, began, passed = Path(tempfile.mkdtemp(prefix="sparkwarden-chaos.")), time.monotonic(), False
    try:
        # The API server's own cache would answer a watch from before a compaction.
        with open_site(folder, binary, options.seed, "application" in options.kinds, "compact" not in faults) as site:
            soak = Soak(site, options.seed, options.kinds, not options.no_queue)
            if options.plant:
                soak.prepare_plants(options.applications)
            soak.run(options.applications, faults)
            if options.plant:
                soak.plant()
            evidence = soak.settle()
            keep_evidence(folder, evidence)
            describe(soak, evidence)
            passed = judge(soak, evidence, check(evidence), options.plant)
    finally:
        if passed:
            shutil.rmtree(folder)
        else:
            say(f"The logs and the evidence are kept in {folder}")
    print(f"\n{'Passed' if passed else 'FAILED'} with seed {options.seed}, in {time.monotonic() - began:.0f} s")
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except (OSError, Refused, Stalled, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
