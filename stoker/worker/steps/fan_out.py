"""Making a fan-out's children, and collecting their results. All of it blocks."""

import time
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice
from typing import Any

from stoker.errors import ArgumentError, ChildFailed, ResultNotStored, StepError
from stoker.runtime.context import CurrentJob, process
from stoker.runtime.registry import App
from stoker.runtime.steps import Calls
from stoker.serialization.job_spec import EncodedArguments, JobSpec
from stoker.storage.queries import job_rows
from stoker.storage.queue import fan_outs
from stoker.storage.queue.fan_outs import Children, FanOut
from stoker.values.states import UNFINISHED, State
from stoker.values.steps import MAX_ARGUMENT_BYTES, MAX_CHILDREN, Record, Status
from stoker.values.stored_json import as_field
from stoker.worker.steps.store import Store

_PAUSE = 0.02


class FanOutCall:
    def __init__(self, app: App, store: Store, job: CurrentJob, name: str) -> None:
        self._app, self._job = app, job
        self._transact = partial(store.transact, job)
        self._fan_out = FanOut(job.id, job.run, name, job.hide_secrets(name))
        self._subject = f'The fan-out "{name}"'

    def start(self, task: Any, calls: Calls, position: int) -> bool:
        """Enqueue the children, and say whether there were any."""
        task = process.enqueuer_of(task)
        if not hasattr(task, "enqueue_children"):
            raise StepError(f"{self._subject} needs a function with @app.task on it, not {task!r}.")
        if not task.app.shares_database_with(self._app):
            raise StepError(f"{self._subject} got a task whose jobs are in another database.")
        if isinstance(calls, Mapping | str) or not isinstance(calls, Iterable):
            raise StepError(f"{self._subject} takes a list with a dict of arguments for each job.")
        if len(calls := list(islice(calls, MAX_CHILDREN + 1))) > MAX_CHILDREN:
            raise StepError(
                f"{self._subject} has more than {MAX_CHILDREN:,} children, which is the limit. "
                "Give each child several items, or let the children fan out."
            )

        def write(job_spec: JobSpec, arguments: EncodedArguments) -> list[int]:
            if sum(map(len, arguments.args)) > MAX_ARGUMENT_BYTES:
                limit = f"{MAX_ARGUMENT_BYTES >> 20} MiB"
                raise ArgumentError(f"Its children's arguments together are more than {limit}.")
            create = partial(
                fan_outs.create,
                fan_out=self._fan_out,
                position=position,
                job_spec=job_spec,
                arguments=arguments,
            )
            return self._transact(create, write=True)

        try:
            return bool(task.enqueue_children(self._job.id, calls, write))
        except ArgumentError as error:
            raise StepError(f"{self._subject} cannot be made. {error}") from None

    def collect(self, record: Record, room: int) -> str | None:
        """The value for its record, or None while it has to wait. `room` is in bytes."""
        batch_id = record.batch_id
        assert batch_id is not None
        after = 0 if record.status == Status.REQUEUED else None
        while after is not None:
            requeue = partial(
                fan_outs.requeue_children, fan_out=self._fan_out, batch_id=batch_id, after=after
            )
            after = self._transact(requeue, write=True)
            # Other writers get their turn, such as one that has locked a child.
            time.sleep(0 if after is None else _PAUSE)
        children = self._transact(partial(fan_outs.children, batch_id=batch_id), write=False)
        if not children.keys().isdisjoint(UNFINISHED):
            return None
        succeeded = self._check(children)
        if succeeded.result_bytes > room:
            raise StepError(
                f"{self._subject} has {succeeded.result_bytes:,} bytes of results, and the job may "
                f"store only {room:,} more. Have the children keep their data elsewhere."
            )
        rows = self._transact(partial(fan_outs.results, batch_id=batch_id), write=False)
        if len(rows) < succeeded.jobs:
            # An operator has just requeued or deleted one.
            return None
        # Stored JSON is one line. A copy stays the same whatever becomes of the children.
        return "\n".join([rows[0][1], *(result or "" for _, _, result in rows)])

    def decode(self, value: str | None) -> list[Any]:
        task, *results = (value or "").split("\n")
        self._job.note_secrets(*(as_field(self._fan_out.name, each) for each in results if each))
        try:
            return [self._app.registry.decode_result(task, each or None) for each in results]
        except ResultNotStored as error:
            raise StepError(f"{self._subject} lacks the result of a child. {error}") from None

    def _check(self, children: dict[State, Children]) -> Children:
        """Raise unless all have succeeded."""
        size = max((each.size for each in children.values()), default=0)
        if not size or sum(each.jobs for each in children.values()) < size:
            raise StepError(
                f"{self._subject} has children that retention has removed. Requeue the job from "
                "this step to make them again."
            )
        bad = {state: each for state, each in children.items() if state != State.SUCCEEDED}
        if not bad:
            return children[State.SUCCEEDED]
        first = (bad.get(State.FAILED) or bad[State.DELETED]).first_id
        status = self._transact(partial(job_rows.statuses, ids=[first]), write=False)[first]
        error = status.error
        ended = "was deleted" if status.state == State.DELETED else "failed"
        ended += f" with {error}" if error else "."
        raise ChildFailed(
            f"{self._subject}: {sum(each.jobs for each in bad.values()):,} of {size:,} children "
            f"did not succeed, and Requeue runs only those again. Job {first} {ended}",
            first,
            State(status.state),
            error,
        )
