"""All that an app's code declares."""

import inspect
from collections.abc import Callable
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from stoker.errors import ConfigurationError
from stoker.runtime import context, failure_handlers
from stoker.runtime.callables import hook_error, is_async
from stoker.runtime.definition import DEFAULTED, Definition, define
from stoker.runtime.tracker import Tracker
from stoker.serialization import results
from stoker.serialization.codec import UNTYPED
from stoker.serialization.type_hints import signature_of
from stoker.settings import Settings
from stoker.values.task_spec import TaskSpec

if TYPE_CHECKING:
    from stoker.scheduling.schedule import ScheduleSpec

_as_manager: Callable[[Any], Any] = contextmanager(lambda generator: generator)
_as_async_manager: Callable[[Any], Any] = asynccontextmanager(lambda generator: generator)


@dataclass(frozen=True, slots=True)
class Call:
    """A job that is being enqueued, as an `on_enqueue` or `after_enqueue` hook sees it."""

    task: str
    queue: str
    priority: int
    #: By name, as plain JSON values.
    args: dict[str, Any]
    #: An `on_enqueue` hook may change this dict, and the job gets the result.
    meta: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Registry:
    tasks: dict[str, Definition] = field(default_factory=dict)
    schedules: dict[str, "ScheduleSpec"] = field(default_factory=dict)
    #: Each takes the job and gives a context manager.
    around_run: list[Callable[[context.CurrentJob], Any]] = field(default_factory=list)
    on_enqueue: list[Callable[[Call], object]] = field(default_factory=list)
    #: Each takes the call and its `Job`.
    after_enqueue: list[Callable[[Call, Any], object]] = field(default_factory=list)
    on_worker_start: list[Callable[[], object]] = field(default_factory=list)
    on_worker_stop: list[Callable[[], object]] = field(default_factory=list)
    tracker: Tracker | None = None

    def add_task(self, definition: Definition) -> None:
        name = definition.spec.name
        if name in self.tasks and not _is_reimport(self.tasks[name].function, definition.function):
            raise ConfigurationError(f"Two tasks are named {name}. Give one of them another name=.")
        failure_handlers.check_new(definition, self.tasks)
        self.tasks[name] = definition

    def follow(self, before: Settings, now: Settings) -> None:
        """Give the tasks their new defaults. If one task cannot take them, none does."""
        if any(getattr(before, name) != getattr(now, name) for name in DEFAULTED):
            specs = [define(each.function, each.options, now).spec for each in self.tasks.values()]
            for definition, spec in zip(self.tasks.values(), specs, strict=True):
                definition.spec = spec

    def add_schedule(self, spec: "ScheduleSpec") -> None:
        if self.schedules.setdefault(spec.name, spec) != spec:
            raise ConfigurationError(f"Two schedules are named {spec.name}.")

    def decode_result(self, task: str, text: str | None) -> Any:
        """The typed result, or the plain JSON value if this app does not have the task."""
        if task in self.tasks:
            return self.tasks[task].signature.decode_result(text)
        return None if text is None else results.decode(UNTYPED, text)

    def specs(self) -> dict[str, TaskSpec]:
        return {name: definition.spec for name, definition in self.tasks.items()}

    def add_around_run(self, hook: Callable[..., Any]) -> None:
        mistake = partial(hook_error, "around_run", hook, "must yield once, where the job runs.")
        if is_async(hook):
            raise mistake()
        takes_job = bool(signature_of(hook).parameters)

        @wraps(hook, updated=())
        def manager_for(job: context.CurrentJob) -> Any:
            # A decorator hides what kind of function it is, so only calling it tells.
            returned = hook(job) if takes_job else hook()
            if inspect.isgenerator(returned):
                return _as_manager(returned)
            if inspect.isasyncgen(returned):
                return _as_async_manager(returned)
            if hasattr(returned, "__enter__") or hasattr(returned, "__aenter__"):
                return returned
            raise mistake()

        self.around_run.append(manager_for)


class App(Protocol):
    """What servers and workers need of a `Stoker`."""

    registry: Registry
    settings: Settings
    producer: Any
    #: The class `Job`, which a step may return.
    job_type: ClassVar[Any]

    def read_parent_results(self, job_id: int) -> list[tuple[str, str | None]]: ...

    def override(self, **settings: Any) -> None: ...


def _is_reimport(old: Any, new: Any) -> bool:
    """A module that is reloaded, or imported both as a script and by name, defines tasks twice."""
    before, now = (getattr(inspect.unwrap(each), "__code__", None) for each in (old, new))
    if before is None or now is None or before is now:
        return False
    return (before.co_filename, before.co_firstlineno) == (now.co_filename, now.co_firstlineno)
