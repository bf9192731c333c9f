import pytest
from fastapi.testclient import TestClient

from tests.dashboard.pages.support import PREFIX, PageClient
from tests.dashboard.support import mounted


@pytest.fixture
def database_url(request):
    """SQLite, unless the test asks for both."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_url")


@pytest.fixture
def host(app):
    host = mounted(app, at=PREFIX)
    yield host
    host.routes[-1].app.state.database.close()


@pytest.fixture
def operator(scene, host):
    with TestClient(host, headers={"x-role": "operator"}) as client:
        yield PageClient(client)


@pytest.fixture
def viewer(scene, host):
    with TestClient(host, headers={"x-role": "viewer"}) as client:
        yield PageClient(client)
