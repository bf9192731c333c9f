import os

import pytest

from tests.support import postgres as postgres_support
from tests.support.machine import require
from tests.support.project import Project


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("STOKER_"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres():
    require(postgres_support.programs(), "postgresql")
    with postgres_support.Postgres() as server:
        yield server


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'jobs.db'}"


@pytest.fixture
def postgres_url(postgres):
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """Runs the test on each database. Pick one with `indirect` parametrization."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def app(database_url):
    from stoker import Stoker

    app = Stoker(database_url)
    yield app
    app.close()


@pytest.fixture
def project(tmp_path, database_url):
    project = Project(tmp_path, database_url)
    yield project
    project.close()


@pytest.fixture
def scene(app):
    from tests.support.scene import Scene

    return Scene(app)
