"""When a queue will be empty, if it will."""

from collections.abc import Sequence

from stoker.admin.diagnosis import enqueued
from stoker.admin.snapshot import Snapshot, jobs_by
from stoker.storage.maintenance.rollups import Count
from stoker.values.draining import Drain, Sample, estimate
from stoker.values.runs import Lane
from stoker.values.states import Isolation, State
from stoker.values.task_spec import TaskSpec


def of(
    snapshot: Snapshot, queue: str, counts: Sequence[Count], history: Sequence[Sample]
) -> tuple[Drain, float | None]:
    waiting = jobs_by(counts, "task", State.ENQUEUED)
    if not waiting:
        return Drain.EMPTY, None
    blocked = [enqueued.blocked(snapshot, Lane(queue, task, Isolation.NONE)) for task in waiting]
    if any(blocked):
        return Drain.NOT_DRAINING if all(blocked) else Drain.PARTLY_BLOCKED, None
    # A new server changes the pace, so what came before it says nothing.
    since = min(max(server.started_at for server in snapshot.servers_for(queue)), snapshot.now)
    samples = [Sample(since, each.depth) for each in history if each.at < since][-1:]
    samples += [each for each in history if since <= each.at < snapshot.now]
    samples.append(Sample(snapshot.now, waiting.total()))
    task, jobs = waiting.most_common(1)[0]
    pools = [server.pool_summary for server in snapshot.servers_for(queue)]
    start = max((pool.start_seconds for pool in pools if pool.starting), default=0)
    drain, seconds = estimate(samples, _cycle(snapshot, task) + start)
    return drain, seconds and max(seconds, _least_time(snapshot.spec(task), jobs))


def _least_time(spec: TaskSpec | None, jobs: int) -> float:
    """A task runs at full speed until it reaches its rate limit, which its pace does not show."""
    rates = spec.rates(keyed=False) if spec else []
    return max(((jobs - 1) // rate.count * rate.period for rate in rates), default=0)


def _cycle(snapshot: Snapshot, task: str) -> float:
    """How long it may take, with nothing wrong, until the next job of the task starts."""
    known = snapshot.declared.get(task)
    if known is None:
        return 0
    usual = known.recent_times.percentile(0.5)
    if usual is None:
        # Its first runs may be long ones.
        usual = snapshot.longest_running.get(task, 0)
    return max([usual, *(rate.period for rate in known.spec.rates())])
