"""Checking where an operator wants to move jobs."""

from datetime import datetime, timedelta, tzinfo
from typing import TypedDict

from stoker.admin.context import Context
from stoker.admin.search import time_filters
from stoker.errors import ArgumentError, ConfigurationError
from stoker.serialization.job_spec import checked_priority
from stoker.values.actions import NO_EDIT, Edit
from stoker.values.states import Action
from stoker.values.text import queue_name, trim
from stoker.values.times import seconds, timestamp


class Destination(TypedDict, total=False):
    queue: str | None
    priority: int | None
    #: With a time zone, or as text for `due_time`.
    at: datetime | str | None


def checked_edit(
    context: Context,
    action: Action,
    queue: str | None = None,
    priority: int | None = None,
    at: datetime | str | None = None,
) -> Edit:
    if (queue, priority, at) == NO_EDIT:
        if action == Action.EDIT:
            raise ArgumentError("Give a queue, a priority or a time to move the jobs to.")
    elif action != Action.EDIT:
        raise ArgumentError(f"A queue, a priority or a time goes with edit, not with {action}.")
    if isinstance(at, str):
        at = due_time(at, context.now())
    return Edit(
        None if queue is None else queue_name(queue),
        None if priority is None else checked_priority(priority),
        None if at is None else timestamp(at, "at"),
    )


def due_time(text: str, now: datetime, default: tzinfo | None = None) -> datetime:
    """Read "now", a delay such as "in 2h", or a date. Without a `default`, a date needs a zone."""
    typed = " ".join(text.lower().split())
    try:
        found = time_filters.moment(typed, now.timestamp(), default)
        # A bare number could be seconds, an hour of the day or a timestamp.
        if found is None and not typed[-1:].isdigit():
            delay = 0 if typed == "now" else seconds(typed.removeprefix("in "), "The time")
            found = now + timedelta(seconds=delay)
    except ConfigurationError as error:
        raise ArgumentError(str(error)) from None
    except (ValueError, OverflowError):
        found = None
    if found is None:
        raise ArgumentError(
            "The time must be now, a delay such as 'in 2h', or a date such as "
            f"'2027-01-31 14:00 Europe/Berlin', not {trim(text, 60)!r}."
        )
    if found.tzinfo is None:
        raise ArgumentError(
            f"{text.strip()!r} needs a zone after it, such as UTC or Europe/Berlin."
        )
    return found
