"""All that an app's code declares, and how another process finds it again."""

import importlib
import inspect
import re
import sys
import time
from collections.abc import Callable
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard

from stoker.errors import ConfigurationError
from stoker.runtime import context
from stoker.runtime.callables import hook_error, is_async
from stoker.runtime.definition import Definition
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
    """A job that is about to be enqueued, as an `on_enqueue` hook sees it."""

    task: str
    queue: str
    priority: int
    #: By name, as plain JSON values.
    args: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Registry:
    tasks: dict[str, Definition] = field(default_factory=dict)
    schedules: dict[str, "ScheduleSpec"] = field(default_factory=dict)
    #: Each takes the job and gives a context manager.
    around_run: list[Callable[[context.CurrentJob], Any]] = field(default_factory=list)
    on_enqueue: list[Callable[[Call], object]] = field(default_factory=list)
    on_worker_start: list[Callable[[], object]] = field(default_factory=list)
    on_worker_stop: list[Callable[[], object]] = field(default_factory=list)

    def add_task(self, definition: Definition) -> None:
        name = definition.spec.name
        if name in self.tasks and not _is_reimport(self.tasks[name].function, definition.function):
            raise ConfigurationError(f"Two tasks are named {name}. Give one of them another name=.")
        self.tasks[name] = definition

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

    def read_parent_results(self, job_id: int) -> list[tuple[str, str | None]]: ...

    def configure(self, settings: Settings) -> None: ...


def load_app(target: str) -> App:
    """Import "module:attribute", and the modules that the app includes."""
    module_name, _, attribute = (part.strip() for part in target.partition(":"))
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    if not all(re.fullmatch(r"[\w-]+", part) for part in module_name.split(".")):
        raise ConfigurationError(
            f"Name the app as module:attribute, such as shop:app; not {target!r}."
        )
    context.process.loading_app, began = True, time.monotonic()
    directory = _working_directory()
    try:
        app = _find_app(module_name, attribute or "app")
        import_included(app.settings)
        context.process.import_seconds = time.monotonic() - began
        if _working_directory() != directory:
            context.process.directory_before_import = directory
        return app
    finally:
        context.process.loading_app = False


def _working_directory() -> str | None:
    try:
        return str(Path.cwd())
    except FileNotFoundError:
        return None


def _find_app(module_name: str, attribute: str) -> App:
    module = _import(module_name)
    if _is_app(app := getattr(module, attribute, None)):
        return app
    apps = [name for name, value in vars(module).items() if _is_app(value)]
    problem = "does not exist" if app is None else f"is a {type(app).__name__}, not a Stoker"
    hint = f" Did you mean {module_name}:{apps[0]}?" if apps else ""
    raise ConfigurationError(f"{module_name}:{attribute} {problem}.{hint}")


def import_included(settings: Settings) -> None:
    for name in settings.include:
        _import(name)


def _is_app(value: object) -> TypeGuard[App]:
    # Ask the type, because asking the value would evaluate a lazy proxy in the user's module.
    return hasattr(type(value), "around_run")


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        # A missing import inside the module is the user's bug, and keeps its traceback.
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise ConfigurationError(
            f"There is no module {name} in {Path(sys.path[0]).resolve()} or on the Python path."
        ) from None


def _is_reimport(old: Any, new: Any) -> bool:
    """A module that is reloaded, or imported both as a script and by name, defines tasks twice."""
    before, now = (getattr(inspect.unwrap(each), "__code__", None) for each in (old, new))
    if before is None or now is None or before is now:
        return False
    return (before.co_filename, before.co_firstlineno) == (now.co_filename, now.co_firstlineno)
