"""A real standby takes over from its primary."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from fastapi.testclient import TestClient

from stoker import NotFound, Stoker, StorageError
from stoker.dashboard import User, create_dashboard
from stoker.storage.dialects.postgres import failover
from tests.support.address import Address
from tests.support.machine import until
from tests.support.postgres import Postgres
from tests.support.project import Project

pytestmark = pytest.mark.slow

TASKS = """
@app.task(retries=0)
def echo(label: str):
    mark("echo", label)
    return label

@app.task(retries=0)
def held(label: str):
    mark("held", label)
    hold(label)
    return label
"""


def echo(label: str = ""):
    return label


@pytest.fixture
def primary():
    with Postgres() as primary:
        yield primary


@pytest.fixture
def url(primary):
    url = primary.url("postgres")
    with closing(Stoker(url)) as app:
        app.database.prepare()
    return url


@pytest.fixture
def standby(primary, url):
    with Postgres(standby_of=primary.port) as standby:
        yield standby


@pytest.fixture
def address(primary):
    with Address(primary.port) as address:
        yield address


@pytest.fixture
def project(tmp_path, url, address):
    with closing(Project(tmp_path, address.route(url))) as project:
        yield project


def listeners(url):
    with psycopg.connect(url) as connection:
        query = "SELECT count(*) FROM pg_stat_activity WHERE query = 'LISTEN stoker'"
        return connection.execute(query).fetchone()[0]


@pytest.mark.parametrize("old_primary", ["stays connected", "goes silent", "is listed first"])
def test_everything_follows_a_switchover(project, primary, standby, address, old_primary):
    if old_primary == "is listed first":
        project.url = (
            f"postgresql://stoker@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/postgres"
        )
    tasks = project.define(TASKS)
    server = project.server()
    dashboard = TestClient(create_dashboard(project.url, authorize=lambda _: User("ann", "viewer")))
    running = tasks.held.enqueue("running")
    until(lambda: project.marks("held"))
    assert dashboard.get(f"/api/jobs/{running.id}").json()["state"] == "processing"

    primary.refuse_writes()
    standby.catch_up_with(primary)
    standby.promote()
    if old_primary == "goes silent":
        address.silence()
    address.move_to(standby.port)
    project.release("running")

    assert running.wait(20) == "running"
    assert tasks.echo.enqueue("after").wait(20) == "after"
    until(lambda: dashboard.get(f"/api/jobs/{running.id}").json().get("state") == "succeeded")
    until(lambda: listeners(standby.url("postgres")) == 1)
    assert (project.marks("held"), project.marks("echo")) == (["running"], ["after"])
    assert "declared dead" not in server.output


def test_a_replica_serves_reads_and_takes_jobs_once_it_is_promoted(primary, standby, url):
    with closing(Stoker(url)) as app, closing(Stoker(standby.url("postgres"))) as on_replica:
        job = app.task(echo).enqueue()
        standby.catch_up_with(primary)
        task = on_replica.task(echo)
        assert on_replica.admin.job(job.id).state == on_replica.job(job.id).state == "enqueued"
        with pytest.raises(StorageError, match="read-only"):
            task.enqueue()
        assert on_replica.admin.counts()["enqueued"] == 1
        standby.promote()
        with on_replica.batch("after the promotion") as batch:
            job = task.using(batch=batch).enqueue()
        assert job.state == "enqueued"


def test_a_standby_that_missed_the_last_commits_reuses_no_id(project, primary, standby, address):
    tasks = project.define(TASKS)
    standby.catch_up_with(primary)
    standby.promote()
    server = project.server()
    lost = tasks.held.enqueue("lost")
    until(lambda: project.marks("held"))

    primary.refuse_writes()
    address.move_to(standby.port)
    # This enqueue is refused by the old primary, so it is safe to send again.
    new = tasks.echo.enqueue("new")
    assert new.id > lost.id
    assert new.wait(20) == "new"
    assert "registers anew" in server.output
    with pytest.raises(NotFound):
        lost.wait(20)


def test_a_host_that_never_answers_holds_up_no_other(postgres, postgres_url):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = f"@127.0.0.1:{silent.getsockname()[1]},"
        with closing(Stoker(postgres_url.replace("@", hosts) + "?connect_timeout=1000")) as app:
            assert app.task(echo).enqueue().state == "enqueued"


@pytest.mark.parametrize("column", ["current_schema", "date_part"])
def test_a_connection_that_goes_silent_just_after_its_login_is_replaced(
    postgres, postgres_url, column, monkeypatch
):
    """Each column is in the reply to one of the two queries that open a connection."""
    monkeypatch.setattr(failover, "_PATIENCE", 1)
    monkeypatch.setattr(failover, "LOCK_TIMEOUT", 1000)
    with Address(postgres.port) as address:
        address.stall_at_reply(column)
        with closing(Stoker(address.route(postgres_url) + "?connect_timeout=1000")) as app:
            assert app.task(echo).enqueue().state == "enqueued"
        assert address.has_stalled


def test_an_enqueue_whose_connection_goes_silent_is_not_sent_twice(postgres, postgres_url):
    with Address(postgres.port) as address, closing(Stoker(address.route(postgres_url))) as app:
        task = app.task(echo)
        with app.database.read(), app.database.read(), app.database.read():
            task.enqueue()
        address.silence()
        address.reset_counts()
        with pytest.raises(StorageError, match="may or may not be stored"):
            task.enqueue()
        assert sum("INSERT" in statement for statement in address.statements) <= 1
        # The three other connections are not tried.
        assert task.enqueue().state == "enqueued"
        assert app.admin.counts()["enqueued"] == 2


def test_a_long_wait_for_a_lock_is_not_cut_off(postgres_url, proxy):
    with (
        closing(Stoker(proxy.route(postgres_url))) as app,
        psycopg.connect(postgres_url) as holder,
        ThreadPoolExecutor(1) as thread,
    ):
        app.database.prepare()
        holder.execute("LOCK stoker_jobs")
        waiting = thread.submit(app.task(echo).enqueue)
        until(lambda: any("wait_event_type" in statement for statement in proxy.statements))
        holder.rollback()
        assert waiting.result(20).state == "enqueued"
