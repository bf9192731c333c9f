"""Hearing from workers: outcomes, what running jobs report, and deaths."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping
from functools import partial

from stoker.server.heartbeat import Heartbeat
from stoker.server.pool.outcomes import end_run
from stoker.server.pool.pool import Pool
from stoker.server.pool.stacks import Stacks
from stoker.server.pool.stopper import Stopper, describe_exit
from stoker.server.pool.worker_process import Role, WorkerProcess
from stoker.server.recorder import Recorder
from stoker.values.runs import LogLine, Outcome, Run
from stoker.values.task_spec import TaskSpec
from stoker.worker import protocol, tracebacks
from stoker.worker.process_tree import kill_orphans
from stoker.worker.protocol import Message

log = logging.getLogger("stoker")

#: The weight of each new run time in a task's pace.
_PACE_WEIGHT = 0.1


class Collector:
    def __init__(
        self,
        specs: Mapping[str, TaskSpec],
        pool: Pool,
        heartbeat: Heartbeat,
        recorder: Recorder,
        stopper: Stopper,
        stacks: Stacks,
        made_room: Callable[[], None],
    ) -> None:
        #: Seconds per run, by task. A task that is missing has not been measured.
        self.mean_durations: dict[str, float] = {}
        self._specs = specs
        self._pool = pool
        self._heartbeat = heartbeat
        self._recorder = recorder
        self._stopper = stopper
        self._stacks = stacks
        self._made_room = made_room

    def read(self, worker: WorkerProcess) -> None:
        specs, mean_durations, offset = (
            self._specs,
            self.mean_durations,
            self._heartbeat.clock_offset,
        )
        runs, ended, stops = worker.runs, self._recorder.ended, self._stopper.stops
        before = len(runs)
        for message in worker.read():
            kind = message[0]
            if kind > protocol.UNSTARTED:
                self._note(worker, message)
            elif run := runs.pop(message[1], None):
                task = run.lane.task
                end_run(run, message, specs[task], offset)
                if kind <= protocol.FAILED and not stops and not worker.tainted:
                    took = message[3] - message[2]
                    pace = mean_durations.get(task, took)
                    mean_durations[task] = pace + (took - pace) * _PACE_WEIGHT
                    ended.append(run)
                else:
                    self._ended_unusually(worker, run, kind)
        if len(runs) < before:
            worker.since = time.monotonic()
            if not runs:
                self._pool.recycle_if_large(worker)
            if not runs or worker.role is Role.SHARED:
                self._made_room()
        if worker.hung_up:
            self._pool.stop_reading(worker)

    def take_back_late(self, worker: WorkerProcess, now: float) -> None:
        """Hand back what a held-up worker can no longer start."""
        late_batch = any(batch and now > start_by for start_by, batch in worker.unconfirmed)
        if not late_batch and not (
            worker.role is Role.PLAIN and len(worker.runs) > 1 and now > worker.start_by
        ):
            return
        # Read after the deadline, so that nothing which it began in time is missed.
        self.read(worker)
        tickets: list[int] = []
        if worker.role is Role.PLAIN:
            tickets = list(worker.runs)[1:]
            for _, run in worker.running():
                self.mean_durations[run.lane.task] = max(
                    self.mean_durations.get(run.lane.task, 0), now - worker.since
                )
        for position, (start_by, batch) in enumerate(worker.unconfirmed):
            if now > start_by:
                tickets += batch
                worker.unconfirmed[position] = (start_by, [])
        self._hand_back(worker, tickets)

    def bury(self, exit_codes: Mapping[WorkerProcess, int]) -> None:
        for worker, code in exit_codes.items():
            self.read(worker)
            self._hand_back(worker, [ticket for _, batch in worker.unconfirmed for ticket in batch])
            running = [run for _, run in worker.running()]
            for run in running:
                run.started_at = worker.began_at(run) + self._heartbeat.clock_offset
                run.finished_at = time.monotonic() + self._heartbeat.clock_offset
            self._stopper.died(worker, running, code)
            if not worker.killed and not worker.ready:
                self._pool.failed_to_start(f"It {describe_exit(code)}.")
            elif not worker.killed and (code or running):
                log.warning("Worker %d %s.", worker.pid, describe_exit(code))
            # Its group is killed first, so that no part of a run outlives its release.
            self._pool.bury(worker)
            self._kill_orphans(worker, [*running, *worker.withheld])
            self._recorder.ended += [*worker.withheld, *worker.runs.values()]
            worker.runs.clear()
            self._made_room()

    def _kill_orphans(self, worker: WorkerProcess, runs: list[Run]) -> None:
        # A job that succeeded may have meant its daemon to last, whatever became of its worker.
        spared = (Outcome.UNSTARTED, Outcome.SUCCEEDED)
        if starts := [run.started_at for run in runs if run.outcome not in spared]:
            kill_orphans(worker.mark, time.monotonic() + self._heartbeat.clock_offset - min(starts))

    def _ended_unusually(self, worker: WorkerProcess, run: Run, kind: int) -> None:
        if worker.role is Role.PLAIN and kind == protocol.UNSTARTED:
            self._hand_back(worker, list(worker.runs))
        if kind <= protocol.FAILED:
            self.mean_durations.setdefault(run.lane.task, run.finished_at - run.started_at)
        self._stopper.reported(worker, run, interrupted=kind == protocol.INTERRUPTED)
        if worker.tainted and (worker.role is Role.PLAIN or not worker.runs):
            worker.withheld.append(run)
        else:
            self._recorder.ended.append(run)

    def _hand_back(self, worker: WorkerProcess, tickets: list[int]) -> None:
        for ticket in tickets:
            if run := worker.runs.pop(ticket, None):
                self._stopper.stops.pop(run, None)
                self._recorder.ended.append(run)

    def _note(self, worker: WorkerProcess, message: Message) -> None:
        kind = message[0]
        if kind == protocol.RECEIVED:
            del worker.unconfirmed[0]
        elif kind == protocol.READY:
            worker.ready = self._pool.has_been_ready = True
            worker.since = time.monotonic()
            self._made_room()
        elif kind == protocol.CANNOT_START:
            worker.kill()
            self._pool.failed_to_start(message[1])
        elif run := worker.runs.get(message[1]):
            self._note_on_run(worker, run, message)

    def _note_on_run(self, worker: WorkerProcess, run: Run, message: Message) -> None:
        kind, ticket, *told = message
        if kind == protocol.LOG:
            run.log_lines += 1
            at = told[0] + self._heartbeat.clock_offset
            self._recorder.report(run).logs.append(LogLine(run.log_lines, at, *told[1:]))
        elif kind == protocol.PROGRESS:
            self._recorder.report(run).progress = (told[0], told[1])
        elif kind == protocol.CHECKPOINT:
            report = self._recorder.report(run, urgent=True)
            report.checkpoint = told[0]
            report.then = partial(worker.tell, protocol.CHECKPOINT_STORED, ticket)
        elif kind == protocol.STACK:
            self._stacks.answer(run, tracebacks.restored(told[0]))
        elif kind == protocol.TAINTED:
            worker.retiring = worker.tainted = True
            if told[0]:
                worker.lingering.add(run)
