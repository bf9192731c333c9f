"""How many connections Stoker opens, and what happens when there are no more."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from stoker import StorageError
from stoker.storage.database import Database
from stoker.storage.dialects.base import PoolLimits
from stoker.storage.dialects.postgres import pool
from tests.support.machine import until

TASKS = """
@app.task(retries=0)
async def child(number: int):
    await asyncio.to_thread(hold, "children")
    return (await grandchild.enqueue_async(number)).id and number

@app.task(retries=0)
async def grandchild(number: int): pass

@app.task(retries=0)
def parent(number: int):
    job = child.enqueue(number)
    child.enqueue_many([{"number": 0}] * 2)
    mark("waiting")
    return job.wait()
"""


def connections(url):
    query = (
        "SELECT count(*) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = 'stoker'"
    )
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()[0]


def test_a_server_has_seven_connections_and_one_for_each_worker(remote):
    tasks = remote.define(TASKS, workers=4)
    jobs = tasks.parent.enqueue_many([{"number": n} for n in range(4)])
    tasks.app.close()
    remote.server()
    until(lambda: len(remote.marks("waiting")) == 4)
    until(lambda: connections(remote.url) <= 7 + 4, timeout=3)
    remote.release("children")
    assert [job.wait(30) for job in jobs] == [0, 1, 2, 3]


def test_jobs_wait_when_the_role_has_no_connection_left(remote):
    role = remote.url.rpartition("/")[2]
    with psycopg.connect(remote.url, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {role} LOGIN CONNECTION LIMIT 4")
        connection.execute(f"ALTER DATABASE {role} OWNER TO {role}")
    tasks = remote.define(TASKS, workers=4)
    remote.server("--database", remote.url.replace("stoker@", f"{role}@"))
    jobs = tasks.parent.enqueue_many([{"number": n} for n in range(4)])
    until(lambda: len(remote.marks("waiting")) == 4)
    remote.release("children")
    assert [job.wait(30) for job in jobs] == [0, 1, 2, 3]
    until(lambda: tasks.app.admin.counts()["succeeded"] == 4 + 12 + 12)


def test_threads_share_a_few_connections_which_close_when_idle(postgres_url, monkeypatch):
    def backend(_):
        with database.read() as tx:
            return tx.connection.exec_driver_sql("SELECT pg_backend_pid(), pg_sleep(0.01)").scalar()

    with closing(Database(postgres_url, migrate=True)) as database:
        database.prepare()
        with ThreadPoolExecutor(30) as threads:
            assert len(set(threads.map(backend, range(90)))) <= 4
        monkeypatch.setattr(pool, "_IDLE_TIMEOUT", 0)
        until(lambda: connections(postgres_url) == 0)


def test_a_reserved_connection_is_there_while_other_threads_have_to_wait(postgres_url):
    def read(reserved):
        if reserved:
            database.dialect.reserve_connection()
        with database.read() as tx:
            return tx.now

    database = Database(postgres_url, migrate=True, pool=PoolLimits(size=1))
    with (
        closing(database),
        database.read(),
        ThreadPoolExecutor(1) as one,
        ThreadPoolExecutor(1) as other,
    ):
        assert one.submit(read, True).result()
        database.pool.patience = 0.1
        with pytest.raises(StorageError, match="connections are in use"):
            other.submit(read, False).result()
        assert one.submit(read, True).result()


def test_a_transaction_that_is_left_idle_is_always_ended(postgres_url):
    with closing(Database(postgres_url, migrate=True)) as database:
        database.prepare()
    with closing(Database(postgres_url, migrate=False, idle_limit=0.3)) as database:
        for _ in range(2):
            with pytest.raises(StorageError), database.write() as tx:
                # The reply then comes too late to be read along with the sending.
                tx.connection.exec_driver_sql("SELECT pg_sleep(0.02)")
                until(lambda: connections(postgres_url) == 0, timeout=5)
