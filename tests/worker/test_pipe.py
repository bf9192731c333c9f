"""A worker goes on working while its supervisor does not read its pipe."""

import os
import select
import signal
import threading
from contextlib import suppress

import pytest

from stoker import Stoker
from stoker.runtime.context import CurrentJob
from stoker.worker import protocol
from stoker.worker.pipe import SupervisorPipe
from stoker.worker.reporting import WorkerRuntime


class Ends:
    def __init__(self, app):
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.reader, False)
        self.runtime = WorkerRuntime(app, SupervisorPipe(self.writer))
        self._decoder = protocol.Decoder()

    def job(self, ticket):
        return CurrentJob((ticket, ticket, "task", "", 1, 0, "{}", None, None, 1), self.runtime)

    def read(self):
        messages = []
        with suppress(BlockingIOError):
            while True:
                messages += self._decoder.feed(os.read(self.reader, 2**20))
        return messages


@pytest.fixture
def ends(sqlite_url):
    ends = Ends(Stoker(sqlite_url))
    yield ends
    os.close(ends.reader)
    os.close(ends.writer)


def test_progress_never_waits_for_a_full_pipe_and_the_latest_arrives(ends):
    jobs = [ends.job(2**40 + number) for number in range(1000)]
    for step in range(50):
        for job in jobs:
            job.progress(step, 50)
        ends.runtime.flush_progress()
    messages = ends.read()
    assert len(messages) < 50 * len(jobs)
    while ends.runtime.flush_progress() or (more := ends.read()):
        messages += more
    assert {each.ticket: each.done for each in messages} == {job.ticket: 49 for job in jobs}


def test_the_progress_of_many_jobs_takes_few_writes(ends, monkeypatch):
    monkeypatch.setattr("stoker.worker.reporting._PROGRESS_INTERVAL", float("inf"))
    for ticket in range(500):
        for step in range(10):
            ends.job(ticket).progress(step)
    ends.runtime.finish(outcome := protocol.Succeeded(7, 0, 0, None))
    assert ends.read() == [protocol.Progress(7, 9, None), outcome]

    writes, write = [], os.write
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", lambda *given: writes.append(given) or write(*given))
        ends.runtime.flush_progress()
    assert len(ends.read()) == 499
    assert len(writes) <= 32


def test_a_job_whose_signal_handler_raises_leaves_no_half_message(ends):
    large, received = protocol.Checkpoint(1, "x" * 500_000), []

    def signal_then_read():
        # The first bytes show that the write has begun, and it is too large to have ended.
        select.select([ends.reader], [], [])
        signal.pthread_kill(threading.main_thread().ident, signal.SIGHUP)
        while not received and select.select([ends.reader], [], [], 10)[0]:
            received.extend(ends.read())

    def time_out(*_):
        raise TimeoutError

    previous = signal.signal(signal.SIGHUP, time_out)
    reader = threading.Thread(target=signal_then_read)
    try:
        reader.start()
        with pytest.raises(TimeoutError):
            ends.runtime.pipe.send(large)
    finally:
        reader.join()
        signal.signal(signal.SIGHUP, previous)
    assert received == [large]
