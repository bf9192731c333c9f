"""Ctrl-C during an enqueue on SQLite, in a process that lives on, such as a shell."""

import contextlib
import gc
import inspect
import itertools
import sys
import traceback

import pytest

from stoker.storage.dialects.sqlite import connections

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def ping(app):
    @app.task
    def ping():
        pass

    for _ in range(3):
        ping.enqueue()
        ping.enqueue_many([{}, {}])
    # Otherwise the finalizers of other tests' objects could get the interrupts.
    gc.disable()
    yield ping
    gc.enable()


def interrupts(call):
    """Interrupt `call` once at each point where a signal's handler can run."""
    for point in itertools.count():
        events = itertools.count()

        def profile(frame, event, function, point=point, events=events):
            # No code could guard the entry to a built-in lock.
            is_return = event == "c_return" and function.__name__ != "__enter__"
            # Unlike a signal, a profiler would also raise in a generator that is being closed.
            is_start = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
            if (is_return or is_start) and next(events) == point:
                raise KeyboardInterrupt

        try:
            sys.setprofile(profile)
            call()
        # One of SQLAlchemy's assertions fails when a commit is interrupted.
        except (KeyboardInterrupt, AssertionError) as error:
            yield error
        finally:
            sys.setprofile(None)
        if next(events) <= point:
            assert point > 50
            return


def test_a_single_enqueue_leaves_the_file_free_while_the_traceback_is_kept(ping, monkeypatch):
    monkeypatch.setattr(connections, "_INSERTS_PER_CHECKPOINT", 1)
    for _kept in interrupts(ping.enqueue):
        assert ping.enqueue().state == "enqueued"


def test_a_transaction_leaves_the_file_free(ping):
    for kept in interrupts(lambda: ping.enqueue_many([{}, {}])):
        if traceback.extract_tb(kept.__traceback__)[-2].filename == contextlib.__file__:
            # The `with` did not reach its generator, which then ends with the traceback.
            kept.__traceback__ = None
        assert len(ping.enqueue_many([{}, {}])) == 2
