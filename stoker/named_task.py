"""Enqueueing a task by its name, for a service that does not have its code."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from stoker.client.client import Client
from stoker.job import Job
from stoker.runtime.definition import TaskOptions, define
from stoker.task import Enqueuer, UsingOptions
from stoker.values.text import checked_name


class NamedTask:
    """It looks the task up at each enqueue, so it can be made at import and outlives a deploy."""

    def __init__(self, draft: Enqueuer[..., Any], allow_undeclared: bool) -> None:
        """`draft` has the name but no code. It checks and keeps the options."""
        self.app = draft.app
        self.name = draft.spec.name
        self._draft = draft
        self._allow_undeclared = allow_undeclared

    @classmethod
    def of(cls, app: Client, name: str, allow_undeclared: bool) -> "NamedTask":
        # With a rescue, since only the real task can refuse `retries=`.
        options = TaskOptions(name=checked_name(name, "A task's name"), rescues=1)
        return cls(Enqueuer(app, define(lambda: None, options, app.settings), {}), allow_undeclared)

    def using(self, **options: Unpack[UsingOptions]) -> "NamedTask":
        """Set options for the jobs enqueued through the result."""
        return NamedTask(self._draft.using(**options), self._allow_undeclared)

    def enqueue(self, /, *args: Any, **kwargs: Any) -> Job[Any]:
        """Arguments go by name, unless this app has the task's code."""
        return self._enqueuer().enqueue(*args, **kwargs)

    async def enqueue_async(self, /, *args: Any, **kwargs: Any) -> Job[Any]:
        return await (await self._enqueuer_async()).enqueue_async(*args, **kwargs)

    def enqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[Job[Any]]:
        """One job for each dict of arguments, all in one transaction."""
        return self._enqueuer().enqueue_many(calls)

    async def enqueue_many_async(self, calls: Iterable[Mapping[str, Any]]) -> list[Job[Any]]:
        return await (await self._enqueuer_async()).enqueue_many_async(calls)

    async def _enqueuer_async(self) -> Enqueuer[..., Any]:
        return await self.app.producer.run_async(None, lambda _session: self._enqueuer())

    def _enqueuer(self) -> Enqueuer[..., Any]:
        app, own, options = self.app, self.app.registry.tasks, self._draft.options
        if self.name in own:
            return Enqueuer(app, own[self.name], options)
        from stoker.admin.forms.by_name import StandIn, look_up

        # Under `isolated` there is no server to declare it.
        takes_any_name = self._allow_undeclared or not app.producer.wants_server
        declared = look_up(app.database, app.settings, self.name, takes_any_name)
        if declared is None:
            return Enqueuer(app, StandIn(self._draft.spec, None), options)
        found = own.get(declared.spec.name) or StandIn(declared.spec, declared)
        return Enqueuer(app, found, options, declared.parameters.redactor)

    def __repr__(self) -> str:
        return f"<NamedTask {self.name}>"
