"""The overview, and the pages of one job and of one task."""

import json
import re

import pytest

from stoker.storage.queue import run_reports
from stoker.values.runs import LogLine, RunReport
from tests.dashboard.pages.sample_data import gateway_error, populate
from tests.dashboard.support import on_both_databases


@on_both_databases
def test_the_overview_shows_a_failing_task_while_retries_are_left(scene, operator):
    scene.server()
    assert "All is well" in operator.open("/").one(id="attention").text
    for _ in range(6):
        scene.fail(scene.send.enqueue(), retry_in=600)

    page = operator.open("/")
    attention = page.one(id="attention")
    assert "shop.emails.send is failing" in attention.text
    assert len(operator.follow(attention.all("a")[0].attributes["href"]).job_ids) == 6
    assert "Failed attempts 6" in page.one(id="figures").text


@on_both_databases
def test_of_fifty_servers_that_came_and_went_none_is_counted(scene, operator):
    scene.server("stays:1", workers=3)
    for n in range(50):
        scene.end(scene.server(f"pod-{n}:1"))

    page = operator.open("/servers")
    assert page.one(id="sidebar").one(**{"aria-current": "page"}).text == "Servers 1"
    assert "stays:1" in page.one(id="present").one("tbody").one("tr").text
    assert "0 of 3 workers busy" in operator.open("/").one(id="figures").text


def test_charts_are_full_on_first_load_for_each_period(scene, operator):
    scene.roll_up(scene.send, succeeded=5, failed=2, ago=60)
    scene.roll_up(scene.send, succeeded=100, ago=3 * 86400)
    for label, succeeded in (("10 minutes", 5), ("Hour", 5), ("Day", 5), ("Week", 105)):
        page = operator.follow(operator.open("/").named("a", label).attributes["href"])
        chart = json.loads(page.one(id="chart-outcomes").attributes["data-chart"])
        assert [sum(series[2]) for series in chart["series"]] == [succeeded, 2]


def test_a_timeline_has_every_run_with_its_server_error_and_log(scene, operator):
    job = populate(scene, text="first try").succeeded
    page = operator.open(f"/jobs/{job.id}")
    timeline = page.one(id="timeline")

    assert "Run 1 started on plain:1" in timeline.text
    assert "Run 2 started on plain:1" in timeline.text
    assert "GatewayError : first try" in timeline.text
    run = operator.follow(timeline.named("a", "Open run 1").attributes["href"]).content.text
    assert "direct cause" in run and "WARNING first try" in run
    assert '"said": "first try"' in page.content.text


@pytest.mark.parametrize(
    ("kept", "shown"),
    [
        ([3, 6], ["2 earlier lines dropped", "2 lines dropped", "3 later lines dropped"]),
        ([], ["9 lines dropped"]),
    ],
)
def test_a_log_says_where_lines_were_dropped(scene, operator, kept, shown):
    run = scene.start(job := scene.send.enqueue())
    *lines, last = (LogLine(number, 1.0, "INFO", "shop", "hello") for number in [*kept, 9])
    with scene.writing() as tx:
        run_reports.store(tx, [RunReport(job.id, run.number, logs=[*lines, last.dropped()])])
    scene.finish(run)

    text = operator.open(f"/jobs/{job.id}").content.text
    assert re.findall(r"\d+ (?:earlier |later )?lines dropped", text) == shown
    assert scene.admin.log(job.id).dropped == 9 - len(kept)


def test_a_job_links_to_its_relatives(scene, operator):
    jobs = populate(scene)
    child = operator.open(f"/jobs/{jobs.failed.id}").one(id="children").one("a")
    parent = operator.follow(child.attributes["href"]).one(id="parents")
    assert f"#{jobs.failed.id} shop.plain" in parent.text and "Failed" in parent.text


def test_a_poll_brings_a_result_once(scene, operator):
    job = scene.send.enqueue()
    page = operator.open(f"/jobs/{job.id}")
    scene.succeed(job, '"the answer"')

    first = operator.poll(page)
    assert "the answer" in first.source
    assert "the answer" not in operator.poll(first).source


def test_a_traceback_sets_the_apps_frames_apart_and_shows_its_cause(scene, operator):
    job = scene.failed(gateway_error())
    error = operator.open(f"/jobs/{job.id}").one(id="error")
    kinds = [part.attributes["class"].removeprefix("trace-") for part in error.all("pre")]

    assert kinds == ["heading", "app", "library", "error", "chain", "heading", "app", "error"]
    assert error.one("summary").text == "2 library frames"


def test_tasks_show_their_failure_rate_and_percentiles(scene, operator):
    scene.server()
    scene.roll_up(scene.report, succeeded=30, failed=10, seconds=2)
    row = operator.open("/tasks").one(id="task-shop.report")
    assert row.one(**{"data-label": "Runs"}).text == "40"
    assert row.one(**{"data-label": "Failure rate"}).text == "25%"
    assert abs(float(row.one(**{"data-label": "Run p95"}).text.removesuffix(" s")) - 2) < 0.25


def test_the_run_form_marks_bad_values_and_keeps_what_was_typed(scene, operator):
    scene.server()
    page = operator.open("/tasks/shop.report")
    refused = operator.press(page, "Run", typed={"arg.customer_id": "x", "arg.month": "2027-01-31"})

    assert refused.status == 422
    marked = refused.one(**{"aria-invalid": "true"}).attributes
    assert (marked["name"], marked["value"]) == ("arg.customer_id", "x")
    assert "whole number" in refused.one(id=marked["aria-describedby"]).text
    assert refused.one(name="arg.month").attributes["value"] == "2027-01-31"

    late = operator.press(page, "Run", typed={"arg.customer_id": "1", "delay": "soon"})
    assert "The delay must be a duration" in late.one(id="run").text
    assert scene.admin.list_counts()["all"] == 0


def test_the_run_form_enqueues_and_opens_the_job(scene, operator):
    scene.server()
    typed = {"arg.customer_id": " 42 ", "arg.month": "", "queue": "Urgent", "delay": "5m"}
    page = operator.press(operator.open("/tasks/shop.report"), "Run", typed=typed)

    (job,) = scene.admin.search()
    assert (job.args, job.queue, job.state) == ({"customer_id": 42}, "urgent", "scheduled")
    assert page.one("h1").text.startswith(f"#{job.id} shop.report")


@pytest.mark.parametrize("name", ["pause", "resume", "-"])
def test_a_task_named_like_an_action_is_run_from_its_form(scene, operator, name):
    scene.task(name)
    scene.server()
    link = operator.open("/tasks").one(id=f"task-{name}").one("a")
    operator.press(operator.follow(link.attributes["href"]), "Run")
    assert [job.task for job in scene.admin.search()] == [name]


def test_the_run_form_does_not_send_a_typed_secret_back(scene, operator):
    @scene.app.task(name="sign_in")
    def sign_in(tries: int, password: str): ...

    scene.server()
    typed = {"arg.tries": "x", "arg.password": "hunter2"}
    refused = operator.press(operator.open("/tasks/sign_in"), "Run", typed=typed)
    assert refused.status == 422 and "hunter2" not in refused.source


@pytest.mark.parametrize("path", ["/jobs/enqueued", "/jobs/1"])
def test_an_argument_cannot_reorder_its_neighbours(scene, operator, path):
    scene.send.enqueue(to="a\N{RIGHT-TO-LEFT OVERRIDE}b שלום עולם <i>")
    page = operator.open(path)
    assert "a\\u202eb" in page.text and "<i>" in page.text
    assert [each.text for each in page.all("bdi")] == ["שלום עולם"]


def test_a_name_from_right_to_left_gets_no_tags_where_they_would_show(scene, operator):
    scene.fail(scene.task("שלום").enqueue())
    for path in ("/jobs/1", "/jobs/failed"):
        page = operator.open(path)
        assert page.all("bdi") and not re.search("<(title|option)[^<]*<bdi", page.source)
