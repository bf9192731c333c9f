import json
import random

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient
from sqlalchemy import delete, func, insert, select

from stoker.admin import Admin
from stoker.cli import main
from stoker.dashboard import User, create_dashboard
from stoker.errors import ArgumentError, NotFound
from stoker.storage.maintenance import old_records
from stoker.storage.queue import audit
from stoker.storage.schema.admin import audit as entries
from stoker.storage.schema.admin import audit_jobs
from stoker.storage.schema.queue import jobs
from stoker.values.actions import Actor, SkipCode, SkipReason
from tests.dashboard.pages.support import Page

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
MISSING = SkipReason(SkipCode.NOT_FOUND)


def acting_as(scene, name):
    return Admin(scene.database, scene.app.settings, Actor(name, "page"))


def record(scene, action, target="", by="dana", ago=0, changed=(), skipped=()):
    with scene.writing(ago) as tx:
        entry_id = audit.record(tx, Actor(by, "page"), action, target, 0)
        audit.add_jobs(tx, entry_id, changed, dict.fromkeys(skipped, MISSING))
    return entry_id


def found(scene, query, limit=2):
    """The ids of all matches, read a few at a time."""
    page = scene.admin.audit(query, limit=limit)
    ids = [entry.id for entry in page.items]
    while page.next:
        page = scene.admin.audit(query, limit=limit, cursor=page.next)
        ids += [entry.id for entry in page.items]
    return ids


def outcomes(scene, query):
    page = scene.admin.audit(query)
    return [(e.actor, job.outcome, job.reason) for e in page.items for job in e.jobs]


def listed(scene, entry_id, outcome=None):
    cursor, ids = None, []
    while True:
        page = scene.admin.audit_entry(entry_id, outcome=outcome, cursor=cursor, limit=2)
        ids += [job.id for job in page.jobs]
        if not (cursor := page.next):
            return ids


def test_the_log_says_who_deleted_a_job_in_bulk_and_who_only_tried(scene):
    scene.send.enqueue_many([{}] * 3)
    dana, kim = acting_as(scene, "dana"), acting_as(scene, "kim")
    late = kim.propose("delete", state="enqueued")
    dana.delete([2])
    kim.confirm(late.id)
    kim.finish(late.id)
    with scene.writing() as tx:
        tx.execute(delete(jobs))
        assert audit.changed_jobs(tx, 2, 0, 9) == [1, 3]
        assert (audit.changed_jobs(tx, 2, 0, 1), audit.changed_jobs(tx, 2, 1, 9)) == ([1], [3])
    assert outcomes(scene, "job:2") == [
        ("kim", "skipped", "It has moved on: it is deleted, not enqueued."),
        ("dana", "changed", None),
    ]
    assert outcomes(scene, "job:3 by:kim action:delete since:1d") == [("kim", "changed", None)]


@on_sqlite
def test_other_entries_that_concern_a_job_are_found_without_an_outcome(scene):
    scene.server()
    job_id = scene.admin.run_task("shop.report", {"customer_id": 1})
    scene.start(scene.app.job(job_id))
    scene.admin.request_stack(job_id)
    scene.admin.add_recurring("daily", "shop.report", cron="0 0 * * *", kwargs={"customer_id": 2})
    triggered = scene.admin.trigger_recurring("daily")
    page = scene.admin.audit(f"job:{job_id} job:{triggered}")
    assert [(e.action, job.id, job.outcome) for e in page.items for job in e.jobs] == [
        ("trigger", triggered, None),
        ("show stack", job_id, None),
        ("run", job_id, None),
    ]


def test_an_entry_lists_its_changed_jobs_and_then_its_skipped_ones(scene):
    entry = record(scene, "delete", changed=[9, 2, 7], skipped=[8, 1, 3])
    assert listed(scene, entry) == [2, 7, 9, 1, 3, 8]
    assert listed(scene, entry, "changed") == [2, 7, 9]
    assert listed(scene, entry, " Skipped") == [1, 3, 8]
    with pytest.raises(NotFound):
        scene.admin.audit_entry(entry + 1)


def test_searches_as_people_type_them(scene):
    record(scene, "delete", "jobs matching 153", by="Dana@example.com", ago=7200)
    record(scene, "add user", "Zoë (viewer)", by="dana (token)")
    record(scene, "edit", "all jobs", by="danae", changed=[153])
    record(scene, "pause", "queue passes_100%", by="kim")
    record(scene, "pause", "queue paxes", by="kim")
    for query, ids in {
        "  BY: dana ": [2, 1],
        "by:dana@example.com by:danae": [3, 1],
        "action:Deleted action:moved": [3, 1],
        'action:"add user"': [2],
        "action:add_user": [2],
        "action:add user": [2],
        "job:#153": [3],
        "#153": [3],
        "153": [3, 1],
        '"153"': [1],
        "ZOË": [2],
        "passes": [4],
        "%": [4],
        "until:1 hour ago": [1],
        "by:dana since:1h": [2],
        "job:15": [],
    }.items():
        assert found(scene, query, limit=1) == ids, query
    assert scene.admin.audit("by:kin").note == "No entry is by kin. Did you mean kim?"
    assert scene.admin.audit("action:delte").note.endswith("Did you mean delete?")


@on_sqlite
def test_a_search_that_cannot_be_read_is_refused(scene):
    for query, message in {
        "jbo:153": "jbo: is not a qualifier. Did you mean job?",
        "job:abc": "job: takes a job's id",
        "by:": "by: needs a value",
        "since:soon": "since: takes a time",
        "since:1h until:2h": "must be earlier",
        'by:"dana': "never closed",
        "a\0": "without NUL",
    }.items():
        with pytest.raises(ArgumentError, match=message):
            scene.admin.audit(query)


def test_any_mix_of_qualifiers_finds_what_filtering_the_whole_log_does(scene):
    chance = random.Random(7)
    choices = {"by": ["ann", "bob", "cy"], "action": ["delete", "requeue"], "job": [1, 2, 3]}
    log = []
    with scene.writing() as tx:
        for _ in range(40):
            facts = {name: chance.choice(values) for name, values in choices.items()}
            hours = chance.randrange(4)
            earlier = tx.at(tx.now - 3600 * hours - 60)
            entry_id = audit.record(earlier, Actor(facts["by"], "cli"), facts["action"], "", 0)
            audit.add_jobs(earlier, entry_id, [facts["job"]], {})
            log.append((hours, -entry_id, facts))
    for _ in range(20):
        asked = {name: chance.sample(each, chance.randrange(3)) for name, each in choices.items()}
        since = chance.randrange(1, 5)
        query = " ".join(f"{name}:{value}" for name, values in asked.items() for value in values)
        assert found(scene, f"{query} since:{since}h", limit=5) == [
            -negated
            for hours, negated, facts in sorted(log)
            if hours < since and all(facts[name] in each for name, each in asked.items() if each)
        ]


def test_entries_of_the_previous_release_are_found_by_the_jobs_in_their_text(scene):
    with scene.writing() as tx:
        for actor, action, target, changed, skipped in (
            ("one", "delete", "job 15", 0, 1),
            ("all", "requeue", "2 jobs: 15, 153", 2, 0),
            ("mixed", "delete", "25 jobs: 3, 15, …", 20, 5),
            ("run", "run", "task send, as job 15", 1, 0),
            ("count", "delete", "15 jobs: 150, 151", 15, 0),
            ("search", "delete", "jobs matching 15", 4, 0),
            ("name", "add user", "job 15", 1, 0),
        ):
            row = {"actor": actor, "action": action, "target": target, "at": tx.now, "via": "cli"}
            tx.execute(insert(entries).values(**row, changed=changed, skipped=skipped))
    assert [each[:2] for each in outcomes(scene, "job:15")] == [
        ("run", None),
        ("mixed", None),
        ("all", "changed"),
        ("one", "skipped"),
    ]
    assert (listed(scene, 2), listed(scene, 2, "skipped")) == ([15, 153], [])
    assert "leaves out 23 jobs" in scene.admin.audit_entry(3).note


def test_an_entrys_jobs_go_in_bounded_steps_whoever_removed_the_entry(scene, monkeypatch):
    monkeypatch.setattr(old_records, "_PER_STEP", 4)
    record(scene, "delete", changed=range(1, 4))
    record(scene, "delete", changed=range(1, 8), ago=100 * 86400)
    kept = record(scene, "delete", changed=[1])
    with scene.writing() as tx:
        tx.execute(delete(entries).where(entries.c.id == 1))

    def step():
        with scene.writing() as tx:
            more = old_records.remove(tx, scene.app.settings)
            return more, tx.execute(select(func.count()).select_from(audit_jobs)).scalar()

    assert (step(), found(scene, "job:1")) == ((True, 7), [kept])
    assert [step(), step()] == [(True, 3), (False, 1)]
    with scene.writing() as tx:
        tx.execute(delete(entries))
    assert step() == (False, 0)


@on_sqlite
def test_the_page_the_api_and_the_command_agree(scene, database_url):
    record(scene, "delete", "<b>all</b> jobs", changed=[1], skipped=[2])
    record(scene, "pause", "queue mail")

    def command(*words):
        return CliRunner().invoke(main, ["audit", *words, "--database", database_url]).output

    with TestClient(create_dashboard(scene.app, authorize=lambda _: User("v", "viewer"))) as client:
        for path, words in (
            ("/api/audit?q=job:2+by:dana", ("job:2", "by:dana")),
            ("/api/audit/1?outcome=skipped", ("--entry", "1", "--outcome", "skipped")),
        ):
            assert client.get(path).json() == json.loads(command(*words, "--json"))
        (row,) = Page(client.get("/audit?q=job:2")).one("tbody").all("tr")
        assert "<b>all</b> jobs" in row.text and f"Skipped {MISSING.sentence}" in row.text
        assert f"{scene.admin.audit().items[1].at:%Y-%m-%d %H:%M:%S} UTC" in row.text
        assert len(Page(client.get("/audit/1")).one("tbody").all("tr")) == 2
        assert "is not a qualifier" in client.get("/audit?q=who:dana").text
        assert client.get("/api/audit?q=who:dana").status_code == 422
    assert f"[Job 2 was skipped. {MISSING.sentence}]" in command("job:2")
    assert MISSING.sentence in command("--entry", "1")
