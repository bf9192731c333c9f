"""The contenders of the comparisons. A contender is one queue library with one setup."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from benchmarks.harness.backends import DATABASES
from benchmarks.libraries import real_app
from benchmarks.libraries.environments import environment_path


@dataclass(frozen=True, slots=True)
class Contender:
    #: The name starts with the library's name, as in "celery-tuned".
    name: str
    title: str
    backend: str
    #: What follows `python -m` to start a worker. {app} stands for the library's `with_` module.
    #: {number} is the process's number or, in the `workers` suite, how many jobs it runs at once.
    worker: str
    #: The fraction of `--jobs` that it gets, chosen so that all drains take about as long.
    share: float = 1
    #: How its workers differ from the library's default setup. It is empty for the default.
    variant: str = ""
    processes: int = 1
    env: Mapping[str, str] = field(default_factory=dict)
    #: Takes the place of `worker` when there is no delay, where fewer threads are faster.
    nearby_worker: str = ""
    #: The delay in ms that about halves its rate. It gets fewer jobs as the delay grows.
    halved_at: float = math.inf

    @property
    def library(self) -> str:
        return self.name.partition("-")[0]

    @property
    def has_bulk(self) -> bool:
        return self.library not in ("dramatiq", "huey", "dbos")

    @property
    def python(self) -> str:
        ours = self.library == "stoker"
        return sys.executable if ours else str(environment_path(self.library) / "bin" / "python")

    def command(self, number: int, *, nearby: bool = False) -> list[str]:
        app = f"benchmarks.libraries.with_{self.library}"
        worker = (nearby and self.nearby_worker) or self.worker
        return [self.python, "-m", *worker.format(app=app, number=number).split()]


_STOKER = "stoker server {app}:app"
_HUEY = "huey.bin.huey_consumer {app}.huey"
_CELERY = "celery --app {app} worker"
_ALONE = "--without-gossip --without-mingle --without-heartbeat"
_SOLO = f"--pool solo --hostname w{{number}} {_ALONE}"

_PROCRASTINATE = "procrastinate --log-level warning --app {app}.app worker --concurrency"


def _pair(name: str, title: str, worker: str, variant: str, share: float, **more: Any) -> Contender:
    """Make a contender with a worker process for each of two cores."""
    backend = "redis" if "Redis" in title else "postgres"
    return Contender(name, title, backend, worker, share, f"2 processes, {variant}", 2, **more)


_AWA = partial(_pair, "awa-tuned", "awa (PostgreSQL)")
_OBAN = partial(_pair, "oban-tuned", "Oban (PostgreSQL)")
_ARDIQ = partial(_pair, "ardiq-tuned", "ArdiQ (Redis)")
_DBOS = partial(_pair, "dbos-tuned", "DBOS (PostgreSQL)")

DBOS = Contender("dbos", "DBOS", "postgres", "{app}_steps")
#: The contenders of the `peers` suite.
CONTENDERS = [
    *(
        Contender(f"stoker-{db}-{kind}", f"Stoker ({title})", db, _STOKER, 1, variant, 1, env)
        for db, title in DATABASES.items()
        for kind, variant, env in (("plain", "", {}), ("async", "async", {"BENCHMARK_ASYNC": "1"}))
    ),
    Contender("pgqueuer-default", "PgQueuer (PostgreSQL)", "postgres", "{app}", share=0.25),
    Contender(
        "pgqueuer-tuned",
        "PgQueuer (PostgreSQL)",
        "postgres",
        "{app} 100",
        variant="batch 100, 2 processes",
        share=0.6,
        processes=2,
    ),
    Contender("dramatiq-default", "Dramatiq (Redis)", "redis", "dramatiq {app}", share=0.12),
    Contender(
        "dramatiq-tuned",
        "Dramatiq (Redis)",
        "redis",
        "dramatiq {app} --processes 2 --threads 1",
        share=0.25,
        variant="2 processes x 1 thread, prefetch 1000",
        env={"dramatiq_queue_prefetch": "1000"},
    ),
    Contender("huey-default", "Huey (SQLite)", "sqlite", _HUEY, share=0.15),
    Contender("huey-tuned", "Huey (SQLite)", "sqlite", f"{_HUEY} -q", 0.2, "1 thread, no log"),
    Contender("celery-default", "Celery (Redis)", "redis", _CELERY, share=0.05),
    Contender(
        "celery-tuned",
        "Celery (Redis)",
        "redis",
        f"{_CELERY} {_SOLO}",
        share=0.08,
        variant="2 solo workers",
        processes=2,
    ),
    Contender(
        "procrastinate-default",
        "Procrastinate (PostgreSQL)",
        "postgres",
        "procrastinate --app {app}.app worker",
        share=0.02,
    ),
    Contender(
        "procrastinate-tuned",
        "Procrastinate (PostgreSQL)",
        "postgres",
        f"{_PROCRASTINATE} 10",
        share=0.03,
        variant="concurrency 10, no log",
    ),
    _AWA("{app} 4000 4 1000 30 50", "4 claimers, batch 1000", 0.25),
    _OBAN("{app} 500", "limit 500", 0.12),
    _DBOS("{app} 50 0.01 10", "50 threads, polls every 10 ms", 0.03),
    _ARDIQ("{app} 500", "concurrency 500", 0.4),
]

_PGQUEUER = partial(_pair, title="PgQueuer (PostgreSQL)")
_ON_HUEY = partial(_pair, "huey-tuned", "Huey (Redis)")
_DRAMATIQ_THREADS = "dramatiq {app} --processes 2 --threads"
_DISTANT_DRAMATIQ = Contender(
    "dramatiq-tuned",
    "Dramatiq (Redis)",
    "redis",
    f"{_DRAMATIQ_THREADS} 100",
    share=0.15,
    variant="2 processes, 100 threads (1 at 0 ms), prefetch 1000",
    env={"dramatiq_queue_prefetch": "1000"},
    nearby_worker=f"{_DRAMATIQ_THREADS} 1",
)
# A worker of these two fetches one job at a time, so only more processes help from afar.
_DISTANT_CELERY = Contender(
    "celery-tuned",
    "Celery (Redis)",
    "redis",
    f"{_CELERY} --pool threads -c 25 --prefetch-multiplier 16 --hostname w{{number}} {_ALONE}",
    share=0.07,
    variant="8 processes, 25 threads (solo at 0 ms)",
    processes=8,
    nearby_worker=f"{_CELERY} {_SOLO}",
    halved_at=4,
)
_DISTANT_PROCRASTINATE = Contender(
    "procrastinate-tuned",
    "Procrastinate (PostgreSQL)",
    "postgres",
    f"{_PROCRASTINATE} 25",
    share=0.06,
    variant="8 processes, concurrency 25",
    processes=8,
    env={"BENCHMARK_POOL": "8"},
    halved_at=2,
)
_STOKER_ON_POSTGRES = [each for each in CONTENDERS if each.name.startswith("stoker-postgres")]

#: The contenders of the `production` suite. Of 25,000 jobs, each share takes about 2 s.
ACROSS_A_NETWORK = [
    *_STOKER_ON_POSTGRES,
    _PGQUEUER("pgqueuer-large", worker="{app} 3000 4", variant="batch 3000, pools of 4", share=1),
    _AWA("{app} 4000 4 1000 30 50", "4 claimers, batch 1000, pools of 30", 0.4, halved_at=25),
    _OBAN("{app} 20", "32 queues", 0.3, env={"BENCHMARK_QUEUES": "32"}, halved_at=20),
    _DBOS("{app} 200 0.01 80", "200 threads, pools of 80", 0.07, halved_at=15),
    _DISTANT_PROCRASTINATE,
    _ARDIQ("{app} 2000", "concurrency 2000", 0.8),
    _DISTANT_DRAMATIQ,
    _ON_HUEY(
        f"{_HUEY} -q -w 100", "100 threads (16 at 0 ms)", 0.15, nearby_worker=f"{_HUEY} -q -w 16"
    ),
    _DISTANT_CELERY,
]
PGQUEUER_TUNED = _PGQUEUER(
    "pgqueuer-tuned", worker="{app} 100", variant="batch 100", share=1, halved_at=5
)


def _calling(contender: Contender, job: str = "call_async", **changes: Any) -> Contender:
    env = {**contender.env, real_app.JOB: job, real_app.SLEEP: "0"}
    return replace(contender, env=env, nearby_worker="", **changes)


#: Each of these runs 200 jobs at once, which wait for an HTTP service.
WITH_CALLS = [
    _calling(_STOKER_ON_POSTGRES[1], worker=f"{_STOKER} --async-jobs 200", share=0.16),
    _calling(_PGQUEUER("pgqueuer-tuned", worker="{app} 10 4 100", variant="batch 10", share=0.16)),
    _calling(_AWA("{app} 100 4 100 30 50", "4 claimers", 0.16)),
    _calling(_OBAN("{app} 5", "20 queues", 0.16, env={"BENCHMARK_QUEUES": "20"})),
    _calling(_DBOS("{app} 100 0.01 50", "100 threads", 0.06), "call"),
    _calling(_DISTANT_PROCRASTINATE, share=0.08),
    _calling(_ARDIQ("{app} 100", "concurrency 100", 0.16)),
    _calling(_DISTANT_DRAMATIQ, "call", variant="2 processes, 100 threads, prefetch 1000"),
    _calling(_ON_HUEY(f"{_HUEY} -q -w 100", "100 threads", 0.15), "call"),
    _calling(_DISTANT_CELERY, "call", variant="8 processes, 25 threads", share=0.1),
]

_ON_DRAMATIQ = partial(
    Contender,
    title="Dramatiq (Redis)",
    backend="redis",
    worker="dramatiq {app} --processes 1 --threads {number}",
)
_ON_CELERY = partial(Contender, title="Celery (Redis)", backend="redis")
_PREFORK = f"{_CELERY} --concurrency {{number}} {_ALONE}"
_THREAD_POOL = f"{_PREFORK} --pool threads"

#: The contenders of the `workers` suite.
WITH_THREADS = [
    *(
        Contender(
            f"stoker-{db}-threaded",
            f"Stoker ({title})",
            db,
            f"{_STOKER} --threads {{number}}",
            variant="threaded",
            env={"BENCHMARK_THREADED": "1"},
        )
        for db, title in DATABASES.items()
    ),
    _ON_DRAMATIQ("dramatiq-threads", variant="1 process"),
    _ON_DRAMATIQ(
        "dramatiq-threads-tuned",
        variant="1 process, prefetch 1000",
        env={"dramatiq_queue_prefetch": "1000"},
    ),
    _ON_CELERY("celery-threads", worker=_THREAD_POOL, variant="thread pool"),
    _ON_CELERY(
        "celery-threads-tuned",
        worker=f"{_THREAD_POOL} --prefetch-multiplier 16",
        variant="thread pool, prefetch multiplier 16",
    ),
]
WITH_PROCESSES = [
    *(
        Contender(
            f"stoker-{db}-{kind}",
            f"Stoker ({title})",
            db,
            f"{_STOKER} --workers {{number}} {flag}",
            variant=kind,
        )
        for db, title in DATABASES.items()
        for kind, flag in (("fresh", ""), ("preload", "--preload"))
    ),
    _ON_CELERY("celery-prefork", worker=_PREFORK, variant="prefork"),
]
#: Without the freeze, a full garbage collection in a child copies most of its parent's memory.
CELERY_FROZEN = _ON_CELERY(
    "celery-prefork-tuned",
    worker=_PREFORK,
    variant="prefork, gc.freeze()",
    env={"BENCHMARK_FREEZE": "1"},
)
ALL = [*CONTENDERS, *ACROSS_A_NETWORK, *WITH_CALLS, *WITH_THREADS, *WITH_PROCESSES, CELERY_FROZEN]
