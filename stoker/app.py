"""The `Stoker` object, on which an app declares its tasks, schedules and hooks."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager
from typing import Any, ClassVar, ParamSpec, TypeVar, Unpack, overload
from weakref import WeakKeyDictionary

from stoker.batch import Batch
from stoker.client.client import Client
from stoker.errors import ArgumentError, ConfigurationError, NotFound
from stoker.job import Job
from stoker.named_task import NamedTask
from stoker.runtime.callables import check_hook
from stoker.runtime.context import is_loading_app
from stoker.runtime.declarations import Declarations, globals_holding
from stoker.runtime.definition import TaskOptions, define
from stoker.runtime.loading import note_directory_of
from stoker.runtime.posix import require_posix
from stoker.runtime.registry import Call
from stoker.scheduling.schedule import ScheduleOptions, schedule_spec
from stoker.settings import LogFormat, LogLevel, Settings
from stoker.task import Task, TaskDecorator
from stoker.values.task_spec import Limit
from stoker.values.text import trim

Params = ParamSpec("Params")
Result = TypeVar("Result")
Hook = TypeVar("Hook", bound=Callable[..., Any])
EnqueueHook = TypeVar("EnqueueHook", bound=Callable[[Call], object])
StoredHook = TypeVar("StoredHook", bound=Callable[[Call, Job[Any]], object])


class Stoker(Client):
    job_type: ClassVar[Any] = Job
    #: For a framework that makes one app of many: those so far, in order, and a hook for the rest.
    _instances: ClassVar["WeakKeyDictionary[Stoker, None]"] = WeakKeyDictionary()
    _on_created: ClassVar[list[Callable[["Stoker"], None]]] = []

    def __init__(
        self,
        database_url: object = None,
        *,
        log_level: LogLevel | None = None,
        log_format: LogFormat | None = None,
        **settings: Any,
    ) -> None:
        """Nothing connects until the first job. Each keyword is also a STOKER_* variable."""
        super().__init__(
            Settings.load(
                database_url=database_url, log_level=log_level, log_format=log_format, **settings
            )
        )
        #: The module that created the app, which is the first place to look for its name.
        self._module_name: str = sys._getframe(1).f_globals.get("__name__", "")
        self._limits: dict[str, Limit] = {}
        self._instances[self] = None
        for hook in self._on_created:
            hook(self)

    @overload
    def task(
        self,
        function: Callable[Params, Coroutine[Any, Any, Result]],
        /,
        **options: Unpack[TaskOptions],
    ) -> Task[Params, Coroutine[Any, Any, Result], Result]: ...
    @overload
    def task(
        self, function: Callable[Params, Result], /, **options: Unpack[TaskOptions]
    ) -> Task[Params, Result, Result]: ...
    @overload
    def task(self, /, **options: Unpack[TaskOptions]) -> TaskDecorator: ...
    def task(self, function: Any = None, /, **options: Unpack[TaskOptions]) -> Any:
        """Register a plain or async function, as `@app.task` or `@app.task(...)`."""

        def register(function: Callable[..., Any]) -> Task[..., Any, Any]:
            definition = define(function, options, self.settings)
            self.registry.add_task(definition)
            return Task(self, definition)

        return register if function is None else register(function)

    def limit(self, name: str, *, rate: str | None = None, concurrency: int | None = None) -> Limit:
        """One limit for all tasks that list it in `limits=`, in any app on this database."""
        try:
            limit = Limit.parse(name, concurrency, rate)
            limit.add_to(self._limits)
        except ArgumentError as error:
            raise ConfigurationError(f"Limit {name}: {error}") from None
        return limit

    def task_named(self, name: str, *, allow_undeclared: bool = False) -> NamedTask:
        """A task to enqueue without its code, by the rules that a server has declared for it.

        If none has, enqueueing raises `NotFound`. With `allow_undeclared`, the job is stored
        unchecked and with the default options, and waits for a server that has the task.
        """
        return NamedTask.of(self, name, allow_undeclared)

    def recurring(
        self,
        name: str,
        task: Task[..., Any, Any],
        *,
        kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[ScheduleOptions],
    ) -> None:
        """Declare a schedule, with `cron=` or `every=`. Servers store it when they start."""
        if not isinstance(task, Task):
            raise ConfigurationError(f"Schedule {name} needs a function with @app.task on it.")
        self.registry.add_schedule(
            schedule_spec(name, task.spec, task.encode_arguments(kwargs), **options)
        )

    def batch(self, name: str, *, session: Any = None) -> Batch:
        """Open it with `with`. Jobs join it through `task.using(batch=batch)`."""
        return Batch(self, name, session)

    def job(self, job_id: int | str) -> Job[Any]:
        """The handle of an existing job. Raises `NotFound` for an unknown id."""
        if isinstance(job_id, str):
            if not re.fullmatch(r"\s*\d{1,19}\s*", job_id):
                raise NotFound(f"There is no job {trim(job_id, 40)!r}: an id is a whole number.")
            job_id = int(job_id)
        job: Job[Any] = Job(self, job_id)
        _ = job.state  # Raises NotFound.
        return job

    def around_run(self, hook: Hook) -> Hook:
        """Register a generator that takes the job and yields once, where the job runs."""
        self.registry.add_around_run(hook)
        return hook

    def on_enqueue(self, hook: EnqueueHook) -> EnqueueHook:
        """Register a function that sees each `Call` before it is stored, and may raise."""
        check_hook("on_enqueue", hook, may_be_async=False)
        self.registry.on_enqueue.append(hook)
        return hook

    def after_enqueue(self, hook: StoredHook) -> StoredHook:
        """Register a function that gets each `Call` and its `Job`, once that is stored."""
        check_hook("after_enqueue", hook, may_be_async=False)
        self.registry.after_enqueue.append(hook)
        return hook

    def on_worker_start(self, hook: Hook) -> Hook:
        check_hook("on_worker_start", hook)
        self.registry.on_worker_start.append(hook)
        return hook

    def on_worker_stop(self, hook: Hook) -> Hook:
        check_hook("on_worker_stop", hook)
        self.registry.on_worker_stop.append(hook)
        return hook

    @asynccontextmanager
    async def lifespan(self, web_app: object = None) -> AsyncIterator[None]:
        """Run a server for as long as a web app: `FastAPI(lifespan=app.lifespan)`."""
        if self.producer.is_isolated:
            yield
            return
        require_posix()

        from stoker.server.embedded import EmbeddedServer

        if is_loading_app():
            raise ConfigurationError(
                "The web app was started while its module was being imported, which its job server "
                'would repeat without end. Move uvicorn.run() under `if __name__ == "__main__":`.'
            )
        self.producer.warn_if_default()
        target = self._import_path()
        note_directory_of(target)
        server = EmbeddedServer(target, self.settings, Declarations.of(self, web_app))
        try:
            with server.stopping_on_signals():
                await asyncio.to_thread(server.start)
            yield
        finally:
            await asyncio.to_thread(server.stop)

    def _import_path(self) -> str:
        """This object as module:attribute, by which other processes import it."""
        for module, attribute in globals_holding(self, first=self._module_name):
            return f"{module}:{attribute}"
        raise ConfigurationError(
            "A server's processes import the app, so it must be a global of some module. In an "
            "app factory, create the Stoker outside the function and call configure() inside it."
        )

    def __repr__(self) -> str:
        return f"<Stoker {self.settings.name}>"
