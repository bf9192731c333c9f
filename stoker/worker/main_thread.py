"""A worker's main thread: it calls the hooks, and runs the jobs that arrive."""

import gc
import inspect
import os
import sys
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any

from stoker.errors import Interrupted
from stoker.runtime import context, tracing
from stoker.runtime.callables import check_hook_ran
from stoker.runtime.context import CurrentJob
from stoker.runtime.registry import App
from stoker.worker import event_loop, patches, protocol
from stoker.worker.control import ControlledRuntime
from stoker.worker.execution import Executor
from stoker.worker.job_resources import ThreadedJob
from stoker.worker.pipe import SupervisorPipe
from stoker.worker.process_state import CurrentLoop, ProcessState, shared_process
from stoker.worker.reporting import JobLog


class Worker:
    def __init__(self, app: App, pipe: SupervisorPipe, inbox: int) -> None:
        self._registry = app.registry
        self._executor = Executor(app.registry, self._run_on_loop)
        self.runtime = ControlledRuntime(app, pipe, self._executor)
        self._loop = self.runtime.shared_jobs.loop
        self._inbox = inbox
        self._decoder = protocol.Decoder()
        self._messages: deque[protocol.Message] = deque()

    def start(self) -> None:
        self._call_hooks("on_worker_start", self._registry.on_worker_start)
        if tracing.is_active():
            url = self.runtime.app.settings.url
            self._registry.around_run.insert(0, partial(tracing.running, url))
        if self._registry.tracker:
            self._registry.tracker.start_worker()
        patches.install(JobLog(self.runtime))
        # What the import and the hooks have set up is meant to last.
        self._state, self._current_loop = ProcessState(), CurrentLoop()
        shared_process.keep(self._state)
        # A job that has changed directory may still import the app's modules.
        with suppress(OSError):
            sys.path[:] = [str(Path(e).absolute()) if Path(e).exists() else e for e in sys.path]
        # The objects that the imports made live forever, so the garbage collector can skip them.
        gc.freeze()

    def serve(self) -> None:
        while True:
            while not self._messages:
                self._read()
            if isinstance(message := self._messages[0], protocol.RunPlain):
                self._messages.popleft()
                self._run_plain(message)
            elif isinstance(message, protocol.RunShared):
                self._run_loop()
            else:
                self._call_hooks("on_worker_stop", self._registry.on_worker_stop)
                return

    def _read(self) -> None:
        data = os.read(self._inbox, protocol.READ_SIZE)
        self._messages.extend(self._decoder.feed(data) if data else [protocol.Quit()])

    def _run_plain(self, message: protocol.RunPlain) -> None:
        runtime, process, run = self.runtime, context.process, self._executor.run_plain
        late = False
        for assignment in message.assignments:
            job = process.job = CurrentJob(assignment, runtime)
            if late or runtime.tainted:
                if runtime.tainted:
                    # If another program sent the signal, the supervisor does not know of it yet.
                    runtime.pipe.send(protocol.Tainted(job.ticket))
                runtime.pipe.send(protocol.Unstarted(job.ticket))
                break
            outcome = copy_context().run(run, job)
            self._state.restore()
            self._current_loop.restore()
            runtime.finish(outcome)
            # The report must come first. After `start_by`, the supervisor takes back every job
            # except the first unreported one.
            late = time.monotonic() > message.start_by
        process.job = None

    def _run_loop(self) -> None:
        """Run the event loop, even when idle, until something other than shared jobs arrives."""
        self._loop.add_reader(self._inbox, self._on_readable)
        self._loop.call_soon(self._start_shared_jobs)
        while not self._messages or isinstance(self._messages[0], protocol.RunShared):
            # asyncio lets these escape when a job's subtask raises them. The job gets them too.
            with (
                suppress(SystemExit, KeyboardInterrupt, Interrupted),
                event_loop.other_loop_set_aside(),
            ):
                self._loop.run_forever()
        self._loop.remove_reader(self._inbox)

    def _on_readable(self) -> None:
        self._read()
        self._start_shared_jobs()

    def _start_shared_jobs(self) -> None:
        while self._messages and isinstance(message := self._messages[0], protocol.RunShared):
            self._messages.popleft()
            self.runtime.shared_jobs.start(message)
        if self._messages:
            self._loop.stop()

    def _run_on_loop(self, job: CurrentJob, coroutine: Coroutine[Any, Any, Any]) -> Any:
        if isinstance(job, ThreadedJob):
            return event_loop.run_from_thread(self._loop, coroutine, job)
        return event_loop.run_here(self._loop, coroutine)

    def _call_hooks(self, kind: str, hooks: Sequence[Callable[[], object]]) -> None:
        for hook in hooks:
            if inspect.isawaitable(returned := hook()):
                returned = event_loop.run_here(self._loop, _finish_hook(returned))
            check_hook_ran(kind, hook, returned)


async def _finish_hook(started: Awaitable[object]) -> object:
    """A task that the hook returns is not waited for, as it may serve the worker for good."""
    returned = await started
    return await _finish_hook(returned) if inspect.iscoroutine(returned) else returned
