"""Polls while an old snapshot keeps PostgreSQL from removing dead rows."""

import math

import psycopg
import pytest

from stoker.storage.maintenance import cursor, pacing
from stoker.storage.queue import outcomes
from tests.support.work import rows_read

pytestmark = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
DEAD = 3000


@pytest.fixture
def server(scene, upkeep, database_url, monkeypatch):
    """Thousands of delayed jobs and chains have passed through, and its full looks are resting."""
    monkeypatch.setattr(pacing, "_CHEAP", math.inf)
    monkeypatch.setattr(cursor, "_LAG", 0)
    server = upkeep(scene)
    with psycopg.connect(database_url) as old:
        old.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        for count in (DEAD, 1, 1, 1):
            parents = scene.send.using(delay=60).enqueue_many([{}] * count)
            scene.send.using(after=parents).enqueue()
            server.sql("UPDATE stoker_jobs SET listed_at = created_at WHERE state = 'scheduled'")
            server.settle()
            for _ in range(2):
                server.finish("state = 'enqueued'")
                server.settle()
        set_full_looks(server, ready_at=math.inf)
        yield server


def set_full_looks(server, ready_at):
    for each in vars(server.maintenance._poller).values():
        if isinstance(each, cursor.Cursor):
            each._full_pace._ready_at = ready_at


def test_polls_skip_dead_rows_and_find_new_work_at_once(scene, server):
    with scene.database.read() as tx, rows_read(tx) as read:
        server.maintenance._poller.read(tx, "default")
    assert read[0] < 50

    parent = scene.send.enqueue()
    child = scene.send.using(after=parent).enqueue()
    scene.fail(parent, retry_in=0)
    server.settle()
    scene.succeed(parent)
    server.settle()
    assert child.state == "enqueued"


def test_a_full_look_finds_what_was_committed_behind_the_cursor(scene, server):
    late = scene.send.using(delay=60).enqueue()
    scene.overwrite(late, listed_at=1)
    server.settle()
    assert late.state == "scheduled"
    set_full_looks(server, ready_at=0)
    server.settle()
    assert late.state == "enqueued"


def test_the_search_for_orphans_rests_until_a_server_ends(scene, upkeep, monkeypatch):
    server, doomed, job = upkeep(scene), scene.server("doomed:1"), scene.send.enqueue()
    scene.start(job, doomed)
    server.maintenance._rescue(server.server)
    server.maintenance._orphans_pace._ready_at = math.inf
    with monkeypatch.context() as patch:
        patch.delattr(outcomes, "has_orphans")
        server.maintenance._rescue(server.server)
    scene.end(doomed)
    server.maintenance._rescue(server.server)
    assert job.state == "enqueued"
