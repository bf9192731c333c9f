"""On SQLite, a server that waits for the write lock is not a lost server."""

import fcntl
import signal
import time
from contextlib import contextmanager

import pytest
from sqlalchemy import update

from stoker.storage.queue import servers
from stoker.storage.schema import queue
from tests.support import hanging
from tests.support.hanging import Hanging, story
from tests.support.machine import until

#: A writer gives up sooner than usual, so that the wait for the lock also outlasts that.
TASKS = f"""
from stoker.storage.dialects.sqlite import connections, write_lock
if "server" in sys.argv:
    connections.LOCK_TIMEOUT = write_lock.LOCK_TIMEOUT = 2
{hanging.TASKS}
@app.task(concurrency=1, rescues=0)
def exclusive(how: str, key: str):
    return hang(how, key)
"""
SETTINGS = {"heartbeat_interval": 0.25, "aborted_after": 1, "server_timeout": 4}


@contextmanager
def outsider(project):
    with project.sqlite() as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def large_batch(project):
    return project.module.app.database.write()


def start_limited(project):
    return Hanging(project, "held_until_released", project.module.exclusive).started()


def wait_past_the_timeout(admin):
    def has_passed():
        return min(server.heartbeat_age for server in admin.servers()) > SETTINGS["server_timeout"]

    until(has_passed)


@pytest.mark.parametrize("holder", [outsider, large_batch])
def test_a_limited_job_outlives_a_long_write_and_is_not_called_aborted(local, holder):
    admin = local.define(TASKS, **SETTINGS).app.admin
    running = [local.server(), local.server()]
    limited = start_limited(local)
    following = Hanging(local, "held_until_released", local.module.exclusive)
    local.release(following.key)
    with holder(local):
        wait_past_the_timeout(admin)
        assert [(each.status, each.locked_out) for each in admin.servers()] == [("alive", True)] * 2
        assert admin.job(limited.job.id).diagnosis.code == "running"
        assert "write lock" in admin.job(following.job.id).diagnosis.sentence
        [problem] = admin.attention()
        assert problem.kind == "write_lock"
        assert "2 servers could not get the database's write lock" in problem.sentence
    until(lambda: not admin.attention())
    local.release(limited.key)
    assert limited.job.wait(30) == "finished"
    assert story(local, limited.job) == ["succeeded"]
    assert [server.stop() for server in running] == [0, 0]
    assert not any(each.died for each in admin.servers())
    assert not list(local.directory.glob("jobs.db-waiting*"))


def test_a_server_that_freezes_while_it_waits_loses_its_slot_before_anyone_may_take_it(local):
    admin = local.define(TASKS, **SETTINGS).app.admin
    server = local.server()
    limited = start_limited(local)
    with large_batch(local) as tx:
        until(lambda: admin.servers()[0].locked_out)
        server.signal(signal.SIGSTOP)
        until(limited.is_gone)
        assert time.time() < servers.active(tx)[0].seen_at + SETTINGS["server_timeout"]
        until(lambda: admin.job(limited.job.id).diagnosis.code == "possibly_aborted")


def test_a_server_keeps_its_job_while_others_get_the_lock_and_it_does_not(local):
    """The stand-in for the other server passes the lock file by, as an unfair queue would."""
    app = local.define(TASKS, **SETTINGS).app
    local.server()
    limited = start_limited(local)
    with app.database.write() as tx:
        judge = servers.register(tx, "judge", app.settings.changed(aborted_after=3.9), [], [])
    with (local.directory / "jobs.db-lock").open() as lock, local.sqlite() as direct:
        fcntl.flock(lock, fcntl.LOCK_EX)
        until(lambda: app.admin.servers()[0].heartbeat_age > SETTINGS["server_timeout"])
        direct.execute(
            "UPDATE stoker_servers SET heartbeat_at = ?, steady_since = 0 WHERE id = ?",
            (time.time(), judge.id),
        )
        direct.commit()
        with app.database.read() as tx:
            assert [wait > 0 for _, wait in servers.expiry_times(tx, judge.id)] == [True, True]
        assert not limited.is_gone()


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_server_that_only_waits_declares_nobody_dead(scene):
    waiting, _ = scene.server(silent_for=100), scene.server(silent_for=100)
    with scene.database.read() as tx:
        assert servers.mark_waiting(tx, waiting.id)
        assert servers.expiry_times(tx, waiting.id) == []
    assert [each.status for each in scene.admin.servers()] == ["alive", "silent"]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_waiting_renews_no_lease_after_a_death_or_beside_a_release_that_ignores_it(scene):
    waiting, old, dead = scene.server(), scene.server(), scene.server()
    scene.end(dead)
    with scene.writing() as tx:
        assert not servers.mark_waiting(tx, dead.id)
        tx.execute(update(queue.servers).where(queue.servers.c.id == old.id).values(revision=None))
        assert not servers.mark_waiting(tx, waiting.id)
