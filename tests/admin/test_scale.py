"""No call may do more work on a large table than on a small one. SQLite counts its own steps."""

from functools import partial

import pytest
from sqlalchemy import event, update

from stoker.admin.views.jobs import Listing
from stoker.storage.schema.queue import jobs
from tests.support.parts import split_failures

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

FAILED = {"cause": "Oops", "error_type": "Oops"}
STATES = [
    {"state": "enqueued"},
    {"state": "succeeded"},
    {"state": "failed"} | FAILED,
    {"state": "scheduled"} | FAILED,
]


def add_jobs(scene, each):
    """The jobs share their timestamps, as those of a bulk enqueue do."""
    for task in (scene.send, scene.report):
        for columns in STATES:
            added = task.enqueue_many([{"customer_id": 1}] * each)
            with scene.writing() as tx:
                tx.execute(update(jobs).where(jobs.c.id >= added[0].id).values(columns))
    split_failures(scene)


def calls(admin):
    names = ("counts", "attention", "headline", "queues", "tasks", "servers", "failure_groups")
    found = {name: getattr(admin, name) for name in names} | {"job": partial(admin.job, 1)}
    for listing in Listing:
        found[listing] = partial(admin.jobs, listing)
        deep = admin.jobs(listing, limit=max(admin.list_counts()[listing] // 10, 1)).next
        found[f"{listing}, deep"] = partial(admin.jobs, listing, cursor=deep)
    for listing, query in (("enqueued", "queue:reports"), ("failed", "task:send cause:Oops")):
        found[query] = partial(admin.jobs, listing, query)
    return found


def test_work_does_not_grow_with_the_number_of_jobs(scene):
    scene.server()
    steps = []

    @event.listens_for(scene.database.dialect.engine, "checkout")
    def count_steps(driver, *_):
        driver.set_progress_handler(lambda: steps.append(1), 20)

    def work(call):
        steps.clear()
        call()
        return len(steps)

    add_jobs(scene, 100)
    small = {name: work(call) for name, call in calls(scene.admin).items()}
    add_jobs(scene, 1150)
    for name, call in calls(scene.admin).items():
        assert 0 < work(call) <= 1.5 * small[name] + 5, name
