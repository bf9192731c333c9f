"""Steps that the database does not take at once."""

import asyncio
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import wait
from contextlib import closing
from unittest.mock import Mock

import pytest

from stoker import current_job
from stoker.storage.dialects.sqlite import connections
from stoker.worker.steps import run, store
from stoker.worker.steps.batcher import Batcher

HOLDER = """
import sqlite3, sys
held = sqlite3.connect(sys.argv[1]).execute("BEGIN IMMEDIATE")
print("locked")
input()
"""


@pytest.fixture(autouse=True)
def _short_lock_waits(monkeypatch):
    monkeypatch.setattr(connections, "LOCK_TIMEOUT", 0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux says who holds a lock.")
def test_a_step_waits_for_the_lock_of_another_process(app, jobs, monkeypatch):
    holders = []

    def work():
        command = [
            sys.executable,
            "-uIS",
            "-c",
            HOLDER,
            app.database.dialect.path,
        ]
        holders.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        holders[0].stdout.readline()

    # The lock is freed in the pause after the first try.
    clock = Mock(monotonic=float, sleep=lambda _: holders[0].communicate(b"\n"))
    monkeypatch.setattr(store, "time", clock)
    job = app.task(lambda: current_job().step("work", work), name="work").enqueue()
    assert (len(jobs.run()), job.state, len(holders)) == (1, "succeeded", 1)


@pytest.mark.parametrize("is_alone", [False, True])
def test_a_step_does_not_wait_for_its_own_open_transaction(app, jobs, monkeypatch, is_alone):
    monkeypatch.setattr(store, "_OWN_LOCK_WAIT", 0.02)
    monkeypatch.setattr(run, "shared_process", Mock(is_shared=not is_alone))
    if is_alone and sys.platform == "linux":
        # It does not even try the write, which would take SQLite's whole timeout.
        monkeypatch.setattr(store.steps, "store", Mock(side_effect=AssertionError))

    @app.task
    def careless():
        with closing(sqlite3.connect(app.database.dialect.path)) as connection:
            current_job().step("work", lambda: bool(connection.execute("BEGIN IMMEDIATE")))

    job, _ = careless.enqueue(), jobs.run()
    assert "commit it inside the step" in app.admin.job(job.id).error.message


def test_a_refused_request_does_not_fail_the_others_of_its_batch():
    go = threading.Event()
    batcher = Batcher(lambda numbers: go.wait() and [6 // n for n in numbers], lambda _: True)
    futures = [batcher.submit(n) for n in (1, 2, 0, 3)]
    go.set()
    wait(futures)
    assert [bool(each.exception()) or each.result() for each in futures] == [6, 3, True, 2]


def test_an_interrupt_lets_steps_be_stored_but_lets_none_begin(app, jobs, monkeypatch):
    monkeypatch.setattr(run, "_TRUSTED_FOR", 600)
    ran = []

    @app.task(retries=0)
    async def both():
        job = current_job()

        def interrupt():
            job.interrupted = True

        await asyncio.gather(job.step_async("a", interrupt), job.step_async("b", ran.append, "b"))

    job, _ = both.enqueue(), jobs.run()
    stored = [step.name for step in app.admin.job(job.id).steps if step.status == "done"]
    assert (ran, stored) == ([], ["a"])
