import os
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from stoker import Stoker, StorageError
from stoker.storage import migrations
from stoker.storage.database import Database
from stoker.storage.schema import admin, causes, queue


def test_the_migrations_produce_the_declared_schema(app):

    with app.database.read() as tx:
        context = MigrationContext.configure(
            tx.connection, opts={"version_table": migrations.VERSION_TABLE}
        )
        assert compare_metadata(context, causes.metadata) == []
        assert context.get_current_revision() == f"{migrations.HEAD:04}"
    assert all(name.startswith("stoker_") for name in admin.metadata.tables)


def test_the_partial_indexes_have_their_declared_conditions(app):
    """Alembic's comparison leaves these out."""
    with app.database.write() as tx:
        dialect = tx.connection.dialect.name

        def conditions(table):
            found = inspect(tx.connection).get_indexes(table.name)
            where = f"{dialect}_where"
            return {each["name"]: str(each.get("dialect_options", {}).get(where)) for each in found}

        for table in (queue.jobs, queue.dependencies):
            migrated = conditions(table)
            # Made anew from the declaration, so that the database spells both alike.
            for index in table.indexes:
                if (where := index.dialect_options["sqlite"]["where"]) is not None:
                    tx.execute(text(f"DROP INDEX {index.name}"))
                    tx.execute(text(f"CREATE INDEX {index.name} ON {table} (id) WHERE {where}"))
            assert conditions(table) == migrated
            assert len(set(migrated.values())) > 3


def test_first_enqueues_may_race_to_create_the_schema(project):
    tasks = project.define(
        '@app.task\ndef ping(): pass\nif __name__ == "__main__": hold("go"); ping.enqueue()'
    )
    racers = [project.spawn([sys.executable, tasks.__file__]) for _ in range(4)]
    project.release("go")
    assert [racer.popen.wait(60) for racer in racers] == [0] * 4
    assert tasks.app.admin.counts()["enqueued"] == 4


def test_without_auto_migrate_nothing_is_created_until_asked(project):
    tasks = project.define("@app.task\ndef ping(): pass", auto_migrate=False)
    with pytest.raises(StorageError, match="stoker migrate"):
        tasks.ping.enqueue()
    assert not list(project.directory.glob("jobs.db*"))
    assert project.run("migrate", f"{tasks.__name__}:app")[0] == 0
    assert tasks.ping.enqueue().state == "enqueued"


@pytest.mark.parametrize("oldest_admitted", [1, 2])
def test_a_newer_schema_is_used_only_if_it_admits_this_code(app, oldest_admitted):
    with app.database.write() as tx:
        tx.execute(text(f"UPDATE {migrations.VERSION_TABLE} SET version_num = '0099'"))
        tx.execute(
            text(
                f"UPDATE stoker_meta SET oldest_admitted = {migrations.HEAD + oldest_admitted - 1}"
            )
        )
    again = Database(app.settings.url, migrate=True)
    if oldest_admitted == 1:
        assert again.prepare() == app.database.prepare()
    else:
        with pytest.raises(StorageError, match="needs newer code"):
            again.prepare()
    again.close()


@pytest.mark.filterwarnings("ignore:This process")
def test_an_app_may_be_used_before_and_after_a_fork(app):
    task = app.task(name="ping")(lambda: None)
    task.enqueue()
    child = os.fork()
    try:
        for _ in range(50):
            task.enqueue()
    finally:
        if child == 0:
            os._exit(0)
    os.waitpid(child, 0)
    assert app.admin.counts()["enqueued"] == 101


def test_closing_leaves_no_sqlite_connection_for_a_fork_to_inherit(sqlite_url, tmp_path):
    app = Stoker(sqlite_url)
    app.task(name="ping")(lambda: None).enqueue()
    app.close()
    # The last connection removes the log as it closes.
    assert not (tmp_path / "jobs.db-wal").exists()


FORK_AMONG_THREADS = """
import faulthandler, os, sys, threading
from stoker import Stoker

app = Stoker(sys.argv[1])
ping = app.task(name="ping")(lambda: None)
ping.enqueue()
done, made = threading.Event(), []

def repeat(step):
    while not done.wait(0.001):
        made.append(step())

steps = [
    lambda: ping.enqueue() and 1,
    lambda: len(ping.enqueue_many([{}] * 5)),
    lambda: app.admin.counts() and 0,
]
threads = [threading.Thread(target=repeat, args=[step], daemon=True) for step in steps]
for thread in threads:
    thread.start()
for _ in range(20):
    done.wait(0.01)
    if not (child := os.fork()):
        faulthandler.dump_traceback_later(20, exit=True)
        ping.enqueue()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
assert all(thread.is_alive() for thread in threads)
done.set()
for thread in threads:
    thread.join()
print(app.admin.counts()["enqueued"] - sum(made))
"""

FORK_IN_A_TRANSACTION = """
import os, sys, time
from concurrent.futures import ThreadPoolExecutor
from sqlalchemy import create_engine
from stoker import Stoker

app = Stoker(sys.argv[1])
ping = app.task(name="ping")(lambda: None)
ping.enqueue()
with create_engine(sys.argv[1]).begin() as connection:
    ping.using(session=connection).enqueue()
    waiting = ThreadPoolExecutor().submit(ping.enqueue)
    time.sleep(0.3)
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
    time.sleep(0.5)
waiting.result()
print(app.admin.counts()["enqueued"])
"""


def printed_by(script, url):
    command = [sys.executable, "-c", script, url]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.strip()


def test_a_fork_may_enqueue_although_other_threads_were_using_the_database(sqlite_url):
    assert printed_by(FORK_AMONG_THREADS, sqlite_url) == "21"


def test_a_fork_in_a_transaction_does_not_fail_a_thread_that_waits_for_it(sqlite_url):
    assert printed_by(FORK_IN_A_TRANSACTION, sqlite_url) == "3"


def test_the_write_ahead_log_stays_short(sqlite_url, tmp_path):
    def store(text: str): ...

    task = Stoker(sqlite_url).task(store)
    for _ in range(300):
        task.enqueue("x" * 100_000)
    assert (tmp_path / "jobs.db-wal").stat().st_size < 12 * 2**20


def test_enqueueing_on_sqlite_loads_nothing_of_postgresql(sqlite_url):
    script = (
        f"import sys, stoker; stoker.Stoker({sqlite_url!r}).task(name='a')(lambda: 0).enqueue();"
        "sys.exit('sqlalchemy.dialects.postgresql' in sys.modules)"
    )
    # Alembic, which makes the schema, loads every dialect.
    with closing(Database(sqlite_url, migrate=True)) as database:
        database.prepare()
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_process_that_enqueues_single_jobs_keeps_one_connection(postgres):
    url = postgres.create_database()
    with closing(Stoker(url)) as first:
        first.database.prepare()
    with closing(Stoker(f"{url}?application_name=producer")) as app, psycopg.connect(url) as other:
        ping = app.task(lambda: None, name="ping")
        ping.enqueue()
        ping.enqueue()
        open_ones = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'producer'"
        assert other.execute(open_ones).fetchone() == (1,)


def test_a_database_that_cannot_hold_all_text_is_refused_untouched(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        name = f"{connection.info.dbname}_latin"
        connection.execute(f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    url = f"{postgres_url}_latin"
    with closing(Stoker(url)) as app, pytest.raises(StorageError, match="encoding LATIN1"):
        app.task(name="ping")(lambda: None).enqueue()
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT to_regclass('stoker_meta')").fetchone() == (None,)


def test_text_is_sent_as_utf8_whatever_the_url_asks(postgres_url):
    with closing(Stoker(f"{postgres_url}?client_encoding=latin1")) as app:
        job = app.task(name="price")(lambda text: None).enqueue("5 €")
        assert app.admin.job(job.id).args == {"text": "5 €"}


def test_a_copy_without_its_triggers_is_refused(postgres_url):
    with closing(Database(postgres_url, migrate=True)) as database, database.write() as tx:
        for change in ("insert", "update", "delete"):
            tx.execute(text(f"DROP FUNCTION stoker_count_{change} CASCADE"))
    with (
        closing(Database(postgres_url, migrate=True)) as copy,
        pytest.raises(StorageError, match="lost the triggers"),
    ):
        copy.prepare()
