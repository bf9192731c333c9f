import gc
import sys
import textwrap
import threading

import pytest
from fastapi.testclient import TestClient

from stoker.admin.background import BackgroundThread
from stoker.dashboard import User, create_dashboard
from stoker.error_info import ErrorInfo
from stoker.storage import alerts
from stoker.storage.database import Database
from stoker.storage.maintenance import rollups
from stoker.storage.schema.admin import alerts as alert_table
from stoker.storage.schema.admin import sessions
from tests.admin.alerts.world import TIMEOUT, on_both_databases, settle
from tests.support.machine import until
from tests.support.project import QUICK_RECOVERY


def operator(request):
    return User("dana", "operator")


def background_threads():
    return {thread for thread in threading.enumerate() if thread.name == "stoker-background"}


#: Each step, and the function that does its work.
STEPS = {
    "publish settings": "SharedSettings.publish",
    "watch for alerts": "AlertWatcher.update_alerts",
    "deliver alerts": "Delivery.dispatch",
    "remove old alerts": "remove_old_alerts",
    "expire sign-ins": "accounts.remove_expired",
    "roll up counts": "rollups.roll_up",
}


def prepare_work_for_every_step(world, hook):
    sending, silent = world.watcher(hook.url), world.watcher()
    ids = world.fail()
    settle(sending)
    world.app.admin.delete(ids)
    settle(sending)
    hook.messages.clear()
    world.fail(error=TIMEOUT)
    settle(silent)
    world.age(alert_table, 1, 31 * 86400, "cleared_at")
    world.fail(error=ErrorInfo("Refused", "no"))
    world.charge.enqueue()
    with world.database.write() as tx:
        for expires_at in (1, tx.now + 600):
            row = {"digest": str(expires_at), "kind": "link", "name": "", "basis": ""}
            tx.insert_rows(sessions, [row | {"expires_at": expires_at}])


def steps_done(world, hook, *, in_server):
    settle(world.watcher(hook.url, in_server=in_server, alert_queue_age=77))
    with world.database.read() as tx:
        done = {
            "publish settings": alerts.shared_settings(tx).get("alert_queue_age") == 77,
            "watch for alerts": len(alerts.unresolved(tx)) == 2,
            "deliver alerts": hook.messages,
            "remove old alerts": not alerts.past(tx, 10),
            "expire sign-ins": [row.expires_at > 1 for row in tx.execute(sessions.select())]
            == [True],
            "roll up counts": not rollups.is_behind(tx),
        }
    return {step for step, is_done in done.items() if is_done}


@on_both_databases
@pytest.mark.parametrize("in_server", [True, False])
def test_every_step_runs_but_a_server_leaves_counts_to_its_maintenance(world, hook, in_server):
    prepare_work_for_every_step(world, hook)
    left_out = {"roll up counts"} if in_server else set()
    assert steps_done(world, hook, in_server=in_server) == STEPS.keys() - left_out


@pytest.mark.parametrize("step", STEPS)
def test_a_failing_step_is_logged_once_and_stops_no_other(world, hook, step, monkeypatch, caplog):
    def fail(*args, **kwargs):
        raise RuntimeError("a fault")

    prepare_work_for_every_step(world, hook)
    monkeypatch.setattr(f"stoker.admin.background.{STEPS[step]}", fail)
    assert steps_done(world, hook, in_server=False) == STEPS.keys() - {step}
    assert caplog.messages == [f"Cannot {step}, and will keep trying."]
    caplog.clear()


@on_both_databases
@pytest.mark.parametrize("in_server", [True, False])
def test_no_step_writes_on_an_idle_system(world, hook, in_server, monkeypatch):
    world.watcher(hook.url, in_server=in_server)
    writes = []
    monkeypatch.setattr(world.database, "write", lambda: writes.append(1))
    settle(world.watcher(hook.url, in_server=in_server))
    assert writes == []


def test_a_real_server_runs_the_steps(project):
    project.define("", alert_queue_age=77)
    project.server()
    database = Database(project.url, migrate=False)

    def published():
        with database.read() as tx:
            return alerts.shared_settings(tx).get("alert_queue_age")

    assert until(published) == 77
    database.close()


def test_a_forked_dashboard_that_nobody_visits_reports_the_death_of_the_only_server(project, hook):
    project.define("", **QUICK_RECOVERY)
    server = project.server()
    host = f"""
        import os, time
        from stoker.dashboard import create_dashboard
        dashboard = create_dashboard({project.url!r}, authorize=lambda request: None)
        if os.fork():
            dashboard.state.background.stop()
        print("serving")
        time.sleep(100)
    """
    environment = {"STOKER_ALERT_URLS": hook.url, "STOKER_HEARTBEAT_INTERVAL": "0.25"}
    project.spawn([sys.executable, "-c", textwrap.dedent(host)], **environment).wait_for("serving")
    server.kill()
    assert until(lambda: hook.titles, 60)[0].startswith("Server died")


def test_a_dashboard_that_is_dropped_stops_its_thread(world):
    before = background_threads()
    for _ in range(5):
        TestClient(create_dashboard(world.app, authorize=operator)).get("/api/alerts")
    until(lambda: (gc.collect(), background_threads() <= before)[1])


def test_importing_the_host_in_a_worker_starts_no_thread(world, monkeypatch):
    monkeypatch.setattr("stoker.runtime.context.process.loading_app", True)
    before = background_threads()
    dashboard = create_dashboard(world.app, authorize=operator)
    assert (background_threads() <= before, dashboard.state.background.is_running) == (True, False)


def test_the_thread_outlasts_a_missing_database_and_a_fault(
    world, hook, tmp_path, monkeypatch, caplog
):
    faults = [RuntimeError("a fault")]
    real = Database.read

    def read(database):
        if faults and threading.current_thread().name == "stoker-background":
            raise faults.pop()
        return real(database)

    monkeypatch.setattr(Database, "read", read)
    url = f"sqlite:///{tmp_path}/later.db"
    settings = world.app.settings.changed(alert_ping_url=f"http://{hook.address}")
    watcher = BackgroundThread(Database(url, migrate=False), settings, in_server=True)
    watcher.start()
    try:
        until(lambda: not faults)
        assert hook.pings == []
        Database(url, migrate=True).prepare()
        until(lambda: hook.pings)
    finally:
        watcher.stop()
    assert "a fault" in caplog.text
    caplog.clear()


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
