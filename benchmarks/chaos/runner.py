"""Carries out one chaos run, from an empty database to the result of the checks."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from threading import Event

from benchmarks.chaos import workload
from benchmarks.chaos.checks import CHECKS
from benchmarks.chaos.client_log import ClientLog
from benchmarks.chaos.cluster import SIZE, Cluster
from benchmarks.chaos.databases import ReplicatedPostgres, Sqlite
from benchmarks.chaos.observations import Observations
from benchmarks.chaos.operators import Operator
from benchmarks.chaos.producer import OWN_TABLE, Producer
from stoker import Stoker, StorageError
from stoker.admin import Admin
from stoker.values.states import UNFINISHED
from tests.support.project import Project

#: Stop waiting for unfinished jobs when the counts have not changed for this many seconds.
_STUCK_AFTER = 90
_SHORT_LIVED = " ".join(f"task:{name}" for name in workload.short_lived.names)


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
        db = ReplicatedPostgres(stack, rng) if database == "postgres" else Sqlite(directory)
        workload.app.override(database_url=db.client_url)
        stack.callback(workload.app.close)
        cluster = Cluster(Project(directory, db.client_url), db.server_urls, rng)
        stack.callback(cluster.kill_all)
        kinds: dict[str, Callable[[], None]] = {
            "worker killed": cluster.kill_worker,
            "preloader killed": cluster.kill_preloader,
            "server killed": cluster.kill_server,
            "server frozen": cluster.freeze_server,
            "server terminated": cluster.terminate_server,
            **Operator(client_log, rng).faults,
            **db.faults,
        }
        plan = list(islice(_shuffled_rounds(list(only or kinds), seed), faults))

        cluster.wait_for_healthy(SIZE)
        with closing(db.connect()) as connection, connection:
            connection.execute(f"CREATE TABLE {OWN_TABLE} (number integer)")
        other_app = stack.enter_context(closing(Stoker(db.client_url)))
        producer = Producer(client_log, db, other_app, seed)
        thread = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(producer.stop)
        for number, kind in enumerate(plan, 1):
            cluster.wait_for_healthy(SIZE - 1)
            fault_is_made = Event()
            wave = thread.submit(producer.send_wave, jobs * number // faults, fault_is_made)
            time.sleep(rng.uniform(0.1, 0.8))
            kinds[kind]()
            fault_is_made.set()
            cluster.replace_ended()
            wave.result()
        db.settle()
        admin = stack.enter_context(closing(Stoker(db.direct_url))).admin
        _drain(admin, cluster, producer)
        violations = {"servers end only when told to": cluster.stop()}

        with closing(db.connect()) as connection:
            rows = {number for (number,) in connection.execute(f"SELECT number FROM {OWN_TABLE}")}
        servers = cluster.reserving_servers()
        observed = Observations.read(
            client_log, admin, directory, own_rows=rows, reserving_servers=servers
        )
        violations |= {check.__name__.replace("_", " "): list(check(observed)) for check in CHECKS}
        figures = _figures(observed) | {"seconds": round(time.monotonic() - started)}
    return Result(figures, Counter(sorted(plan, key=list(kinds).index)), violations)


def _shuffled_rounds(kinds: list[str], seed: int) -> Iterator[str]:
    """Yield every kind once before repeating any, so that even a short chaos run has them all."""
    rng = random.Random(seed)
    while True:
        yield from rng.sample(kinds, len(kinds))


def _drain(admin: Admin, cluster: Cluster, producer: Producer) -> None:
    """Wait until every job has finished, and retention has removed those that it should."""
    admin.pause_recurring("every second")
    counts, changed_at, has_restarted = None, time.monotonic(), False
    while (unchanged_for := time.monotonic() - changed_at) < _STUCK_AFTER:
        cluster.replace_ended()
        with suppress(StorageError):
            producer.follow_up()
        before, counts = counts, admin.counts()
        if counts != before:
            changed_at = time.monotonic()
        elif not any(counts[state] for state in UNFINISHED):
            if not admin.jobs("all", _SHORT_LIVED).items:
                return
            if unchanged_for > 2 * workload.RETENTION and not has_restarted:
                # A result that was stored late waits for a full pass, which a new server makes.
                cluster.terminate_server()
                has_restarted = True
        time.sleep(0.2)


def _figures(observed: Observations) -> dict[str, int]:
    log, jobs = observed.client_log, observed.jobs
    repeated = observed.repeated()
    unfailed = [each for each, runs in repeated.items() if len(runs) > 1 + jobs[each]["failures"]]
    histories = Counter(kind for job_id in unfailed for kind in observed.history(job_id))
    answers = Counter(call.answer for call in log.enqueues)
    in_doubt = [call for call in log.enqueues if call.answer == "in doubt"]
    expiring = [each for call in observed.calls_with("expires") for each in observed.made_by(call)]
    return {
        "jobs acknowledged": len(log.jobs),
        "enqueues refused": answers["refused"],
        "enqueues rolled back": answers["rolled back"],
        "enqueues in doubt": len(in_doubt),
        "of those, stored": sum(bool(observed.made_by(call)) for call in in_doubt),
        "runs in the ledger": len(observed.runs),
        "jobs that ran more than once": len(repeated),
        "of those, rescued from a lost server": histories["lost"],
        "of those, with a superseded run": histories["superseded"],
        "steps begun": sum(map(len, observed.effects.values())),
        "signals accepted": len(log.signals),
        "fan-outs": len(observed.children),
        "failure handlers": sum(job["task"] == workload.handler.name for job in jobs.values()),
        "debounced calls merged": sum(call.duplicate for call in observed.calls_with("debounce")),
        "jobs expired": sum(map(observed.has_expired, expiring)),
        "jobs removed by retention": len(log.jobs - jobs.keys()),
        "jobs restored": len(log.restored),
        "jobs moved": len(log.moves),
    }
