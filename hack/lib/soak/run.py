"""One soak: starts the applications and the faults, waits for the cluster to settle, and gathers the evidence."""

from __future__ import annotations

import random
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Callable

from .api import Json, Stalled, name, until
from .check import LEAK, STUCK, Evidence, check_remains
from .check_queue import PARKED
from .connect import Operator
from .faults import FAULTS, Faults, schedule
from .ledger import App, Queue, Schedule
from .plants import PLANTS, Plant, bloat, crash
from .queue_plants import QUEUE_PLANTS
from .queued import QueuedPlayer
from .schedules import SCHEDULE_PLANTS, SCHEDULES, Timekeeper
from .site import TENANT_PREFIX, Site
from .sizes import Size
from .workload import FATES, Player

APPLICATIONS_AT_ONCE = 32
FAULTS_AT_ONCE = 2
# Seconds between two starts, so that applications keep arriving during a fault.
SPACING = 0.5
# Memory up to this share of the applications is what later memory is held to.
EARLY = 0.7
# After a restart of the API server, the garbage collector can back off for a minute.
SETTLING = 150
# One application in so many runs under the queue.
QUEUED_EVERY = 3
# These wait behind `maxRunning: 0` until its policy is deleted, when the last application has been started.
SHUT_IN = (1, 2)
# The tight quota holds the largest job once, and about two of the usual ones.
TIGHT_QUOTA, ROOMY_QUOTA = Size(10_000, 15 * 1024), Size(100_000, 200 * 1024)


def usual_queue() -> Queue:
    return Queue(max_running=3, max_starting=2, cores=8)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Crew:
    """Runs so many jobs at a time. Unlike an executor's, its threads do not hold up an exit."""

    def __init__(self, size: int) -> None:
        self._slots = threading.Semaphore(size)
        self._threads: list[threading.Thread] = []
        self._unfinished: set[int] = set()

    def start(self, job: Callable[[], None]) -> None:
        def work(number: int) -> None:
            try:
                job()
                self._unfinished.remove(number)
            finally:
                self._slots.release()

        self._slots.acquire()
        self._unfinished.add(len(self._threads))
        self._threads.append(threading.Thread(target=work, args=[len(self._threads)], daemon=True))
        self._threads[-1].start()

    def finish(self) -> None:
        for thread in self._threads:
            thread.join()
        if self._unfinished:
            raise Stalled("a part of the soak itself failed; its traceback is above")


class Soak:
    def __init__(self, site: Site, seed: int, kinds: list[str], queues: bool) -> None:
        self.site, self.seed, self.kinds = site, seed, kinds
        self.queued = site.new_queue(usual_queue(), TIGHT_QUOTA) if queues else ""
        self._closed = site.new_queue(Queue(max_running=0, max_starting=2, cores=8), ROOMY_QUOTA) if queues else ""
        self._plants: list[Plant] = []
        self.injected: list[str] = []
        # The invariant that each planted application breaks.
        self.planted: dict[str, str] = {}
        self._players = Crew(APPLICATIONS_AT_ONCE)
        # What a schedule keeps is no leak, so this is not a tenant's namespace.
        self.scheduled = site.new_namespace("scheduled-") if "application" in kinds else ""
        self._timekeepers = Crew(len(SCHEDULES) + len(SCHEDULE_PLANTS))
        self._connected = site.new_namespace() if "application" in kinds else ""
        self._operators = Crew(1)
        self._early = True
        self._early_memory = 0.0
        self._late_memory = {replica.title: 0.0 for replica in site.replicas}

    def _enrol(self, kind: str, fate: str, namespace: str) -> App:
        self.site.ledger.apps.append(app := App(f"app{len(self.site.ledger.apps):04}", kind, fate, namespace))
        return app

    def _player(self, number: int, kind: str, fate: str, namespace: str) -> Player:
        queue = self._closed if number in SHUT_IN else "" if number % QUEUED_EVERY else self.queued
        return (QueuedPlayer if queue else Player)(self.site, self._enrol(kind, fate, queue or namespace), self.seed)

    def _keep_time(self, keeper: type[Timekeeper], record: Schedule, over: threading.Event) -> None:
        self.site.ledger.schedules.append(record)
        self._timekeepers.start(keeper(self.site, record, self.seed, over).play)

    def _weigh(self) -> None:
        for replica in self.site.replicas:
            if self._early:
                self._early_memory = max(self._early_memory, replica.memory())
            else:
                self._late_memory[replica.title] = max(self._late_memory[replica.title], replica.memory())

    def _inject(self, injector: Faults, fault: str, chance: random.Random) -> None:
        FAULTS[fault](injector, chance)
        self.injected.append(fault)

    def run(self, applications: int, faults: list[str]) -> None:
        site, chance = self.site, random.Random(self.seed)
        due, injector, saboteurs = schedule(faults, applications, chance), Faults(site), Crew(FAULTS_AT_ONCE)
        over = threading.Event()
        for policy, interval, kept in SCHEDULES if self.scheduled else []:
            self._keep_time(Timekeeper, Schedule(policy.lower(), self.scheduled, policy, interval, kept), over)
        if self._connected:
            self._operators.start(Operator(site, self._connected, self.seed, over).play)
        # Dealt from a shuffled deck, so that even a short run has every fate.
        deck: list[tuple[str, str]] = []
        for number in range(applications):
            while due and due[0][0] <= number:
                _, fault = due.pop(0)
                saboteurs.start(partial(self._inject, injector, fault, random.Random(chance.random())))
                say(f"{time.strftime('%H:%M:%S')} application {number}: {fault}")
            if not deck:
                deck = [(kind, fate) for kind in self.kinds for fate in FATES[kind]]
                chance.shuffle(deck)
            namespace = chance.choice([*site.namespaces, *site.namespaces, site.exposed])
            self._players.start(self._player(number, *deck.pop(), namespace).play)
            self._early = number <= applications * EARLY
            self._weigh()
            time.sleep(SPACING)
        self._early = False
        if self._closed:
            site.lift_queue(self._closed)
        saboteurs.finish()
        over.set()
        self._weigh()

    def prepare_plants(self, first_number: int) -> None:
        """Before the faults, after which the quota controller can take a minute to count a new quota."""
        site = self.site
        places: list[tuple[type[Plant], str]] = [(plant, site.namespaces[0]) for plant in PLANTS]
        if self.queued:
            places += [
                (it, site.new_queue(usual_queue(), TIGHT_QUOTA if it.has_quota else None)) for it in QUEUE_PLANTS
            ]
        for plant, namespace in places:
            if plant.kind != "application" or plant.kind in self.kinds:
                app = App(f"app{first_number + len(self._plants):04}", plant.kind, plant.fate, namespace, planted=True)
                self._plants.append(plant(site, app, self.seed))
                self._plants[-1].prepare()

    def plant(self) -> None:
        self.site.leader()
        for plant in self._plants:
            self.site.ledger.apps.append(plant.app)
            self.planted[plant.app.name] = plant.invariant
            self._players.start(plant.play)
        for number, keeper in enumerate(SCHEDULE_PLANTS if self.scheduled else []):
            record = Schedule(f"planted{number}", self.scheduled, "Forbid", interval=3, kept=0, planted=True)
            self.planted[record.name] = keeper.invariant
            self._keep_time(keeper, record, threading.Event())

    def settle(self) -> Evidence:
        site = self.site
        self._players.finish()
        self._timekeepers.finish()
        self._operators.finish()
        say(f"{time.strftime('%H:%M:%S')} waiting for the last clean-up")

        def is_clean() -> bool:
            # The plants are a burst that the early part of the run had nothing like.
            if not self.planted:
                self._weigh()
            left = check_remains(site.ledger, self._remains())
            lasting = (LEAK, STUCK, PARKED)
            return all(it.invariant not in lasting or self.planted.get(it.subject) in lasting for it in left)

        # What is left by then, the check reports.
        with suppress(Stalled):
            until("the cluster to settle", is_clean, SETTLING, pause=1)
        crashes = {replica.title: replica.crashes for replica in site.replicas}
        memory = (self._early_memory, dict(self._late_memory))

        # The schedules' last runs may still be on their way into the archive.
        def read_archive() -> tuple[list[Json], Json] | None:
            lines, report = site.archived(), site.report()
            return (lines, report) if len(site.archived()) == len(lines) else None

        seen = (site.ledger, site.witness, site.audit(), self._remains())
        return Evidence(*seen, *memory, crashes, len(self.injected), *until("a quiet archive", read_archive))

    def plant_in_replicas(self) -> dict[str, float]:
        """Makes both grow, and then one exit. Returns the most memory that each had."""
        bloat(self.site)
        time.sleep(1)
        self._weigh()
        crash(self.site)
        return self._late_memory

    def _remains(self) -> list[Json]:
        kinds = ["Pod", "ConfigMap", "Service", "PodDisruptionBudget", "SparkRun"]
        kinds += ["SparkApplication", "SparkConnect"] * ("application" in self.kinds)
        things = [thing for kind in kinds for thing in self.site.api.items(kind)]
        for thing in things:
            self.site.witness.saw(thing)
        tenants = [thing for thing in things if thing["metadata"]["namespace"].startswith(TENANT_PREFIX)]
        namespaces = [thing for thing in self.site.api.items("Namespace") if name(thing) in self.site.ledger.doomed]
        return [thing for thing in tenants if name(thing) != "kube-root-ca.crt"] + namespaces
