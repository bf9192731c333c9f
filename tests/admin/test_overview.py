import pytest

from stoker.admin import problems
from stoker.storage.maintenance import scheduler, schedules
from stoker.values.runs import Outcome
from tests.support.scene import BOOM, ids


def wrong(scene):
    return {problem.key: problem for problem in scene.admin.attention()}


def kinds(scene):
    return [problem.kind for problem in scene.admin.attention()]


def fail_earlier(scene, ago):
    run = scene.start(scene.report.enqueue(1), ago=ago)
    scene.finish(run, Outcome.FAILED, error=BOOM, retry_in=ago + 600, finished_at=run.started_at)


def test_nothing_is_wrong_with_an_empty_or_a_healthy_system(scene):
    assert kinds(scene) == []
    scene.succeed(scene.send.enqueue())
    scene.start(scene.send.enqueue())
    scene.send.enqueue()
    scene.send.using(delay=60).enqueue()
    assert kinds(scene) == []


def test_work_without_a_server_is_one_problem(scene):
    scene.send.enqueue()
    scene.report.enqueue(1)
    (problem,) = scene.admin.attention()
    assert (problem.kind, problem.severity, problem.jobs) == ("no_server", "error", 2)


def test_a_continuation_needs_a_server_too(scene):
    parent = scene.send.enqueue()
    scene.send.using(after=parent).enqueue()
    scene.admin.delete([parent.id])
    assert kinds(scene) == ["no_server"]


def test_a_failing_task_is_not_crowded_out_by_healthy_ones(scene, monkeypatch):
    monkeypatch.setattr(problems, "MAX_PER_KIND", 2)
    tasks = [scene.task(name) for name in "abcd"]
    scene.server()
    for task in tasks:
        task.enqueue()
        scene.roll_up(task, **{"failed" if task.name == "d" else "succeeded": 9})
    assert list(wrong(scene)) == ["failing_task:d"]


def test_a_paused_queue_that_nothing_uses_gets_a_warning(scene):
    scene.server()
    for name in ("reprots", "reports"):
        scene.admin.pause_queue(name)
    found = wrong(scene)
    assert found["paused_queue:reprots"].sentence.endswith("reprots. Did you mean reports?")
    assert found["paused_queue:reports"].sentence.endswith("It has 0 jobs waiting.")


def test_a_remedy_quotes_a_queue_for_the_shell(scene):
    scene.server(queues=["default"])
    scene.send.using(queue="eu; mail").enqueue()
    assert wrong(scene)["unserved_queue:eu; mail"].remedy.endswith("--queues 'eu; mail'")


def test_vitals_count_lists_and_servers(scene):
    scene.server()
    scene.server("b:2", silent_for=30)
    scene.send.enqueue()
    vitals = scene.admin.vitals()
    assert (vitals.counts["enqueued"], vitals.live_servers, vitals.silent_servers) == (1, 1, 1)


def test_each_problem_has_a_key_and_links_that_find_its_jobs(scene):
    live = scene.server(queues=["default"])
    busy, idle = scene.server("a:1", silent_for=30), scene.server("b:2", silent_for=30)
    aborted, hung, parent = (scene.send.enqueue() for _ in range(3))
    scene.start(aborted, busy, ago=9000)
    scene.start(hung, live, ago=9000)
    scene.send.using(after=parent).enqueue()
    scene.finish(scene.start(parent, live), Outcome.FAILED, error=BOOM)
    unserved, unknown = scene.report.enqueue(1), scene.task("new").enqueue()
    scene.admin.pause_queue("mail")
    scene.maintenance()

    found = wrong(scene)
    failed = "failed_jobs:shop.emails.send:ValueError at shop.py:7 in send"
    assert list(found) == [
        f"possibly_aborted:{busy.id}",
        f"silent_server:{idle.id}",
        "unserved_queue:reports",
        "unknown_task:new",
        f"overdue:{hung.id}:1",
        failed,
        "parent_failed:",
        "paused_queue:mail",
    ]
    for key, job in {
        f"possibly_aborted:{busy.id}": aborted,
        "unserved_queue:reports": unserved,
        "unknown_task:new": unknown,
        failed: parent,
    }.items():
        link = found[key].links[0]
        assert scene.found(link.target, link.listing) == ids(job)


def test_task_whose_every_attempt_fails_shows_at_once_though_retries_remain(scene):
    job = scene.fail(scene.report.enqueue(1), retry_in=600)
    (problem,) = scene.admin.attention()
    assert (problem.key, problem.severity) == ("failing_task:shop.report", "warning")
    assert scene.found(problem.links[0].target, problem.links[0].listing) == ids(job)


def test_task_is_failing_only_when_most_of_its_latest_attempts_do(scene):
    scene.roll_up(scene.report, succeeded=500, ago=120)
    for _ in range(3):
        fail_earlier(scene, 100)
    assert kinds(scene) == []
    scene.roll_up(scene.report, failed=5)
    assert kinds(scene) == ["failing_task"]
    scene.roll_up(scene.report, succeeded=20)
    assert kinds(scene) == []


@pytest.mark.parametrize("ago", [120, 900])
def test_retries_left_over_from_an_outage_do_not_make_a_recovered_task_failing(scene, ago):
    for _ in range(5):
        fail_earlier(scene, 1800)
    assert [problem.severity for problem in scene.admin.attention()] == ["error"]
    scene.roll_up(scene.report, succeeded=2, ago=ago)
    assert kinds(scene) == []


def test_late_and_skipping_schedules_need_attention(scene):
    scene.server()
    added = scene.admin.add_recurring("prices", scene.send, every=60)
    with scene.writing() as tx:
        tx.update_rows(schedules.schedules, [{"id": added.id, "next_at": tx.now - 300}])
    assert kinds(scene) == ["late_schedule"]
    assert scene.admin.schedule("prices").overdue_by == pytest.approx(300, abs=50)
    for ago in (290, 230, 170, 110, 0):
        with scene.writing(ago) as tx:
            scheduler.fire_due(tx, "default", 0, scene.app.settings.redactor)
    assert kinds(scene) == ["skipping_schedule"]
    firings = scene.admin.schedule("prices").firings
    assert (firings[-1].outcome, firings[-1].job_state) == ("enqueued", "enqueued")


def test_queues_show_depth_oldest_job_flow_and_listeners(scene):
    scene.server("a:1", queues=["reports", "idle"])
    scene.server("b:2", silent_for=60)
    old = scene.report.using(priority=-1).enqueue(1)
    scene.report.enqueue_many([{"customer_id": 2}] * 9)
    scene.roll_up(scene.report, succeeded=110)
    scene.overwrite(old, due_at=scene.admin.now().timestamp() - 500)
    scene.admin.pause_queue("held")

    _, held, idle, reports = scene.admin.queues()
    assert (held.paused.by, held.listeners) == (scene.admin.actor.name, [])
    assert (idle.depth, idle.oldest_wait, idle.time_to_drain) == (0, None, None)
    assert (reports.depth, [server.name for server in reports.listeners]) == (10, ["a:1"])
    assert reports.oldest_wait == pytest.approx(500, abs=30)
    assert reports.rate_out == pytest.approx(11 * reports.rate_in)

    now = scene.admin.headline()
    assert (now.live_servers, now.silent_servers, now.succeeded_last_hour) == (1, 1, 110)
    assert now.oldest_wait == pytest.approx(500, abs=30)


def test_tasks_and_charts_come_from_roll_ups(scene):
    scene.server()
    scene.roll_up(scene.report, succeeded=90, seconds=2, ago=7200)
    scene.roll_up(scene.report, succeeded=6, failed=4, seconds=40)
    scene.roll_up(scene.send, succeeded=1)

    assert [task.name for task in scene.admin.tasks()] == ["shop.emails.send", "shop.report"]
    task = scene.admin.task("report")
    assert (task.runs, task.failure_rate, task.spec.retries) == (100, 0.04, 3)
    assert (task.run_time.p50, task.run_time.p99) == pytest.approx((2, 40), rel=0.05)
    assert task.wait.p95 == pytest.approx(0.5, rel=0.05)
    assert scene.admin.task("report", "Hour").runs == 10

    for period, succeeded in {"minutes": 7, "hour": 7, "day": 97, "week": 97}.items():
        chart = scene.admin.chart(period)
        assert (sum(chart.succeeded), sum(chart.failed)) == (succeeded, 4)
        assert chart.times == list(range(chart.times[0], chart.times[-1] + 1, chart.step))
        assert set(chart.wait) == {None, 0.5}
    assert sum(scene.admin.chart(queue="Default").succeeded) == 1
    assert sum(scene.admin.chart(task="shop.report").succeeded) == 6


def test_a_day_of_a_task_has_the_same_runs_as_its_chart(scene):
    scene.server()
    for minutes in range(22 * 60, 25 * 60, 15):
        scene.roll_up(scene.report, succeeded=1, ago=minutes * 60)
    listed = next(task for task in scene.admin.tasks("day") if task.name == "shop.report")
    chart = scene.admin.chart("day", task="report")
    skipped = (chart.times[0] - listed.period_start.timestamp()) // chart.step
    assert listed.succeeded == sum(chart.succeeded) + skipped >= 7


def test_servers_are_listed_with_only_the_last_few_that_are_gone(scene):
    for number in range(5):
        scene.end(scene.server(f"gone:{number}"))
    scene.start(scene.send.enqueue(), scene.server("silent:1", silent_for=60))
    scene.server("alive:1")
    listed = [(each.name, each.status, each.jobs) for each in scene.admin.servers(gone=1)]
    assert listed == [("silent:1", "silent", 1), ("alive:1", "alive", 0), ("gone:4", "gone", 0)]
