import gc
import sys
import textwrap
import threading

from fastapi.testclient import TestClient

from stoker.admin.alerts import AlertWatcher
from stoker.dashboard import User, create_dashboard
from stoker.storage.database import Database
from stoker.storage.maintenance import rollups
from stoker.values.failure import ErrorInfo
from tests.admin.alerts.world import on_both_databases, settle
from tests.support.machine import until
from tests.support.project import QUICK_RECOVERY


def operator(request):
    return User("dana", "operator")


def watching():
    return {thread for thread in threading.enumerate() if thread.name == "stoker-alerts"}


def test_a_forked_dashboard_that_nobody_visits_reports_the_death_of_the_only_server(project, hook):
    project.define("", **QUICK_RECOVERY)
    server = project.server()
    host = f"""
        import os, time
        from stoker.dashboard import create_dashboard
        dashboard = create_dashboard({project.url!r}, authorize=lambda request: None)
        if os.fork():
            dashboard.state.watcher.stop()
        print("serving")
        time.sleep(100)
    """
    environment = {"STOKER_ALERT_URLS": hook.url, "STOKER_HEARTBEAT_INTERVAL": "0.25"}
    project.spawn([sys.executable, "-c", textwrap.dedent(host)], **environment).wait_for("serving")
    server.kill()
    assert until(lambda: hook.titles, 60)[0].startswith("Server died")


def test_a_dashboard_that_is_dropped_takes_its_thread_along(world):
    before = watching()
    for _ in range(5):
        TestClient(create_dashboard(world.app, authorize=operator)).get("/api/alerts")
    until(lambda: (gc.collect(), watching() <= before)[1])


def test_importing_the_host_in_a_worker_starts_no_watcher(world, monkeypatch):
    monkeypatch.setattr("stoker.runtime.context.process.loading_app", True)
    before = watching()
    dashboard = create_dashboard(world.app, authorize=operator)
    assert (watching() <= before, dashboard.state.watcher.is_running) == (True, False)


def test_a_watcher_outlasts_a_missing_database_and_a_fault(world, hook, tmp_path, monkeypatch):
    faults = [RuntimeError("a fault")]
    real = Database.read

    def read(database):
        if faults and threading.current_thread().name == "stoker-alerts":
            raise faults.pop()
        return real(database)

    monkeypatch.setattr(Database, "read", read)
    url = f"sqlite:///{tmp_path}/later.db"
    settings = world.app.settings.changed(alert_ping_url=f"http://{hook.address}")
    watcher = AlertWatcher(Database(url, migrate=False), settings)
    watcher.start()
    try:
        until(lambda: not faults)
        assert hook.pings == []
        Database(url, migrate=True).prepare()
        until(lambda: hook.pings)
    finally:
        watcher.stop()


@on_both_databases
def test_the_dashboard_keeps_counts_rolled_up_with_no_server(world):
    def is_behind():
        with world.database.read() as tx:
            return rollups.is_behind(tx)

    world.charge.enqueue_many([{}] * 5)
    assert is_behind()
    with TestClient(create_dashboard(world.app, authorize=operator)):
        until(lambda: not is_behind())


def test_the_page_lists_alerts_as_text_and_sends_a_test_through_another_process(world, hook):
    server = world.watcher(hook.url)
    with TestClient(create_dashboard(world.app, authorize=operator)) as client:
        client.get("/alerts", headers={"accept": "text/html"})
        world.fail(error=ErrorInfo("Declined", "<script>alert(1)</script>"))
        (alert,) = until(lambda: client.get("/api/alerts").json()["open"])
        page = client.get("/alerts").text
        assert "&lt;script&gt;alert(1)" in page and "hook-secret" not in page
        assert "1 job" in client.get(alert["path"]).text
        assert "Queued for json" in client.post("/alerts/test").text
        assert client.get("/alerts?cursor=x").status_code == 422
    settle(server)
    assert hook.titles == ["Jobs failed (charge)", "Test alert"]
    assert hook.messages[1]["message"].endswith("\nhttp://testserver/alerts")
    entry = world.app.admin.audit().items[0]
    assert (entry.actor, entry.via, entry.action) == ("dana", "page", "send test alert")
