"""Reading what workers send, and cleaning up after those that have exited."""

import logging
import math
from collections.abc import Callable, Mapping
from functools import partial
from sys import intern

from stoker.server.pool.outcomes import end_run
from stoker.server.pool.pool import Pool
from stoker.server.pool.stacks import Stacks
from stoker.server.pool.stopper import Stopper, describe_exit
from stoker.server.pool.worker_handle import KILLED, STARTING, Role, WorkerHandle
from stoker.server.recorder import Recorder
from stoker.values.runs import LogLine, Outcome, Run
from stoker.values.task_spec import Mode, TaskSpec
from stoker.values.times import Clock
from stoker.worker import protocol

log = logging.getLogger("stoker")

#: The weight of the newest run in a task's moving average of durations. It is less for a task that
#: takes under a millisecond, where one run that waited for a processor would swamp the rest.
_NEWEST_WEIGHT = 0.1
_QUICK = 0.001
_LEAST_WEIGHT, _PER_SECOND = 0.002, _NEWEST_WEIGHT / _QUICK


class Collector:
    def __init__(
        self,
        specs: Mapping[str, TaskSpec],
        clock: Clock,
        clock_offset: Callable[[], float],
        pool: Pool,
        recorder: Recorder,
        stopper: Stopper,
        stacks: Stacks,
        on_capacity_freed: Callable[[], None],
        on_report: Callable[[bytes], None],
    ) -> None:
        #: Seconds per run, by task. A task that is missing has not been measured yet.
        self.mean_durations: dict[str, float] = {}
        #: The tasks that have run twice. The first run pays for imports, so it is then forgotten.
        self._warm_tasks: set[str] = set()
        #: When to read again from each worker whose outcomes are left to gather in its pipe.
        self._deferred: dict[WorkerHandle, float] = {}
        self._specs = specs
        self._clock = clock
        self._clock_offset = clock_offset
        self._pool = pool
        self._recorder = recorder
        self._stopper = stopper
        self._stacks = stacks
        self._on_capacity_freed = on_capacity_freed
        self._on_report = on_report

    @property
    def next_read_at(self) -> float:
        return min(self._deferred.values(), default=math.inf)

    def resume_deferred(self, now: float) -> None:
        for worker in [worker for worker, at in self._deferred.items() if at <= now]:
            del self._deferred[worker]
            if worker in self._pool.workers and not worker.paused:
                worker.process.resume()

    def read(self, worker: WorkerHandle) -> None:
        messages, now = worker.process.receive(), self._clock()
        if messages is None:
            worker.disconnect(now)
            return
        before, offset = len(worker.runs), self._clock_offset()
        ended = []
        for message in messages:
            if type(message) is protocol.Log:
                self._log(worker, message, offset)
            elif not isinstance(message, protocol.RunEnded):
                self._handle(worker, message, now)
            elif run := worker.finish(message.ticket, now):
                self._end(worker, run, message, offset)
                if not worker.withhold(run):
                    ended.append(run)
        self._recorder.add(ended)
        if self._recorder.full and not worker.paused and _take_space(messages):
            worker.pause(now)
            self._recorder.call_when_not_full(partial(self._resume, worker))
        if count := before - len(worker.runs):
            if delay := worker.read_delay(count):
                worker.process.pause()
                self._deferred[worker] = now + delay
            if not worker.runs:
                self._pool.retire_if_large(worker)
            if not worker.runs or worker.mode is not Mode.PLAIN:
                self._on_capacity_freed()

    def take_back_late(self, worker: WorkerHandle, now: float) -> None:
        """Return to the queue the prefetched jobs that a slow job has held up for too long."""
        if not worker.late_tickets(now):
            return
        # A worker reports each job before it looks at the time. So a read after the deadline
        # shows every job that it has started, and the others are safe to take back.
        # It reads a paused worker too, but only this once, and a pipe holds little.
        self.read(worker)
        if worker.role is Role.PLAIN:
            for _, run in worker.running():
                task, so_far = run.lane.task, now - worker.since
                self.mean_durations[task] = max(self.mean_durations.get(task, 0), so_far)
        self._take_back(worker, worker.late_tickets(now))

    def reap(self) -> None:
        """Remove the workers that have exited, and end the runs that they had."""
        exit_codes = {worker: worker.process.exit_code() for worker in self._pool.workers}
        # The watchdog names a worker before it kills it, so this explains every exit above.
        killed = self._pool.watchdog.kills()
        for worker, code in exit_codes.items():
            if worker.process.pid in killed:
                self._stopper.kill_for_lapsed_lease(worker)
            if code is not None:
                self._reap(worker, code)

    def _resume(self, worker: WorkerHandle) -> None:
        if worker in self._pool.workers:
            worker.resume(self._clock())

    def _reap(self, worker: WorkerHandle, code: int) -> None:
        self.read(worker)
        unstarted = worker.unstarted_tickets()
        # A crash that no started job explains counts for the others, or it could repeat for ever.
        if worker.state is KILLED or len(unstarted) < len(worker.runs):
            self._take_back(worker, unstarted)
        now, offset = self._clock(), self._clock_offset()
        running = list(worker.runs.values())
        for run in running:
            run.finished_at = worker.ended_at(run, now) + offset
            run.started_at = worker.started_at(run) + offset
        self._stopper.worker_died(worker, running, code)
        if worker.state is STARTING:
            self._pool.start_failed(worker, f"It {describe_exit(worker, code)}.", now)
        elif worker.state is not KILLED and (code or running):
            log.warning("Worker %d %s.", worker.process.pid, describe_exit(worker, code))
        # Its processes are killed before its runs are stored, or a rerun could overlap them.
        self._pool.remove(worker)
        ended = [*worker.withheld, *worker.take_back(list(worker.runs))]
        # A job that succeeded may have started a daemon on purpose.
        spared = (Outcome.UNSTARTED, Outcome.SUCCEEDED, Outcome.WAITING)
        if starts := [run.started_at for run in ended if run.outcome not in spared]:
            worker.process.kill_orphans(now + offset - min(starts))
        self._recorder.add(ended)
        self._on_capacity_freed()

    def _end(
        self, worker: WorkerHandle, run: Run, message: protocol.RunEnded, offset: float
    ) -> None:
        task = run.lane.task
        end_run(run, message, self._specs[task], offset)
        interrupted = type(message) is protocol.Failed and message.interrupted
        if type(message) is protocol.Unstarted:
            if worker.role is Role.PLAIN:
                self._take_back(worker, list(worker.runs))
        elif not interrupted:
            took = run.finished_at - run.started_at
            if task in self._warm_tasks:
                mean = self.mean_durations[task]
                weight = _NEWEST_WEIGHT if mean > _QUICK else _LEAST_WEIGHT + mean * _PER_SECOND
                took = mean + (took - mean) * weight
            elif task in self.mean_durations:
                self._warm_tasks.add(task)
            self.mean_durations[task] = took
        self._stopper.run_ended(worker, run, interrupted)

    def _take_back(self, worker: WorkerHandle, tickets: list[int]) -> None:
        runs = worker.take_back(tickets)
        self._stopper.forget(runs)
        self._recorder.add(runs)

    def _log(self, worker: WorkerHandle, message: protocol.Log, offset: float) -> None:
        ticket, at, level, logger, text = message
        if run := worker.runs.get(ticket):
            run.log_lines += 1
            fields = run.log_lines, at + offset, intern(level), intern(logger), text
            # A named tuple's own constructor takes three times as long.
            self._recorder.add_log(run, tuple.__new__(LogLine, fields))

    def _handle(self, worker: WorkerHandle, message: protocol.Message, now: float) -> None:
        if isinstance(message, protocol.RunNews):
            if run := worker.runs.get(message.ticket):
                self._handle_news(worker, run, message)
        elif isinstance(message, protocol.Report):
            self._on_report(message.data)
        elif isinstance(message, protocol.Received):
            worker.confirm()
        elif isinstance(message, protocol.Ready):
            self._pool.started(worker, now)
            self._on_capacity_freed()
        elif isinstance(message, protocol.CannotStart):
            self._pool.start_failed(worker, message.reason, now)

    def _handle_news(self, worker: WorkerHandle, run: Run, news: protocol.RunNews) -> None:
        if isinstance(news, protocol.Progress):
            self._recorder.set_progress(run, news.done, news.total)
        elif isinstance(news, protocol.InStep):
            self._recorder.set_step(run, news.name)
        elif isinstance(news, protocol.BlockedOn):
            self._recorder.set_blocked_on(run, news.text)
        elif isinstance(news, protocol.Checkpoint):
            answer = partial(worker.process.order, protocol.Order.CHECKPOINT_STORED, news.ticket)
            self._recorder.set_checkpoint(run, news.text, on_stored=answer)
        elif isinstance(news, protocol.Stack):
            self._stacks.answer(worker, news, self._clock())
        elif isinstance(news, protocol.Tainted):
            worker.taint()
            run.needs_kill |= news.needs_kill


def _take_space(messages: list[protocol.Message]) -> bool:
    """Whether a read has brought what cannot be dropped, or a part of some large message."""
    kept = protocol.Succeeded | protocol.Failed | protocol.Waiting | protocol.Checkpoint
    return not messages or any(isinstance(message, kept) for message in messages)
