"""Changing jobs: those with given ids, or every match of a search."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Unpack

from stoker.admin.context import Context
from stoker.admin.facade.words import ActionName, StateName
from stoker.admin.jobs import actions, bulk, edits, operations, signals
from stoker.admin.jobs.edits import Destination
from stoker.admin.views.actions import Consequence, Operation
from stoker.storage.queue.actions import Instruction
from stoker.values.actions import ActionResult, Target
from stoker.values.states import Action, parse_enum
from stoker.values.times import Duration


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
        actions.check_options(Action.REQUEUE, args is not None, from_step)
        if from_step is not None:
            return actions.restart(self, ids, state, from_step)
        if args is not None:
            return actions.correct(self, ids, state, args, from_text)
        return actions.act(self, Instruction(Action.REQUEUE, self.actor.name), ids, state)

    def delete(
        self, ids: Iterable[int | Target], state: StateName | None = None, *, children: bool = False
    ) -> ActionResult:
        """With `children`, also the unfinished children of their fan-outs, at any depth."""
        instruction = Instruction(Action.DELETE, self.actor.name, children=children)
        return actions.act(self, instruction, ids, state)

    def wake(self, ids: Iterable[int | Target], state: StateName | None = None) -> ActionResult:
        """End the sleep or the snooze of jobs now."""
        return actions.act(self, Instruction(Action.WAKE, self.actor.name), ids, state)

    def signal(self, job_id: int, name: str, value: Any = None, *, from_text: bool = False) -> bool:
        """Like `Job.signal`, in the operator's name. Return whether that woke the job.

        With `from_text`, the value is what a person typed: JSON, or else plain text.
        """
        return signals.send(self, job_id, name, value, from_text)

    def cancel(self, ids: Iterable[int | Target]) -> ActionResult:
        """Delete those of the jobs that have not finished."""
        instruction = Instruction(Action.DELETE, self.actor.name, unfinished_only=True)
        return actions.act(self, instruction, ids, None)

    def restore(self, ids: Iterable[int | Target], state: StateName | None = None) -> ActionResult:
        """Undo a Delete: each job goes back to the state and the time that it had."""
        return actions.act(self, Instruction(Action.RESTORE, self.actor.name), ids, state)

    def edit(
        self,
        ids: Iterable[int | Target],
        state: StateName | None = None,
        **destination: Unpack[Destination],
    ) -> ActionResult:
        """Move waiting or failed jobs to another `queue`, `priority` or time (`at`)."""
        edit = edits.checked_edit(self, Action.EDIT, **destination)
        return actions.act(self, Instruction(Action.EDIT, self.actor.name, edit), ids, state)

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
        edit = edits.checked_edit(self, action, **destination)
        return actions.preview(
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
        edit = edits.checked_edit(self, action, **destination)
        return bulk.propose(self, action, state, query, edit=edit, as_listed=as_listed)

    def propose_undo(self, operation_id: int) -> Operation:
        """Like `propose`, to restore the jobs that a bulk Delete changed."""
        return bulk.propose_undo(self, operation_id)

    def confirm(self, operation_id: int, *, spread: Duration = 0) -> Operation:
        """Start a proposed operation. Servers carry it out, and so does `finish`."""
        return operations.confirm(self, operation_id, spread)

    def finish(
        self, operation_id: int, on_progress: Callable[[Operation], None] | None = None
    ) -> Operation:
        """Carry out a confirmed operation to its end."""
        return operations.finish(self, operation_id, on_progress)

    def finish_in_background(self, operation_id: int) -> None:
        """Like `finish`, but on a thread. Calling it again starts no second thread."""
        operations.finish_in_background(self, operation_id)

    def operation(self, operation_id: int) -> Operation:
        return operations.operation(self, operation_id)
