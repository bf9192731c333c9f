import json
import random
from collections import Counter
from functools import partial

import pytest
from sqlalchemy import delete, select

from stoker.admin.jobs import failures
from stoker.error_info import ErrorInfo
from stoker.storage.maintenance import parts as part_storage
from stoker.storage.migrations import cause_parts
from stoker.storage.queries import parts as part_queries
from stoker.storage.schema import causes
from stoker.storage.schema.queue import jobs
from stoker.values.runs import Outcome
from tests.support.parts import split_failures
from tests.support.scene import ids

only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def error(message, line=7, kind="HTTPError"):
    return ErrorInfo(kind, message, place=f"shop.py:{line} in send")


def fail_on(scene, server, failure, job=None, retry_in=None):
    job = job or scene.send.enqueue()
    scene.finish(scene.start(job, server), Outcome.FAILED, error=failure, retry_in=retry_in)
    return job


def checked_groups(scene, state="failed"):
    """Each count must be that of its search, and the parts must make up the whole."""
    groups = scene.admin.failure_groups(state)
    for group in groups:
        pieces = [*group.parts, *filter(None, [group.others])] or [group]
        found = [scene.found(piece.query, state) for piece in pieces]
        assert list(map(len, found)) == [piece.count for piece in pieces]
        assert sorted(sum(found, [])) == sorted(scene.found(group.query, state))  # noqa: RUF017
    return groups


def sizes(group):
    return {part.message: part.count for part in group.parts}


@pytest.mark.parametrize("state", ["failed", "retries"])
def test_a_cause_is_split_by_masked_message(scene, state):
    for n, status in enumerate([401, 503, 401, 422, 401, 503]):
        message = f"HTTP {status} for https://a.example/orders/{n}"
        scene.fail(scene.send.enqueue(n=n), error(message), 600 if state == "retries" else None)
    (group,) = checked_groups(scene, state)
    assert (group.count, group.parts) == (6, [])

    split_failures(scene)
    (group,) = checked_groups(scene, state)
    assert sizes(group) == {"HTTP 401 for …": 3, "HTTP 503 for …": 2, "HTTP 422 for …": 1}
    query = group.parts[0].query
    assert len(scene.found(query)) == 3
    assert scene.found(f"{query} args.n:2", state) == [3]

    proposed = scene.admin.propose("delete", query, state)
    assert (proposed.total, proposed.note) == (3, "This part's message is “HTTP 401 for …”.")
    scene.admin.delete([1, 3])
    (group,) = checked_groups(scene, state)
    assert sizes(group)["HTTP 401 for …"] == 1
    assert len(scene.found(group.query)) == 4


def test_counts_stay_true_through_any_changes_and_any_lag(scene, monkeypatch):
    monkeypatch.setattr(failures, "MAX_PARTS", 2)
    pick, words = random.Random(8), ["red", "green", "blue"]
    admin, latest = scene.admin, {}
    actions = [admin.delete, admin.requeue, admin.restore, partial(admin.edit, queue="other")]
    for _ in range(40):
        job = pick.choice([*latest, *[None] * 9]) or scene.send.enqueue()
        if job in latest:
            for action in pick.sample(actions, 2):
                action([job.id])
        if scene.state(job) == "enqueued":
            latest[job] = pick.choice(words)
            scene.fail(job, error(latest[job]))
        if pick.random() < 0.3:
            split_failures(scene)
        if pick.random() < 0.15:
            for part in checked_groups(scene)[0].parts:
                found = scene.admin.search(part.query, "failed")
                assert {each.error.message for each in found} == {part.message}
    with scene.writing() as tx:
        tx.execute(delete(jobs).where(jobs.c.id <= 5))
    split_failures(scene)
    expected = Counter(job.error.message for job in scene.admin.search(state="failed"))
    with scene.writing() as tx:
        assert sorted(tx.execute(select(causes.parts.c.jobs)).scalars()) == sorted(
            expected.values()
        )


@only_sqlite
def test_messages_that_never_repeat_do_not_hide_one_that_does(scene, monkeypatch):
    for name in "abcdefghijkl":
        scene.failed(error(f"Nobody is called {name}"))
    split_failures(scene)
    (group,) = checked_groups(scene)
    assert not group.is_split

    for _ in range(2):
        scene.failed(error("Timed out"))
    split_failures(scene)
    (group,) = checked_groups(scene)
    assert (sizes(group), group.others.count) == ({"Timed out": 2}, 12)
    assert group.others.label == "Other messages"

    monkeypatch.setattr(part_queries, "MAX_CHANGES", 1)
    scene.admin.delete([1, 2, 3])
    assert checked_groups(scene)[0].parts == []


def test_deleting_the_rest_spares_a_job_that_may_belong_to_a_listed_part(scene, monkeypatch):
    monkeypatch.setattr(failures, "MAX_PARTS", 1)
    for message in ("Timed out", "Timed out", "Nobody is called Dana"):
        scene.failed(error(message))
    split_failures(scene)
    rest = scene.admin.failure_groups()[0].others
    scene.failed(error("Timed out"))
    assert scene.admin.propose("delete", rest.query, "failed").total == rest.count == 1


@only_sqlite
def test_a_server_lets_a_few_changes_gather_but_never_a_full_step(scene, monkeypatch):
    monkeypatch.setattr(part_storage, "_GATHER_SECONDS", 600)
    cursor = part_storage.ChangeCursor()

    def is_due():
        with scene.database.read() as tx:
            cursor.request(tx)
            return cursor.read() is not None

    scene.failed()
    assert is_due()
    split_failures(scene)
    scene.failed()
    assert not is_due()
    monkeypatch.setattr(part_storage, "PER_STEP", 1)
    assert is_due()


def test_with_no_server_alive_the_reader_splits_the_failures(scene):
    server = scene.server()
    for status in (401, 503, 401):
        fail_on(scene, server, error(f"HTTP {status}"))
    scene.end(server)
    assert scene.admin.failure_groups(catch_up=False)[0].parts == []
    assert sizes(scene.admin.failure_groups()[0]) == {"HTTP 401": 2, "HTTP 503": 1}


@only_sqlite
def test_a_secret_is_in_no_label_and_makes_no_part(scene):
    for secret in ("sesame", "swordfish"):
        scene.failed(error(f"Refused {secret}"), password=secret)
    scene.failed(error("Refused dana"), pin="dana")
    split_failures(scene)
    assert sizes(scene.admin.failure_groups()[0]) == {"Refused [hidden]": 2, "Refused dana": 1}
    scene.overwrite(scene.app.job(3), args=json.dumps({"password": "dana"}))
    assert "dana" not in repr(scene.admin.failure_groups())


def releases(scene, state="failed"):
    return {
        each.message if each is not group else group.cause: each.first_release
        for group in scene.admin.failure_groups(state)
        for each in (group, *group.parts)
    }


def test_the_first_release_outlives_the_first_jobs(scene):
    old, new = (scene.server(f"web:{n}", release=f"2.4.{n}") for n in (0, 1))
    job = fail_on(scene, old, error("HTTP 503"))
    failed_at = scene.admin.job(job.id).finished_at
    scene.admin.requeue([job.id])
    scene.succeed(job)
    split_failures(scene)
    for failure in (error("HTTP 503"), error("HTTP 401"), error("'id'", 9, "KeyError")):
        fail_on(scene, new, failure)
        fail_on(scene, new, failure, retry_in=600)
    split_failures(scene)
    for state in ("failed", "retries"):
        assert releases(scene, state) == {
            "HTTPError at shop.py:7 in send": "2.4.0",
            "HTTP 503": "2.4.0",
            "HTTP 401": "2.4.1",
            "KeyError at shop.py:9 in send": "2.4.1",
            "'id'": "2.4.1",
        }
    assert scene.admin.failure_groups()[0].first_seen == failed_at


@only_sqlite
def test_no_release_is_blamed_for_a_line_that_moved_or_for_an_unknown_start(scene):
    old, new = (scene.server(f"web:{n}", release=f"2.4.{n}") for n in (0, 1))
    first = fail_on(scene, old, error("moved", 7)), scene.failed(error("older", 8, "Old"))
    scene.admin.delete(ids(*first))
    fail_on(scene, new, error("moved", 12))
    fail_on(scene, new, error("older", 8, "Old"))
    split_failures(scene)
    assert releases(scene) == {
        "HTTPError at shop.py:12 in send": "2.4.0",
        "moved": "2.4.0",
        "Old at shop.py:8 in send": None,
        "older": None,
    }


def test_failures_from_before_the_upgrade_are_split_and_count_as_seen(scene, monkeypatch):
    monkeypatch.setattr(part_storage, "PER_STEP", 2)
    recovered = scene.failed(error("flaky", 9, "OSError"))
    scene.admin.requeue([recovered.id])
    scene.succeed(recovered)
    for status in (401, 401, 503):
        scene.failed(error(f"HTTP {status}"))
    with scene.writing() as tx:
        tx.execute(delete(causes.failure_changes))
        tx.connection.exec_driver_sql(cause_parts._NOTE_BACKLOG)
    new = scene.server("web:2", release="2.4.1")
    for failure in (error("flaky", 9, "OSError"), error("HTTP 503"), error("HTTP 422")):
        fail_on(scene, new, failure)
    split_failures(scene)
    assert sizes(checked_groups(scene)[0]) == {"HTTP 401": 2, "HTTP 503": 2, "HTTP 422": 1}
    assert {name for name, release in releases(scene).items() if release} == {"HTTP 422"}
