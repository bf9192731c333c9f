"""Finding the queue or task that someone meant by a typed name."""

from collections.abc import Iterable

from stoker.admin.search.parser import did_you_mean, fold
from stoker.admin.snapshot import Snapshot
from stoker.errors import ArgumentError, NotFound
from stoker.values.text import checked_name


def matching_names(known: Iterable[str], typed: Iterable[str]) -> list[str]:
    """For each typed name: itself if known, else those that differ only in case or by a module."""
    known = set(known)
    found: set[str] = set()
    for text in typed:
        close = (name for name in known if f".{fold(name)}".endswith(f".{fold(text)}"))
        same = [name for name in known if fold(name) == fold(text)]
        found.update([text] if text in known else same or close)
    return sorted(found)


def task_names(snapshot: Snapshot) -> set[str]:
    paused = {name for kind, name in snapshot.pauses if kind == "task"}
    return paused | {count.task for count in snapshot.counts} | snapshot.declared.keys()


def task_name(snapshot: Snapshot, typed: str) -> str:
    """The task that was meant, by a name in any letter case, with or without its module."""
    typed = checked_name(typed, "A task's name")
    if snapshot.spec(typed):
        return typed
    known = task_names(snapshot)
    found = matching_names(known, [typed])
    if len(found) > 1:
        raise ArgumentError(f"{typed} could be any of these tasks: {', '.join(found)}.")
    if not found:
        raise NotFound(f"There is no task {typed}.{did_you_mean(typed, known)}")
    return found[0]


def unused_queue_warning(snapshot: Snapshot, name: str) -> str:
    """Warn that the name may be mistyped. Queues are not declared, so no name can be refused."""
    known = {count.queue for count in snapshot.counts}
    known.update(queue for server in snapshot.active for queue in server.queues or ())
    if name not in known:
        known.update(snapshot.declared_queues)
    if name in known:
        return ""
    return f"No job, task or server uses the queue {name}.{did_you_mean(name, known)}"
