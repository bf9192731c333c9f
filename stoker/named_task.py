"""Enqueueing a task by its name, for a service that does not have its code."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from stoker.client.client import Client
from stoker.errors import NotFound
from stoker.job import Job
from stoker.runtime.definition import TaskOptions, define
from stoker.task import Enqueuer, UsingOptions, Writer
from stoker.values.text import checked_name

if TYPE_CHECKING:
    from stoker.admin.forms.calls import DeclaredTask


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
        return self._enqueuer().enqueue(*args, **kwargs)

    async def enqueue_async(self, /, *args: Any, **kwargs: Any) -> Job[Any]:
        return await (await self._enqueuer_async()).enqueue_async(*args, **kwargs)

    def enqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[Job[Any]]:
        """One job for each dict of arguments, all in one transaction."""
        return self._enqueuer().enqueue_many(calls)

    async def enqueue_many_async(self, calls: Iterable[Mapping[str, Any]]) -> list[Job[Any]]:
        return await (await self._enqueuer_async()).enqueue_many_async(calls)

    def enqueue_children(
        self, parent: int, calls: Iterable[Mapping[str, Any]], write: Writer
    ) -> list[Job[Any]]:
        return self._enqueuer().enqueue_children(parent, calls, write)

    async def _enqueuer_async(self) -> Enqueuer[..., Any]:
        return await self.app.producer.run_async(None, lambda _session: self._enqueuer())

    def _enqueuer(self) -> Enqueuer[..., Any]:
        app, own, options = self.app, self.app.registry.tasks, self._draft.options
        if self.name in own:
            return Enqueuer(app, own[self.name], options)
        from stoker.admin.forms.by_name import StandIn

        declared = self._declared()
        if declared is None:
            return Enqueuer(app, StandIn(self._draft.spec, None), options)
        found = own.get(declared.spec.name) or StandIn(declared.spec, declared)
        return Enqueuer(app, found, options, declared.parameters.redactor)

    def _declared(self) -> "DeclaredTask | None":
        from stoker.admin.forms.by_name import look_up

        app = self.app
        # Under `isolated` there is no server to declare it.
        may_be_missing = self._allow_undeclared or app.producer.is_isolated
        try:
            declared = look_up(app.database, app.settings, self.name, may_be_missing)
        except NotFound as error:
            if may_be_missing:
                return None
            raise NotFound(
                f"{error} A server with its code must have started on {app.database.location}. "
                "To enqueue before that, give task_named() allow_undeclared=True."
            ) from None
        # "send" may be a task that is still to come, and not short for "emails.send".
        is_short = declared.spec.name.lower() != self.name.lower()
        return None if is_short and self._allow_undeclared else declared

    def __repr__(self) -> str:
        return f"<NamedTask {self.name}>"
