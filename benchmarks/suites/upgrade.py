"""Measures how long enqueues wait while `stoker migrate` upgrades a busy database of 0.1.0."""

import json
import statistics
import time
from contextlib import closing, redirect_stdout

import psycopg

from benchmarks.harness import sample_data
from benchmarks.harness.backends import DATABASES, scratch
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.runner import Runner, progress
from benchmarks.harness.timing import wait_until
from tests.support.previous_release import TODAY, Release, unpack_previous_release
from tests.support.project import Project

#: Each scenario's seconds for which two more producers keep each of their transactions open.
SCENARIOS = {"migrate": 0, "migrate-slow-transactions": 0.6}
_SERVERS = 2
_TASKS = f"""
import json

def work(number: int, customer: dict | None = None): ...

send, *_ = [app.task(work, name=name) for name in {sample_data.TASKS}]

def produce(start):
    # This imports the database's libraries, which is no wait for the migration.
    app.database
    mark("ready")
    hold(start)
    calls = []
    while not (HERE / "stop.open").exists():
        began = time.time()
        send.enqueue(0)
        calls.append((began, time.time()))
        time.sleep(0.005)
    print(json.dumps(calls))

def serve_requests(seconds):
    from sqlalchemy import create_engine
    engine = create_engine(app.settings.url.replace("postgresql:", "postgresql+psycopg:"))
    mark("ready")
    while True:
        with engine.begin() as request:
            send.using(session=request).enqueue(0)
            time.sleep(seconds)
"""
_NOTE = (
    f"{_SERVERS} servers of 0.1.0 drain the queues meanwhile. Each producer enqueues a job every "
    "5 ms. The producer with the new code first connects while the migration runs."
)


def run(runner: Runner) -> None:
    rows: list[list[Cell]] = []
    with scratch() as directory:
        old = unpack_previous_release(directory)
        for database in runner.databases:
            for name in runner.chosen(SCENARIOS):
                # On SQLite, a slow transaction holds up every enqueue, with or without an upgrade.
                if database == "postgres" or not SCENARIOS[name]:
                    with runner.reporting_failure(f"{name} on {database}"):
                        rows += _measure(runner, old, database, name)
    columns = ["Database", "Scenario", "Migration (s)", "Producer", "Enqueues"]
    title = f"Upgrading from 0.1.0 with {runner.sizes.backlog:,} jobs"
    runner.report.show(Table(title, [*columns, "p99 (ms)", "Longest (ms)"], rows, _NOTE))


def _measure(runner: Runner, old: Release, database: str, name: str) -> list[list[Cell]]:
    progress(f"{name} on {database}")
    with (
        runner.backends.fresh(database) as url,
        scratch() as directory,
        # A project prints its processes' output when it closes.
        redirect_stdout(None),
        closing(Project(directory, url)) as project,
    ):
        project.define(_TASKS)
        old.run(project, "app.database.prepare()")
        _fill(project, runner.sizes.backlog)
        seconds, waits = _migrate(project, old, SCENARIOS[name])
    rows: list[list[Cell]] = []
    for producer, each in waits.items():
        p99 = statistics.quantiles(each * 2, n=100, method="inclusive")[-1]
        rows.append([DATABASES[database], name, seconds, producer, len(each), p99, max(each)])
    longest = max(map(max, waits.values()))
    runner.record(f"{name} on {database}, longest enqueue (ms)", longest)
    if database == "postgres":
        runner.target(f"PostgreSQL, {name}: longest enqueue (ms)", longest, at_most=1000)
    return rows


def _fill(project: Project, count: int) -> None:
    """Stoker's own connections would upgrade the tables first."""
    statements = list(sample_data.shop_statements(count))
    if project.url.startswith("sqlite"):
        with project.sqlite() as database:
            database.executescript(";".join(statements))
        return
    with psycopg.connect(project.url, autocommit=True) as connection:
        for statement in [*statements, "VACUUM ANALYZE", "CHECKPOINT"]:
            connection.execute(statement)


def _migrate(project: Project, old: Release, slow: float) -> tuple[float, dict[str, list[float]]]:
    """Return the migration's seconds, and the milliseconds of each enqueue that overlapped it."""
    producers = {
        "0.1.0": old.spawn(project, "produce('load')"),
        "new": TODAY.spawn(project, "produce('migration')"),
    }
    others = [old.spawn(project, f"serve_requests({slow})") for _ in range(2 if slow else 0)]
    wait_until(lambda: len(project.marks("ready")) == len(producers) + len(others), "producers")
    for _ in range(_SERVERS):
        old.server(project, "--queues", ",".join(sample_data.QUEUES), "--workers", 1)
    project.release("load")
    time.sleep(1)
    began = time.time()
    migration = project.start("migrate", "--database", project.url)
    project.release("migration")
    if migration.popen.wait(600):
        raise RuntimeError(migration.output)
    ended = time.time()
    project.release("stop")
    waits = {}
    for name, process in producers.items():
        if process.popen.wait(60):
            raise RuntimeError(process.output)
        calls = json.loads(process.output.splitlines()[-1])
        waits[name] = [
            1000 * (end - start) for start, end in calls if end > began and start < ended
        ]
    return ended - began, waits
