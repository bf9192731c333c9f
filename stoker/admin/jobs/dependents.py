"""The Awaiting jobs that a Delete would start or block, however far down their workflow."""

from collections.abc import Set
from dataclasses import dataclass, field

from stoker.admin.context import Context
from stoker.admin.snapshot import take_snapshot
from stoker.storage.queries import consequences
from stoker.values.states import State, When

_PARENTS_AT_ONCE = 5_000
#: Beyond these, the answer says that it is not complete.
_MOST_CHILDREN = 20_000
_MOST_LEVELS = 50


@dataclass(slots=True)
class Dependents:
    #: Both give each job's task, by the job's id.
    started: dict[int, str] = field(default_factory=dict)
    blocked: dict[int, str] = field(default_factory=dict)
    is_complete: bool = True


def dependents(context: Context, deleted: Set[int], their_batches: Set[int]) -> Dependents:
    """A deleted job counts as failed to its children and its batch, and so does a blocked one."""
    found = Dependents()
    if not deleted:
        return found
    parents, batches = sorted(deleted), sorted(their_batches)
    seen_batches = set(batches)
    with take_snapshot(context) as snapshot:
        if not any(count.state == State.AWAITING for count in snapshot.counts):
            return found
        for _ in range(_MOST_LEVELS):
            failing = {}
            for start in range(0, max(len(parents), len(batches)), _PARENTS_AT_ONCE):
                part = slice(start, start + _PARENTS_AT_ONCE)
                children = consequences.awaiting_children(
                    snapshot.tx, parents[part], batches[part], _MOST_CHILDREN
                )
                for child in children:
                    if child.id in deleted or child.id in found.blocked:
                        continue
                    if child.condition == When.SUCCEEDED:
                        found.blocked[child.id], failing[child.id] = child.task, child.batch_id
                    else:
                        found.started[child.id] = child.task
                if max(len(children), len(found.started) + len(found.blocked)) >= _MOST_CHILDREN:
                    found.is_complete = False
                    return found
            if not failing:
                return found
            parents, batches = (
                list(failing),
                list(set(filter(None, failing.values())) - seen_batches),
            )
            seen_batches.update(batches)
    found.is_complete = False
    return found
