"""What a `Job.wait()` inside a job adds to the diagnoses of both jobs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from stoker.admin.diagnosis import deadlocks, links
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.jobs import Code, Diagnosis, Link
from stoker.runtime.job_waits import MOST_REPORTED
from stoker.storage.queries.job_rows import JobRow
from stoker.values.states import State

USE_FAN_OUT = (
    "Use current_job().fan_out() instead of wait(): a job holds no worker or slot while it waits "
    "that way. For now, delete a job that waits, or make room for the others to start."
)
#: These promise that the job moves up, which is not so in a deadlock.
_WAITS_FOR_ROOM = (Code.IN_LINE, Code.WORKERS_BUSY, Code.WORKERS_STARTING, Code.LIMITED)
_NAMED = 3


def add(snapshot: Snapshot, rows: Sequence[JobRow], found: dict[int, Diagnosis]) -> None:
    """Amend the diagnoses of these unfinished jobs."""
    if not rows or not (waiters := deadlocks.waiters(snapshot)):
        return
    stuck = {each.job.id: each.job for each in deadlocks.deadlocked(snapshot, waiters)}
    holders = deadlocks.Holders(snapshot, stuck.values())
    waits_for = {each.job.id: each.waits_for for each in waiters}
    waited_by = defaultdict(list)
    for job, ids in waiters:
        for job_id in found.keys() & ids:
            waited_by[job_id].append(job.id)
    for row in rows:
        why = found[row.id]
        has_yet_to_start = row.state == State.ENQUEUED or (
            row.state != State.PROCESSING and row.id in waited_by
        )
        if has_yet_to_start and (held := holders.keep_from_starting(row)):
            why = _with(_in_deadlock(why), _all_held(held), held.by)
        if ids := waits_for.get(row.id, []):
            why = _with(why, f"It is in wait() for {named(ids)}.", ids)
        if row.id in stuck:
            why = _with(
                _in_deadlock(why), "That is a deadlock: what it waits for cannot finish.", []
            )
        if ids := waited_by.get(row.id, []):
            holds = "hold workers while they wait" if ids[1:] else "holds a worker while it waits"
            why = _with(why, f"{named(ids).capitalize()} {holds} for this job.", ids)
        found[row.id] = why


def _all_held(held: deadlocks.Held) -> str:
    return (
        f"It is in a deadlock: every {held.noun} that it could get is held by {named(held.by)}, "
        "in wait() for jobs that cannot start."
    )


def named(ids: Sequence[int]) -> str:
    if len(ids) > _NAMED:
        more = f"{'at least ' if len(ids) >= MOST_REPORTED else ''}{len(ids) - _NAMED:,} more"
        return f"jobs {', '.join(map(str, ids[:_NAMED]))} and {more}"
    return f"jobs {', '.join(map(str, ids[:-1]))} and {ids[-1]}" if ids[1:] else f"job {ids[0]}"


def _with(why: Diagnosis, sentence: str, ids: Sequence[int]) -> Diagnosis:
    related: tuple[Link, ...] = (*why.links, *map(links.job, ids[: links.MOST]))
    text = f"{why.sentence} {sentence}".strip()
    return replace(why, sentence=text, links=tuple(dict.fromkeys(related)))


def _in_deadlock(why: Diagnosis) -> Diagnosis:
    if why.code in _WAITS_FOR_ROOM:
        return Diagnosis(Code.DEADLOCK, "", USE_FAN_OUT, is_problem=True)
    code = Code.DEADLOCK if why.code == Code.RUNNING else why.code
    return replace(why, code=code, remedy=f"{why.remedy} {USE_FAN_OUT}".strip(), is_problem=True)
