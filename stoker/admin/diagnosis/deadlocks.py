"""Running jobs that are in `Job.wait()`, and the deadlocks that they can cause."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from stoker.admin.diagnosis import enqueued
from stoker.admin.snapshot import Snapshot
from stoker.storage.queries import job_waits
from stoker.storage.queries.job_rows import JobRow
from stoker.storage.queries.job_waits import Placed, Waiter
from stoker.storage.queue import limits
from stoker.values.runs import Lane
from stoker.values.servers import ServerRecord
from stoker.values.states import FINISHED, State
from stoker.values.task_spec import Mode

#: How far it follows continuations and fan-outs, from a job that is waited for.
_MOST_LEVELS = 10
_NOUNS = {Mode.PLAIN: "worker", Mode.ASYNC: "async slot", Mode.THREADED: "thread"}


class Held(NamedTuple):
    """What a job needs in order to start, and the jobs that will never give that up."""

    noun: str
    by: list[int]


class Holders:
    """The workers and slots that some running jobs hold."""

    def __init__(self, snapshot: Snapshot, running: Iterable[Placed]) -> None:
        self._snapshot = snapshot
        self._on_server: dict[tuple[int, Mode], list[Placed]] = defaultdict(list)
        self._in_limit: dict[Hashable, list[int]] = defaultdict(list)
        self._found: dict[tuple[Lane, str | None], Held | None] = {}
        for job in running:
            if server := snapshot.server(job.server_id):
                mode = snapshot.mode_on(server, job.task, job.handling)
                self._on_server[server.id, mode].append(job)
            for limit, *_ in self._limits(job):
                self._in_limit[limit].append(job.id)

    def keep_from_starting(self, job: Placed | JobRow) -> Held | None:
        lane = Lane(job.queue, job.task, job.handling)
        if (key := (lane, job.limit_key)) not in self._found:
            self._found[key] = self._slots(job) or self._workers(lane)
        return self._found[key]

    def _limits(self, job: Placed | JobRow) -> Iterator[tuple[Hashable, int | None, str]]:
        if spec := self._snapshot.spec(job.task):
            key = limits.key_of(spec, job.limit_key)
            yield (spec.name, key), spec.concurrency, "concurrency slot"
            for shared in spec.limits:
                yield shared.name, shared.concurrency, f"slot of the limit {shared.name}"

    def _slots(self, job: Placed | JobRow) -> Held | None:
        for limit, size, noun in self._limits(job):
            if size and len(self._in_limit[limit]) >= size:
                return Held(noun, self._in_limit[limit])
        return None

    def _workers(self, lane: Lane) -> Held | None:
        servers = enqueued.working_servers(self._snapshot, lane)
        found = [held for server in servers if (held := self._workers_of(server, lane))]
        if not found or len(found) < len(servers):
            return None
        return Held(found[0].noun, [job_id for held in found for job_id in held.by])

    def _workers_of(self, server: ServerRecord, lane: Lane) -> Held | None:
        mode, pool = self._snapshot.mode_on(server, lane.task, lane.handling), server.pool_settings
        size = {Mode.PLAIN: server.workers, Mode.ASYNC: server.async_jobs}.get(mode, pool.threads)
        if len(alike := self._on_server[server.id, mode]) >= size:
            return Held(_NOUNS[mode], [job.id for job in alike])
        if not (allowed := pool.queue_workers.get(lane.queue)):
            return None
        ids = {
            each: [job.id for job in self._on_server[server.id, each] if job.queue == lane.queue]
            for each in Mode
        }
        in_use = len(ids[Mode.PLAIN]) + bool(ids[Mode.ASYNC]) + bool(ids[Mode.THREADED])
        if in_use < allowed or (mode is not Mode.PLAIN and ids[mode]):
            return None
        noun = f"worker of the queue {lane.queue} (queue_workers)"
        return Held(noun, [job_id for of_mode in ids.values() for job_id in of_mode])


def waiters(snapshot: Snapshot) -> list[Waiter]:
    """The waits on a silent server may have ended long ago."""
    found = job_waits.waiters(snapshot.tx)
    snapshot.load_servers({each.job.server_id for each in found})
    return [each for each in found if snapshot.is_alive(snapshot.server(each.job.server_id))]


def deadlocked(snapshot: Snapshot, found: Sequence[Waiter]) -> list[Waiter]:
    """The waiters for which nothing that they wait for can finish."""
    # One job of each rules most of them out, without reading the thousands that one may wait for.
    suspects = _stuck(snapshot, [Waiter(job, waits_for[-1:]) for job, waits_for in found])
    found = [each for each in found if each.job.id in suspects]
    if any(each.waits_for[1:] for each in found):
        suspects = _stuck(snapshot, found)
    return [each for each in found if each.job.id in suspects]


def _stuck(snapshot: Snapshot, found: Sequence[Waiter]) -> set[int]:
    """Take all to be stuck, and then drop each job that could go on, until none can."""
    running = {each.job.id: each for each in found}
    unstarted, needs = _waited_for(snapshot, {i for each in found for i in each.waits_for})
    snapshot.load_tasks({job.task for job in (*unstarted, *(each.job for each in found))})
    stuck, before = running.keys() | {job.id for job in unstarted}, set[int]()
    while stuck != before:
        before = stuck
        stuck = {i for i in before & running.keys() if before.issuperset(running[i].waits_for)}
        holders = Holders(snapshot, (running[job_id].job for job_id in stuck))
        stuck |= {
            job.id
            for job in unstarted
            if holders.keep_from_starting(job) or not before.isdisjoint(needs.get(job.id, ()))
        } & before
    return stuck


def _waited_for(snapshot: Snapshot, ids: set[int]) -> tuple[list[Placed], dict[int, list[int]]]:
    """Those of these jobs that have yet to start, with the jobs that must finish before they do."""
    unstarted: dict[int, Placed] = {}
    needs: dict[int, list[int]] = {}
    for _ in range(_MOST_LEVELS):
        found = job_waits.placed(snapshot.tx, ids - unstarted.keys()).values()
        unstarted |= {j.id: j for j in found if j.state not in (*FINISHED, State.PROCESSING)}
        if not (awaiting := [job.id for job in found if job.state == State.AWAITING]):
            break
        needs |= (more := job_waits.prerequisites(snapshot.tx, awaiting))
        ids = {job_id for each in more.values() for job_id in each}
    return list(unstarted.values()), needs
