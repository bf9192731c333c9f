"""A worker's main thread: it calls the hooks, and runs the jobs that arrive."""

import asyncio
import gc
import inspect
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context

from stoker.errors import Interrupted
from stoker.runtime import context, tracing
from stoker.runtime.context import CurrentJob
from stoker.runtime.registry import App
from stoker.worker import patches, protocol
from stoker.worker.control import ControlledRuntime
from stoker.worker.execution import Executor
from stoker.worker.pipe import SupervisorPipe
from stoker.worker.reporting import JobLog


class Worker:
    def __init__(self, app: App, pipe: SupervisorPipe, inbox: int) -> None:
        self._registry = app.registry
        self._executor = Executor(app.registry)
        self.runtime = ControlledRuntime(app, pipe, self._executor)
        self._loop = self.runtime.shared_jobs.loop
        self._inbox = inbox
        self._decoder = protocol.Decoder()
        self._messages: deque[protocol.Message] = deque()

    def start(self) -> None:
        self._call_hooks(self._registry.on_worker_start)
        if tracing.is_active():
            self._registry.around_run.insert(0, tracing.running)
        patches.install(JobLog(self.runtime))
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
                self._call_hooks(self._registry.on_worker_stop)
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
            runtime.finish(copy_context().run(run, job))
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
            with suppress(SystemExit, KeyboardInterrupt, Interrupted):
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

    def _call_hooks(self, hooks: Sequence[Callable[[], object]]) -> None:
        for hook in hooks:
            if inspect.isawaitable(result := hook()):
                self._loop.run_until_complete(asyncio.ensure_future(result, loop=self._loop))
