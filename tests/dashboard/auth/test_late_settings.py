import pytest
from fastapi.testclient import TestClient

from stoker import Stoker
from stoker.dashboard import User, create_dashboard
from stoker.storage import alerts
from stoker.testing import isolated
from tests.support.machine import until


@pytest.mark.filterwarnings("error:No database URL")
def test_a_dashboard_made_before_configure_follows_every_setting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = Stoker()
    dashboard = create_dashboard(app, authorize=lambda request: User("dana", "viewer"))
    dashboard.state.background.run_round()
    assert list(tmp_path.iterdir()) == []

    app.configure("jobs.db", secret_names=["pin"], root_path="/ops")
    app.configure(alert_queue_age=77, heartbeat_interval=0.05)
    job = app.task(name="pay")(lambda pin: None).enqueue(pin="open sesame")

    def published():
        with app.database.read() as tx:
            return alerts.shared_settings(tx).get("alert_queue_age")

    assert until(published) == 77
    page = TestClient(dashboard).get(f"/jobs/{job.id}").text
    assert ('href="/ops/queues"' in page, "open sesame" in page) == (True, False)

    with isolated(app):
        assert not dashboard.state.background.is_running
    assert dashboard.state.background.is_running
    dashboard.state.background.stop()
    app.close()
