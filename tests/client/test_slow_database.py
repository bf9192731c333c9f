"""Calls that have to wait: none is cut off while it is healthy, and each can be interrupted."""

import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import psycopg
import pytest
from sqlalchemy import text

from stoker import Stoker, StorageError
from stoker.errors import Interrupted
from tests.support.machine import until
from tests.support.proxy import Proxy, _DelayLine


def echo(label: str = ""):
    return label


def count_sessions(url, condition):
    query = f"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() {condition}"
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()[0]


def test_an_interrupt_ends_an_enqueue_that_waits_for_its_reply(postgres_url):
    def interrupt(*_):
        raise Interrupted

    def signal_when_waiting():
        until(lambda: count_sessions(postgres_url, "AND wait_event_type = 'Lock'"))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        time.sleep(0.3)
        holder.rollback()

    with (
        closing(Stoker(postgres_url)) as app,
        psycopg.connect(postgres_url) as holder,
        ThreadPoolExecutor(1) as thread,
    ):
        task = app.task(echo)
        app.database.prepare()
        holder.execute("LOCK stoker_jobs")
        before = signal.signal(signal.SIGUSR1, interrupt)
        try:
            thread.submit(signal_when_waiting)
            with pytest.raises(Interrupted):
                task.enqueue_many([{}, {}])
        finally:
            signal.signal(signal.SIGUSR1, before)
        task.enqueue()
        assert app.admin.counts()["enqueued"] == 1


def test_a_long_statement_goes_on_when_the_login_acts_as_another_role(postgres_url):
    name = postgres_url.rpartition("/")[2]
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {name}_owner; CREATE ROLE {name}_login LOGIN")
        connection.execute(f"GRANT {name}_owner TO {name}_login")
        connection.execute(f"ALTER ROLE {name}_login SET role = {name}_owner")
        connection.execute(f"ALTER DATABASE {name} OWNER TO {name}_owner")
    url = postgres_url.replace("stoker@", f"{name}_login@")
    with closing(Stoker(url)) as app, app.database.read() as tx:
        tx.execute(text("SELECT pg_sleep(3.2)"))


class Tunnel(Proxy):
    """It takes a large request at once, as an SSH tunnel does, and is slow to pass it on."""

    def _pump(self, source, sink, transaction, carries_replies):
        def send(data):
            time.sleep(len(data) / 100_000)
            sink.sendall(data)

        line = _DelayLine()
        slow = SimpleNamespace(
            sendall=lambda data: line.call(0, partial(send, data)), shutdown=sink.shutdown
        )
        super()._pump(source, sink if carries_replies else slow, transaction, carries_replies)
        line.close()


def test_a_large_request_that_is_still_on_its_way_is_not_cut_off(postgres, postgres_url):
    with closing(Stoker(postgres_url)) as app:
        app.database.prepare()
    with Tunnel(postgres.port) as tunnel, closing(Stoker(tunnel.route(postgres_url))) as app:
        assert len(app.task(echo).enqueue_many([{"label": "x" * 200}] * 1700)) == 1700


def test_the_error_of_a_server_is_shown_rather_than_that_of_a_closed_port(postgres):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = postgres.url("misspelt").replace("@", f"@127.0.0.1:{closed.getsockname()[1]},")
        with closing(Stoker(url)) as app, pytest.raises(StorageError, match="does not exist"):
            app.task(echo).enqueue()


def test_statements_that_followed_a_failed_one_can_be_used_again(postgres_url):
    """Older drivers take a statement for prepared although the server has skipped it."""
    divide, after = text("SELECT 1 / :divisor"), text("SELECT 7")

    def run(app, divisor):
        with app.database.autocommit() as tx:
            tx.request(divide, divisor=divisor)
            return tx.fetch(after)

    with closing(Stoker(postgres_url)) as app:
        assert run(app, 1) == [(7,)]
        with pytest.raises(StorageError, match="division by zero"):
            run(app, 0)
        assert run(app, 1) == [(7,)]


@pytest.mark.parametrize("name", ["_communicate_gen", "_enqueue_sync", "_exit_gen", "_fetch_gen"])
def test_the_driver_has_the_private_methods_that_the_pipeline_uses(name):
    assert callable(getattr(psycopg.Pipeline, name))


def test_the_driver_uses_the_methods_that_the_pipeline_overrides(postgres_url, monkeypatch):
    with closing(Stoker(postgres_url)) as app:
        for name in ("_communicate_gen", "_exit_gen"):
            monkeypatch.setattr(psycopg.Pipeline, name, None)
        assert len(app.task(echo).enqueue_many([{}, {}])) == 2
