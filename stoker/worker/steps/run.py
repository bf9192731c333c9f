"""One run's steps and waits: replaying those that are stored, and making and storing the others."""

import asyncio
import hashlib
import inspect
import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from itertools import count
from typing import Any, NoReturn
from uuid import UUID

from stoker.errors import ArgumentError, Interrupted, SignalTimeoutError, StepError
from stoker.runtime.context import CurrentJob
from stoker.runtime.registry import App
from stoker.runtime.steps import Calls, Steps, run_blocking
from stoker.serialization import payload, results
from stoker.storage.queue.fan_outs import Superseded
from stoker.storage.queue.steps import Finished, Stored
from stoker.values.steps import MAX_STEPS, MAX_STORED_BYTES, Kind, Record, Status, Wait
from stoker.values.stored_json import as_field
from stoker.values.times import Duration, seconds, timestamp
from stoker.worker.endings import note_step
from stoker.worker.process_state import shared_process
from stoker.worker.steps import values
from stoker.worker.steps.fan_out import FanOutCall
from stoker.worker.steps.rules import Rules
from stoker.worker.steps.store import Store

#: Seconds for which an answer of the database holds, and after which it may be stale on arrival.
_TRUSTED_FOR, _SLOW_ANSWER = 0.1, 0.5
_step_name: ContextVar[str | None] = ContextVar("stoker: step", default=None)


class RunSteps(Steps):
    def __init__(
        self, app: App, store: Store, job: CurrentJob, in_transaction: Callable[[], bool]
    ) -> None:
        self._app, self._store, self._job = app, store, job
        self._in_transaction = in_transaction
        # A first run has nothing to read but early signals.
        self._stored = Stored(job.run)
        self._is_read = False
        self._positions = count(1)
        self._room = MAX_STORED_BYTES
        #: The wait that ended the last run. Until this run has reached it, it is replaying.
        self._last_wait: str | None = None
        #: When the run was last known to be its job's current one.
        self._current_at = job.started
        self._rules = Rules(job)

    @property
    def current(self) -> str | None:  # type: ignore[override]
        return next(iter(self._rules.running.copy().values()), None)

    @property
    def is_in_step(self) -> bool:  # type: ignore[override]
        return bool(self._rules.running)

    @property
    def _is_alone(self) -> bool:
        return len(self._rules.running) <= 1 and not shared_process.is_shared

    async def step(
        self, name: str, function: Callable[..., Any], call: Callable[[], Any], is_async: bool
    ) -> Any:
        name, key = self._rules.begin(Kind.STEP, name)
        if not callable(function):
            raise StepError(
                f'The step "{name}" takes a function and then its arguments, as in '
                f'job.step("{name}", charge, order_id). It got what a call has returned.'
            )
        self._rules.running[name] = None
        try:
            if record := await self._record(key, is_async):
                text = record.value
            else:
                await self._prepare_to_store(f'The step "{name}"', is_async)
                await self._check_is_current(is_async)
                self._rules.running[name] = self._job.hide_secrets(name)
                began, token = time.monotonic(), _step_name.set(name)
                try:
                    with self._rules.watching_sessions(name):
                        value = await _result(name, call(), is_async)
                finally:
                    _step_name.reset(token)
                text = self._encode(name, function, value)
                await self._write(key, name, text, is_async, time.monotonic() - began)
        except BaseException as error:
            self._rules.note_raised(name, key, error)
            raise
        finally:
            del self._rules.running[name]
        self._job.note_secrets(as_field(name, text))
        return values.decode(self._app, function, text)

    async def sleep(self, name: str, length: Duration | datetime, is_async: bool) -> None:
        name, key = self._rules.begin(Kind.SLEEP, name)
        end = _end(length, f'The length of the sleep "{name}"')
        if not await self._record(key, is_async):
            self._rules.suspend(self._wait(Kind.SLEEP, name, *end))

    async def wait_for(self, name: str, timeout: Duration | datetime | None, is_async: bool) -> Any:
        name, key = self._rules.begin(Kind.SIGNAL, name)
        end = () if timeout is None else _end(timeout, f'The timeout of "{name}"')
        record = await self._record(key, is_async, even_in_first_run=True)
        if not record or record.status == Status.WAITING:
            # A wait that has begun keeps its timeout.
            self._rules.suspend(self._wait(Kind.SIGNAL, name, *(() if record else end)))
        if record.status == Status.TIMED_OUT:
            raise note_step(SignalTimeoutError(f'The signal "{name}" did not come in time.'), name)
        # This only gives it a place among the job's steps, which is not worth waiting for a lock.
        if record.status == Status.EARLY and not self._app.producer.holds_write_lock():
            await self._write(key, name, record.value, is_async)
        self._job.note_secrets(as_field(name, record.value))
        return payload.load(record.value)

    async def fan_out(self, name: str, task: Any, calls: Calls, is_async: bool) -> list[Any]:
        name, key = self._rules.begin(Kind.FAN_OUT, name)
        fan_out = FanOutCall(self._app, self._store, self._job, name)
        record = await self._record(key, is_async)
        if record and record.status == Status.DONE:
            return fan_out.decode(record.value)
        await self._prepare_to_store(f'The fan-out "{name}"', is_async)
        try:
            if record:
                value = await self._call(partial(fan_out.collect, record, self._room), is_async)
            else:
                self._rules.check_can_wait(name)
                start = partial(fan_out.start, task, calls, self._next_position())
                value = None if await self._call(start, is_async) else ""
            if value is not None:
                decoded = fan_out.decode(value)
                await self._write(key, name, value, is_async, position=record and record.position)
                return decoded
        except Superseded:
            self._refuse_as_superseded()
        except Exception as error:
            self._rules.note_raised(name, key, error)
            raise
        return self._rules.suspend(self._wait(Kind.FAN_OUT, name))

    def idempotency_key(self) -> str:
        name, job = _step_name.get(), self._job
        # A thread that a step starts does not inherit its context.
        if name is None and self._rules.running and not asyncio._get_running_loop():
            if len(self._rules.running) > 1:
                raise StepError(
                    "Read idempotency_key in the step itself, and pass it to the thread."
                )
            name = self._rules.oldest_running
        run_blocking(self._record("", False))
        # The arguments tell jobs apart even if a backup is restored, and ids are used again.
        database_id = self._store.database.prepare()
        parts = database_id, job.id, job.task, job.stored_args, self._stored.restarted_after, name
        return str(UUID(bytes=hashlib.sha256(repr(parts).encode()).digest()[:16], version=4))

    def check_enqueue(self, task: str) -> None:
        run_blocking(self._record("", False))
        if self._last_wait and self._last_wait not in self._rules.keys:
            raise StepError(
                f"This job has enqueued {task} outside a step. Code outside steps runs again after "
                'each wait, and would make a duplicate. Write job.step("name", task.enqueue, ...).'
            )

    async def settle(self) -> None:
        while self._rules.running:
            await asyncio.sleep(0.01)

    def close(self) -> StepError | None:
        self._rules.close()
        # The job and its steps refer to each other, and would keep their values until a collection.
        self._stored.records = {}
        return self._rules.undone

    async def _record(
        self, key: str, is_async: bool, even_in_first_run: bool = False
    ) -> Record | None:
        if not self._is_read and (self._job.run > 1 or even_in_first_run):
            asked_at, stored = time.monotonic(), await self._store.read(self._job, is_async)
            self._confirm(asked_at, stored.run == self._job.run)
            if not self._is_read:
                self._take(stored)
        return self._stored.records.get(key)

    def _take(self, stored: Stored) -> None:
        self._stored, self._is_read = stored, True
        if self._job.run > 1:
            placed = {each.position: key for key, each in stored.records.items() if each.position}
            waits = (n for n, key in placed.items() if not key.startswith(Kind.STEP))
            self._last_wait = placed.get(max(waits, default=0))
            self._positions = count(max(placed, default=0) + 1)
            self._room -= sum(len(each.value or "") for each in stored.records.values())

    async def _prepare_to_store(self, subject: str, is_async: bool) -> None:
        job = self._job
        if self._in_transaction():
            raise StepError(
                f"{subject} is inside a transaction, whose rollback would undo work that is on "
                "record. Move atomic() into the step's function."
            )
        await self._store.reserve_task(job, is_async, self._is_alone)
        # Steps that run at once could otherwise shield each other from a timeout for ever.
        if job.interrupted and job.shields <= job.step_shields:
            raise Interrupted

    async def _check_is_current(self, is_async: bool) -> None:
        """After slow code or a freeze, another run may have made the step already."""
        if (now := time.monotonic()) > self._current_at + _TRUSTED_FOR:
            self._confirm(now, await self._store.is_current(self._job, is_async))

    def _confirm(self, asked_at: float, is_current: bool) -> None:
        if not is_current:
            self._refuse_as_superseded()
        self._current_at = min(time.monotonic(), asked_at + _SLOW_ANSWER)

    def _encode(self, name: str, function: Callable[..., Any], value: Any) -> str | None:
        try:
            text = values.encode(self._app, function, value)
        except Exception as error:
            why = self._job.hide_secrets(results.explain(value, error))
            self._rules.refuse(
                f'The step "{name}" has run, but its value cannot be stored. {why} A step may '
                "return plain data such as an id, or else one Job or a list of Jobs."
            )
        return text and self._job.mark_secret_copies(text)

    async def _write(
        self,
        key: str,
        name: str,
        text: str | None,
        is_async: bool,
        took: float = 0.0,
        position: int | None = None,
    ) -> None:
        job, self._room = self._job, self._room - len(text or "")
        if self._room < 0:
            limit = f"{MAX_STORED_BYTES >> 20} MiB"
            self._rules.refuse(
                f'With "{name}", the values of this job\'s steps are more than {limit}.'
            )
        call = Finished(job.id, job.run, key, name, position or self._next_position(), took, text)
        self._confirm(
            time.monotonic(), await self._store.write(job, call, is_async, self._is_alone)
        )

    def _next_position(self) -> int:
        if (position := next(self._positions)) > MAX_STEPS:
            self._rules.refuse(
                f"This job has stored {MAX_STEPS:,} steps and waits, which is the limit. "
                "Have it enqueue a new job for the rest."
            )
        return position

    async def _call(self, work: Callable[[], Any], is_async: bool) -> Any:
        return await self._app.producer.run_async(None, lambda _: work()) if is_async else work()

    def _wait(
        self, kind: Kind, name: str, after: float | None = None, at: float | None = None
    ) -> Wait:
        shown = self._job.hide_secrets(name)
        position, has_enqueued = self._next_position(), self._job.has_enqueued
        return Wait(kind.value, name, position, after, at, shown, has_enqueued)

    def _refuse_as_superseded(self) -> NoReturn:
        self._rules.refuse(f"This run was superseded: job {self._job.id} has moved on without it.")


async def _result(name: str, returned: Any, is_async: bool) -> Any:
    if not inspect.isawaitable(returned):
        return returned
    if is_async:
        return await returned
    getattr(returned, "close", bool)()
    raise StepError(f'The function of "{name}" is async. Write `await job.step_async(...)`.')


def _end(given: Duration | datetime, what: str) -> tuple[float | None, float | None]:
    """The seconds or the time of a `Wait`."""
    try:
        if isinstance(given, datetime):
            return None, timestamp(given, what)
        return seconds(given, what, signed=True), None
    except ArgumentError as error:
        raise StepError(str(error)) from None
