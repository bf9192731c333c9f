import pytest

from tests.support.project import Project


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
