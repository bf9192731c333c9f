import json

import pytest

from stoker.storage.queue import run_reports
from stoker.values.runs import LogLine, RunReport
from tests.admin.test_steps import fan_out, waiting
from tests.support.machine import until
from tests.support.scene import ids

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def test_jobs_are_searched_and_paged(scene, api):
    jobs = [scene.failed(to="dana") for _ in range(3)]
    scene.failed(to="erik")
    asked = {"state": "FAILED", "q": "args.to:dana", "limit": 2}
    first = ok(api.get("/jobs", params=asked))
    rest = ok(api.get("/jobs", params=asked | {"cursor": first["next"]}))
    assert [job["id"] for job in first["items"] + rest["items"]] == ids(*reversed(jobs))
    assert rest["next"] is None
    assert len(ok(api.get("/jobs?state=&q="))["items"]) == ok(api.get("/counts"))["failed"] == 4
    assert [group["count"] for group in ok(api.get("/failures"))] == [4]
    assert ok(api.get("/suggestions?q=tas"))[0]["query"] == "task:"
    exported = api.get("/jobs/export", params={"q": "dana"}).text.splitlines()
    assert [json.loads(line)["args"] for line in exported] == [{"to": "dana"}] * 3


def test_job_has_its_diagnosis_history_log_and_stack_but_no_secret(scene, api):
    job = scene.send.enqueue(login={"password": "hunter2"}, ratio=float("inf"))
    run = scene.start(job)
    assert api.get(f"/jobs/{job.id}/stack").status_code == 404
    assert ok(api.post(f"/jobs/{job.id}/stack"))["pending"]
    with scene.writing() as tx:
        line = LogLine(1, tx.now, "INFO", "shop", "using hunter2")
        run_reports.store(tx, [RunReport(job.id, run.number, None, None, "line 7", logs=[line])])

    info = ok(api.get(f"/jobs/{job.id}"))
    assert info["args"] == {"login": {"password": "[hidden]"}, "ratio": "Infinity"}
    assert (info["state"], info["diagnosis"]["code"]) == ("processing", "running")
    assert [entry["state"] for entry in info["history"]] == ["enqueued", "processing"]
    assert ok(api.get(f"/jobs/{job.id}/log"))["lines"][0]["message"] == "using [hidden]"
    assert ok(api.get(f"/jobs/{job.id}/stack?wait=1"))["text"] == "line 7"


def test_requeue_and_delete_report_changed_and_skipped_and_are_audited(scene, api):
    failed, other, waiting = scene.failed(), scene.failed(), scene.send.enqueue()
    report = ok(api.post("/jobs/requeue", json={"ids": ids(failed, waiting), "state": "failed"}))
    assert report["changed"] == [failed.id]
    assert [(skip["id"], "moved on" in skip["reason"]) for skip in report["skipped"]] == [
        (waiting.id, True)
    ]
    stale = {"ids": ids(other, waiting), "runs": {other.id: 0}}
    assert ok(api.post("/jobs/delete", json=stale))["changed"] == [waiting.id]
    entry = ok(api.get("/audit"))["items"][0]
    assert (entry["actor"], entry["via"], entry["action"]) == ("dana", "api", "delete")


def test_jobs_are_previewed_moved_and_restored_by_id_or_as_all_matches(scene, api):
    job = scene.send.using(delay=600).enqueue()
    one = {"ids": [job.id]}
    (warning,) = ok(api.post("/jobs/preview", json=one | {"action": "Requeue"}))
    assert (warning["effect"], warning["ids"]) == ("ahead_of_time", [job.id])
    ok(api.post("/jobs/edit", json=one | {"priority": 2, "at": "2031-01-31T14:00:00+01:00"}))
    ok(api.post("/jobs/delete", json=one))
    assert ok(api.post("/jobs/restore", json=one))["changed"] == [job.id]

    def carry_out(proposal):
        ok(api.post(f"/operations/{proposal['id']}/confirm"))
        until(lambda: ok(api.get(f"/operations/{proposal['id']}"))["status"] == "done")
        return proposal["id"]

    carry_out(ok(api.post("/operations", json={"action": "edit", "queue": "reports"})))
    deletion = carry_out(ok(api.post("/operations", json={"action": "delete"})))
    carry_out(ok(api.post(f"/operations/{deletion}/undo")))
    info = ok(api.get(f"/jobs/{job.id}"))
    assert (info["state"], info["queue"], info["priority"]) == ("scheduled", "reports", 2)
    assert info["due_at"] == "2031-01-31T13:00:00Z"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "message"),
    [
        ("GET", "/jobs/404", None, 404, "no job 404"),
        ("GET", f"/jobs/{2**64}", None, 404, "no job"),
        ("GET", "/jobs?state=done", None, 422, "must be one of"),
        ("GET", "/jobs?q=tsak:x", None, 422, "Did you mean task?"),
        ("GET", "/jobs/export?q=since:never", None, 422, "since: takes"),
        ("POST", "/jobs/delete", {"ids": [1], "status": "failed"}, 422, "status"),
        ("POST", "/jobs/delete?state=failed", {"ids": [1]}, 422, "'state'. Its input belongs in"),
        ("POST", "/operations?q=boom", {"action": "delete"}, 422, "'q'. Its input belongs in"),
        ("GET", "/jobs/export?status=failed", None, 422, "'status'. It takes state, q."),
        ("POST", "/queues/mail/pause?for=5m", None, 422, "'for'. It takes none."),
        ("GET", "/jobs?state=failed&state=retries", None, 422, "'state' can be given only once"),
        ("POST", "/jobs/delete", {"ids": [True]}, 422, "ids.0"),
        ("POST", "/operations/7/confirm", None, 404, "no operation 7"),
        ("POST", "/recurring/never/trigger", None, 404, "no schedule never"),
    ],
)
def test_mistake_gets_a_reply_that_names_it(api, method, path, body, status, message):
    response = api.request(method, path, json=body)
    assert response.status_code == status
    assert message in response.json()["detail"]


def test_operation_is_proposed_confirmed_and_finishes_with_no_server(scene, api):
    with scene.app.batch("import") as batch:
        scene.send.using(batch=batch).enqueue_many([{}] * 3)
    steps = [
        (f"/batches/{batch.id}/delete-rest", None),
        ("/operations", {"action": "requeue", "state": "deleted"}),
    ]
    for (path, body), state in zip(steps, ("deleted", "enqueued"), strict=True):
        proposed = ok(api.post(path, json=body))
        assert (proposed["status"], proposed["total"]) == ("proposed", 3)
        at = f"/operations/{proposed['id']}"
        ok(api.post(f"{at}/confirm"))
        until(lambda at=at: ok(api.get(at))["status"] == "done")
        assert ok(api.get(f"/batches/{batch.id}"))["counts"][state] == 3


def test_queues_tasks_and_servers_are_controlled_even_with_slashes_in_their_names(scene, api):
    scene.task("mail/send", queue="eu/fast").enqueue()
    server = scene.server()
    for path in (
        "/queues/eu%2Ffast/pause",
        "/tasks/mail/send/pause",
        f"/servers/{server.id}/quiet",
    ):
        assert [ok(api.post(path))["changed"] for _ in range(2)] == [True, False]
    assert ok(api.get("/queues"))[1]["paused"]["by"] == "dana"
    assert ok(api.get("/tasks/mail/send"))["paused"]["by"] == "dana"
    assert ok(api.get("/servers"))[0]["command"] == "quiet"
    assert {"paused_queue", "paused_task"} <= {each["kind"] for each in ok(api.get("/attention"))}
    assert ok(api.get("/overview"))["counts"]["enqueued"] == 1
    assert len(ok(api.get("/chart?period=day"))["times"]) == 96


def test_a_mistyped_queue_gets_a_note(scene, api):
    scene.report.enqueue(1)
    assert ok(api.post("/queues/reports/pause")) == {"changed": True, "note": ""}
    for verb in ("resume", "pause"):
        assert ok(api.post(f"/queues/reprots/{verb}"))["note"].endswith("Did you mean reports?")


def test_task_is_run_or_scheduled_by_name_with_errors_for_each_field(scene, api):
    scene.server()
    assert ok(api.get("/forms/report"))["fields"][0]["name"] == "customer_id"
    refused = api.post("/tasks/report/run", json={"args": {"month": "soon"}})
    assert (refused.status_code, set(refused.json()["fields"])) == (422, {"month", "customer_id"})
    created = ok(api.post("/tasks/report/run", json={"args": {"customer_id": 7}, "delay": "5m"}))
    assert scene.admin.job(created["id"]).state == "scheduled"

    schedule = {"name": "daily", "task": "report", "cron": "@daily", "args": {"customer_id": 7}}
    assert ok(api.post("/recurring", json=schedule))["task"] == "shop.report"
    job_id = ok(api.post("/recurring/daily/trigger"))["id"]
    assert ok(api.get("/recurring/daily"))["firings"][0]["job_id"] == job_id
    ok(api.delete("/recurring/daily"))
    assert ok(api.get("/recurring")) == {"items": [], "next": None}


def test_enum_values_are_accepted_in_any_letter_case(api):
    assert ok(api.get("/chart?period=Day "))["period"] == "day"
    assert api.get("/tasks?period=WEEK").status_code == 200
    assert ok(api.post("/operations", json={"action": "Requeue"}))["action"] == "requeue"


def test_json_sent_as_a_form_is_told_which_header_it_lacks(api):
    as_curl_sends = {"content-type": "application/x-www-form-urlencoded"}
    reply = api.post("/jobs/requeue", content='{"ids": [1]}', headers=as_curl_sends)
    assert reply.status_code == 422
    assert "Content-Type: application/json" in reply.json()["detail"]


def test_a_credential_or_a_cache_buster_in_the_query_is_let_through(scene, api):
    assert ok(api.get("/jobs?api_key=abc&_=17"))["items"] == []


def test_the_body_of_a_signal_is_its_value(scene, api):
    job = waiting(scene, "signal", "approval")
    to = f"/jobs/{job.id}/signals"
    assert ok(api.post(f"{to}/approval", json={"by": "ops"})) == {"woken": True}
    assert ok(api.post(f"{to}/empty")) == {"woken": False}
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    ok(api.post(f"{to}/from/curl", content="[1.5]", headers=form))
    ok(api.post(f"{to}/text", json="[1"))
    assert api.post(f"{to}/broken", content="{").status_code == 422
    assert api.post(f"{to}/approval", json=False).status_code == 409
    assert api.post("/jobs/99/signals/approval").status_code == 404
    steps = ok(api.get(f"/jobs/{job.id}/steps"))["items"]
    assert [(step["name"], step["value"], step["actor"]) for step in steps] == [
        ("approval", {"by": "ops"}, "dana"),
        ("empty", None, "dana"),
        ("from/curl", [1.5], "dana"),
        ("text", "[1", "dana"),
    ]


def test_jobs_are_woken_requeued_from_a_step_and_deleted_with_children(scene, api):
    job = waiting(scene, "sleep", "cool-off", 60, charge=1)
    assert ok(api.post("/jobs/wake", json={"ids": [job.id]}))["changed"] == [job.id]
    asked = {"ids": [job.id], "from_step": "charge"}
    (said,) = ok(api.post("/jobs/preview", json=asked | {"action": "requeue"}))
    assert said["effect"] == "discards_steps"
    ok(api.post("/jobs/requeue", json=asked))
    assert ok(api.get(f"/jobs/{job.id}"))["steps"] == []
    children = fan_out(scene, job, 2)
    deleted = ok(api.post("/jobs/delete", json={"ids": [job.id], "children": True}))
    assert deleted["changed"] == ids(job, *children)
