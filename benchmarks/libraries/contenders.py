"""The contenders of the comparisons. A contender is one queue library with one setup."""

import re
import subprocess
import sys
import venv
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import distributions, version
from pathlib import Path

from benchmarks.harness.backends import DATABASES
from benchmarks.harness.processes import LOCAL

#: The `workers` suite compares memory, so every library gets the same versions of these.
_REAL_APP = [f"{name}=={version(name)}" for name in ("django", "numpy", "pandas")]
REQUIREMENTS = {
    "pgqueuer": ["pgqueuer[asyncpg]~=1.6", "uvloop", "pydantic~=2.14"],
    "awa": ["awa-pg~=0.6.9", "uvloop", "pydantic~=2.14"],
    "dramatiq": ["dramatiq[redis]~=2.2", *_REAL_APP],
    "huey": ["huey~=3.6"],
    "celery": ["celery[redis]~=5.7", *_REAL_APP],
    "procrastinate": ["procrastinate~=3.10", "psycopg[binary]"],
    "dbos": ["dbos~=3.9"],
}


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

    @property
    def library(self) -> str:
        return self.name.partition("-")[0]

    @property
    def has_bulk(self) -> bool:
        return self.library not in ("dramatiq", "huey")

    @property
    def python(self) -> str:
        ours = self.library == "stoker"
        return sys.executable if ours else str(_environment_path(self.library) / "bin" / "python")

    def command(self, number: int) -> list[str]:
        app = f"benchmarks.libraries.with_{self.library}"
        return [self.python, "-m", *self.worker.format(app=app, number=number).split()]


_STOKER = "stoker server {app}:app"
_HUEY = "huey.bin.huey_consumer {app}.huey"
_CELERY = "celery --app {app} worker"
_ALONE = "--without-gossip --without-mingle --without-heartbeat"
_SOLO = f"--pool solo --hostname w{{number}} {_ALONE}"

DBOS = Contender("dbos", "DBOS", "postgres", "{app}")
CONTENDERS = [
    *(
        Contender(f"stoker-{db}-{kind}", f"Stoker ({title})", db, _STOKER, 1, variant, 1, env)
        for db, title in DATABASES.items()
        for kind, variant, env in (("plain", "", {}), ("async", "async", {"BENCHMARK_ASYNC": "1"}))
    ),
    Contender("pgqueuer-default", "PgQueuer (PostgreSQL)", "postgres", "{app}", share=0.5),
    Contender(
        "pgqueuer-tuned",
        "PgQueuer (PostgreSQL)",
        "postgres",
        "{app} 100",
        variant="batch 100, 2 processes",
        processes=2,
    ),
    Contender("dramatiq-default", "Dramatiq (Redis)", "redis", "dramatiq {app}", share=0.2),
    Contender(
        "dramatiq-tuned",
        "Dramatiq (Redis)",
        "redis",
        "dramatiq {app} --processes 2 --threads 1",
        share=0.3,
        variant="2 processes x 1 thread, prefetch 1000",
        env={"dramatiq_queue_prefetch": "1000"},
    ),
    Contender("huey-default", "Huey (SQLite)", "sqlite", _HUEY, share=0.2),
    Contender("huey-tuned", "Huey (SQLite)", "sqlite", f"{_HUEY} -q", 0.2, "1 thread, no log"),
    Contender("celery-default", "Celery (Redis)", "redis", _CELERY, share=0.06),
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
        "procrastinate --log-level warning --app {app}.app worker --concurrency 10",
        share=0.03,
        variant="concurrency 10, no log",
    ),
]

_PGQUEUER = partial(Contender, title="PgQueuer (PostgreSQL)", backend="postgres")
_AWA = partial(Contender, title="awa (PostgreSQL)", backend="postgres")

#: The contenders of the `production` suite.
ACROSS_A_NETWORK = [
    *(each for each in CONTENDERS if each.name.startswith(("stoker-postgres", "pgqueuer-tuned"))),
    _PGQUEUER(
        "pgqueuer-large",
        worker="{app} 3000 4",
        variant="batch 3000, 2 processes, pools of 4",
        processes=2,
    ),
    _AWA(
        "awa-tuned",
        worker="{app} 4000 4 1000 30",
        share=0.4,
        variant="2 processes of 4000 jobs, 4 claimers, batch 1000, pools of 30",
        processes=2,
    ),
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
ALL = [*CONTENDERS, *ACROSS_A_NETWORK, *WITH_THREADS, *WITH_PROCESSES, CELERY_FROZEN]


def install(library: str) -> str:
    """Install the library in its own virtual environment if needed, and return its version."""
    home, wanted = _environment_path(library), REQUIREMENTS[library]
    marker = home / "installed"
    if not marker.exists() or marker.read_text() != " ".join(wanted):
        venv.create(home, clear=True, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", str(home / "bin" / "python")]
        subprocess.run([*pip, "install", "--quiet", *wanted], check=True, stdout=sys.stderr)
        marker.write_text(" ".join(wanted))
    packages = [str(path) for path in home.glob("lib/*/site-packages")]
    name = re.split(r"[\[~]", wanted[0])[0]
    return next(iter(distributions(name=name, path=packages))).version


def _environment_path(library: str) -> Path:
    return LOCAL / "envs" / library
