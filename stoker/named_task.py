"""Enqueueing a task by its name, for a service that does not have its code."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Unpack

from stoker.client.client import Client
from stoker.job import Job
from stoker.task import Enqueuer, UsingOptions
from stoker.values.task_spec import TaskSpec, refuse_unknown
from stoker.values.text import checked_name


class NamedTask:
    """It looks the task up at each enqueue, so it can be made at import and outlives a deploy."""

    def __init__(
        self, app: Client, name: str, allow_undeclared: bool, options: UsingOptions
    ) -> None:
        self.app = app
        self.name = checked_name(name, "A task's name")
        self._allow_undeclared = allow_undeclared
        self._options = options

    @property
    def spec(self) -> TaskSpec:
        return self._enqueuer().spec

    def using(self, **options: Unpack[UsingOptions]) -> "NamedTask":
        """Set options for the jobs enqueued through the result."""
        refuse_unknown(options, UsingOptions, "using()")
        if isinstance(after := options.get("after"), Iterator):
            options["after"] = list(after)
        return NamedTask(self.app, self.name, self._allow_undeclared, self._options | options)

    def enqueue(self, /, *args: Any, **kwargs: Any) -> Job[Any]:
        """Arguments go by name, unless this app has the task's code."""
        return self._enqueuer().enqueue(*args, **kwargs)

    async def enqueue_async(self, /, *args: Any, **kwargs: Any) -> Job[Any]:
        return await (await asyncio.to_thread(self._enqueuer)).enqueue_async(*args, **kwargs)

    def enqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[Job[Any]]:
        """One job for each dict of arguments, all in one transaction."""
        return self._enqueuer().enqueue_many(calls)

    async def enqueue_many_async(self, calls: Iterable[Mapping[str, Any]]) -> list[Job[Any]]:
        return await (await asyncio.to_thread(self._enqueuer)).enqueue_many_async(calls)

    def _enqueuer(self) -> Enqueuer[..., Any]:
        app, own = self.app, self.app.registry.tasks
        if self.name in own:
            return Enqueuer(app, own[self.name], self._options)
        from stoker.admin.forms import by_name

        # Under `isolated` there is no server to declare it.
        takes_any_name = self._allow_undeclared or not app.producer.wants_server
        found = by_name.look_up(app.database, app.settings, self.name, takes_any_name)
        redactor = found.declared.parameters.redactor if found.declared else None
        return Enqueuer(app, own.get(found.spec.name, found), self._options, redactor)

    def __repr__(self) -> str:
        return f"<NamedTask {self.name}>"
