"""Enqueueing over HTTP, and what an enqueuer token may see."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select

from stoker import Stoker
from stoker.admin.auth.accounts import Accounts
from stoker.admin.enqueuing import Enqueuing, NamedCall
from stoker.admin.forms import by_name
from stoker.dashboard import create_dashboard, standalone
from stoker.job import Job
from stoker.storage.maintenance import retention
from stoker.storage.schema.admin import token_jobs
from stoker.values.states import State
from tests.dashboard.auth.test_middleware import every_route
from tests.dashboard.support import bearer

RUN = "/tasks/shop.report/run"
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def _declared(scene):
    scene.server()


@pytest.fixture
def accounts(scene):
    return Accounts(scene.database, scene.admin.actor)


@pytest.fixture
def billing(accounts):
    return bearer(accounts.create_token("billing", " Enqueuer "))


def report(customer_id=1, **options):
    return {"task": "shop.report", "args": {"customer_id": customer_id}, **options}


def enqueue(api, *jobs, headers=None):
    reply = api.post("/jobs", json={"jobs": jobs}, headers=headers)
    assert reply.status_code == 200, reply.text
    return [(job["id"], job["duplicate"]) for job in reply.json()["jobs"]]


@on_sqlite
def test_a_job_may_be_debounced_expire_and_have_meta(scene, api):
    options = {"unique": 7, "debounce": 2, "debounce_max": "1m", "expires": "2099-01-31T13:00Z"}
    calls = (report(n, meta={"n": n, "token": "abcdef"}, **options) for n in (1, 2))
    job = api.get(f"/jobs/{enqueue(api, *calls)[0][0]}").json()
    assert (job["args"], job["meta"]) == ({"customer_id": 2}, {"n": 2, "token": "[hidden]"})
    assert job["expires_at"] == "2099-01-31T13:00:00Z"
    for bad in ({"expires": "soon"}, {"expires": "-5"}, {"meta": {"a": "x" * 5000}}):
        reply = api.post(RUN, json={"args": {"customer_id": 1}, **bad})
        assert (reply.status_code, next(iter(bad)) in reply.text) == (422, True)


def test_one_job_takes_every_option(scene, api):
    parent = scene.send.enqueue()
    body = {
        "args": {"customer_id": 7},
        "unique": 7,
        "unique_until": " Finished",
        "after": parent.id,
        "when": "FAILED",
        "at": "2099-01-31T14:00:00.000+01:00",
        "queue": "Slow",
        "priority": 3,
        "timeout": "5m",
        "retries": 1,
    }
    first, second = (api.post(RUN, json=body).json() for _ in range(2))
    assert (first["duplicate"], second) == (False, {"id": first["id"], "duplicate": True})
    job = scene.admin.job(first["id"])
    assert (job.queue, job.priority, job.timeout, job.retries) == ("slow", 3, 300, 1)
    assert (job.state, job.due_at) == ("awaiting", datetime(2099, 1, 31, 13, tzinfo=UTC))
    assert [(each.id, each.when) for each in job.parents] == [(parent.id, "failed")]


def test_many_jobs_each_have_their_own_task_options_and_key(scene, api):
    held = scene.report.using(unique="a").enqueue(1)
    added = enqueue(
        api,
        report(2, unique="z", delay=60),
        report(3, unique="a", after=[held.id]),
        {"task": "send", "unique": "a", "priority": 9},
        report(4, unique="z"),
        report(5, after=held.id),
        report(6, at="2099-01-01T00:00Z", retries=0),
    )
    ids = [job_id for job_id, _ in added]
    assert [duplicate for _, duplicate in added] == [False, True, False, True, False, False]
    assert (ids[1], ids[3]) == (held.id, ids[0])
    new = [scene.admin.job(ids[n]) for n in (0, 2, 4, 5)]
    assert [job.id for job in new] == sorted(job.id for job in new)
    assert [(job.state, job.priority, job.args.get("customer_id")) for job in new] == [
        *(("scheduled", 0, 2), ("enqueued", 9, None), ("awaiting", 0, 5), ("scheduled", 0, 6))
    ]
    assert [child.id for child in scene.admin.job(held.id).children] == [ids[4]]
    (entry,) = scene.admin.audit(f"job:{ids[4]}").items
    assert (entry.target, entry.changed) == ("task shop.report, shop.emails.send, as 4 jobs", 4)
    assert enqueue(api, report(unique="a"), report(unique="a")) == [(held.id, True)] * 2
    assert enqueue(api) == []


@on_sqlite
def test_a_bad_job_is_named_by_its_index_and_none_is_stored(scene, api):
    for bad, status, message in [
        (report("x"), 422, "index 1: These arguments do not fit shop.report. customer_id"),
        (report(task="shop.reprot"), 404, "index 1: There is no task shop.reprot. Did you mean"),
        (report(after=99), 404, "index 1: after: There is no job 99."),
        (report(at="2099-01-01T00:00"), 422, "index 1: '2099-01-01T00:00' needs a zone"),
        (report(when="failed"), 422, "index 1: when needs a parent"),
        (report(when="sucess", after=1), 422, "jobs.1.when"),
        (report(uniq="a"), 422, "jobs.1.uniq"),
        (report("hunter2\0"), 422, "Text cannot hold NUL"),
    ]:
        reply = api.post("/jobs", json={"jobs": [report(), bad]})
        assert (reply.status_code, message in reply.json()["detail"]) == (status, True), reply.text
        assert "hunter2" not in reply.text
    assert "10,000 jobs" in api.post("/jobs", json={"jobs": [{"task": "a"}] * 10_001}).text
    assert scene.found() == []


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_round_trips_do_not_grow_with_the_jobs_and_racing_requests_share_each_key(
    scene, proxy, monkeypatch
):
    monkeypatch.setattr(by_name, "_FRESH_FOR", 600)

    def calls(keys):
        return [
            NamedCall("shop.report", {"customer_id": n}, {"unique": n, "priority": n}) for n in keys
        ]

    with closing(Stoker(proxy.route(scene.app.settings.url))) as app:
        enqueuing, counts = Enqueuing(app.admin, "token"), []
        for size in (2, 4, 300):
            proxy.reset_counts()
            enqueuing.enqueue_many(calls(range(size)))
            counts.append(proxy.round_trips)
    assert counts[2] <= counts[1]
    assert "stoker_tasks" not in " ".join(proxy.statements)
    keys = range(1000, 1300)
    with ThreadPoolExecutor(4) as pool:
        requests = [calls(keys), calls(reversed(keys))] * 2
        replies = list(pool.map(Enqueuing(scene.admin, "token").enqueue_many, requests))
    assert len({frozenset(job.id for job in reply) for reply in replies}) == 1
    assert sum(not job.duplicate for reply in replies for job in reply) == len(keys)


@on_sqlite
@pytest.mark.parametrize("kind", ["mounted", "standalone", "local"])
def test_an_enqueuer_token_opens_four_routes_and_no_other(kind, scene, billing, accounts):
    settings = scene.app.settings
    if kind == "mounted":
        app = create_dashboard(settings, authorize=lambda request: None)
    else:
        app = standalone.create(settings, "local" if kind == "local" else None, "http://localhost")
    app.get("/api/added-later")(lambda: "secret")
    with TestClient(app, "http://localhost", headers=billing, client=("127.0.0.1", 1)) as client:
        replies = {route: client.request(*route) for route in every_route(app)}
        assert {route for route, reply in replies.items() if reply.status_code != 403} == {
            ("GET", "/healthz"),
            ("POST", "/api/tasks/1/run"),
            ("POST", "/api/jobs"),
            ("GET", "/api/jobs/1/outcome"),
            ("GET", "/api/outcomes"),
        }
        assert "Processing" not in replies["GET", "/"].text
        accounts.revoke_token("billing")
        assert client.post("/api/jobs").status_code == 401


def test_a_token_reads_and_waits_for_only_its_own_jobs(scene, api, billing, accounts):
    def outcome(job_id, headers=billing):
        return api.get(f"/jobs/{job_id}/outcome", headers=headers)

    other = scene.report.enqueue(9)
    secret = {"task": "send", "args": {"password": "hunter2"}}
    (done, _), (failed, _) = enqueue(api, secret, report(), headers=billing)
    scene.succeed(Job(scene.app, done), '{"used": "hunter2", "sent": 1}')
    scene.fail(Job(scene.app, failed))
    scene.overwrite(Job(scene.app, failed), progress_done=1, progress_total=4)
    assert outcome(done).json()["result"] == {"used": "[hidden]", "sent": 1}
    assert outcome(failed).json() == {
        "id": failed,
        "task": "shop.report",
        "state": "failed",
        "result": None,
        "error": {"type": "ValueError", "message": "boom"},
        "progress": {"done": 1, "total": 4},
    }
    assert (outcome(other.id).status_code, outcome(other.id, {}).status_code) == (404, 200)
    assert outcome(other.id).text.replace(str(other.id), "99") == outcome(99).text
    listed = api.get(f"/outcomes?ids={failed},{other.id}, {done},{10**19 - 1}", headers=billing)
    assert [each["id"] for each in listed.json()] == [failed, done]
    for parent, status in ((other.id, 404), (done, 200)):
        body = {"args": {"customer_id": 1}, "after": [done, parent]}
        assert api.post(RUN, json=body, headers=billing).status_code == status
    assert scene.admin.audit(f"job:{done}").items[0].actor == "billing (token)"

    accounts.revoke_token("billing")
    assert outcome(done, bearer(accounts.create_token("billing", "enqueuer"))).status_code == 404
    with scene.writing() as tx:
        scene_jobs = retention.expired_jobs(tx, State.FAILED, -60, retention.START)
        retention.remove_jobs(tx, State.FAILED, scene_jobs)
        assert failed not in tx.execute(select(token_jobs.c.job_id)).scalars().all()


@on_sqlite
def test_the_reason_for_a_missing_result_is_not_given_as_the_result(scene, api):
    job = scene.send.enqueue()
    scene.succeed(job, '{"$unstored": "It is too large."}')
    outcome = api.get(f"/jobs/{job.id}/outcome").json()
    assert (outcome["state"], outcome["result"]) == ("succeeded", None)
    assert outcome["error"] == {"type": "ResultNotStored", "message": "It is too large."}


def test_a_token_reads_a_duplicate_only_if_it_could_have_made_that_job(scene, api, billing):
    same = scene.send.using(unique="same").enqueue(a=1, b=2)
    other = scene.send.using(unique="other").enqueue(a=1, b=3)
    child = scene.send.using(unique="child", after=other).enqueue(a=1, b=2)
    keys = ("same", "other", "child")
    jobs = [{"task": "send", "args": {"b": 2, "a": 1}, "unique": key} for key in keys]
    assert enqueue(api, *jobs, headers=billing) == [(job.id, True) for job in (same, other, child)]
    readable = api.get(f"/outcomes?ids={same.id},{other.id},{child.id}", headers=billing).json()
    assert [each["id"] for each in readable] == [same.id]


@on_sqlite
def test_the_role_is_listed_for_tokens_and_refused_for_people(accounts, billing):
    assert [(each.name, each.role) for each in accounts.tokens()] == [("billing", "enqueuer")]
    with pytest.raises(ValueError, match="viewer or operator"):
        accounts.add_user("dana", "enqueuer", "correct horse")
    with pytest.raises(ValueError, match="viewer, operator or enqueuer"):
        accounts.create_token("other", "producer")
