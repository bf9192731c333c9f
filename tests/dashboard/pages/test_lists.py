import json
from urllib.parse import urlencode

from stoker.admin.search import cursors
from stoker.error_info import ErrorInfo
from stoker.values.runs import Outcome
from tests.dashboard.pages.sample_data import gateway_error, populate
from tests.dashboard.pages.support import PAGES, PREFIX
from tests.dashboard.support import on_both_databases
from tests.support.parts import split_failures
from tests.support.scene import ids


@on_both_databases
def test_each_list_has_its_own_jobs_and_says_why_they_wait(scene, operator):
    jobs = populate(scene)
    for name, job, words in [
        ("processing", jobs.running, ["plain:1", "75% · 3 of 4"]),
        ("processing", jobs.overdue, ["Overdue", "2 h", "Show stack"]),
        ("processing", jobs.aborted, ["Possibly aborted", "plain:2", "will be requeued"]),
        ("enqueued", jobs.enqueued, ['note="hello"', "In line"]),
        ("scheduled", jobs.scheduled, ["in 10 min"]),
        ("retries", jobs.retrying, ["GatewayError : hello", "Attempt 1 of 4"]),
        ("awaiting", jobs.awaiting, ["Parent failed", f"Job {jobs.failed.id}"]),
        ("failed", jobs.failed, ["GatewayError", 'billing.py", line 42']),
        ("succeeded", jobs.succeeded, ["plain:1"]),
        ("deleted", jobs.deleted, ["shop.plain"]),
    ]:
        row = operator.open(f"/jobs/{name}").row(job).text
        assert [word for word in words if word not in row] == [], row
    assert operator.open("/jobs/failed").job_ids == [jobs.failed.id]


def test_only_a_possibly_aborted_job_is_called_so(scene, operator):
    jobs = populate(scene)
    assert operator.open("/jobs/processing").source.lower().count("possibly aborted") == 1
    assert "Possibly aborted" in operator.open(f"/jobs/{jobs.aborted.id}").content.text
    assert "Possibly aborted" in operator.open("/").one(id="attention").text

    scene.admin.delete([jobs.aborted.id])
    for path in (*PAGES, f"/jobs/{jobs.running.id}"):
        assert "possibly aborted" not in operator.open(path).source.lower(), path


@on_both_databases
def test_huge_arguments_and_errors_keep_a_list_small_and_are_whole_on_the_page(scene, operator):
    value = "a" * 1_000_000 + "THE END"
    texts = [value] * 3 + [value[-10_000:]] * 47
    jobs = [scene.failed(gateway_error("long " * 800), text=text) for text in texts]

    listed = operator.open("/jobs/failed")
    assert len(listed.job_ids) == 50
    assert len(listed.source) < 150_000
    page = operator.open(f"/jobs/{jobs[0].id}")
    assert value in page.one(id="arguments").text
    assert len(operator.poll(page).source) < 30_000


def test_a_list_pages_by_cursor_and_keeps_its_search(scene, operator):
    jobs = scene.send.enqueue_many([{"kind": "wanted"}] * 60)
    scene.send.enqueue(kind="other")
    first = operator.open("/jobs/enqueued", q="  Args.Kind:WANTED ")
    second = operator.follow(first.named("a", "Next page").attributes["href"])

    assert first.job_ids + second.job_ids == ids(*jobs)
    assert operator.poll(second).job_ids == second.job_ids
    assert (
        operator.follow(second.named("a", "First page").attributes["href"]).job_ids == first.job_ids
    )


def test_enqueued_has_a_tab_for_each_queue(scene, operator):
    scene.send.enqueue()
    job = scene.report.enqueue(1)
    tab = operator.open("/jobs/enqueued").named("a", "reports 1")
    assert operator.follow(tab.attributes["href"]).job_ids == [job.id]


def test_a_search_with_no_match_here_offers_all_jobs(scene, operator):
    job = scene.send.enqueue()
    offer = operator.open("/jobs/failed", q=job.id).named("a", "Search all jobs")
    assert operator.follow(offer.attributes["href"]).job_ids == [job.id]


def test_a_search_that_runs_out_of_time_says_so_and_goes_on(scene, operator, monkeypatch):
    needle = scene.send.enqueue(text="needle")
    scene.send.enqueue_many([{"text": "hay"}] * 1200)
    monkeypatch.setitem(type(scene.admin).jobs.__kwdefaults__, "time_limit", 0)

    page = operator.open("/jobs/all", q="needle")
    assert "stopped at its time limit" in page.content.text
    while not page.job_ids:
        page = operator.follow(page.named("a", "Search further").attributes["href"])
    assert page.job_ids == [needle.id]


def test_failures_are_grouped_by_cause(scene, operator):
    same = [scene.failed(gateway_error(f"order {n}")) for n in range(3)]
    scene.failed()
    largest, other = operator.open("/jobs/failed").one(id="groups").one("tbody").all("tr")

    assert "ValueError at shop.py:7" in other.text
    link = largest.named("a", "3")
    assert sorted(operator.follow(link.attributes["href"]).job_ids) == ids(*same)


def test_the_matches_are_exported_as_json_lines(scene, operator):
    job = scene.failed(order=7)
    scene.failed(order=8)
    link = operator.open("/jobs/failed", q="args.order:7").named("a", "Export")
    response = operator.client.get(link.attributes["href"])

    assert [json.loads(line)["id"] for line in response.text.splitlines()] == [job.id]
    assert response.headers["content-disposition"] == 'attachment; filename="jobs-failed.jsonl"'
    assert link.attributes["href"].startswith(f"{PREFIX}/api/jobs/export")


def test_a_later_page_that_has_emptied_does_not_call_the_list_empty(scene, operator):
    jobs = scene.send.enqueue_many([{}] * 51)
    second = operator.follow(
        operator.open("/jobs/enqueued").named("a", "Next page").attributes["href"]
    )
    scene.admin.delete([jobs[-1].id])
    assert "No more jobs" in operator.poll(second).source

    for path in ("/audit", "/batches"):
        emptied = operator.client.get(PREFIX + path, params={"cursor": cursors.encode(1)})
        assert emptied.url == f"http://testserver{PREFIX}{path}"


def test_a_change_of_role_shows_in_the_top_bar_of_an_open_page(operator):
    page = operator.open("/queues")
    operator.client.headers["x-role"] = "viewer"
    assert "dana (viewer)" in operator.poll(page).source


def test_run_times_say_that_they_leave_out_failures(scene, operator):
    scene.failed()
    assert "runs that succeeded" in operator.open("/tasks").content.text
    assert "Successful run p50" in operator.open(f"/tasks/{scene.send.name}").content.text


def test_each_part_of_a_cause_has_its_count_its_link_and_its_actions(scene, operator, viewer):
    server = scene.server(release="2.4.1")
    for status in (401, 401, 503):
        failure = ErrorInfo("HTTPError", f"HTTP {status} from <b>", place="shop.py:7 in send")
        scene.finish(scene.start(scene.send.enqueue(), server), Outcome.FAILED, error=failure)
    split_failures(scene)
    groups = operator.open("/jobs/failed").one(id="groups").text
    assert "HTTP 401 from <b> 2" in groups
    assert groups.count("first seen in 2.4.1") == 1
    assert groups.count("Requeue part") == 2
    assert "Requeue" not in viewer.open("/jobs/failed").one(id="groups").text

    part = operator.client.get(f"{PREFIX}/api/failures").json()[0]["parts"][0]
    followed = operator.open(f"/jobs/failed?{urlencode({'q': part['query']})}")
    assert followed.job_ids == [2, 1]
    assert "HTTP 503" in followed.one(id="groups").text


def test_all_matching_a_number_takes_what_the_list_shows(scene, operator):
    scene.failed(), scene.failed(order=1), scene.failed(order=2)
    page = operator.open("/jobs/failed", q="1")
    assert page.job_ids == [1, 2]
    for action in ("Delete", "Requeue"):
        assert f"{action} 2 jobs?" in operator.press(page, f"{action} all matching").text


def test_state_in_the_box_applies_to_that_search_alone(scene, operator):
    failed, waiting = scene.failed(), scene.send.enqueue()
    page = operator.open("/jobs/all?q=state:failed")
    assert page.job_ids == [failed.id]
    assert page.one(role="search").attributes["action"] == f"{PREFIX}/jobs/all"
    assert operator.open("/jobs/failed?q=state:enqueued").job_ids == [waiting.id]


def test_the_time_column_reverses_a_list(scene, operator):
    failed, waiting = [scene.failed(), scene.failed()], scene.send.enqueue_many([{}] * 2)
    for path, column, expected in (("failed", "time", failed[::-1]), ("enqueued", "age", waiting)):
        page = operator.open(f"/jobs/{path}")
        assert page.job_ids == ids(*expected)
        href = page.one(id=f"sort-{column}").attributes["href"]
        assert operator.open(href.removeprefix(PREFIX)).job_ids == ids(*expected[::-1])
    listed = operator.client.get(f"{PREFIX}/api/jobs?state=failed&order=asc").json()
    assert ([job["id"] for job in listed["items"]], listed["sort"]) == (ids(*failed), "time")
