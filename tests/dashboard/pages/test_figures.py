"""Numbers and the lists that they link to, sorting, periods, releases and a batch's followers."""

import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from stoker.admin.search import cursors
from stoker.storage import alerts
from stoker.values.alerts import AlertKind, Condition
from stoker.values.runs import Outcome
from tests.dashboard.pages.support import PREFIX
from tests.support.scene import BOOM


def series(page, name):
    return json.loads(page.one(id=f"chart-{name}").attributes["data-chart"])


def visit(client, path):
    return client.client.get(PREFIX + path, follow_redirects=False)


def counted_links(page):
    """Each link to a list of jobs that shows a number, with that number."""
    for link in page.content.all("a"):
        href, numbers = link.attributes["href"], re.findall(r"\d+", link.text)
        if re.match(rf"{PREFIX}/jobs/[a-z]", href) and numbers:
            yield href, int(numbers[0])


def test_each_number_links_to_a_list_of_that_many_jobs(scene, operator):
    server = scene.server(queues=["default"])
    old = scene.start(scene.send.enqueue(), server, ago=7200)
    scene.finish(old, finished_at=old.started_at)
    for retry_in in (None, None, 600, 600, 600):
        run = scene.start(scene.send.enqueue(), server)
        scene.finish(run, Outcome.FAILED, error=BOOM, retry_in=retry_in)
    with scene.app.batch("mail") as batch:
        failed, succeeded, _ = (scene.send.using(batch=batch).enqueue() for _ in range(3))
    scene.finish(scene.start(failed, server), Outcome.FAILED, error=BOOM)
    scene.finish(scene.start(succeeded, server))
    for parent in (failed, failed, scene.send.enqueue()):
        scene.send.using(after=parent).enqueue()
    unknown = scene.task("unknown")
    for queue in ("default", "default", "reports"):
        unknown.using(queue=queue).enqueue()
    scene.admin.pause_task(scene.send.name)
    scene.maintenance()

    paths = ["/", "/queues", "/queues/default", "/tasks/shop.emails.send", "/batches"]
    found = [each for path in paths for each in counted_links(operator.open(path))]
    found += counted_links(operator.open(f"/batches/{batch.id}"))
    assert len(found) > 30
    assert {(href, len(operator.follow(href).job_ids)) for href, _ in set(found)} == set(found)


def test_successes_have_no_link_once_their_list_is_shorter(scene, operator):
    job = scene.succeed(scene.send.enqueue())
    scene.admin.delete([job.id])
    assert operator.open("/").one(id="figures").named("div", "Succeeded 1 run in the last hour")


def test_the_errors_of_a_failing_task_are_linked_while_its_retries_wait_in_line(scene, operator):
    jobs = [scene.fail(scene.send.enqueue(), retry_in=0) for _ in range(3)]
    scene.maintenance()
    link = operator.open("/").one(id="attention").all("a")[0]
    assert link.attributes["href"] == f"{PREFIX}/jobs/{jobs[-1].id}"
    assert "boom" in operator.follow(link.attributes["href"]).content.text


def test_a_table_is_sorted_by_its_heads(scene, operator):
    def names(page):
        return [row.all("a")[0].text for row in page.one("tbody").all("tr")]

    scene.server()
    for queue in ("b", "b", "a", "c", "c", "c"):
        scene.send.using(queue=queue).enqueue()
    page = operator.open("/queues")
    assert names(page) == ["a", "b", "c", "default", "reports"]
    page = operator.follow(page.one(id="sort-depth").attributes["href"])
    assert page.one(**{"aria-sort": "descending"}).text == "Depth"
    assert names(operator.poll(page)) == ["c", "b", "a", "default", "reports"]
    page = operator.follow(page.one(id="sort-depth").attributes["href"])
    assert names(page) == ["default", "reports", "a", "b", "c"]
    assert names(operator.open("/queues", sort=" Oldest")) == ["c", "a", "b", "default", "reports"]
    assert "sort must be one of name, depth" in operator.open("/queues", sort="size").text


def test_a_period_is_kept_between_pages_and_always_shown_in_the_url(scene, operator, viewer):
    scene.server()
    week = operator.open("/", period="Week")
    assert week.named("a", "Tasks").attributes["href"] == f"{PREFIX}/tasks?period=week"
    target = urlsplit(visit(operator, "/tasks?sort=runs").headers["location"])
    assert parse_qs(target.query) == {"sort": ["runs"], "period": ["week"]}
    assert (
        operator.open("/queues/default", period="day").one(**{"aria-current": "true"}).text == "Day"
    )
    operator.poll(week)
    assert visit(operator, "/tasks/shop.report").headers["location"].endswith("?period=day")
    assert visit(viewer, "/").status_code == 200


def test_a_task_has_a_chart_of_its_run_times(scene, operator):
    scene.server()
    scene.roll_up(scene.report, succeeded=10, seconds=2, ago=600)
    scene.roll_up(scene.report, succeeded=97, seconds=1, ago=300)
    scene.roll_up(scene.report, succeeded=3, seconds=30, ago=300)
    p50, _, p99 = series(operator.open("/tasks/shop.report", period="hour"), "run-time")["series"]
    # The two roll-ups of one time may straddle a minute.
    assert list(filter(None, p50[2]))[:2] == pytest.approx([2, 1], rel=0.05)
    assert list(filter(None, p99[2]))[-1] == pytest.approx(30, rel=0.05)


@pytest.mark.parametrize("database_url", ["sqlite", "postgres"], indirect=True)
def test_a_release_is_marked_where_its_first_server_started(scene, operator):
    scene.server("a:1", silent_for=9000, release="2.4.0")
    scene.server("b:1", silent_for=100, release="2.4.0")
    first = scene.server("c:1", silent_for=300, release="2.4.1")
    scene.server("d:1", release="2.4.1")
    scene.server("e:1")
    page = operator.open("/", period="hour")
    assert series(page, "outcomes")["releases"] == [["2.4.1", first.started_at]]
    assert "2.4.1 5 min ago" in page.one(id="releases").text
    assert [mark.release for mark in scene.admin.chart("day").releases] == ["2.4.0", "2.4.1"]


@pytest.mark.parametrize("database_url", ["sqlite", "postgres"], indirect=True)
def test_a_rollback_is_marked_but_a_restart_is_not(scene):
    for release in ("1", "1", "2", "2", "1", "1"):
        scene.end(scene.server(release=release))
    # During a gradual deploy, servers of both releases start in turn.
    for release in ("1", "3", "1", "3"):
        scene.server(release=release)
    assert [mark.release for mark in scene.admin.chart("hour").releases] == ["1", "2", "1", "3"]


@pytest.mark.parametrize("database_url", ["sqlite", "postgres"], indirect=True)
def test_a_batch_shows_the_first_jobs_that_follow_it(scene, operator):
    with scene.app.batch("mail") as batch:
        scene.send.using(batch=batch).enqueue()
    handler = scene.report.using(after=batch, when="failed").enqueue(1)
    row = operator.open(f"/batches/{batch.id}").one(id=f"child-{handler.id}")
    assert row.text == f"#{handler.id} shop.report Failed Awaiting"
    assert not scene.admin.batch(batch.id).more_children
    scene.send.using(after=batch).enqueue_many([{}] * 60)
    shown = scene.admin.batch(batch.id)
    assert (len(shown.children), shown.more_children) == (50, True)


@pytest.mark.parametrize("database_url", ["sqlite", "postgres"], indirect=True)
def test_batches_are_sorted_across_their_pages(scene, operator):
    for name, size in (("b", 2), ("C", 1), ("a", 3), ("b", 1)):
        with scene.app.batch(name) as batch:
            scene.send.using(batch=batch).enqueue_many([{}] * size)
    orders = {"-created": [4, 3, 2, 1], "Name": [3, 1, 4, 2], "-size": [3, 1, 4, 2]}
    for sort, expected in (orders | {"status": [1, 2, 3, 4]}).items():
        first = scene.admin.batches(sort=sort, limit=2)
        rest = scene.admin.batches(sort=sort, cursor=first.next)
        assert [batch.id for batch in first.items + rest.items] == expected
    page = operator.open("/batches", sort="name")
    assert page.one("tbody").all("tr")[0].attributes["id"] == "batch-3"
    assert page.one(**{"aria-sort": "ascending"}).text == "Batch"
    huge = cursors.encode(2**62, 2**62)
    assert len(scene.admin.batches(sort="-size", cursor=huge).items) == 4


def test_the_sidebar_counts_open_alerts(scene, operator):
    with scene.writing() as tx:
        alerts.apply(tx, [Condition("old", AlertKind.OLD_QUEUE, "mail", "", "", "/", 1)], {})
    assert operator.open("/queues").one(id="sidebar").named("a", "Alerts 1")


def test_a_declared_queue_has_a_page_before_its_first_job(scene, operator):
    scene.server()
    scene.admin.add_recurring("prices", scene.send, every=3600, queue="nightly")
    assert [queue.name for queue in scene.admin.queues()] == ["default", "nightly", "reports"]
    assert operator.open("/queues/nightly").status == operator.open("/queues/reports").status == 200
