"""Pausing and resuming queues and tasks."""

from stoker.admin.context import Context
from stoker.admin.search import names
from stoker.admin.snapshot import Snapshot
from stoker.storage.queue import audit, tasks
from stoker.values.text import queue_name


def set_paused(context: Context, kind: tasks.Pausable, name: str, paused: bool) -> bool:
    """A queue can be paused before its first job, but a task must be known."""
    with context.database.write() as tx:
        name = queue_name(name) if kind == "queue" else names.task_name(Snapshot(context, tx), name)
        if paused:
            changed = tasks.pause(tx, kind, name, context.actor.name)
        else:
            changed = tasks.resume(tx, kind, name)
        if changed:
            audit.record(tx, context.actor, "pause" if paused else "resume", f"{kind} {name}")
    return changed
