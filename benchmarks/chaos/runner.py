"""One chaos run, from an empty database to its verdict."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from benchmarks.chaos import ledger, workload
from benchmarks.chaos.checks import CHECKS, Evidence
from benchmarks.chaos.clients import Operator, Producer, Receipts
from benchmarks.chaos.cluster import SIZE, Fleet
from stoker.values.states import UNFINISHED
from tests.support.postgres import Postgres
from tests.support.project import Project

#: The drain is given up once the counts have stood still for this long.
_STUCK_AFTER = 45


@dataclass(frozen=True)
class Verdict:
    figures: dict[str, int]
    faults: Counter[str]
    #: What each check found wrong.
    violations: dict[str, list[str]]

    @property
    def passed(self) -> bool:
        return not any(self.violations.values())


def run(database: str, jobs: int, faults: int, seed: int, directory: Path) -> Verdict:
    """The seed fixes the order of the faults and the mix of jobs, but not their timing."""
    started, chooser, receipts = time.monotonic(), random.Random(seed), Receipts()
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres(durable=True)) if database == "postgres" else None
        url = postgres.create_database() if postgres else f"sqlite:///{directory / 'jobs.db'}"
        workload.app.configure(workload.app.settings.changed(database_url=url))
        stack.callback(workload.app.close)
        fleet, operator = Fleet(Project(directory, url), chooser), Operator(receipts, chooser)
        stack.callback(fleet.kill_all)
        kinds: dict[str, Callable[[], None]] = {
            "worker killed": fleet.kill_worker,
            "server killed": fleet.kill_server,
            "server frozen": fleet.freeze_server,
            "server terminated": fleet.terminate_server,
            "requeue": operator.requeue,
            "delete": operator.delete,
        }
        if postgres:
            kinds["database restarted"] = lambda: _restart(postgres, chooser)
        plan = list(islice(_shuffled_rounds(list(kinds), seed), faults))

        fleet.wait_for_healthy(SIZE)
        producer = Producer(receipts, seed)
        thread = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(producer.give_up)
        for number, kind in enumerate(plan, 1):
            fleet.wait_for_healthy(SIZE - 1)
            wave = thread.submit(producer.send_wave, jobs * number // faults)
            time.sleep(chooser.uniform(0.1, 0.8))
            kinds[kind]()
            fleet.tend()
            wave.result()
        _drain(fleet)
        violations = {"servers end only when told to": fleet.stop()}

        seen = Evidence(receipts, ledger.read(directory))
        violations |= {check.__name__.replace("_", " "): list(check(seen)) for check in CHECKS}
        figures = _figures(seen) | {"seconds": round(time.monotonic() - started)}
    return Verdict(figures, Counter(plan), violations)


def _shuffled_rounds(kinds: list[str], seed: int) -> Iterator[str]:
    """In rounds, so that even a short run meets every kind."""
    chooser = random.Random(seed)
    while True:
        yield from chooser.sample(kinds, len(kinds))


def _restart(postgres: Postgres, chooser: random.Random) -> None:
    postgres.stop(chooser.choice(["immediate", "fast"]))
    time.sleep(chooser.choice([0, 0, 1, workload.SERVER_TIMEOUT + 1]))
    postgres.start()


def _drain(fleet: Fleet) -> None:
    admin = workload.app.admin
    admin.pause_recurring("every second")
    fleet.wait_for_healthy(SIZE)
    counts, changed_at = None, time.monotonic()
    while time.monotonic() - changed_at < _STUCK_AFTER:
        before, counts = counts, admin.counts()
        if counts != before:
            changed_at = time.monotonic()
        elif not any(counts[state] for state in UNFINISHED):
            return
        time.sleep(0.5)


def _figures(seen: Evidence) -> dict[str, int]:
    repeated = seen.repeated()
    histories = Counter(kind for job_id in repeated for kind in seen.history(job_id))
    return {
        "jobs acknowledged": len(seen.receipts.jobs),
        "runs in the ledger": sum(map(len, seen.executions.values())),
        "jobs that ran more than once": len(repeated),
        "of those, rescued from a lost server": histories["lost"],
        "of those, with a superseded run": histories["superseded"],
        **Counter(job["state"] for job in seen.jobs.values()),
    }
