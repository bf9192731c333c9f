"""The control thread, which follows the supervisor's orders to stop a job or show its stack."""

import asyncio
import os
import select
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from stoker.errors import Interrupted
from stoker.runtime import context, job_waits
from stoker.runtime.context import CurrentJob
from stoker.runtime.registry import App
from stoker.values.text import MAX_NAME_LENGTH
from stoker.worker import live_stack, protocol, signals
from stoker.worker.execution import Executor
from stoker.worker.job_resources import ThreadedJob, is_importing, is_on_loop, own_thread
from stoker.worker.pipe import SupervisorPipe
from stoker.worker.process_tree import kill_process_tree
from stoker.worker.protocol import Order
from stoker.worker.reporting import WorkerRuntime
from stoker.worker.shared_jobs import SharedJobs

#: A loop that has not cancelled a task within this time is taken to be blocked.
_BLOCKED_AFTER = 0.25
_STEP_MESSAGE_SIZE = 4 * MAX_NAME_LENGTH + 32


class ControlledRuntime(WorkerRuntime):
    def __init__(self, app: App, pipe: SupervisorPipe, executor: Executor) -> None:
        super().__init__(app, pipe)
        self.shared_jobs = SharedJobs(self, executor)
        #: Once interrupted, a process starts no further plain job.
        self.tainted = False
        self._main_thread = threading.get_ident()
        #: The tickets of the jobs whose stacks are wanted, oldest first.
        self._wanted_stacks: dict[int, None] = {}

    def listen(self, descriptor: int) -> None:
        signal.signal(signals.INTERRUPT, self._on_interrupt)
        threading.Thread(
            target=self._serve, args=[descriptor], name="stoker-control", daemon=True
        ).start()

    def deliver_interrupt(self, job: CurrentJob) -> None:
        if not job.interruptible:
            return
        # If it were raised in a callback or a subtask of an async job, the job might never see it.
        if threading.current_thread() is own_thread(job) and (
            not is_on_loop(job) or asyncio.current_task(self.shared_jobs.loop) is job.asyncio_task
        ):
            job.interruptible = False
            raise Interrupted
        self._interrupt(job)

    def _may_wait(self) -> bool:
        shares_loop = len(self.shared_jobs.running) > 1
        holds_up_others = shares_loop and threading.get_ident() == self._main_thread
        return super()._may_wait() and not holds_up_others

    def _on_interrupt(self, _number: int, _frame: FrameType | None) -> None:
        job = context.running_job()
        if not self.shared_jobs.running:
            self.tainted = True
            if job:
                job.interrupted = True
        if job and job.interrupted and job.interruptible and not job.shields:
            if is_on_loop(job):
                job.forced = True
            job.interruptible = False
            raise Interrupted

    def _serve(self, descriptor: int) -> None:
        # These signals must go to the main thread, where they interrupt a blocked call.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signals.INTERRUPT, signal.SIGALRM])
        decoder = protocol.Decoder()
        # The descriptor's number comes from the supervisor, and may be too high for `select`.
        poller = select.poll()
        poller.register(descriptor, select.POLLIN)
        while True:
            if poller.poll(0 if self._wanted_stacks else 500):
                data = os.read(descriptor, protocol.READ_SIZE)
                if not data:
                    # The supervisor is dead, and the watchdog may be too.
                    kill_process_tree(os.getpid())
                for message in decoder.feed(data):
                    assert isinstance(message, protocol.Control)
                    self._handle(message.order, message.ticket)
            elif self._wanted_stacks:
                # Beside threads that compute, each takes seconds, so other orders come first.
                del self._wanted_stacks[ticket := next(iter(self._wanted_stacks))]
                if job := self._job(ticket):
                    self.pipe.send(live_stack.take(job, self.shared_jobs.running))
                continue
            self.flush_progress()
            self.pipe.send_while_room(self._changed_steps(), _STEP_MESSAGE_SIZE)
            self.pipe.send_while_room(self._changed_waits(), select.PIPE_BUF)
            self.shared_jobs.report_vanished()

    def _changed_steps(self) -> Iterator[protocol.InStep]:
        """Looking now and then costs quick steps nothing, and only slow ones are worth showing."""
        for job in [context.process.job, *self.shared_jobs.running.values()]:
            if job and job.used_steps and (name := job.used_steps.current) != job.reported_step:
                job.reported_step = name
                yield protocol.InStep(job.ticket, name)

    def _changed_waits(self) -> Iterator[protocol.BlockedOn]:
        for job in [context.process.job, *self.shared_jobs.running.values()]:
            if job and job.open_waits is not None:
                text = job_waits.report(job, self.app.settings.url)
                if text != job.reported_waits:
                    job.reported_waits = text
                    yield protocol.BlockedOn(job.ticket, text)

    def _job(self, ticket: int) -> CurrentJob | None:
        plain = context.process.job
        return plain if plain and plain.ticket == ticket else self.shared_jobs.running.get(ticket)

    def _handle(self, order: Order, ticket: int) -> None:
        job = self._job(ticket)
        if order == Order.DRAIN:
            self.stopping = True
        elif order == Order.CHECKPOINT_STORED:
            self.checkpoint_stored(ticket)
        elif order == Order.SHOW_STACK:
            self._wanted_stacks[ticket] = None
        elif order == Order.TIMED_OUT and job:
            job.timed_out = True
        elif order == Order.CANCEL and job:
            self._wanted_stacks.pop(ticket, None)
            job.interrupted = True
            self._interrupt(job)
        elif order == Order.ABANDON and is_on_loop(job):
            self.shared_jobs.loop.call_soon_threadsafe(self.shared_jobs.abandon, job)
        elif order == Order.ABANDON and job:
            self.pipe.send(protocol.Tainted(ticket, needs_kill=True))

    def _interrupt(self, job: CurrentJob) -> None:
        def signal_main_thread() -> None:
            if not job.interruptible or job.shields:
                return
            if is_on_loop(job) and is_importing(self._main_thread):
                # The other jobs on the loop would find the module half made.
                self._interrupt(job)
            else:
                signal.pthread_kill(self._main_thread, signals.INTERRUPT)

        if is_on_loop(job):
            self.shared_jobs.loop.call_soon_threadsafe(self.shared_jobs.cancel, job)
            timer = threading.Timer(_BLOCKED_AFTER, signal_main_thread)
            timer.daemon = True
            timer.start()
        elif isinstance(job, ThreadedJob):
            self.shared_jobs.interrupt(job)
        else:
            signal_main_thread()
