"""What each released revision stored opens whole, and its unfinished jobs run."""

from collections import Counter
from pathlib import Path

import psycopg
import pytest

from stoker.admin.auth.accounts import Accounts
from tests.stored.record import FAR_OFF, FOR_EVER, TASKS, call, client
from tests.support.project import QUICK_RECOVERY

HERE = Path(__file__).parent
STATES = "succeeded failed scheduled deleted scheduled processing enqueued awaiting enqueued"
REVISIONS = sorted(file.name[:4] for file in HERE.glob("*.sqlite.sql"))


@pytest.fixture(params=REVISIONS)
def restored(request, project):
    if project.url.startswith("sqlite"):
        with project.sqlite() as database:
            database.executescript((HERE / f"{request.param}.sqlite.sql").read_text())
    else:
        with psycopg.connect(project.url) as database:
            database.execute((HERE / f"{request.param}.postgres.sql").read_text())
    project.define(TASKS, retention=FOR_EVER, audit_retention=FOR_EVER, **QUICK_RECOVERY)
    project.revision = int(request.param)
    return project


def bills(admin):
    """Each customer's job."""
    ids = sorted(job.id for job in admin.search("task:shop.bill"))
    return dict(enumerate(map(admin.job, ids), 1))


def test_everything_that_was_stored_can_be_read(restored):
    app = restored.module.app
    admin = app.admin
    jobs = bills(admin)
    assert [job.state for job in jobs.values()] == STATES.split()
    assert admin.counts() == Counter(job.state for job in admin.search(""))
    assert [job.args["customer_id"] for job in jobs.values()] == list(jobs)
    assert (jobs[1].result, jobs[1].server.name) == ("paid", "web-1:17")
    assert [entry.state for entry in jobs[2].history] == ["enqueued", "processing", "failed"]
    assert (jobs[2].error.message, jobs[3].failures) == ("boom", 1)
    assert jobs[4].history[-1].actor == "admin"
    assert jobs[5].due_at == FAR_OFF
    assert (jobs[6].progress.done, admin.log(jobs[6].id).lines[0].message) == (1, "Halfway é")
    assert (jobs[7].queue, jobs[7].priority, jobs[7].args["pin"]) == ("urgent", 5, "[hidden]")
    assert admin.batch(jobs[9].batch_id).name == "January"
    assert (admin.schedule("monthly").paused, admin.schedule("monthly").timezone) == (
        True,
        "Europe/Berlin",
    )
    assert [queue.name for queue in admin.queues() if queue.paused] == ["reports"]
    assert {entry.actor for entry in admin.audit().items} - {"checkout (token)"} == {"admin"}
    assert [user.name for user in Accounts(app.database, admin.actor).users()] == ["admin"]
    assert restored.module.bill.using(unique="five").enqueue(**call(5)).id == jobs[5].id


@pytest.mark.parametrize("restored", REVISIONS[1:], indirect=True)
def test_what_the_second_revision_added_can_be_read(restored):
    app, label = restored.module.app, restored.module.label
    admin = app.admin
    sleeper, waiter, parent, child, _, early = map(admin.job, range(1, 7))
    assert [
        [(step.name, step.status) for step in job.steps] for job in (sleeper, waiter, parent, early)
    ] == [
        *([("pay", "done"), (wait, "waiting")] for wait in ("nap", "approval", "labels")),
        [("approval", "early")],
    ]
    assert (sleeper.steps[0].value, sleeper.steps[1].until) == ("2027-01-02", FAR_OFF)
    assert (parent.steps[1].children["enqueued"], child.parent.id) == (2, parent.id)
    assert (sleeper.runs[0].release, child.fair_key) == ("v2", "a")

    [expiring], [debounced], [failed], [over_http] = (
        [admin.job(job.id) for job in admin.search(f'task:shop.label "{tenant}"')]
        for tenant in ("expiring", "last call", "failed", "http")
    )
    assert (expiring.meta, expiring.expires_at) == ({"plan": "gold"}, FAR_OFF)
    assert label.using(unique="key", debounce="1h").enqueue("later").id == debounced.id
    assert [job.args for job in admin.search("task:shop.apologise")] == [{"job_id": failed.id}]
    assert [(group.first_release, len(group.parts)) for group in admin.failure_groups()] == [
        ("v2", 1)
    ] * 2
    with client(app) as http:
        replies = [http.get(f"/api/jobs/{job.id}/outcome") for job in (over_http, expiring)]
    assert [reply.status_code for reply in replies] == [200, 404]

    payday, saturday = map(admin.schedule, ("payday", "first saturday"))
    assert (payday.cron, saturday.cron, saturday.days) == ("0 9 15W * *", "0 22 1-7 * SAT", "both")
    [deletion] = [entry for entry in admin.audit().items if entry.action == "delete"]
    assert [job.id for job in admin.audit_entry(deletion.id).jobs] == [bills(admin)[4].id]


def test_unfinished_jobs_run_and_new_ones_get_new_ids(restored):
    app = restored.module.app
    ids = {customer: job.id for customer, job in bills(app.admin).items()}
    app.admin.requeue([ids[3], ids[6]])
    restored.server()
    seventh = "7 January 4711-x None []"
    assert {customer: app.job(ids[customer]).wait(60) for customer in (3, 6, 7, 8, 9)} == {
        3: "3 January None None []",
        6: "6 January None 50 []",
        7: seventh,
        8: f"8 January None None {['paid', seventh]}",
        9: "Asia/Tokyo",
    }
    assert restored.module.bill.enqueue(**call(10)).id > ids[9]
    if restored.revision >= 2:
        app.admin.wake([1])
        app.job(2).signal("approval", "yes")
        app.admin.requeue([8])
        assert {number: app.job(number).wait(60) for number in (1, 2, 3, 6, 7, 8)} == {
            1: "January None",
            2: "January yes",
            3: "January ['a {}', 'b {}']",
            6: "December early",
            7: "expiring {'plan': 'gold'}",
            8: "last call {}",
        }
