import signal
import threading
from contextlib import contextmanager

import psutil
import pytest
from fastapi.testclient import TestClient

from stoker.admin.auth.accounts import Accounts
from stoker.dashboard import create_dashboard
from stoker.storage.database import Database
from stoker.values.actions import Actor
from tests.dashboard.support import INSIDE, PASSWORD, bearer, by_header, sign_in
from tests.support.machine import until
from tests.support.postgres import Postgres


@pytest.fixture(scope="module")
def own_postgres(postgres):
    """A PostgreSQL server that can be stopped without harm to other tests."""
    with Postgres() as server:
        yield server


@pytest.fixture
def database_url(own_postgres):
    return own_postgres.create_database()


@contextmanager
def frozen(server):
    postmaster = psutil.Process(server.pid)
    postmaster.send_signal(signal.SIGSTOP)
    processes = [postmaster, *postmaster.children()]
    try:
        for process in processes:
            process.send_signal(signal.SIGSTOP)
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


def probes():
    return {thread for thread in threading.enumerate() if thread.name == "stoker-health"}


def test_health_is_open_and_says_only_whether_the_database_is_there(sqlite_url):
    client = TestClient(create_dashboard(sqlite_url, authorize=by_header))
    missing = client.get("/healthz")
    assert (missing.status_code, missing.json()) == (503, {"status": "unavailable"})
    Database(sqlite_url, migrate=True).prepare()
    assert client.get("/healthz").json() == {"status": "ok"}
    assert client.head("/healthz").status_code == 200


def test_a_frozen_database_turns_health_bad_and_holds_one_thread(
    own_postgres, database, launch, monkeypatch
):
    monkeypatch.setattr("stoker.dashboard.common.monitoring._FROZEN_AFTER", 1)
    client = launch()
    assert until(lambda: client.get("/healthz").status_code == 200)
    before = probes()
    with frozen(own_postgres):
        assert [client.get("/healthz").status_code for _ in range(20)] == [503] * 20
        assert len(probes() - before) == 1
        assert client.get(INSIDE, headers=bearer(client.app.token)).status_code == 503
        assert client.get("/logout").status_code == 503
        assert "Signed out" in client.post("/logout").text
    assert until(lambda: client.get("/healthz").status_code == 200)


def test_nobody_gets_in_while_the_database_is_down(own_postgres, database, launch, cheap_hashes):
    client = launch()
    link = bearer(client.app.token)
    accounts = Accounts(database, Actor("root", "cli"))
    accounts.add_user("dana", "operator", PASSWORD)
    token = bearer(accounts.create_token("deploy", "operator"))
    leaving = TestClient(client.app)
    sign_in(client)
    sign_in(leaving)
    own_postgres.stop()
    try:
        assert [client.get(INSIDE, headers=h).status_code for h in ({}, link, token)] == [503] * 3
        refused = sign_in(client)
        assert (refused.status_code, str(own_postgres.port) in refused.text) == (503, False)
        assert client.get("/healthz").status_code == 503
        assert "Signed out" in leaving.post("/logout").text
    finally:
        own_postgres.start()
    assert [each.get(INSIDE).status_code for each in (client, leaving)] == [200, 401]
