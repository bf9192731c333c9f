"""The state machine of one worker. `test_crashes` and `test_stopping` drive real processes."""

import math
import random
from collections import Counter
from unittest.mock import create_autospec

import pytest

from stoker.server.pool import worker_handle
from stoker.server.pool.worker_handle import Role, WorkerHandle, WorkerState
from stoker.server.pool.worker_process import WorkerProcess
from stoker.values.runs import Lane, Run
from stoker.worker import protocol


def ready_worker():
    worker = WorkerHandle(create_autospec(WorkerProcess, instance=True), now=0)
    worker.mark_ready(0)
    return worker


def new_run():
    return Run(1, 1, 1, 0, "{}", None, None, Lane("default", "task", 0), 1)


@pytest.mark.parametrize("seed", range(20))
def test_no_run_is_lost_and_a_worker_that_leaves_ready_takes_no_job_and_ends(seed):
    chance = random.Random(seed)
    for _ in range(10):
        worker, sent, returned, left_ready = ready_worker(), [], [], False
        for now in range(1, 40):
            event = chance.random()
            if event < 0.1:
                chance.choice([worker.retire, worker.taint, worker.kill])()
            elif event < 0.13:
                worker.disconnect(now)
            elif event < 0.2:
                worker.mark_ready(now)
            elif event < 0.5 and worker.idle:
                runs = [new_run() for _ in range(chance.randint(1, 3))]
                worker.assign(role := chance.choice(list(Role)), runs, now, start_by=now + 2)
                sent += runs
                if role is not Role.PLAIN and chance.random() < 0.8:
                    worker.confirm()
            elif event < 0.8 and worker.runs:
                run = worker.finish(next(iter(worker.runs)), now)
                returned += [] if worker.withhold(run) else [run]
            else:
                returned += worker.take_back(worker.late_tickets(now))
                worker.tick(now, quit_timeout=3)
            left_ready |= worker.state is not WorkerState.READY
            assert not (left_ready and worker.idle)
            assert Counter([*returned, *worker.runs.values(), *worker.withheld]) == Counter(sent)
        worker.take_back(list(worker.runs))
        worker.retire()
        worker.tick(100, quit_timeout=3)
        worker.tick(200, quit_timeout=3)
        assert worker.process.kill.called


def test_a_retiring_worker_finishes_its_job_and_is_killed_only_if_it_does_not_quit():
    worker = ready_worker()
    worker.assign(Role.PLAIN, [new_run()], now=1, start_by=math.inf)
    worker.retire()
    worker.tick(50, quit_timeout=3)
    assert worker.state is WorkerState.RETIRING
    assert not worker.withhold(worker.finish(next(iter(worker.runs)), 60))
    worker.tick(60, quit_timeout=3)
    worker.tick(62, quit_timeout=3)
    assert worker.state is WorkerState.QUITTING
    assert type(worker.process.send.call_args.args[0]) is protocol.Quit
    worker.tick(63, quit_timeout=3)
    assert worker.state is WorkerState.KILLED


def test_a_worker_that_closes_its_pipe_is_killed_but_still_counts_as_crashed():
    worker = ready_worker()
    worker.assign(Role.PLAIN, [new_run()], now=1, start_by=math.inf)
    worker.disconnect(2)
    worker.tick(3, quit_timeout=3)
    worker.process.kill.assert_called_once()
    assert worker.state is WorkerState.DISCONNECTED


def test_a_worker_that_closes_its_pipe_while_starting_is_killed_as_a_failed_start():
    worker = WorkerHandle(create_autospec(WorkerProcess, instance=True), now=0)
    worker.disconnect(5)
    worker.tick(5.5, quit_timeout=3)
    assert not worker.process.kill.called
    worker.tick(7, quit_timeout=3)
    assert worker.process.kill.called
    assert worker.state is WorkerState.STARTING


def test_each_state_has_a_shorthand_of_its_own_name():
    assert [getattr(worker_handle, state.name) for state in WorkerState] == list(WorkerState)
