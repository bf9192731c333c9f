"""What a heartbeat costs, and what a clock that is set back does to it."""

from contextlib import closing

import pytest
from sqlalchemy import update

from stoker import Stoker
from stoker.storage.queue import servers
from stoker.storage.schema import queue


def test_a_heartbeat_is_one_round_trip(postgres_url, proxy):
    with closing(Stoker(proxy.route(postgres_url))) as app:
        with app.database.write() as tx:
            server = servers.register(tx, "web-1", app.settings, [], [])
        for _ in range(4):
            proxy.reset_counts()
            with app.database.write() as tx:
                reply = servers.beat(tx, server.id, 3, 0)
            assert (reply.server().busy_workers, reply.is_release_admitted()) == (3, True)
        assert proxy.round_trips == 1


def test_a_dead_server_is_rescued_on_time_after_the_clock_is_set_back(scene):
    judge, dead = (scene.server(aborted_after=30, server_timeout=50) for _ in range(2))
    with scene.writing() as tx:
        ahead = {name: queue.servers.c[name] + 3600 for name in ("heartbeat_at", "steady_since")}
        tx.execute(update(queue.servers).values(ahead))
        assert servers.expiry_times(tx, judge.id) == []
    assert "silent since the clock was set back" in scene.admin.attention()[0].sentence

    with scene.writing() as tx:
        servers.beat(tx, judge.id, 0, 0)
    with scene.writing() as tx:
        waits = {server.id: wait for server, wait in servers.expiry_times(tx, judge.id)}
    assert waits[dead.id] == pytest.approx(45, abs=5.1)
