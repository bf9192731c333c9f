"""Backlogs that an option would shorten. They are no fault, and so raise no alert."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from stoker.admin.diagnosis import enqueued, links, workers
from stoker.admin.problems.common import problem_of
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.jobs import Listing
from stoker.admin.views.problems import Problem, Trouble
from stoker.storage.maintenance.rollups import Count
from stoker.values.runs import Lane
from stoker.values.servers import WorkerStatus
from stoker.values.states import Isolation, State
from stoker.values.text import plural
from stoker.values.times import humanise

#: A queue has a backlog once its oldest job has waited this many seconds.
_BACKLOG_AFTER = 5.0


def hints(snapshot: Snapshot) -> Iterator[Problem]:
    """One for each option, however many queues it would help."""
    helped: dict[str, list[tuple[Count, workers.Advice]]] = defaultdict(list)
    for count, advice in _advised(snapshot):
        if snapshot.oldest_waits.get(count.queue, 0) >= _BACKLOG_AFTER:
            helped[advice.option].append((count, advice))
    for option, found in sorted(helped.items()):
        jobs = sum(count.jobs for count, _ in found)
        advice = max((advice for _, advice in found), key=lambda advice: len(advice.links))
        longest = max(snapshot.oldest_waits[count.queue] for count, _ in found)
        problem = problem_of(
            Trouble.BACKLOG,
            option,
            f"A backlog of {plural(jobs, 'job')} has waited up to {humanise(longest)} for workers.",
            advice.sentence,
            *advice.links,
            links.search("Enqueued jobs", Listing.ENQUEUED),
            jobs=jobs,
        )
        yield replace(problem, severity="hint")


def _advised(snapshot: Snapshot) -> Iterator[tuple[Count, workers.Advice]]:
    # The servers' rows are already read, so this spares most calls every query.
    pools = [server.pool_summary for server in snapshot.alive]
    if all(status == WorkerStatus.IDLE for pool in pools for status, *_ in pool.workers):
        return
    counts = [count for count in snapshot.counts if count.state == State.ENQUEUED and count.jobs]
    snapshot.load_tasks({count.task for count in snapshot.counts} if counts else set())
    for count in sorted(counts, key=lambda count: -count.jobs):
        lane, spec = Lane(count.queue, count.task, Isolation.NONE), snapshot.spec(count.task)
        # A limited task's jobs may be waiting for its limit instead.
        if spec and not spec.limited and not enqueued.blocked(snapshot, lane):
            found = workers.shortages(snapshot, lane, enqueued.working_servers(snapshot, lane))
            yield from ((count, advice) for advice in workers.advice(snapshot, lane, found))
