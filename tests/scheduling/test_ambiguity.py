"""Expressions that can be read in two ways: which are refused, and what becomes of stored ones."""

import pytest
from sqlalchemy import update

from stoker import ConfigurationError, Cron, Stoker
from stoker.scheduling.recurrence import Recurrence
from stoker.server.heartbeat import register
from stoker.storage.maintenance import schedules
from stoker.storage.schema import queue
from stoker.storage.schema.schedules import schedules as schedule_table
from stoker.testing import isolated
from tests.scheduling.test_schedules import NOON, Deployment

PATCH_DAY = "0 22 1-7 * SAT"
EVENTBRIDGE = "0 10 * * ? *"
DAY = 86400


def stored_by_old_release(url, cron, **columns):
    old = Deployment(url, patch={"cron": "0 22 * * *"})
    old.at(0, lambda tx: tx.execute(update(schedule_table).values(cron=cron, **columns)))
    return old


def problems(deployment):
    return [each for each in deployment.app.admin.attention() if each.kind == "ambiguous_schedule"]


def test_only_an_expression_that_sets_both_day_fields_needs_a_choice():
    for days in ("1-7 * SAT", "1/1 * MON", "1-31 * 1", "*/2 * MON", "15 * 0-6", "L * 5", "9 * 1#2"):
        assert Cron(f"0 0 {days}").is_ambiguous
        assert not Cron(f"0 0 {days}", days=" Both ").is_ambiguous
    for days in ("* * MON", "? * MON#2", "*/1 * MON", "1/1 * ?", "15W * *", "1-31 * 0-6"):
        assert not Cron(f"0 0 {days}").is_ambiguous
        assert Cron(f"0 0 {days}", days="either") == Cron(f"0 0 {days}")


def test_days_is_checked_and_may_be_given_beside_a_cron():
    assert Recurrence.of(cron=Cron(PATCH_DAY), days="both").days == "both"
    for options, problem in [
        ({"cron": "@daily", "days": "and"}, 'must be "both" or "either"'),
        ({"every": 5, "days": "both"}, "not with every="),
        ({"cron": Cron(PATCH_DAY, days="both"), "days": "either"}, "contradicts"),
    ]:
        with pytest.raises(ConfigurationError, match=problem):
            Recurrence.of(**options)


def test_a_server_refuses_all_new_ones_with_their_readings_and_changes_nothing(database_url):
    old = Deployment(database_url, patch={"cron": "0 22 * * *"})
    before = old.stored()
    with pytest.raises(ConfigurationError) as refusal:
        Deployment(
            database_url, patch={"cron": PATCH_DAY}, aws={"cron": EVENTBRIDGE}, fine={"every": 5}
        )
    patch, both, either, aws, daily, hourly = str(refusal.value).splitlines()
    assert patch.startswith("Schedule patch:")
    assert 'days="both"' in both
    assert "12 times in 2027, next on Sat 2027-03-06, Sat 2027-04-03" in both
    assert 'days="either"' in either
    assert "124 times in 2027, next on Mon 2027-03-01, Tue 2027-03-02" in either
    assert "EventBridge" in aws
    assert "'0 10 * * *'" in daily
    assert "8,760 times" in hourly
    assert old.stored() == before


def test_a_stored_one_fires_as_before_and_needs_attention_until_it_is_settled(database_url):
    stored_by_old_release(database_url, PATCH_DAY)
    upgraded = Deployment(database_url, 1, patch={"cron": PATCH_DAY, "overlap": "allow"})
    upgraded.fire(36000, DAY + 36000)
    [problem] = problems(upgraded)
    assert 'Change it in the code. Until then, it fires as with days="either"' in problem.remedy
    for changed in ({"cron": "0 23 1-7 * SAT"}, {"cron": PATCH_DAY, "timezone": "Asia/Tokyo"}):
        with pytest.raises(ConfigurationError, match="two ways"):
            Deployment(database_url, 2, patch=changed)
    # The deploy that settles it spans a due time.
    options = {"cron": PATCH_DAY, "days": "either", "overlap": "allow"}
    settled = Deployment(database_url, 2 * DAY + 36010, patch=options)
    settled.fire(2 * DAY + 36011, 2 * DAY + 36012)
    assert settled.firings() == [("enqueued", day * DAY + 36000, 1) for day in range(3)]
    assert not problems(settled)


def test_one_that_retired_while_its_server_was_down_does_not_stop_that_server(sqlite_url):
    stored_by_old_release(sqlite_url, PATCH_DAY, retired_at=NOON)
    assert len(problems(Deployment(sqlite_url, 2 * DAY, patch={"cron": PATCH_DAY}))) == 1


def test_a_running_server_may_bring_its_ambiguous_definition_back(sqlite_url):
    stored_by_old_release(sqlite_url, PATCH_DAY)
    upgraded = Deployment(sqlite_url, 1, patch={"cron": PATCH_DAY})
    Deployment(sqlite_url, 2, patch={"cron": PATCH_DAY, "days": "both"})
    with pytest.raises(ConfigurationError, match="two ways"):
        Deployment(sqlite_url, 3, patch={"cron": PATCH_DAY})
    upgraded.at(4, lambda tx: register(tx, "declared dead", upgraded.app, again=True))
    assert len(problems(upgraded)) == 1


def test_a_question_mark_that_was_stored_as_a_star_needs_attention(database_url):
    stored_by_old_release(database_url, "0 10 * * * *", next_at=NOON + 600)
    upgraded = Deployment(database_url, 601, patch={"cron": EVENTBRIDGE})
    upgraded.fire(602)
    assert upgraded.firings() == [("enqueued", 600, 1)]
    assert upgraded.stored()["shop", "patch"].next_at == NOON + 4200
    assert "'0 10 * * *', as in EventBridge" in problems(upgraded)[0].remedy


def test_operators_can_work_with_a_stored_one_but_not_change_its_times(database_url):
    old = stored_by_old_release(database_url, PATCH_DAY, in_code=False)
    admin = old.app.admin
    assert admin.pause_recurring("patch")
    assert admin.resume_recurring("patch")
    assert admin.trigger_recurring("patch")
    assert admin.add_recurring("patch", "tick", cron=PATCH_DAY).ambiguity
    assert admin.edit_recurring("patch", priority=3).ambiguity
    with pytest.raises(ConfigurationError, match="two ways"):
        admin.edit_recurring("patch", cron="0 22 8-14 * SAT")
    assert admin.edit_recurring("patch", days="both").ambiguity is None
    edited = admin.edit_recurring("patch", cron="0 22 8-14 * SAT")
    assert {(at.weekday(), (at.day - 1) // 7) for at in edited.next_times} == {(5, 1)}
    with pytest.raises(ConfigurationError, match="two ways"):
        admin.edit_recurring("patch", days=None)
    assert admin.edit_recurring("patch", every=60).days is None


def test_one_that_the_old_release_cannot_see_is_retired_and_comes_back(database_url):
    rules = {"patch": {"cron": PATCH_DAY, "days": "both"}, "pay": {"cron": "0 9 15W * *"}}
    first = Deployment(database_url, **rules)
    before = first.stored()
    first.at(1, lambda tx: tx.execute(queue.declarations.delete()))
    first.at(1, schedules.retire_undeclared, "shop")
    assert first.stored() == {}
    assert Deployment(database_url, 20 * 60, **rules).stored() == before


def test_an_app_s_tests_refuse_what_a_server_would():
    app = Stoker()
    task = app.task(name="tick")(lambda: None)
    app.recurring("friday the 13th", task, cron="0 0 13 * FRI", days="both")
    with isolated(app) as jobs:
        [due, *_] = app.admin.schedule("friday the 13th").next_times
        assert (due.day, due.weekday()) == (13, 4)
        app.recurring("patch", task, cron=PATCH_DAY)
        with pytest.raises(ConfigurationError, match="two ways"):
            jobs.run()


def test_a_due_time_that_the_old_release_chose_by_its_own_reading_does_not_fire(sqlite_url):
    new = Deployment(sqlite_url, patch={"cron": PATCH_DAY, "days": "both"})
    new.at(0, lambda tx: tx.execute(update(schedule_table).values(next_at=NOON + 36000)))
    new.fire(36001, 5 * DAY + 36000)
    assert new.firings() == [("enqueued", 5 * DAY + 36000, 1)]
