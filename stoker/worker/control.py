"""What a worker does on its supervisor's word while jobs run: stop one, or show its stack."""

from __future__ import annotations

import asyncio
import os
import select
import signal
import sys
import threading
from types import FrameType

from stoker.errors import Interrupted
from stoker.runtime import context
from stoker.runtime.context import CurrentJob
from stoker.runtime.registry import App
from stoker.worker import protocol, tracebacks
from stoker.worker.event_loop import AsyncJobs
from stoker.worker.execution import Executor
from stoker.worker.job_resources import AsyncJob
from stoker.worker.process_tree import kill_process_tree
from stoker.worker.reporting import Link, WorkerRuntime

#: A loop that has not cancelled a task within this time is taken to be blocked.
_BLOCKED_AFTER = 0.25


class ControlledRuntime(WorkerRuntime):
    def __init__(self, app: App, link: Link, executor: Executor) -> None:
        super().__init__(app, link)
        self.async_jobs = AsyncJobs(self, executor)
        #: Once interrupted, a process starts no further plain job.
        self.spent = False
        self._main_thread = threading.get_ident()

    def listen(self, descriptor: int) -> None:
        signal.signal(protocol.INTERRUPT_SIGNAL, self._on_interrupt)
        threading.Thread(
            target=self._obey, args=[descriptor], name="stoker-control", daemon=True
        ).start()

    def deliver_interrupt(self, job: CurrentJob) -> None:
        if not job.interruptible:
            return
        # Raised in a callback or a side task of an async job, it might never reach the job.
        if threading.get_ident() == self._main_thread and (
            not isinstance(job, AsyncJob)
            or asyncio.current_task(self.async_jobs.loop) is job.asyncio_task
        ):
            job.interruptible = False
            raise Interrupted
        self._interrupt(job)

    def _may_wait(self) -> bool:
        shares_loop = len(self.async_jobs.running) > 1
        holds_up_others = shares_loop and threading.get_ident() == self._main_thread
        return super()._may_wait() and not holds_up_others

    def _on_interrupt(self, _number: int, _frame: FrameType | None) -> None:
        job = context.running_job()
        if not self.async_jobs.running:
            self.spent = True
            if job:
                job.interrupted = True
        if job and job.interrupted and job.interruptible and not job.shields:
            if isinstance(job, AsyncJob):
                job.forced = True
            job.interruptible = False
            raise Interrupted

    def _obey(self, descriptor: int) -> None:
        # Signals are for the main thread, where they break into blocked calls.
        signal.pthread_sigmask(signal.SIG_BLOCK, [protocol.INTERRUPT_SIGNAL, signal.SIGALRM])
        messages = protocol.unpacker()
        # The descriptor has the supervisor's number for it, which may be too high for `select`.
        poller = select.poll()
        poller.register(descriptor, select.POLLIN)
        while True:
            if poller.poll(500):
                data = os.read(descriptor, protocol.READ_SIZE)
                if not data:
                    # The supervisor is dead, and the watchdog may be too.
                    kill_process_tree(os.getpid())
                messages.feed(data)
            for kind, ticket in messages:
                self._handle(kind, ticket)
            self.flush_progress()
            self.async_jobs.account_for_vanished()

    def _handle(self, kind: int, ticket: int) -> None:
        plain = context.process.job
        job = plain if plain and plain.ticket == ticket else self.async_jobs.running.get(ticket)
        if kind == protocol.WIND_UP:
            self.stopping = True
        elif kind == protocol.CHECKPOINT_STORED:
            self.checkpoint_stored(ticket)
        elif kind == protocol.SHOW_STACK and job:
            self._send_stack(job)
        elif kind == protocol.CANCEL and job:
            job.interrupted = True
            self._interrupt(job)
        elif kind == protocol.ABANDON and isinstance(job, AsyncJob):
            self.async_jobs.loop.call_soon_threadsafe(self.async_jobs.abandon, job)

    def _interrupt(self, job: CurrentJob) -> None:
        def break_in() -> None:
            if job.interruptible and not job.shields:
                signal.pthread_kill(self._main_thread, protocol.INTERRUPT_SIGNAL)

        if isinstance(job, AsyncJob):
            self.async_jobs.loop.call_soon_threadsafe(self.async_jobs.cancel, job)
            timer = threading.Timer(_BLOCKED_AFTER, break_in)
            timer.daemon = True
            timer.start()
        else:
            break_in()

    def _send_stack(self, job: CurrentJob) -> None:
        threads = sys._current_frames()
        frames = tracebacks.frames_of_thread(threads[self._main_thread])
        if isinstance(job, AsyncJob):
            coroutine = (task := job.asyncio_task) and task.get_coro()
            if not getattr(coroutine, "cr_running", False):
                frames = tracebacks.frames_of_coroutine(coroutine)
                for thread in list(threads.keys() & job.resources.threads)[:1]:
                    frames += tracebacks.frames_of_thread(threads[thread])
        self.link.send((protocol.STACK, job.ticket, tracebacks.plain(frames)))
