from contextlib import ExitStack

import pytest
from argon2 import PasswordHasher
from fastapi.testclient import TestClient

from stoker.admin.auth.accounts import Accounts
from stoker.dashboard import standalone
from stoker.settings import Settings
from stoker.storage.database import Database
from stoker.values.actions import Actor
from tests.dashboard.auth.provider import KEY, Provider
from tests.dashboard.support import serving, token_in


@pytest.fixture
def cheap_hashes(monkeypatch):
    hasher = PasswordHasher(time_cost=1, memory_cost=64, parallelism=1)
    monkeypatch.setattr("stoker.admin.auth.accounts._hasher", hasher)


@pytest.fixture
def database_url(request):
    """SQLite, unless the test asks for both."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_url")


@pytest.fixture
def database(database_url):
    database = Database(database_url, migrate=True)
    database.prepare()
    yield database
    database.close()


@pytest.fixture
def accounts(database, cheap_hashes):
    return Accounts(database, Actor("root", "cli"))


@pytest.fixture
def create(database_url, capsys):
    """Builds a standalone dashboard, with what it printed as `printed` and `token`."""

    def create(auth=None, url=database_url, **settings):
        settings = Settings.load(**{"database_url": url} | settings)
        app = standalone.create(settings, auth, "http://testserver")
        app.printed = capsys.readouterr().out
        app.token = token_in(app.printed)
        return app

    return create


@pytest.fixture
def launch(create):
    """Starts a standalone dashboard and gives a client for it."""
    with ExitStack() as running:
        yield lambda *given, **named: running.enter_context(TestClient(create(*given, **named)))


@pytest.fixture(scope="module")
def running_provider():
    provider = Provider()
    with serving(provider.app) as port:
        provider.url = f"http://127.0.0.1:{port}"
        yield provider


@pytest.fixture
def provider(running_provider):
    vars(running_provider).update(key=KEY, codes={}, scopes=["openid"], userinfo={"sub": "7"})
    running_provider.claims = {"email": "Dana@Example.com", "email_verified": True}
    return running_provider


@pytest.fixture
def replica(provider, database, launch):
    settings = {
        "oidc_issuer": provider.url,
        "oidc_client_id": "stoker",
        "oidc_client_secret": "hush",
        "oidc_operators": "dana@example.com, kim@example.com, @ops.example, role:Stoker.Operator",
        "oidc_viewers": "*@staff.example, intern@ops.example, group:support, Group: a@b c",
    }
    return lambda **changes: launch(**settings | changes)
