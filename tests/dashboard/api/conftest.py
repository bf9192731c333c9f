import pytest
from fastapi.testclient import TestClient

from stoker.dashboard import User, create_dashboard


@pytest.fixture
def dashboard(scene):
    return create_dashboard(scene.app, authorize=lambda request: User("dana", "operator"))


@pytest.fixture
def api(dashboard):
    with TestClient(dashboard, base_url="http://testserver/api") as client:
        yield client
    dashboard.state.database.close()
