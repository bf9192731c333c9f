import pytest

from tests.support.project import Project
from tests.support.proxy import Proxy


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
