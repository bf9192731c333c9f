"""Finding the children of jobs' fan-outs, and theirs."""

from collections import deque
from collections.abc import Iterable, Iterator

from stoker.admin.context import Context
from stoker.storage.queries import step_rows
from stoker.values.states import FINISHED

_PARENTS_AT_ONCE = 500


def unfinished_children(
    context: Context, job_ids: Iterable[int], first: int = 0
) -> Iterator[list[int]]:
    """Parents come before their children, who are looked up only when the caller asks for more.

    Of the given jobs, only the fan-outs from the position `first` on count.
    """
    parents = deque(job_ids)
    while parents:
        some = [parents.popleft() for _ in range(min(len(parents), _PARENTS_AT_ONCE))]
        with context.database.read() as tx:
            batch_ids = list(step_rows.open_fan_outs(tx, some, first))
            found = step_rows.children(tx, batch_ids) if batch_ids else []
        yield [child.id for child in found if child.state not in FINISHED]
        parents += (child.id for child in found if child.has_children)
        first = 0
