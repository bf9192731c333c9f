import re
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from sqlalchemy import event

from stoker.admin.alerts import Alerts
from stoker.error_info import ErrorInfo
from stoker.storage.maintenance import schedules
from stoker.storage.schema import queue
from stoker.storage.schema.admin import alerts
from stoker.storage.schema.schedules import schedules as schedule_table
from tests.admin.alerts.world import DECLINED, TIMEOUT, on_both_databases, settle


@pytest.fixture
def watcher(world, hook):
    return world.watcher(hook.url, dashboard_url="https://ops.example/jobs")


@on_both_databases
def test_ten_thousand_failures_of_one_cause_are_one_message(world, hook, watcher):
    world.fail(10_000)
    world.start()
    settle(watcher)
    (message,) = hook.messages
    assert message["title"] == "Stoker: Jobs failed (charge)"
    assert "10,000 jobs of charge failed for good with Declined" in message["message"]
    assert "card declined" in message["message"]
    assert "\nhttps://ops.example/jobs/jobs/failed?q=task%3Acharge" in message["message"]


@on_both_databases
def test_each_cause_has_its_alert_until_none_of_its_jobs_is_left_in_failed(world, hook, watcher):
    first, second = world.fail(2)
    world.fail(error=TIMEOUT)
    settle(watcher)
    world.app.admin.delete([first])
    settle(watcher)
    assert hook.titles == ["Jobs failed (charge)"] * 2
    world.app.admin.requeue([second])
    settle(watcher)
    assert hook.titles[2:] == ["Cleared: Jobs failed (charge)"]
    assert "Declined" in hook.messages[2]["message"]
    assert ["TimeoutError" in alert.sentence for alert in world.alerts().open] == [True]


@on_both_databases
def test_failing_attempts_and_the_failed_jobs_that_follow_are_one_alert(world, hook, watcher):
    ids = world.fail(5, retry_in=600)
    settle(watcher)
    assert hook.titles == ["Task failing (charge)"]
    world.app.admin.requeue(ids)
    runs = world.start(0)
    settle(watcher)
    world.end(runs, DECLINED)
    settle(watcher)
    assert (world.open_kinds(), len(hook.messages)) == (["failed_jobs"], 1)
    world.app.admin.delete(ids)
    settle(watcher)
    assert hook.titles[1:] == ["Cleared: Jobs failed (charge)"]


@on_both_databases
def test_an_alert_is_listed_as_it_is_now_and_cleared_as_it_was_at_its_worst(world, hook, watcher):
    ids = world.fail()
    settle(watcher)
    ids += world.fail(500, replace(DECLINED, message="card expired"))
    (alert,) = world.alerts().open
    assert alert.sentence.startswith("501 jobs of charge")
    assert alert.sentence.endswith("Latest error: card expired")
    for some in (ids[1:], ids[:1]):
        settle(watcher)
        world.app.admin.delete(some)
    assert world.alerts().open[0].sentence.startswith("Earlier: 1 job of charge")
    settle(watcher)
    _, cleared = hook.messages
    assert ": 501 jobs of charge" in cleared["message"]
    assert "Latest error" not in cleared["message"]
    assert world.alerts().past[0].sentence.startswith("501 jobs of charge")


def test_attempts_and_times_stay_current_without_a_write(world, monkeypatch):
    watcher = world.watcher(alert_queue_age=60)
    world.fail(4, retry_in=6000)
    world.charge.enqueue()
    world.age(queue.jobs, 5, 100, "due_at")
    settle(watcher)
    world.age(queue.jobs, 5, 90, "due_at")
    with monkeypatch.context() as patch:
        patch.setattr(world.database, "write", None)
        settle(watcher)
        assert "has waited 3 min" in world.alerts().open[0].sentence
    world.fail(8, TIMEOUT, retry_in=6000)
    failing = world.alerts().open[1].sentence
    assert "13 of 13" in failing and failing.endswith("in charge. Latest error: no answer")


def test_a_shared_message_lists_the_biggest_failures_first(world, hook, watcher):
    ids = []
    for cause, jobs in zip("ABCDE", (1, 1, 2, 1, 11), strict=True):
        ids += world.fail(jobs, ErrorInfo(cause, "no"))
    settle(watcher)
    world.app.admin.delete(ids)
    settle(watcher)
    listed = [re.findall(r"(\d+) jobs? of", message["message"]) for message in hook.messages]
    assert listed == [["11", "2", "1"]] * 2


def test_an_old_failed_job_does_not_hide_a_task_that_fails_in_a_new_way(world, hook, watcher):
    world.fail(error=TIMEOUT)
    settle(watcher)
    world.fail(5, retry_in=600)
    settle(watcher)
    assert hook.titles == ["Jobs failed (charge)", "Task failing (charge)"]


def test_an_occasional_retry_opens_no_alert(world, hook, watcher):
    world.fail(retry_in=600)
    settle(watcher)
    world.end(world.start(20))
    world.fail(5, retry_in=600)
    settle(watcher)
    assert hook.messages == []


def test_each_overdue_run_has_its_own_alert(world, hook, watcher):
    first, second = world.start(2)
    for run in (first, second):
        world.age(queue.jobs, run.job_id, 7200, "started_at", "listed_at")
        settle(watcher)
    world.end([second])
    settle(watcher)
    assert hook.titles == [
        "Run overdue (Job 1)",
        "Run overdue (Job 2)",
        "Cleared: Run overdue (Job 2)",
    ]
    assert [alert.path for alert in world.alerts().open] == ["/jobs/1"]


def test_many_alerts_of_one_kind_share_one_message(world, hook, watcher):
    runs = world.start(40)
    world.age(queue.jobs, None, 7200, "started_at", "listed_at")
    settle(watcher)
    world.end(runs)
    settle(watcher)
    assert hook.titles == ["Run overdue (40 alerts)", "Cleared: Run overdue (40 alerts)"]


@on_both_databases
def test_a_death_is_one_alert_from_the_silence_to_the_replacement(world, hook, watcher):
    world.silence(world.server)
    settle(watcher)
    world.declare_dead(world.server)
    settle(watcher)
    assert hook.titles == ["Server died (web-1)"]
    world.start_server("web-2")
    settle(watcher)
    settle(watcher)
    assert hook.titles[1:] == ["Cleared: Server died (web-1)"]


def test_a_death_is_reported_even_if_the_server_was_replaced_before_a_watcher_saw_it(
    world, hook, watcher
):
    world.silence(world.server)
    world.declare_dead(world.server)
    world.start_server("web-2")
    for _ in range(3):
        settle(watcher)
    assert hook.titles == ["Server died (web-1)", "Cleared: Server died (web-1)"]


def test_the_advice_on_a_silent_server_has_no_countdown_to_go_stale(world, watcher):
    world.start()
    world.silence(world.server)
    world.start_server("web-2")
    settle(watcher)
    (alert,) = world.alerts().open
    assert "1 job possibly aborted" in alert.sentence
    assert alert.remedy.startswith("Any live server takes over its jobs.")


def test_a_clean_stop_is_no_death(world, hook, watcher):
    world.stop_server(world.server)
    settle(watcher)
    assert hook.messages == []


def test_servers_get_time_to_recover_from_an_outage(world, hook, watcher, monkeypatch):
    watcher.run_round()
    world.silence(world.server)

    def open_kinds_at(seconds_later):
        clock = SimpleNamespace(time=lambda: time.time() + seconds_later)
        monkeypatch.setattr("stoker.admin.alerts.watcher.time", clock)
        settle(watcher)
        return world.open_kinds()

    assert [open_kinds_at(at) for at in (700, 900, 1100, 1310)] == [[], [], [], ["server_died"]]


def test_an_unserved_queue_is_one_alert_whether_or_not_other_servers_run(world, hook, watcher):
    world.stop_server(world.server)
    world.charge.using(queue="reports").enqueue()
    world.age(queue.jobs, None, 7200, "due_at")
    settle(watcher)
    world.start_server("web-2", queues="mail")
    settle(watcher)
    assert hook.titles == ["Queue unserved (reports)"]
    world.app.admin.pause_queue("reports")
    settle(watcher)
    assert hook.titles[1:] == ["Cleared: Queue unserved (reports)"]


@on_both_databases
def test_a_queue_is_behind_from_the_limit_until_well_below_it(world, watcher):
    world.charge.enqueue()
    kinds = []
    for seconds in (400, 300, -300, -300):
        world.age(queue.jobs, None, seconds, "due_at")
        settle(watcher)
        kinds.append(world.open_kinds())
    assert kinds == [[], ["old_queue"], ["old_queue"], []]


def test_watchers_with_different_settings_do_not_undo_each_other(world, listen):
    hook = listen()
    strict, plain = world.watcher(alert_queue_age=60), world.watcher(hook.url)
    world.charge.enqueue()
    world.age(queue.jobs, None, 100, "due_at")
    for _ in range(3):
        settle(strict, plain)
    assert hook.titles == ["Queue behind (default)"]
    settle(world.watcher(hook.url))
    assert hook.titles[1:] == ["Cleared: Queue behind (default)"]


def test_a_late_schedule_and_one_that_keeps_being_skipped_are_reported(world, hook, watcher):
    for name in ("prices", "stock"):
        world.app.recurring(name, world.charge, every=3600)
    with world.database.write() as tx:
        schedules.save(tx, "default", list(world.app.registry.schedules.values()), in_code=True)
    world.age(schedule_table, 1, 7200, "next_at")
    world.age(schedule_table, 2, -3, "skips_in_a_row")
    settle(watcher)
    assert hook.titles == ["Schedule missed (prices)", "Schedule skipped (stock)"]


def test_a_secret_argument_in_an_error_stays_out_of_the_alert(world, hook, watcher):
    world.end(world.start(password="hunter2-x"), ErrorInfo("Denied", "wrong: hunter2-x"))
    settle(watcher)
    assert "wrong: " in hook.messages[0]["message"]
    assert "hunter2" not in repr([hook.messages, world.alerts()])


@on_both_databases
def test_watching_writes_nothing_and_scans_no_jobs_while_nothing_changes(
    world, hook, watcher, monkeypatch
):
    world.fail(3)
    settle(watcher)
    monkeypatch.setattr(world.database, "write", None)
    statements = []
    engine = world.database.dialect.engine
    event.listen(engine, "before_cursor_execute", lambda *given: statements.append(given[2:4]))
    settle(watcher, world.watcher())
    assert len(hook.messages) == 1
    if engine.name == "sqlite":
        with engine.connect() as connection:
            plans = [
                step.detail
                for text, values in list(statements)
                for step in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {text}", values)
            ]
        assert plans and "SCAN stoker_jobs" not in plans


@on_both_databases
def test_old_alerts_are_removed(world, watcher):
    for error in (DECLINED, TIMEOUT):
        ids = world.fail(error=error)
        settle(watcher)
        world.app.admin.delete(ids)
        settle(watcher)
    first = Alerts(world.app.admin).page(limit=1)
    second = Alerts(world.app.admin).page(limit=1, cursor=first.next)
    assert ([alert.id for alert in first.past + second.past], second.next) == ([2, 1], None)
    world.age(alerts, 1, 31 * 86400, "cleared_at")
    world.watcher()
    assert [alert.id for alert in world.alerts().past] == [2]
