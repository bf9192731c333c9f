"""Carries out one chaos run, from an empty database to the result of the checks."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from benchmarks.chaos import workload
from benchmarks.chaos.checks import CHECKS, Observations
from benchmarks.chaos.clients import ClientLog, Operator, Producer
from benchmarks.chaos.cluster import SIZE, Cluster
from stoker.values.states import UNFINISHED
from tests.support.postgres import Postgres
from tests.support.project import Project

#: Stop waiting for unfinished jobs when the counts have not changed for this many seconds.
_STUCK_AFTER = 45


@dataclass(frozen=True)
class Result:
    figures: dict[str, int]
    faults: Counter[str]
    #: What each check found wrong.
    violations: dict[str, list[str]]

    @property
    def passed(self) -> bool:
        return not any(self.violations.values())


def run_chaos(
    database: str, jobs: int, faults: int, seed: int, directory: Path, only: Sequence[str] = ()
) -> Result:
    """The seed fixes the order of the faults and the mix of jobs, but not their timing."""
    started, rng, client_log = time.monotonic(), random.Random(seed), ClientLog()
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres(durable=True)) if database == "postgres" else None
        url = postgres.create_database() if postgres else f"sqlite:///{directory / 'jobs.db'}"
        workload.app.override(database_url=url)
        stack.callback(workload.app.close)
        cluster, operator = Cluster(Project(directory, url), rng), Operator(client_log, rng)
        stack.callback(cluster.kill_all)
        kinds: dict[str, Callable[[], None]] = {
            "worker killed": cluster.kill_worker,
            "preloader killed": cluster.kill_preloader,
            "server killed": cluster.kill_server,
            "server frozen": cluster.freeze_server,
            "server terminated": cluster.terminate_server,
            "requeue": operator.requeue,
            "delete": operator.delete,
        }
        if postgres:
            kinds["database restarted"] = lambda: _restart(postgres, rng)
        plan = list(islice(_shuffled_rounds(list(only or kinds), seed), faults))

        cluster.wait_for_healthy(SIZE)
        producer = Producer(client_log, seed)
        thread = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(producer.stop)
        for number, kind in enumerate(plan, 1):
            cluster.wait_for_healthy(SIZE - 1)
            wave = thread.submit(producer.send_wave, jobs * number // faults)
            time.sleep(rng.uniform(0.1, 0.8))
            kinds[kind]()
            cluster.replace_ended()
            wave.result()
        _drain(cluster, producer)
        violations = {"servers end only when told to": cluster.stop()}

        observed = Observations(client_log, cluster.reserving_servers(), directory)
        violations |= {check.__name__.replace("_", " "): list(check(observed)) for check in CHECKS}
        figures = _figures(observed) | {"seconds": round(time.monotonic() - started)}
    return Result(figures, Counter(plan), violations)


def _shuffled_rounds(kinds: list[str], seed: int) -> Iterator[str]:
    """Yield every kind once before repeating any, so that even a short chaos run has them all."""
    rng = random.Random(seed)
    while True:
        yield from rng.sample(kinds, len(kinds))


def _restart(postgres: Postgres, rng: random.Random) -> None:
    postgres.stop(rng.choice(["immediate", "fast"]))
    time.sleep(rng.choice([0, 0, 1, workload.SERVER_TIMEOUT + 1]))
    postgres.start()


def _drain(cluster: Cluster, producer: Producer) -> None:
    admin = workload.app.admin
    admin.pause_recurring("every second")
    cluster.wait_for_healthy(SIZE)
    counts, changed_at = None, time.monotonic()
    while time.monotonic() - changed_at < _STUCK_AFTER:
        producer.send_late_signals()
        before, counts = counts, admin.counts()
        if counts != before:
            changed_at = time.monotonic()
        elif not any(counts[state] for state in UNFINISHED):
            return
        time.sleep(0.2)


def _figures(observed: Observations) -> dict[str, int]:
    repeated = observed.repeated()
    histories = Counter(kind for job_id in repeated for kind in observed.history(job_id))
    approvals = [
        each[0].value for (_, name), each in observed.answers.items() if name == "approval"
    ]
    return {
        "jobs acknowledged": len(observed.client_log.jobs),
        "runs in the ledger": sum(map(len, observed.runs_by_job.values())),
        "jobs that ran more than once": len(repeated),
        "of those, rescued from a lost server": histories["lost"],
        "of those, with a superseded run": histories["superseded"],
        "steps begun": sum(map(len, observed.effects.values())),
        "values given to runs": sum(map(len, observed.answers.values())),
        "signals accepted": len(observed.client_log.signals),
        "waits that timed out": approvals.count(workload.TIMED_OUT),
        "fan-outs": len(observed.children),
        "failure handlers": sum(j["task"] == workload.handler.name for j in observed.jobs.values()),
        **Counter(job["state"] for job in observed.jobs.values()),
    }
