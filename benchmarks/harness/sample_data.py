"""Inserts sample jobs with SQL, because running a million jobs for each scenario takes too long."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import psycopg
from sqlalchemy import text

from benchmarks.harness.deployment import Deployment
from stoker.admin.jobs.parts import update_parts
from stoker.storage.maintenance import rollups
from stoker.values.histogram import Histogram
from stoker.values.run_stats import RunStats

#: An SQL expression for each column. It may use the row's number `n` and its creation time `at`.
Shape = Mapping[str, str]

DAY = 86_400
TASKS = ("send_email", "build_report", "charge")
QUEUES = ("default", "mail", "reports")
_WEEK = 6.5 * DAY
_PER_STATEMENT = 250_000
_JOBS_PER_BATCH = 1_000


def _one_of(values: Sequence[str], by: str) -> str:
    choices = " ".join(f"WHEN {at} THEN '{value}'" for at, value in enumerate(values))
    return f"CASE {by} % {len(values)} {choices} END"


WAITING = {
    "state": "'enqueued'",
    "queue": "'default'",
    "task": "'unmarked'",
    "args": """'{"number":' || n || '}'""",
    "created_at": "at",
    "due_at": "at",
    "listed_at": "at",
    "run": "0",
    "failures": "0",
}
_RAN = {"run": "1", "server_id": "1", "started_at": "at + 0.01"}
_ENDED = {"finished_at": "at + 0.05", "listed_at": "at + 0.05"}
SUCCEEDED = WAITING | _RAN | _ENDED | {"state": "'succeeded'"}

_ERRORS = ("ConnectionError", "TimeoutError", "KeyError", "ValueError", "PermissionError")
_FRAME = '  File "/srv/shop/orders.py", line 52, in charge\n    gateway.charge(order)\n'
_WITH_ERROR = {
    "failures": "1",
    "cause": f"{_one_of(_ERRORS, 'n / 10')} || ' at shop/orders.py line 52'",
    "error_type": _one_of(_ERRORS, "n / 10"),
    "error_message": "'The gateway refused order ' || n || '.'",
    "error_traceback": f"'Traceback (most recent call last):\n{_FRAME * 3}'",
}
_LATER = {"state": "'scheduled'", "due_at": f"at + {9 * DAY}", "listed_at": f"at + {9 * DAY}"}
_VARIED = {
    "task": _one_of(TASKS, "n"),
    "queue": _one_of(QUEUES, "n"),
    "args": """'{"number":' || n || ',"customer":{"id":' || n || ',"email":"c' || n || """
    """'@example.com"}}'""",
}


def jobs(deployment: Deployment, count: int, *shapes: Shape, age: float = DAY) -> None:
    """Insert jobs that cycle through the shapes and were created over the last `age` seconds."""
    _insert(deployment, "stoker_jobs", count, _cycle(shapes), age)
    _vacuum(deployment)


def shop(deployment: Deployment, count: int) -> None:
    """Insert a week of a busy app's jobs, batches, audit log and run stats.

    Of every ten jobs, four have succeeded. The other six are failed, enqueued, scheduled, waiting
    to retry, awaiting a parent and deleted. None is processing. The suites rely on these ids: job
    10 has succeeded, job 4 has failed, job 5 is enqueued, and job 8 awaits job 6.
    """
    _add_week_of_stats(deployment)
    _run(deployment, shop_statements(count, listed="1"))
    listed = {"audit_id": "n", "skipped": "false", "job_id": "n"}
    _insert(deployment, "stoker_audit_jobs", _audit_entries(count), listed, _WEEK)
    _vacuum(deployment)
    _split_failures(deployment)


def shop_statements(count: int, **audit_columns: str) -> Iterator[str]:
    """Yield the SQL for the part of `shop` that the tables of release 0.1.0 can hold."""
    batches = max(count // (10 * _JOBS_PER_BATCH), 1)
    shapes = [
        *[SUCCEEDED] * 3,
        SUCCEEDED | {"batch_id": f"1 + (n - 1) / {10 * _JOBS_PER_BATCH} % {batches}"},
        SUCCEEDED | _WITH_ERROR | {"state": "'failed'"},
        WAITING,
        WAITING | _LATER,
        WAITING | _RAN | _WITH_ERROR | _LATER,
        WAITING | {"state": "'awaiting'"},
        WAITING | _ENDED | {"state": "'deleted'"},
    ]
    batch = {"name": "'import ' || n", "size": str(min(count // 10, _JOBS_PER_BATCH))}
    ended = {"created_at": "at", "finished_at": "at + 1", "outcome": "'succeeded'"}
    yield from _inserts("stoker_batches", batches, batch | ended, _WEEK)
    link = {"child_id": "10 * n - 2", "parent_id": "10 * n - 4", "condition": "'succeeded'"}
    unmet = {"outcome": "'unfinished'", "stale": "false"}
    yield from _inserts("stoker_dependencies", count // 10, link | unmet, _WEEK)
    entry = {"at": "at", "actor": "'local'", "via": "'page'", "action": "'requeue'"}
    effect = {"target": "'job ' || n", "changed": "1", "skipped": "0"} | audit_columns
    yield from _inserts("stoker_audit", _audit_entries(count), entry | effect, _WEEK)
    yield from _inserts("stoker_jobs", count, _cycle([each | _VARIED for each in shapes]), _WEEK)


def open_batches(deployment: Deployment, count: int, queue: str) -> None:
    """Insert batches that each have one job waiting in the queue."""
    with deployment.app.database.read() as tx:
        last = tx.execute(text("SELECT coalesce(max(id), 0) FROM stoker_batches")).scalar()
    batch = {"name": "'import ' || n", "size": "1", "created_at": "at", "outcome": "'unfinished'"}
    _insert(deployment, "stoker_batches", count, batch, DAY)
    jobs(deployment, count, WAITING | {"queue": f"'{queue}'", "batch_id": f"{last} + n"})


def spent_rates(deployment: Deployment, task: str, count: int) -> None:
    """Record one start in the last minute for each limit key from 1 to `count`."""
    key = {"task": f"'{task}'", "limit_key": "CAST(n AS TEXT)", "kind": "'rate'"}
    use = {"expires_at": "at + 3600", "used": "1", "last_taken_at": "at"}
    _insert(deployment, "stoker_permits", count, key | use, 60)


def _audit_entries(job_count: int) -> int:
    return max(job_count // 100, 100)


def _cycle(shapes: Sequence[Shape]) -> Shape:
    columns = {}
    for name in dict.fromkeys(name for shape in shapes for name in shape):
        cases = (f"WHEN {at} THEN {shape.get(name, 'NULL')}" for at, shape in enumerate(shapes))
        columns[name] = f"CASE n % {len(shapes)} {' '.join(cases)} END"
    return columns


def _insert(deployment: Deployment, table: str, count: int, columns: Shape, age: float) -> None:
    _run(deployment, _inserts(table, count, columns, age))


def _run(deployment: Deployment, statements: Iterable[str]) -> None:
    for statement in statements:
        with deployment.app.database.write() as tx:
            tx.execute(text(statement))


def _inserts(table: str, count: int, columns: Shape, age: float) -> Iterator[str]:
    at = f"CAST({time.time() - age} + n * {age / count:.9f} AS DOUBLE PRECISION)"
    for first in range(1, count + 1, _PER_STATEMENT):
        yield f"""
            WITH RECURSIVE numbers (n) AS (
                SELECT {first} UNION ALL
                SELECT n + 1 FROM numbers WHERE n < {min(first + _PER_STATEMENT - 1, count)}
            )
            INSERT INTO {table} ({", ".join(columns)})
            SELECT {", ".join(columns.values())} FROM (SELECT n, {at} AS at FROM numbers) numbered
        """


def _add_week_of_stats(deployment: Deployment) -> None:
    times = Histogram.of(0.001 * 1.1**step for step in range(100))
    run_stats = RunStats(100, 95, 5, 120.0, 130.0, times, times)
    task_stats = dict.fromkeys(zip(QUEUES, TASKS, strict=True), run_stats)
    ages = {*range(0, 7 * DAY, 3600), *range(0, DAY, 900), *range(0, 3600, 60), *range(0, 600, 10)}
    with deployment.app.database.write() as tx:
        for age in ages:
            rollups.roll_up(tx.at(tx.now - age), task_stats)


def _split_failures(deployment: Deployment) -> None:
    """The trigger that notes a failure sees only updates, and these jobs were inserted."""
    noting = (
        "INSERT INTO stoker_failure_changes (job_id) SELECT id FROM stoker_jobs WHERE cause > ''"
    )
    database = deployment.app.database
    with database.write() as tx:
        tx.execute(text(noting))
    while database.write_with_retry(partial(update_parts, settings=deployment.app.settings)):
        pass
    _vacuum(deployment)


def _vacuum(deployment: Deployment) -> None:
    """Vacuum and checkpoint PostgreSQL, which would otherwise do so during a measurement."""
    if not (url := deployment.app.settings.url).startswith("sqlite"):
        with psycopg.connect(url.replace("+psycopg", ""), autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")
            connection.execute("CHECKPOINT")
