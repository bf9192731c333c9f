"""Schedule rules on stored rows, with a clock that the test sets, then on real servers."""

from datetime import UTC, datetime
from itertools import pairwise

import pytest
from sqlalchemy import select

from stoker import ConfigurationError, Stoker
from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.server.heartbeat import register
from stoker.server.maintenance import Maintenance
from stoker.storage.maintenance import scheduler, schedules
from stoker.storage.queue import servers
from stoker.storage.schema import queue
from stoker.storage.schema.schedules import firings
from tests.support.machine import until
from tests.support.project import QUICK_RECOVERY

NOON = datetime(2027, 3, 1, 12, tzinfo=UTC).timestamp()


class Deployment:
    def __init__(self, url, at=0, name="shop", task="tick", **schedules):
        self.app = Stoker(url, name=name, shares_tasks_with="shop")
        task = self.app.task(name=task)(lambda: None)
        for title, options in schedules.items():
            self.app.recurring(title, task, **options)
        self.server = self.at(at, register, "test", self.app)

    def at(self, seconds, work, *arguments):
        with self.app.database.write() as tx:
            return work(tx.at(NOON + seconds), *arguments)

    def fire(self, *times):
        for seconds in times:
            self.at(
                seconds,
                scheduler.fire_due,
                self.server.app,
                self.server.steady_since,
                DEFAULT_REDACTOR,
            )

    def firings(self):
        query = select(*firings.c["outcome", "due_at", "times"]).order_by("id")
        return [
            (kind, at - NOON, n) for kind, at, n in self.at(0, lambda tx: tx.execute(query).all())
        ]

    def stored(self):
        return {
            (each.app, each.spec.name): each
            for each in self.at(0, schedules.find, schedules.IN_USE)
        }

    def states(self):
        query = select(queue.jobs.c.state).order_by("id")
        return self.at(0, lambda tx: tx.execute(query).scalars().all())


def test_an_interval_does_not_drift_and_each_time_fires_once(database_url):
    shop = Deployment(database_url, beat={"every": 5, "overlap": "allow"})
    shop.fire(4.9, 5.2, 5.3, 10.9, 15.0)
    assert shop.firings() == [("enqueued", 5, 1), ("enqueued", 10, 1), ("enqueued", 15, 1)]


def test_times_are_skipped_while_a_run_waits(database_url):
    shop = Deployment(database_url, beat={"every": 1})
    shop.fire(*range(1, 80))
    assert shop.firings() == [("enqueued", 1, 1), ("skipped", 79, 78)]
    assert shop.states() == ["enqueued"]


def test_only_the_latest_firings_are_kept(database_url):
    shop = Deployment(database_url, beat={"every": 1, "overlap": "allow"})
    shop.fire(*range(1, 61))
    assert [at for _, at, _ in shop.firings()] == list(range(11, 61))


@pytest.mark.parametrize(
    ("missed", "firings", "states"),
    [
        ("once", [("missed", 60, 59), ("enqueued", 3600, 1)], ["enqueued"]),
        ("skip", [("missed", 60, 60)], []),
        ("all", [("enqueued", 60 * n, 1) for n in range(11, 61)], ["enqueued", *["awaiting"] * 59]),
    ],
)
def test_an_outage_is_made_up_for_as_asked(database_url, missed, firings, states):
    rule = {"cron": "* * * * *", "missed": missed}
    Deployment(database_url, beat=rule)
    shop = Deployment(database_url, at=3630, beat=rule)
    shop.fire(3630, 3631)
    assert (shop.firings(), shop.states()) == (firings, states)


def test_catching_up_is_capped(database_url):
    shop = Deployment(database_url, beat={"every": 1, "missed": "all", "overlap": "allow"})
    shop.fire(86400)
    assert shop.states() == ["enqueued"] * 100


def test_a_changed_rule_waits_for_its_own_next_time(database_url):
    Deployment(database_url, close={"cron": "0 1 * * *"})
    shop = Deployment(database_url, at=3 * 3600, close={"cron": "0 2 * * *"})
    shop.fire(3 * 3600, 13 * 3600, 14 * 3600)
    assert shop.firings() == [("enqueued", 14 * 3600, 1)]


def test_a_pause_outlasts_a_restart_and_ends_without_a_burst(database_url):
    rule = {"every": 10, "missed": "all"}
    Deployment(database_url, beat=rule).app.admin.pause_recurring("beat")
    shop = Deployment(database_url, at=500, beat=rule)
    shop.fire(600)
    shop.at(700, schedules.set_paused, shop.stored()["shop", "beat"], False)
    shop.fire(705, 710)
    assert shop.firings() == [("enqueued", 710, 1)]


def test_the_newest_server_that_is_left_sets_the_definition(database_url):
    oldest, old, canary = (Deployment(database_url, beat={"every": n}) for n in (1, 2, 3600))

    def rule_after_maintenance():
        for each in (old, oldest):
            declared = list(each.app.registry.schedules.values())
            maintenance = Maintenance(each.app.database, each.app.settings, declared)
            maintenance._update_schedules(each.server)
        return old.stored()["shop", "beat"].spec.recurrence.every

    assert rule_after_maintenance() == 3600
    canary.at(1, servers.deregister, canary.server.id)
    assert rule_after_maintenance() == 2


def test_a_waiting_job_of_a_renamed_task_is_not_in_the_way(database_url):
    Deployment(database_url, beat={"every": 1}).fire(1)
    shop = Deployment(database_url, at=1, task="tock", beat={"every": 1})
    shop.fire(2, 3)
    assert shop.firings() == [("enqueued", 1, 1), ("enqueued", 2, 1), ("skipped", 3, 1)]


def test_a_dropped_schedule_retires_with_the_last_server_that_declares_it(database_url):
    every = {"every": 60}
    blog = Deployment(database_url, name="blog", dropped=every)
    blog.at(0, servers.deregister, blog.server.id)
    old = Deployment(database_url, kept=every, dropped=every)
    old.app.admin.add_recurring("by hand", "tick", every=60)
    new = Deployment(database_url, kept=every)
    assert ("shop", "dropped") in new.stored()
    old.at(1, servers.deregister, old.server.id)
    new.at(2, schedules.retire_undeclared, "shop")
    assert set(new.stored()) == {("shop", "kept"), ("shop", "by hand"), ("blog", "dropped")}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "cron= and every="),
        ({"every": 0.5}, "every"),
        ({"cron": "0 25 * * *"}, "hour"),
        ({"every": 1, "overlap": "queue"}, "overlap"),
        ({"cron": "@daily", "timezone": "Mars/Olympus"}, "Mars/Olympus"),
    ],
)
def test_a_bad_schedule_is_refused_at_registration(sqlite_url, options, cause):
    app = Stoker(sqlite_url)
    with pytest.raises(ConfigurationError, match=f"Schedule nightly: .*{cause}"):
        app.recurring("nightly", app.task(name="tick")(lambda: None), **options)


def test_three_servers_fire_each_time_once_though_one_is_killed(project):
    source = """
    @app.task
    def tick():
        mark("due", f"{current_job().id} {current_job().due_at.timestamp()}")

    @app.task(backoff=600)
    def fails():
        mark("failed", current_job().id)
        raise ValueError

    @app.task
    def slow():
        mark("slow", current_job().id)
        hold("slow")

    app.recurring("slow", slow, every=1)
    app.recurring("tick", tick, every=1, overlap="allow", missed="all")
    app.recurring("fails", fails, cron="* * * * * *")
    """
    tasks = project.define(source, **QUICK_RECOVERY)
    first, *_ = [project.server() for _ in range(3)]
    until(lambda: len(project.marks("due")) >= 3)
    first.kill()
    fired = len(project.marks("due"))

    def due_times():
        return sorted(float(line.split()[1]) for line in set(project.marks("due")))

    # A run that the killed server had claimed comes late, but it comes.
    until(
        lambda: (
            len(times := due_times()) > fired + 2
            and all(
                later - earlier == pytest.approx(1, abs=0.001) for earlier, later in pairwise(times)
            )
        )
    )
    until(lambda: len(set(project.marks("failed"))) >= 3)
    gave_way = tasks.app.admin.job(int(project.marks("failed")[0]))
    assert (gave_way.state, gave_way.history[-1].kind) == ("deleted", "gave_way")
    assert len(set(project.marks("slow"))) == 1
