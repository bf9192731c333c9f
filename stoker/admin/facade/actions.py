"""Changing jobs: those with given ids, or every match of a search."""

from collections.abc import Callable, Iterable

from stoker.admin.context import Context
from stoker.admin.jobs import actions, bulk
from stoker.admin.views.actions import Operation
from stoker.values.actions import ActionResult, Target
from stoker.values.states import Action
from stoker.values.times import Duration


class JobActions(Context):
    """Jobs that have changed since the operator saw them are skipped."""

    def requeue(self, ids: Iterable[int | Target], state: str | None = None) -> ActionResult:
        """Jobs that have left `state` are skipped. Without a `state`, succeeded jobs are."""
        return actions.act(self, Action.REQUEUE, ids, state)

    def delete(self, ids: Iterable[int | Target], state: str | None = None) -> ActionResult:
        """Jobs that are no longer in `state` are skipped."""
        return actions.act(self, Action.DELETE, ids, state)

    def possibly_aborted(self, ids: Iterable[int | Target]) -> list[int]:
        """Which of these jobs a silent or gone server may still be running."""
        return actions.possibly_aborted(self, ids)

    def propose(self, action: str, query: str = "", state: str | None = None) -> Operation:
        """Select and count the matches to "requeue" or "delete". None changes until `confirm`."""
        return bulk.propose(self, action, state, query)

    def confirm(self, operation_id: int, *, spread: Duration = 0) -> Operation:
        """Start a proposed operation. Servers carry it out, and so does `finish`."""
        return bulk.confirm(self, operation_id, spread)

    def finish(
        self, operation_id: int, on_progress: Callable[[Operation], None] | None = None
    ) -> Operation:
        """Carry out a confirmed operation to its end."""
        return bulk.finish(self, operation_id, on_progress)

    def finish_in_background(self, operation_id: int) -> None:
        """Like `finish`, but on a thread. Calling it again starts no second thread."""
        bulk.finish_in_background(self, operation_id)

    def operation(self, operation_id: int) -> Operation:
        return bulk.operation(self, operation_id)
