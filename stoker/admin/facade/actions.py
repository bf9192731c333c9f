"""Changing jobs: those with given ids, or every match of a search."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from stoker.admin.context import Context
from stoker.admin.facade import lazy
from stoker.values.actions import ActionResult, Target
from stoker.values.states import Action, parse_enum
from stoker.values.times import Duration

if TYPE_CHECKING:
    from stoker.admin.facade.words import ActionName, StateName
    from stoker.admin.jobs.edits import Destination
    from stoker.admin.views.actions import Consequence, Operation


class JobActions(Context):
    """Jobs that have changed since the operator saw them are skipped."""

    def requeue(
        self,
        ids: Iterable[int | Target],
        state: StateName | None = None,
        *,
        args: Mapping[str, Any] | None = None,
        from_text: bool = False,
        from_step: str | None = None,
    ) -> ActionResult:
        """Run jobs again now. Without a `state`, those that have succeeded are skipped.

        `args` changes some arguments of a single job, and is read as in `run_task`. `from_step`
        discards a single job's stored steps from that one on, so that they run again.
        """
        lazy.actions.check_options(Action.REQUEUE, args is not None, from_step)
        if from_step is not None:
            return lazy.actions.restart(self, ids, state, from_step)
        if args is not None:
            return lazy.actions.correct(self, ids, state, args, from_text)
        return self._act(Action.REQUEUE, ids, state)

    def delete(
        self, ids: Iterable[int | Target], state: StateName | None = None, *, children: bool = False
    ) -> ActionResult:
        """With `children`, also the unfinished children of their fan-outs, at any depth."""
        return self._act(Action.DELETE, ids, state, children=children)

    def wake(self, ids: Iterable[int | Target], state: StateName | None = None) -> ActionResult:
        """End the sleep or the snooze of jobs now."""
        return self._act(Action.WAKE, ids, state)

    def signal(self, job_id: int, name: str, value: Any = None, *, from_text: bool = False) -> bool:
        """Like `Job.signal`, in the operator's name. Return whether that woke the job.

        With `from_text`, the value is what a person typed: JSON, or else plain text.
        """
        return lazy.signals.send(self, job_id, name, value, from_text)

    def cancel(self, ids: Iterable[int | Target]) -> ActionResult:
        """Delete those of the jobs that have not finished."""
        return self._act(Action.DELETE, ids, None, unfinished_only=True)

    def restore(self, ids: Iterable[int | Target], state: StateName | None = None) -> ActionResult:
        """Undo a Delete: each job goes back to the state and the time that it had."""
        return self._act(Action.RESTORE, ids, state)

    def edit(
        self,
        ids: Iterable[int | Target],
        state: StateName | None = None,
        **destination: Unpack[Destination],
    ) -> ActionResult:
        """Move waiting or failed jobs to another `queue`, `priority` or time (`at`)."""
        edit = lazy.edits.checked_edit(self, Action.EDIT, **destination)
        return self._act(Action.EDIT, ids, state, edit=edit)

    def preview(
        self,
        action: ActionName,
        ids: Iterable[int | Target],
        state: StateName | None = None,
        *,
        args: Mapping[str, Any] | None = None,
        from_step: str | None = None,
        children: bool = False,
        **destination: Unpack[Destination],
    ) -> list[Consequence]:
        """What an `Action` on these jobs would do that may not be expected. Nothing changes."""
        action = parse_enum(Action, action, "action")
        edit = lazy.edits.checked_edit(self, action, **destination)
        return lazy.actions.preview(
            self, action, edit, ids, state, args is not None, from_step, children
        )

    def propose(
        self,
        action: ActionName,
        query: str = "",
        state: StateName | None = None,
        *,
        as_listed: bool = False,
        **destination: Unpack[Destination],
    ) -> Operation:
        """Select and count the matches for an `Action`. None changes until `confirm`.

        A number in `query` is either a job's id or text. With `as_listed` it is both, as in `jobs`.
        """
        action = parse_enum(Action, action, "action")
        edit = lazy.edits.checked_edit(self, action, **destination)
        return lazy.bulk.propose(self, action, state, query, edit=edit, as_listed=as_listed)

    def propose_undo(self, operation_id: int) -> Operation:
        """Like `propose`, to restore the jobs that a bulk Delete changed."""
        return lazy.bulk.propose_undo(self, operation_id)

    def confirm(self, operation_id: int, *, spread: Duration = 0) -> Operation:
        """Start a proposed operation. Servers carry it out, and so does `finish`."""
        return lazy.operations.confirm(self, operation_id, spread)

    def finish(
        self, operation_id: int, on_progress: Callable[[Operation], None] | None = None
    ) -> Operation:
        """Carry out a confirmed operation to its end."""
        return lazy.operations.finish(self, operation_id, on_progress)

    def finish_in_background(self, operation_id: int) -> None:
        """Like `finish`, but on a thread. Calling it again starts no second thread."""
        lazy.operations.finish_in_background(self, operation_id)

    def operation(self, operation_id: int) -> Operation:
        return lazy.operations.operation(self, operation_id)

    def _act(
        self, action: Action, ids: Iterable[int | Target], state: StateName | None, **how: Any
    ) -> ActionResult:
        from stoker.storage.queue.actions import Instruction

        return lazy.actions.act(self, Instruction(action, self.actor.name, **how), ids, state)
