"""A release with one more revision meets a database that is in use."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
from sqlalchemy import Column, Text, create_engine, text

from stoker.storage.migrations.steps import add_column
from tests.storage.migrations.upgraded import has_quick_steps, index_state, is_upgraded
from tests.support.machine import until
from tests.support.project import QUICK_RECOVERY

pytestmark = pytest.mark.slow

TASKS = """
@app.task
def echo(number: int):
    return number

def engine():
    from sqlalchemy import create_engine
    return create_engine(app.settings.url.replace("postgresql:", "postgresql+psycopg:"))
"""
IN_A_SESSION_THAT_HAS_WRITTEN = """
with engine().begin() as connection:
    connection.exec_driver_sql("CREATE TABLE orders (id integer)")
    connection.exec_driver_sql("INSERT INTO orders VALUES (1)")
    echo.using(session=connection).enqueue(1)
"""


def in_use(project, **settings):
    """Define the tasks, and give the database today's schema and some jobs."""
    tasks = project.define(TASKS, **settings)
    tasks.echo.enqueue_many([{"number": number} for number in range(100)])
    return tasks


def migrate(release, project, url=None):
    return release.start(project, "migrate", "--database", url or project.url)


def succeed(*processes):
    for process in processes:
        assert process.popen.wait(60) == 0, process.output


def ask(project, query):
    with psycopg.connect(project.url, autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else None


def set_default(project, setting, value):
    ask(project, f"ALTER DATABASE {project.url.rpartition('/')[2]} SET {setting} = '{value}'")


@contextmanager
def old_snapshot(project):
    """It locks no table of Stoker's, but a concurrent index build has to wait for it."""
    with psycopg.connect(project.url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute("SELECT 1")
        yield


def waiting_builds(project, for_seconds=0):
    return ask(
        project,
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database() "
        "AND starts_with(query, 'CREATE INDEX CONCURRENTLY') AND wait_event = 'virtualxid' "
        f"AND query_start < now() - interval '{for_seconds} s'",
    )


def test_an_empty_database_gets_every_revision_and_index_at_once(project, next_release):
    app = project.define(TASKS).app
    next_release.run(project, IN_A_SESSION_THAT_HAS_WRITTEN)
    assert is_upgraded(app)
    assert app.admin.counts()["enqueued"] == 1


def test_an_enqueue_in_a_session_applies_the_quick_steps_and_builds_no_index(project, next_release):
    app = in_use(project).app
    next_release.run(project, IN_A_SESSION_THAT_HAS_WRITTEN)
    assert has_quick_steps(app)
    assert index_state(app) == "missing"
    assert app.admin.counts()["enqueued"] == 101


def test_without_auto_migrate_an_enqueue_upgrades_nothing(local, next_release):
    app = in_use(local).app
    local.define(TASKS, auto_migrate=False)
    refused = next_release.spawn(local, "echo.enqueue(1)")
    refused.wait_for("or run: stoker migrate")
    assert not has_quick_steps(app)


def test_processes_may_race_to_upgrade_while_jobs_are_enqueued(project, next_release):
    tasks = in_use(project)
    start = "import stoker.storage.migrations.upgrade; mark('ready'); hold('go')\n"
    command = f"from stoker.cli import main; main(['migrate', '--database', {project.url!r}])"
    scripts = [command, command, "echo.enqueue(1)", "echo.enqueue(2)"]
    racers = [next_release.spawn(project, start + script) for script in scripts]
    until(lambda: len(project.marks("ready")) == len(racers))
    project.release("go")
    added = []

    def enqueue_while_they_run():
        added.extend(tasks.echo.enqueue(0) for _ in range(10))
        return all(racer.popen.poll() is not None for racer in racers)

    until(enqueue_while_they_run, 60)
    succeed(*racers)
    assert is_upgraded(tasks.app)
    assert tasks.app.admin.counts()["enqueued"] == 102 + len(added)


KILLED_AFTER_EACH_STATEMENT = """
import itertools
import stoker.storage.migrations.upgrade
from sqlalchemy import Engine, event
from stoker.storage.database import Database

def upgrade_until(last):
    statements = itertools.count(1)

    @event.listens_for(Engine, "after_cursor_execute")
    def die(connection, cursor, statement, *_):
        if not statement.lstrip().startswith(("SELECT", "PRAGMA", "SET", "SAVEPOINT", "RELEASE")):
            if next(statements) == last:
                os.kill(os.getpid(), signal.SIGKILL)

    database = Database(app.settings.url, migrate=True, patient=True)
    database.prepare()
    database.build_indexes()

engine()
for kills in itertools.count():
    if not (child := os.fork()):
        # Steps that are done send fewer statements, so each position is tried twice.
        upgrade_until(kills // 2 + 1)
        os._exit(0)
    if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        print(kills)
        sys.exit(code)
"""


def test_an_upgrade_that_is_killed_again_and_again_resumes(project, next_release):
    app = in_use(project).app
    assert int(next_release.run(project, KILLED_AFTER_EACH_STATEMENT)) >= 4
    assert is_upgraded(app)
    assert app.admin.counts()["enqueued"] == 100


@pytest.mark.parametrize("backend", ["carries on", "is ended"])
def test_an_index_build_that_is_killed_is_finished_by_the_next(remote, next_release, backend):
    app = in_use(remote).app
    with old_snapshot(remote):
        killed = migrate(next_release, remote)
        [(builder,)] = until(lambda: waiting_builds(remote))
        killed.kill()
        if backend == "is ended":
            ask(remote, f"SELECT pg_terminate_backend({builder}, 10000)")
        assert index_state(app) == "invalid"
        script = """
            from stoker.cli import main
            from stoker.storage import database
            database._UPGRADE_TIMEOUT = 0
            main(["migrate", "--database", app.settings.url])
        """
        resumed = next_release.spawn(remote, script)
        resumed.wait_for("Building the index" if backend == "is ended" else "is waiting")
    succeed(resumed)
    assert is_upgraded(app)
    assert ("Building the index" in resumed.output) == (backend == "is ended")


def test_an_upgrade_behind_a_long_transaction_lets_enqueues_pass(remote, next_release):
    tasks = in_use(remote)
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'stoker_jobs'::regclass"
    engine = create_engine(remote.url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as long:
        tasks.echo.using(session=long).enqueue(1)
        upgrading = migrate(next_release, remote)
        for _ in range(3):
            until(lambda: ask(remote, waiting))
            with engine.begin() as request:
                request.execute(text("SET LOCAL lock_timeout = '1s'"))
                tasks.echo.using(session=request).enqueue(2)
        assert not has_quick_steps(tasks.app)
    engine.dispose()
    succeed(upgrading)
    assert is_upgraded(tasks.app)


def test_an_upgrade_gets_past_transactions_that_always_overlap(remote, next_release):
    tasks = in_use(remote)
    engine = create_engine(remote.url.replace("postgresql:", "postgresql+psycopg:"))
    upgraded = threading.Event()

    def serve_requests(offset):
        time.sleep(offset)
        while not upgraded.is_set():
            with engine.begin() as request:
                request.execute(text("SET LOCAL lock_timeout = '1s'"))
                tasks.echo.using(session=request).enqueue(1)
                time.sleep(0.8)

    with ThreadPoolExecutor() as pool:
        traffic = [pool.submit(serve_requests, offset) for offset in (0, 0.2, 0.4, 0.6)]
        try:
            succeed(migrate(next_release, remote))
        finally:
            upgraded.set()
    engine.dispose()
    assert [each.exception() for each in traffic] == [None] * 4
    assert is_upgraded(tasks.app)


def test_an_async_session_keeps_its_loop_turning_while_an_upgrade_waits(remote, next_release):
    app = in_use(remote).app
    script = """
        from sqlalchemy.ext.asyncio import create_async_engine

        async def request():
            async with create_async_engine(engine().url).begin() as connection:
                await echo.using(session=connection).enqueue_async(1)

        async def main():
            enqueuing = asyncio.create_task(request())
            await asyncio.to_thread(hold, "waiting")
            print("The loop turns.")
            await enqueuing

        from stoker.storage import database
        database._UPGRADE_TIMEOUT = 600
        asyncio.run(main())
    """
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'stoker_jobs'::regclass"
    with psycopg.connect(remote.url) as long:
        long.execute("SELECT count(*) FROM stoker_jobs")
        web_app = next_release.spawn(remote, script)
        until(lambda: ask(remote, waiting))
        remote.release("waiting")
        web_app.wait_for("The loop turns.")
    succeed(web_app)
    assert app.admin.counts()["enqueued"] == 101


def test_a_new_table_joins_the_others_whatever_comes_first_in_the_path(remote, next_release):
    in_use(remote)
    ask(remote, "CREATE SCHEMA shop")
    set_default(remote, "search_path", "shop', 'public")
    succeed(migrate(next_release, remote))
    schemas = "SELECT DISTINCT schemaname FROM pg_tables WHERE starts_with(tablename, 'stoker_')"
    assert ask(remote, schemas) == [("public",)]


@pytest.mark.parametrize("option", ["index", "unique"])
def test_a_new_column_cannot_bring_an_index_that_would_block_writes(option):
    with pytest.raises(ValueError, match="would lock stoker_jobs"):
        add_column("stoker_jobs", Column("tenant", Text, **{option: True}))


def test_an_enqueue_gives_up_on_an_upgrade_that_its_own_transaction_blocks(remote, next_release):
    app = in_use(remote).app
    script = """
        from stoker import StorageError
        from stoker.storage import database
        database._UPGRADE_TIMEOUT = 0
        with engine().begin() as connection:
            connection.exec_driver_sql("SELECT count(*) FROM stoker_jobs")
            try:
                echo.using(session=connection).enqueue(1)
            except StorageError as error:
                print(error)
            connection.exec_driver_sql("SELECT 'The transaction is still usable.'")
        echo.enqueue(2).state
    """
    assert "needs an upgrade, but an open transaction" in next_release.run(remote, script)
    assert has_quick_steps(app)
    assert app.admin.counts()["enqueued"] == 101


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pgbouncer"])
def test_a_server_works_while_it_builds_an_index(remote, next_release, pooled, request):
    tasks = in_use(remote, **QUICK_RECOVERY)
    url = request.getfixturevalue("pooled_url") if pooled else remote.url
    with old_snapshot(remote):
        set_default(remote, "idle_in_transaction_session_timeout", "1s")
        if not pooled:
            set_default(remote, "statement_timeout", "2s")
        server = next_release.server(remote, "--database", url, "--workers", 1)
        # This is longer than each timeout, the server's own included.
        until(lambda: waiting_builds(remote, for_seconds=2.5))
        assert tasks.echo.enqueue(5).wait(30) == 5
        assert [each.status for each in tasks.app.admin.servers()] == ["alive"]
    until(lambda: is_upgraded(tasks.app))
    assert server.output.count("Building the index") == 1
    assert "ERROR" not in server.output


def test_a_timeout_that_a_pooler_keeps_in_force_is_explained(remote, next_release, pooled_url):
    app = in_use(remote).app
    with old_snapshot(remote):
        set_default(remote, "statement_timeout", "1s")
        migrate(next_release, remote, pooled_url).wait_for("with a direct URL")
    assert has_quick_steps(app)


def test_a_server_on_sqlite_has_built_the_indexes_when_it_is_ready(local, next_release):
    app = in_use(local).app
    output = next_release.server(local, "--workers", 1).output
    assert is_upgraded(app)
    assert "ERROR" not in output
