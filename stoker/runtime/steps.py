"""The calls with which a job remembers and waits. `worker/steps/` carries them out."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, ParamSpec, Protocol, TypeVar, overload
from uuid import uuid4

from stoker.errors import StepError
from stoker.values.times import Duration

Params = ParamSpec("Params")
Value = TypeVar("Value")
Result_co = TypeVar("Result_co", covariant=True)
Calls = Iterable[Mapping[str, Any]]


class _Handle(Protocol[Result_co]):
    def wait(self) -> Result_co: ...


class _Enqueuer(Protocol[Result_co]):
    @property
    def enqueue(self) -> Callable[..., _Handle[Result_co]]: ...


class Steps:
    """One run's calls. Each is a coroutine, which pauses only if `is_async`.

    This base class stores nothing. It serves a task that is called directly, outside any job.
    """

    #: The step that has been running longest.
    current: str | None = None
    is_in_step = False

    async def step(
        self, name: str, function: Callable[..., Any], call: Callable[[], Any], is_async: bool
    ) -> Any:
        returned = call()
        return await returned if is_async and inspect.isawaitable(returned) else returned

    async def sleep(self, name: str, length: Duration | datetime, is_async: bool) -> None:
        pass

    async def wait_for(self, name: str, timeout: Duration | datetime | None, is_async: bool) -> Any:
        raise _needs_a_job("wait_for")

    async def fan_out(self, name: str, task: Any, calls: Calls, is_async: bool) -> list[Any]:
        raise _needs_a_job("fan_out")

    def idempotency_key(self) -> str:
        return str(uuid4())

    def check_enqueue(self, task: str) -> None:
        """Raise if the run has yet to reach the wait that ended the last one."""

    async def settle(self) -> None:
        """Wait for the steps that are still running beside one that has raised."""

    def close(self) -> StepError | None:
        """Refuse any further call. Give the error that must end the run, whatever else did."""
        return None


class StepCalls:
    """The part of `CurrentJob` that has them."""

    #: None until the run's first such call.
    used_steps: Steps | None = None
    #: The step that its supervisor was last told of.
    reported_step: str | None = None
    #: How many of the job's shields are around its steps' round trips.
    step_shields = 0

    def open_steps(self) -> Steps:
        return Steps()

    @property
    def steps(self) -> Steps:
        # Threads may get here together, and must end up with the same object.
        steps: Steps = self.used_steps or vars(self).setdefault("used_steps", self.open_steps())
        return steps

    @property
    def idempotency_key(self) -> str:
        """A UUID that is the same in every run: of the step that it is read in, or of the job."""
        return self.steps.idempotency_key()

    def step(
        self,
        name: str,
        function: Callable[Params, Value],
        /,
        *args: Params.args,
        **kwargs: Params.kwargs,
    ) -> Value:
        """Call the function and store its value. A later run gets that value without the call."""
        call = partial(function, *args, **kwargs) if callable(function) else function
        value: Value = run_blocking(self.steps.step(name, function, call, False))
        return value

    @overload
    async def step_async(
        self,
        name: str,
        function: Callable[Params, Awaitable[Value]],
        /,
        *args: Params.args,
        **kwargs: Params.kwargs,
    ) -> Value: ...
    @overload
    async def step_async(
        self,
        name: str,
        function: Callable[Params, Value],
        /,
        *args: Params.args,
        **kwargs: Params.kwargs,
    ) -> Value: ...
    async def step_async(self, name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        call = partial(function, *args, **kwargs) if callable(function) else function
        return await self.steps.step(name, function, call, True)

    def sleep(self, name: str, duration: Duration | datetime) -> None:
        """End this run, and go on in another one after the duration, or at the given time."""
        run_blocking(self.steps.sleep(name, duration, False))

    async def sleep_async(self, name: str, duration: Duration | datetime) -> None:
        await self.steps.sleep(name, duration, True)

    def wait_for(self, name: str, timeout: Duration | datetime | None = None) -> Any:
        """The value of the signal with this name, or a `TimeoutError`. No worker waits for it."""
        return run_blocking(self.steps.wait_for(name, timeout, False))

    async def wait_for_async(self, name: str, timeout: Duration | datetime | None = None) -> Any:
        return await self.steps.wait_for(name, timeout, True)

    def fan_out(self, name: str, task: _Enqueuer[Value], calls: Calls) -> list[Value]:
        """Enqueue the task once for each dict of arguments, and give the results in order."""
        return run_blocking(self.steps.fan_out(name, task, calls, False))

    async def fan_out_async(self, name: str, task: _Enqueuer[Value], calls: Calls) -> list[Value]:
        return await self.steps.fan_out(name, task, calls, True)


def run_blocking(coroutine: Coroutine[Any, Any, Value]) -> Value:
    """Run a coroutine that never pauses, so that plain and async calls can share their logic."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        value: Value = end.value
        return value
    raise AssertionError("A blocking call has paused.")


def _needs_a_job(call: str) -> StepError:
    return StepError(
        f"{call}() needs a job, but the task was called directly. Enqueue it, and in a test run it "
        "with stoker.testing.isolated."
    )
