"""A registered function, and the ways to enqueue it."""

import functools
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Literal,
    NoReturn,
    ParamSpec,
    Protocol,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)
from uuid import UUID

from stoker.batch import Batch
from stoker.client.client import Client
from stoker.errors import ArgumentError
from stoker.job import Job
from stoker.redaction.redactor import Redactor
from stoker.runtime import enqueue_hooks, tracing
from stoker.runtime.context import CurrentJob, running_job, with_secrets_marked
from stoker.runtime.definition import Definition
from stoker.serialization import meta
from stoker.serialization.job_spec import (
    EncodedArguments,
    JobOptions,
    JobSpec,
    Parents,
    build_job_spec,
    build_parents,
)
from stoker.values.states import State
from stoker.values.task_spec import TaskSpec, refuse_unknown
from stoker.values.times import Duration

if TYPE_CHECKING:
    from stoker.admin.forms.by_name import StandIn

Params = ParamSpec("Params")
#: A direct call gives `Returned`, and a job gives `Result`. They differ for an async task.
Returned = TypeVar("Returned")
Result = TypeVar("Result")
Parent = Job[Any] | Batch | int
#: It stores new jobs, and gives their ids.
Writer = Callable[[JobSpec, EncodedArguments], list[int]]


class UsingOptions(TypedDict, total=False):
    delay: Duration | None
    at: datetime | None
    queue: str | None
    priority: int | None
    unique: str | int | UUID | None
    unique_until: Literal["started", "finished"] | None
    debounce: Duration | None
    debounce_max: Duration | None
    expires: Duration | datetime | None
    meta: Mapping[str, Any] | None
    after: Parent | Iterable[Parent] | None
    when: Literal["succeeded", "failed", "finished"] | State | None
    batch: Batch | None
    session: Any
    timeout: Duration | None
    retries: int | None


class Enqueuer(Generic[Params, Result]):
    """A task with the options for its next jobs."""

    def __init__(
        self,
        app: Client,
        definition: "Definition | StandIn",
        options: UsingOptions,
        redactor: Redactor | None = None,
    ) -> None:
        """Give `redactor` if the task's own app may hide more than this one does."""
        self.app = app
        self._redactor = redactor
        self._definition = definition
        self._signature = definition.signature
        refuse_unknown(options, UsingOptions, "using()")
        given: dict[str, Any] = dict(options)
        self._session = given.pop("session", None)
        self._batch: Batch | None = given.pop("batch", None)
        if self._batch is not None and not isinstance(self._batch, Batch):
            raise ArgumentError(f"batch= takes what app.batch() gives, not {self._batch!r}.")
        own_meta = given.pop("meta", None)
        self._meta = None if own_meta is None else meta.dump(own_meta)
        after = _parents(app, given.pop("after", None), given.pop("when", None))
        batch_id = self._batch.id if self._batch else None
        self._job_spec = build_job_spec(self.spec, after=after, batch_id=batch_id, **given)
        self.options = options

    @property
    def spec(self) -> TaskSpec:
        return self._definition.spec

    def using(self, **options: Unpack[UsingOptions]) -> "Enqueuer[Params, Result]":
        """Set options for the jobs enqueued through the result."""
        if isinstance(after := options.get("after"), Iterator):
            options["after"] = list(after)
        if self._meta and isinstance(more := options.get("meta"), Mapping):
            options["meta"] = {**meta.load(self._meta), **more}
        return Enqueuer(self.app, self._definition, self.options | options)

    def enqueue(self, /, *args: Params.args, **kwargs: Params.kwargs) -> Job[Result]:
        return self._submit([self._signature.encode(args, kwargs)], self._session)[0]

    async def enqueue_async(self, /, *args: Params.args, **kwargs: Params.kwargs) -> Job[Result]:
        encoded = [self._signature.encode(args, kwargs)]
        submit = functools.partial(self._submit, encoded)
        return (await self.app.producer.run_async(self._effective_session, submit))[0]

    def enqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[Job[Result]]:
        """One job for each dict of arguments, all in one transaction."""
        return self._submit(self._encode_many(calls), self._session)

    async def enqueue_many_async(self, calls: Iterable[Mapping[str, Any]]) -> list[Job[Result]]:
        return await self.app.producer.run_async(
            self._effective_session, lambda session: self._submit(self._encode_many(calls), session)
        )

    def enqueue_children(
        self, parent: int, calls: Iterable[Mapping[str, Any]], write: Writer
    ) -> list[Job[Result]]:
        """For a fan-out, which writes the jobs itself."""
        for option in ("after", "batch", "session", "unique"):
            if self.options.get(option) is not None:
                raise ArgumentError(f"Its children cannot have {option}=.")
        options = JobOptions.load(self._job_spec.options)._replace(parent=parent)
        job_spec = replace(self._job_spec, options=options.dump())
        return self._create(
            job_spec,
            self._encode_many(calls),
            running_job(),
            lambda *jobs: [Job(self.app, job_id) for job_id in write(*jobs)],
        )

    def encode_arguments(self, kwargs: Mapping[str, Any] | None = None) -> EncodedArguments:
        """The arguments of one job as they would be stored, for a schedule."""
        encoded = with_secrets_marked([self._signature.encode((), kwargs or {})])
        return self._with_limit_keys(encoded)

    def _with_limit_keys(self, encoded: list[str]) -> EncodedArguments:
        spec, redactor = self._definition.spec, self._redactor or self.app.producer.redactor
        return EncodedArguments.of(spec, encoded, self._signature.defaults, redactor)

    @property
    def _effective_session(self) -> Any:
        batch = self._writing_batch()
        return batch.session if batch and self._session is None else self._session

    def _writing_batch(self) -> Batch | None:
        # If a parent is in a batch that is still open, that batch writes the child too.
        after = self._job_spec.after
        return self._batch or (Batch.open_batch_of(self.app, after) if after else None)

    def _encode_many(self, calls: Iterable[Mapping[str, Any]]) -> list[str]:
        if isinstance(calls, Mapping | str) or not isinstance(calls, Iterable):
            raise ArgumentError("enqueue_many takes a list with a dict of arguments for each job.")
        encoded = self._signature.encode_many(calls)
        if len(encoded) > 1 and self._job_spec.unique_key is not None:
            raise ArgumentError("unique is the key of one job; enqueue_many would drop the others.")
        return encoded

    def _submit(self, encoded: list[str], session: Any) -> list[Job[Result]]:
        if job := running_job():
            job.check_enqueue(self._job_spec.task)
        return self._create(self._job_spec, encoded, job, self._store, session)

    def _create(
        self,
        job_spec: JobSpec,
        encoded: list[str],
        running: CurrentJob | None,
        store: Callable[..., list[Job[Result]]],
        *more: Any,
    ) -> list[Job[Result]]:
        if not encoded:
            return []
        arguments, registry = self._with_limit_keys(with_secrets_marked(encoded)), self.app.registry
        if self._meta or registry.on_enqueue or (running and running.stored_options):
            metas = enqueue_hooks.before(registry, job_spec, encoded, self._meta, running)
            meta.attach(arguments, metas)
        if not tracing.is_active():
            jobs = store(job_spec, arguments, *more)
        else:
            with tracing.enqueuing(job_spec, len(encoded), self.app.settings.url) as traced:
                jobs = store(traced, arguments, *more)
                if len(jobs) == 1:
                    tracing.note_job_id(jobs[0].id)
        if registry.after_enqueue:
            tell = functools.partial(enqueue_hooks.after, registry, job_spec, arguments, jobs)
            if batch := self._writing_batch():
                batch.after_write.append(tell)
            else:
                tell()
        return jobs

    def _store(
        self, job_spec: JobSpec, arguments: EncodedArguments, session: Any
    ) -> list[Job[Result]]:
        app, batch = self.app, self._writing_batch()
        if app.producer.checks_task_names and job_spec.task in app.registry.tasks:
            joined = batch.session if batch and session is None else session
            app.producer.check_task_name(job_spec.task, joined)
        if batch:
            return [Job(app, job_id) for job_id in batch.add(app, job_spec, arguments, session)]
        added = app.producer.enqueue(job_spec, arguments, session)
        if len(added.ids) == 1:
            return [Job(app, added.ids[0], added.duplicate)]
        return [Job(app, job_id) for job_id in added.ids]


class _UnsupportedMethod:
    """Points users of other job queues to ours. A `__getattr__` would slow every lookup."""

    def __init__(
        self, advice: str = "task.enqueue(...), or task.using(delay=60).enqueue(...) for options"
    ) -> None:
        self._advice = advice

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, _task: object, _owner: type) -> NoReturn:
        raise AttributeError(f"A task has no {self._name}(). Use {self._advice}.")


class Task(Enqueuer[Params, Result], Generic[Params, Returned, Result]):
    """A registered function. Calling it runs the function directly."""

    if not TYPE_CHECKING:
        delay, apply_async, delay_on_commit, defer, send = (_UnsupportedMethod() for _ in range(5))
        s, si = (_UnsupportedMethod("task.using(after=job).enqueue(...)") for _ in range(2))
        retry = _UnsupportedMethod("raise stoker.Retry(after=60)")

    def __init__(self, app: Client, definition: Definition) -> None:
        functools.update_wrapper(self, definition.function, updated=())
        super().__init__(app, definition, {})
        self.name = definition.spec.name
        self.function: Callable[Params, Returned] = definition.function

    def __call__(self, /, *args: Params.args, **kwargs: Params.kwargs) -> Returned:
        return self.function(*args, **kwargs)

    def __reduce__(self) -> str:
        # Pickled by name, as the function was, so that `multiprocessing` can take it.
        return self.function.__qualname__

    def __repr__(self) -> str:
        return f"<Task {self.name}>"


class TaskDecorator(Protocol):
    """What `app.task(...)` gives. It exists so that type checkers keep the signature."""

    @overload
    def __call__(
        self, function: Callable[Params, Coroutine[Any, Any, Result]]
    ) -> Task[Params, Coroutine[Any, Any, Result], Result]: ...
    @overload
    def __call__(self, function: Callable[Params, Result]) -> Task[Params, Result, Result]: ...


def _parents(app: Client, after: Any, when: object) -> Parents | None:
    if after is None:
        return build_parents(None, when)
    jobs: list[Any] = []
    batches: list[int] = []
    for parent in after if isinstance(after, Iterable) and not isinstance(after, str) else [after]:
        if isinstance(parent, Job | Batch):
            if not parent.app.shares_database_with(app):
                raise ArgumentError(f"after= got {parent!r}, which is in another database.")
            (batches if isinstance(parent, Batch) else jobs).append(parent.id)
        else:
            jobs.append(parent)
    return build_parents(jobs, when, batches)
