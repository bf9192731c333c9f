"""Checking where an operator wants to move jobs."""

from datetime import datetime

from stoker.admin.context import Context
from stoker.errors import ArgumentError
from stoker.serialization.job_spec import checked_priority
from stoker.values.actions import NO_EDIT, Edit
from stoker.values.states import Action
from stoker.values.text import queue_name
from stoker.values.times import seconds, timestamp


def checked_edit(
    context: Context,
    action: Action,
    queue: str | None,
    priority: int | None,
    at: datetime | str | None,
) -> Edit:
    if (queue, priority, at) == NO_EDIT:
        if action == Action.EDIT:
            raise ArgumentError("Give a queue, a priority or a time to move the jobs to.")
    elif action != Action.EDIT:
        raise ArgumentError(f"A queue, a priority or a time goes with edit, not with {action}.")
    return Edit(
        None if queue is None else queue_name(queue),
        None if priority is None else checked_priority(priority),
        None if at is None else _time(context, at),
    )


def _time(context: Context, at: datetime | str) -> float:
    if not isinstance(at, str):
        return timestamp(at, "at")
    with context.database.read() as tx:
        return tx.now + seconds(at, "at")
