"""Confirming a proposed bulk action, and carrying it out."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from stoker.admin.context import Context, checked_id, not_found
from stoker.admin.views.actions import Operation
from stoker.errors import ArgumentError, StokerError
from stoker.storage.queue import bulk_actions
from stoker.values.states import Action
from stoker.values.times import Duration, seconds, to_datetime

logger = logging.getLogger("stoker.admin")


def confirm(context: Context, operation_id: int, spread: Duration) -> Operation:
    spread = seconds(spread, "spread")
    if operation(context, operation_id).action != Action.REQUEUE and spread:
        raise ArgumentError("Only a Requeue can be spread over time.")
    with context.database.write() as tx:
        bulk_actions.confirm(tx, operation_id, context.actor, spread)
        tx.wake_servers()
    return operation(context, operation_id)


def finish(
    context: Context, operation_id: int, on_progress: Callable[[Operation], None] | None = None
) -> Operation:
    while (current := operation(context, operation_id)).status == "running":
        if on_progress:
            on_progress(current)
        step = partial(bulk_actions.take_step, operation_id=operation_id)
        if not context.database.write_with_retry(step):
            time.sleep(0.05)
    if current.status == "proposed":
        raise ArgumentError(f"Operation {operation_id} has not been confirmed.")
    if on_progress:
        on_progress(current)
    return current


def finish_in_background(context: Context, operation_id: int) -> None:
    def work() -> None:
        try:
            finish(context, operation_id)
        except StokerError as error:
            logger.warning("Operation %s is left to the servers: %s", operation_id, error)

    name = f"stoker: operation {operation_id} on {context.database.location}"
    if all(thread.name != name for thread in threading.enumerate()):
        threading.Thread(target=work, name=name, daemon=True).start()


def operation(context: Context, operation_id: int) -> Operation:
    found = stored(context, operation_id)
    shared = set(Operation.__slots__).intersection(found.__slots__)
    fields: dict[str, Any] = {name: getattr(found, name) for name in shared}
    fields["created_at"] = to_datetime(found.created_at)
    return Operation(**fields)


def stored(context: Context, operation_id: int) -> bulk_actions.Operation:
    with context.database.read() as tx:
        found = bulk_actions.get(tx, checked_id(operation_id, "operation"))
    if found is None:
        raise not_found("operation", operation_id)
    return found
