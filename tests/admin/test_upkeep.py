"""Steps that keep failing, and what holds back vacuum, as operators see them."""

import json
import time
from contextlib import closing, contextmanager

import psycopg
import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select, text

from stoker import Stoker, StorageError
from stoker.admin.alerts import Alerts
from stoker.admin.background import BackgroundThread
from stoker.admin.problems import upkeep as upkeep_problems
from stoker.dashboard import User, create_dashboard
from stoker.settings import Settings
from stoker.storage import retries
from stoker.storage.queue import servers
from stoker.storage.schema.admin import alerts
from stoker.values.servers import FailingStep
from tests.admin.alerts.world import settle
from tests.support.machine import until
from tests.support.postgres import Postgres
from tests.support.project import QUICK_RECOVERY
from tests.support.scene import Scene

on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


class Clock:
    now = 1000.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(retries, "time", Clock())
    for name in ("_failures", "_started_at", "_next_log_at"):
        monkeypatch.setattr(retries, name, {})
    return retries.time


def failing(since=0):
    return {step.action: step.error for step in retries.failing_steps(Settings(), since, 0)}


def keep_failing(clock, error, seconds):
    for _ in range(seconds):
        retries.log_retry("work", error)
        clock.now += 1


def test_only_a_step_that_keeps_failing_is_reported_and_only_until_it_recovers(clock):
    keep_failing(clock, StorageError("full"), 2)
    clock.now += 30
    assert failing() == {}
    retries.log_recovered("work")
    keep_failing(clock, StorageError("full"), 8)
    assert failing() == {"work": "full"}
    assert failing(since=clock.now - 3) == {}
    retries.log_recovered("work")
    assert failing() == {}


def test_an_outage_that_leaves_no_gap_in_the_heartbeats_is_not_reported(clock):
    keep_failing(clock, StorageError("down"), 20)
    assert retries.failing_steps(Settings(aborted_after=30, server_timeout=60), 0, 0) == []


def test_a_step_that_is_no_longer_tried_is_forgotten_unless_it_waits_long_between_tries(clock):
    keep_failing(clock, StorageError("full"), 8)
    retries.log_retry("build an index", StorageError("full"), retry_in=600)
    clock.now += 300
    assert failing() == {"build an index": "full"}


@pytest.mark.parametrize(
    "error",
    [
        ValueError("hunter2"),
        StorageError('invalid input syntax for type integer: "hunter2"'),
        StorageError("refused\nDETAIL: Failing row contains (hunter2)"),
        OSError("cannot reach postgresql://me:hunter2@host/db"),
    ],
)
def test_a_reported_error_holds_no_data(clock, error):
    keep_failing(clock, error, 8)
    assert "hunter2" not in failing()["work"]


def report(scene, server, *actions):
    with scene.writing() as tx:
        steps = [FailingStep(action, tx.now - 20, "It is <b>full</b>.") for action in actions]
        servers.beat(tx, server.id, 0, 0, steps)


def test_a_server_that_cannot_store_results_shows_everywhere_until_it_recovers(scene):
    server, admin = scene.server(), scene.admin
    running, waiting = scene.send.enqueue(), scene.send.enqueue()
    scene.start(running, server)
    report(scene, server, "store results")
    watcher = BackgroundThread(scene.database, scene.app.settings, in_server=True)
    settle(watcher)

    sentence = "Server web-1:17 cannot store results. It is <b>full</b>."
    assert [(each.kind, each.sentence) for each in admin.attention()] == [
        ("failing_step", sentence)
    ]
    assert [(a.kind, a.sentence) for a in Alerts(admin).page().open] == [("failing_step", sentence)]
    assert {admin.job(job.id).diagnosis.code for job in (running, waiting)} == {"server_failing"}
    dashboard = create_dashboard(scene.app, authorize=lambda request: User("dana", "operator"))
    client = TestClient(dashboard)
    for path in ("/", "/servers", "/alerts"):
        assert "It is &lt;b&gt;full" in client.get(path).text
    assert "Not claiming" in client.get("/servers").text
    assert 'stoker_upkeep_problems{kind="failing_step"} 1' in client.get("/metrics").text
    for path in ("/api/attention", "/api/servers"):
        assert "store results" in json.dumps(client.get(path).json())
    dashboard.state.background.stop()

    scene.server("healthy:1")
    assert admin.job(waiting.id).diagnosis.code == "in_line"
    report(scene, server)
    settle(watcher)
    assert admin.attention() == Alerts(admin).page().open == []


def test_a_step_that_fails_on_many_idle_servers_is_one_alert_that_an_old_release_can_read(scene):
    for number in range(3):
        report(scene, scene.server(f"web-{number}"), "remove old jobs")
    watcher = BackgroundThread(scene.database, scene.app.settings, in_server=True)
    settle(watcher)
    [alert] = Alerts(scene.admin).page().open
    assert alert.sentence.startswith("3 servers cannot remove old jobs.")
    # This is what release 0.1.0 does with it, and the two must not take turns for ever.
    with scene.writing() as tx:
        assert tx.execute(select(alerts.c.kind)).scalars().all() == ["old_queue"]
        tx.execute(alerts.update().values(cleared_at=tx.now))
    settle(watcher)
    assert Alerts(scene.admin).page().open == []


def test_a_step_that_fails_in_a_dashboard_shows_in_other_processes(scene):
    settings = scene.app.settings.changed(heartbeat_interval=0.01, aborted_after=0.05)
    dashboard = BackgroundThread(scene.database, settings, in_server=False)
    rename = "ALTER TABLE stoker_{} RENAME TO stoker_{}"
    with scene.writing() as tx:
        tx.execute(text(rename.format("sessions", "elsewhere")))
    [problem] = until(lambda: (dashboard.run_round(), scene.admin.attention())[1])
    assert problem.sentence.startswith("A dashboard cannot expire sign-ins.")
    with scene.writing() as tx:
        tx.execute(text(rename.format("elsewhere", "sessions")))
    dashboard.run_round()
    assert scene.admin.attention() == []


def test_a_dashboard_reports_nothing_after_an_outage(scene):
    settings = scene.app.settings.changed(heartbeat_interval=0.01, aborted_after=0.05)
    dashboard = BackgroundThread(scene.database, settings, in_server=False)
    for _ in range(2):
        time.sleep(0.06)
        for step in dashboard._steps:
            retries.note_failure(step.name, StorageError("It is down."))
    dashboard.run_round()
    assert scene.admin.attention() == []


HELD = """
@app.task
def held():
    mark("held")
    hold("gate")
"""
FAULTS = """
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'Refused'; END $$;
CREATE TRIGGER refuse BEFORE INSERT ON stoker_stats EXECUTE FUNCTION refuse();
CREATE TABLE stalls AS SELECT;
CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
WHILE EXISTS (SELECT FROM stalls) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NULL;
END $$;
CREATE TRIGGER stall BEFORE UPDATE ON stoker_jobs EXECUTE FUNCTION stall()
"""


def test_a_real_server_reports_a_write_that_hangs_and_a_step_that_fails(remote):
    tasks = remote.define(HELD, **QUICK_RECOVERY)
    admin = tasks.app.admin
    remote.server()

    def reported():
        return " ".join(each.sentence for each in admin.attention() if each.kind == "failing_step")

    job = tasks.held.enqueue()
    until(lambda: remote.marks("held"))
    with psycopg.connect(remote.url, autocommit=True) as other:
        other.execute(FAULTS)
        remote.release("gate")
        until(lambda: "cannot store results. It has waited" in reported())
        other.execute("DELETE FROM stalls")
        job.wait(30)
        until(lambda: "Refused" in reported() and "store results" not in reported())
        code, output = remote.run("doctor", "--database", remote.url)
        assert (code, "Refused" in output) == (1, True)
        other.execute("DROP FUNCTION refuse CASCADE")
    until(lambda: not reported())


@on_postgres
def test_statistics_that_are_far_behind_show_beside_a_server_that_reports_nothing(scene):
    scene.server()
    with scene.writing() as tx:
        tx.execute(text("UPDATE stoker_servers SET revision = NULL"))
        changes = "SELECT 0, 'enqueued', 'q', 't', '', 0, 0 FROM generate_series(1, 50000)"
        tx.execute(text(f"INSERT INTO stoker_count_changes {changes}"))
    [problem] = scene.admin.attention()
    assert problem.sentence.startswith("Statistics are far behind")


@pytest.fixture(scope="module")
def cluster():
    """A cluster of its own, since a writer in any database holds back vacuum."""
    with Postgres() as postgres:
        with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET autovacuum = off")
            connection.execute("SELECT pg_reload_conf()")
            connection.execute("CREATE ROLE plain LOGIN IN ROLE pg_read_all_data")
        yield postgres


@pytest.fixture
def alone(cluster):
    with closing(Stoker(cluster.create_database())) as app:
        yield Scene(app)


@contextmanager
def snapshot(url, statement="SELECT 'hunter2'"):
    with psycopg.connect(url, application_name="pg_dump") as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute(statement)
        yield connection.info.backend_pid


def blocked(admin):
    return [each for each in admin.attention() if each.kind == "vacuum_blocked"]


def test_a_transaction_is_named_once_it_is_old_and_alerts_only_when_very_old(alone, monkeypatch):
    watcher = BackgroundThread(alone.database, alone.app.settings, in_server=True)
    with snapshot(alone.app.settings.url) as pid:
        assert blocked(alone.admin) == []
        monkeypatch.setattr(upkeep_problems, "_VACUUM_BLOCKED_AFTER", 0)
        [problem] = blocked(alone.admin)
        assert f"process {pid} (user stoker, application pg_dump) has held" in problem.sentence
        assert f"pg_terminate_backend({pid})" in problem.remedy
        assert "hunter2" not in repr(problem)
        settle(watcher)
        assert (problem.severity, Alerts(alone.admin).page().open) == ("warning", [])
        monkeypatch.setattr(upkeep_problems, "_VACUUM_URGENT_AFTER", 0)
        settle(watcher)
        assert [each.kind for each in Alerts(alone.admin).page().open] == ["vacuum_blocked"]
    assert blocked(alone.admin) == []


def test_a_transaction_is_named_sooner_when_many_rows_have_died(alone, monkeypatch):
    monkeypatch.setattr(upkeep_problems, "_WITH_MANY_DEAD_ROWS_AFTER", 0)
    monkeypatch.setattr(upkeep_problems, "_MANY_DEAD_ROWS", 100)
    alone.send.enqueue_many([{}] * 100)
    with snapshot(alone.app.settings.url):
        assert blocked(alone.admin) == []
        with psycopg.connect(alone.app.settings.url) as other:
            other.execute("DELETE FROM stoker_jobs")
        until(lambda: blocked(alone.admin))


def test_in_another_database_only_a_writer_counts_and_it_gets_the_blame(
    alone, cluster, monkeypatch
):
    monkeypatch.setattr(upkeep_problems, "_VACUUM_BLOCKED_AFTER", 0)
    with snapshot(cluster.url("postgres")):
        assert blocked(alone.admin) == []
    with (
        snapshot(cluster.url("postgres"), "SELECT pg_current_xact_id()") as writer,
        snapshot(alone.app.settings.url),
    ):
        assert f"process {writer} " in blocked(alone.admin)[0].sentence


def test_a_prepared_transaction_is_named(alone, monkeypatch):
    monkeypatch.setattr(upkeep_problems, "_VACUUM_BLOCKED_AFTER", 0)
    with psycopg.connect(alone.app.settings.url, autocommit=True) as connection:
        connection.execute("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'order-7'")
        found = blocked(alone.admin)
        connection.execute("ROLLBACK PREPARED 'order-7'")
    assert found[0].sentence.startswith("The prepared transaction order-7 (user stoker)")


@pytest.mark.parametrize("slot", [False, True])
def test_a_long_query_on_a_standby_is_named_by_its_feedback_or_its_slot(alone, cluster, slot):
    url = alone.app.settings.url
    standby = Postgres(standby_of=cluster.port)
    with (standby.directory / "postgresql.auto.conf").open("a") as settings:
        settings.write("hot_standby_feedback = on\nwal_receiver_status_interval = 1\n")
        settings.write("primary_slot_name = 'reports'\n" * slot)
    with psycopg.connect(url, autocommit=True) as primary:
        if slot:
            primary.execute("SELECT pg_create_physical_replication_slot('reports')")
        with standby, snapshot(standby.url(url.rpartition("/")[2])):
            alone.roll_up(alone.send, succeeded=1, ago=5000)
            [problem] = until(lambda: blocked(alone.admin))
        if slot:
            drop = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
            until(lambda: primary.execute(f"{drop} WHERE NOT active").fetchall())
    start = "The replication slot reports" if slot else "Feedback from the standby"
    assert problem.sentence.startswith(start)
    until(lambda: not blocked(alone.admin))


def test_a_role_that_may_not_see_a_transaction_s_start_tells_its_age_from_the_statistics(alone):
    url = alone.app.settings.url
    with closing(Stoker(url.replace("stoker@", "plain@"))) as plain:
        alone.roll_up(alone.send, succeeded=1, ago=9000)
        alone.send.enqueue()
        with snapshot(url) as pid:
            assert blocked(plain.admin) == []
            alone.roll_up(alone.send, succeeded=1, ago=5000)
            [problem] = blocked(plain.admin)
            assert f"process {pid} (user stoker" in problem.sentence
            assert "for more than 1 h" in problem.sentence
            with alone.writing() as tx:
                tx.execute(text("REVOKE ALL ON pg_stat_activity FROM PUBLIC"))
                tx.execute(text("REVOKE pg_read_all_data FROM plain"))
                tx.execute(text("GRANT SELECT ON ALL TABLES IN SCHEMA public TO plain"))
            assert blocked(plain.admin) == []


def test_costly_rounds_are_spaced_out(sqlite_url, monkeypatch):
    costs, rests = iter([0.001, 5, 0.001, 0.5, 0.5, 9, 9]), []
    with closing(Stoker(sqlite_url)) as app:
        thread = BackgroundThread(app.database, app.settings, in_server=True)
    monkeypatch.setattr(thread, "run_round", lambda: next(costs))
    monkeypatch.setattr(thread._stopping, "wait", lambda rest: rests.append(rest) or len(rests) > 7)
    thread._run()
    assert rests == [2, 2, 2, 2, 2, 15, 15, 30]
