import gc
import os
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest

from stoker.storage.database import Database
from tests.support import postgres as postgres_support
from tests.support.machine import require
from tests.support.project import Project
from tests.support.proxy import Proxy

#: A test with one of these fixtures needs PostgreSQL, a browser or a server of its own.
SLOW_FIXTURES = {"postgres", "project", "local", "remote", "shared", "browser"}
#: The folders whose tests begin with Stoker's tables, and their modules that begin with none.
WITH_TABLES = {
    "admin",
    "dashboard",
    "redaction",
    "runtime",
    "scheduling",
    "sentry",
    "server",
    "worker",
}
FIRST_USE = {"test_admission", "test_connections", "test_health", "test_sign_in", "test_startup"}

# Each process that a test starts would search every installed package for Pydantic's plugins.
os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"


def pytest_collection_finish():
    """What the imports have made lives to the end, so the garbage collector can skip it."""
    gc.freeze()
    # By default, collections take a tenth of the time. Full ones stay frequent, to close files.
    gc.set_threshold(20_000, 2, 2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that `make test-quick` leaves out. Some modules also mark themselves."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        on_postgres = any(isinstance(each, str) and each == "postgres" for each in parameters)
        if on_postgres or not SLOW_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("STOKER_"):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _no_dashboard_left_polling():
    """A mounted dashboard's thread runs until the app is collected, which may be never."""
    yield
    if background := sys.modules.get("stoker.dashboard.background"):
        for dashboard in list(background._apps):
            if thread := getattr(dashboard.state, "background", None):
                thread.stop()


@pytest.fixture(scope="session")
def postgres():
    require(postgres_support.programs(), "postgresql")
    with postgres_support.Postgres() as server:
        yield server


def _migrated(url):
    with closing(Database(url, migrate=True)) as database:
        database.prepare()
    return url


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "jobs.db"
    _migrated(f"sqlite:///{path}")
    return path


@pytest.fixture(scope="session")
def postgres_template(postgres):
    return _migrated(postgres.create_database())


def _gets_tables(request):
    """Copying them is much quicker than migrating. The other tests cover the first use."""
    path = request.path.relative_to(Path(__file__).parent)
    is_elsewhere = path.parts[0] in WITH_TABLES and path.stem not in FIRST_USE
    return is_elsewhere or "scene" in request.fixturenames


@pytest.fixture
def sqlite_url(request, tmp_path):
    if _gets_tables(request):
        shutil.copy(request.getfixturevalue("sqlite_template"), tmp_path / "jobs.db")
    return f"sqlite:///{tmp_path / 'jobs.db'}"


@pytest.fixture
def postgres_url(request, postgres):
    template = _gets_tables(request) and request.getfixturevalue("postgres_template")
    url = postgres.create_database(template)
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


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def served(request, tmp_path_factory):
    """A project with the test module's `TASKS` and running servers, shared by its tests."""
    directory = tmp_path_factory.mktemp("served")
    url = f"sqlite:///{directory / 'jobs.db'}"
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").create_database()
    project = Project(directory, url)
    project.define(request.module.TASKS, **getattr(request.module, "SETTINGS", {}))
    for _ in range(getattr(request.module, "SERVERS", 1)):
        project.server()
    yield project
    project.close()


@pytest.fixture
def tasks(served):
    return served.module


@pytest.fixture
def admin(served):
    return served.module.app.admin


@pytest.fixture
def local(tmp_path, sqlite_url):
    """A project on SQLite alone, for what only processes decide."""
    project = Project(tmp_path, sqlite_url)
    yield project
    project.close()


@pytest.fixture(scope="module")
def shared(request, tmp_path_factory):
    """The same with the test module's `TASKS`, and one server that its tests share."""
    directory = tmp_path_factory.mktemp("shared")
    project = Project(directory, f"sqlite:///{directory / 'jobs.db'}")
    project.define(request.module.TASKS, **request.module.SETTINGS)
    project.server()
    yield project
    project.close()


@pytest.fixture
def remote(tmp_path, postgres_url):
    """A project on PostgreSQL alone."""
    project = Project(tmp_path, postgres_url)
    yield project
    project.close()


@pytest.fixture
def proxy(postgres):
    with Proxy(postgres.port) as proxy:
        yield proxy
