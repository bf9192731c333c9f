"""Which shared limit holds a task back, and which tasks are using it up."""

from collections import Counter
from collections.abc import Collection

from stoker.admin.diagnosis import links
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.jobs import Code, Diagnosis, Listing
from stoker.storage.queue import shared_limits
from stoker.storage.queue.limits import Allowance
from stoker.storage.queue.running import request_running
from stoker.storage.queue.shared_limits import SharedLimit
from stoker.values.task_spec import TaskSpec
from stoker.values.times import humanise, to_datetime

SLOT_IS_HELD = "A silent server may still be running one, so its slot is held a while."


def diagnose(snapshot: Snapshot, specs: Collection[TaskSpec]) -> dict[str, Diagnosis]:
    """A diagnosis for each of these tasks that has a shared limit which is used up."""
    shared = snapshot.shared_limits_of(specs)
    if not shared:
        return {}
    running = request_running(snapshot.tx, shared_limits.needing_slots(shared.values()))
    allowances = shared_limits.request_allowances(snapshot.tx, shared.values(), running)()
    used_up = [
        (shared[name], _used_up(snapshot, shared[name], allowance))
        for name, allowance in allowances.items()
        if allowance.left <= 0
    ]
    # Of several limits, a task is told of the one that is known to hold it back longest.
    used_up.sort(key=lambda each: each[1].changes_at or to_datetime(0))
    found = {task: diagnosis for each, diagnosis in used_up for task in each.tasks}
    # A task keeps its place in one limit while it waits for another.
    waits = shared_limits.request_waits(snapshot.tx, shared)()
    for name, allowance in allowances.items():
        long = (each for each in waits if each.since + 1 < snapshot.now < each.expires_at)
        kept = [each.task for each in long if each.name == name]
        if 0 < allowance.left <= len(kept):
            sentence = f"The shared limit {name} keeps its last room for {', '.join(kept)}."
            remedy = "That task has waited longer, and goes first once all its limits have room."
            diagnosis = Diagnosis(Code.LIMITED, sentence, remedy, (links.task(kept[0]),))
            found = dict.fromkeys(set(shared[name].tasks).difference(kept), diagnosis) | found
    return found


def _used_up(snapshot: Snapshot, shared: SharedLimit, allowance: Allowance) -> Diagnosis:
    limit = shared.limit
    if limit.rate and allowance.start_frees_at and allowance.slots > 0:
        starts = shared_limits.recent_starts(snapshot.tx, shared)
        return Diagnosis(
            Code.LIMITED,
            _reached(limit.name, limit.rate.text, starts, "started"),
            f"The next job may start in {humanise(allowance.start_frees_at - snapshot.now)}.",
            tuple(links.task(task) for task, _ in starts.most_common(links.MOST)),
            changes_at=to_datetime(allowance.start_frees_at),
        )
    jobs: Counter[str] = Counter()
    for group in snapshot.processing_groups:
        if group.task in shared.tasks:
            jobs[group.task] += group.jobs
    sentence = _reached(limit.name, f"{limit.concurrency:,} at a time", jobs, "running")
    if not jobs and allowance.slot_frees_at:
        frees_at = to_datetime(allowance.slot_frees_at)
        return Diagnosis(Code.LIMITED, sentence, SLOT_IS_HELD, changes_at=frees_at)
    users = (
        links.search(f"Running jobs of {task}", Listing.PROCESSING, task=task)
        for task, _ in jobs.most_common(links.MOST)
    )
    return Diagnosis(Code.LIMITED, sentence, "It moves up as those finish.", tuple(users))


def _reached(name: str, value: str, jobs: Counter[str], what: str) -> str:
    named = [f"{task} ({count:,} {what})" for task, count in jobs.most_common(links.MOST)]
    more = f" and {len(jobs) - len(named):,} more" if len(jobs) > len(named) else ""
    users = f" by {', '.join(named)}{more}" if named else ""
    return f"The shared limit {name} of {value} is used up{users}."
