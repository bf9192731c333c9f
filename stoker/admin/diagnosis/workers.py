"""Why no worker or thread has taken a job that is free to start, and which option would help."""

import json
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from stoker.admin.diagnosis import links
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.jobs import Code, Diagnosis, Link, Listing
from stoker.values.runs import Lane
from stoker.values.servers import ServerRecord, WorkerStatus
from stoker.values.task_spec import Mode
from stoker.values.text import plural
from stoker.values.times import humanise

#: Forking is worth suggesting if the app's import, or a worker's whole start, takes this long.
_SLOW_IMPORT, _SLOW_START = 0.5, 2.0
_TASKS_NAMED = 3


class Lack(Enum):
    """What a server is short of."""

    READY_WORKER = auto()
    QUEUE_WORKER = auto()
    WORKER = auto()
    ASYNC_SLOT = auto()
    THREAD = auto()


_NO_ROOM = {Mode.PLAIN: Lack.WORKER, Mode.ASYNC: Lack.ASYNC_SLOT, Mode.THREADED: Lack.THREAD}
_NOUN_AND_SETTING = {
    Lack.QUEUE_WORKER: ("worker", "queue_workers"),
    Lack.WORKER: ("worker", "--workers"),
    Lack.ASYNC_SLOT: ("async slot", "async_jobs"),
    Lack.THREAD: ("thread", "--threads"),
}


class Shortage(NamedTuple):
    server: ServerRecord
    lack: Lack
    #: How many are busy or starting.
    size: int


class Advice(NamedTuple):
    option: str
    sentence: str
    links: tuple[Link, ...] = ()


def diagnose(snapshot: Snapshot, lane: Lane, servers: Sequence[ServerRecord]) -> Diagnosis:
    if not (found := shortages(snapshot, lane, servers)):
        sentence = f"In line on {lane.queue}, and a server has room."
        return Diagnosis(Code.IN_LINE, " ".join([sentence, *_turns(snapshot, lane)]))
    sentences = [_describe(lane, found)]
    if starting := [each.server for each in found if each.lack is Lack.READY_WORKER]:
        code, remedies = Code.WORKERS_STARTING, ["It moves up as workers become ready."]
        related = [links.server(server) for server in starting[: links.MOST]]
    else:
        code, remedies = Code.WORKERS_BUSY, ["It moves up as jobs finish.", _to_go_faster(found)]
        related = [_holders(lane, each) for each in found[: links.MOST]]
    if _is_kept_apart(snapshot, lane):
        sentences.append("This job runs in a process of its own, so it needs a whole worker.")
    sentences += _turns(snapshot, lane)
    for each in advice(snapshot, lane, found):
        remedies.append(each.sentence)
        related += [link for link in each.links if link not in related]
    return Diagnosis(code, " ".join(sentences), " ".join(remedies), tuple(related))


def shortages(snapshot: Snapshot, lane: Lane, servers: Sequence[ServerRecord]) -> list[Shortage]:
    """What each of the servers lacks. It is empty if one of them could start the job now."""
    found = [_shortage(snapshot, lane, server) for server in servers]
    return [] if None in found else list(filter(None, found))


def _describe(lane: Lane, found: Sequence[Shortage]) -> str:
    by_lack = defaultdict(list)
    for each in found:
        by_lack[each.lack].append(each)
    sentences = []
    for lack in filter(by_lack.__contains__, Lack):
        size, first = sum(each.size for each in by_lack[lack]), by_lack[lack][0].server
        if lack is Lack.READY_WORKER:
            sentence = f"{plural(size, 'worker')} {'is' if size == 1 else 'are'} still starting"
        else:
            is_capped = lack is Lack.QUEUE_WORKER
            which = f" that queue_workers allows for {lane.queue}" if is_capped else ""
            noun = _NOUN_AND_SETTING[lack][0]
            all_busy = f"All {plural(size, noun)}{which} are busy"
            sentence = all_busy if size > 1 else f"The only {noun}{which} is busy"
        if len(by_lack) > 1:
            count = len(by_lack[lack])
            sentence += f" on {first.name if count == 1 else plural(count, 'server')}"
        sentences.append(f"{sentence}.")
    return " ".join(sentences)


def _to_go_faster(found: Sequence[Shortage]) -> str:
    settings = dict.fromkeys(
        _NOUN_AND_SETTING[lack][1]
        for server, lack, _ in found
        if lack not in (_NO_ROOM[Mode(mode)] for mode in server.pool_summary.computing)
    )
    if settings:
        return f"To go faster, add a server or raise {' or '.join(settings)}."
    return (
        "The worker that they share already uses a whole core, so more at once would not help. "
        "Add a server, or make the tasks that compute plain ones."
    )


def advice(snapshot: Snapshot, lane: Lane, found: Sequence[Shortage]) -> list[Advice]:
    """The options that are off, and would let the job start sooner. Each is named once."""
    given = []
    # A server of release 0.1.0 has none of these options.
    for shortage in (each for each in found if each.server.revision):
        server, lack, _ = shortage
        is_plain = snapshot.mode_on(server, lane.task, lane.handling) is Mode.PLAIN
        if lack is Lack.READY_WORKER or (is_plain and server.pool_summary.is_replacing):
            given.append(_preload(server))
        if is_plain:
            given += [_threaded(snapshot, lane, shortage), _queue_workers(snapshot, lane, shortage)]
    return list({each.option: each for each in given if each}.values())


def _shortage(snapshot: Snapshot, lane: Lane, server: ServerRecord) -> Shortage | None:
    mode, pool = snapshot.mode_on(server, lane.task, lane.handling), server.pool_summary
    size, reported, hung = {
        Mode.PLAIN: (server.workers, max(server.busy_workers, pool.busy), 0),
        Mode.ASYNC: (server.async_jobs, server.busy_async, 0),
        Mode.THREADED: (server.pool_settings.threads, pool.busy_threads, pool.hung_threads),
    }[mode]
    # The heartbeat's counts miss jobs that have only just started, so the rows count too.
    is_full = max(reported, snapshot.running[server.id, mode].total() - hung) >= size
    allowed = server.pool_settings.queue_workers.get(lane.queue)
    if allowed and not (is_full and allowed > size) and _is_capped(snapshot, lane, server, mode):
        return Shortage(server, Lack.QUEUE_WORKER, allowed)
    if is_full:
        return Shortage(server, _NO_ROOM[mode], size)
    adopter = lane.queue if allowed else None
    has_worker = _has_worker(server, mode, adopter) or _has_worker(server, Mode.PLAIN, None)
    # Once jobs have taken every worker that the heartbeat listed, the server starts more.
    ready = pool.busy + sum(n for status, *_, n in pool.workers if status == WorkerStatus.IDLE)
    has_grown = mode is Mode.PLAIN and 0 < ready <= snapshot.running[server.id, mode].total()
    if has_grown or (pool.starting and not has_worker):
        return Shortage(server, Lack.READY_WORKER, pool.starting or 1)
    return None


def _has_worker(server: ServerRecord, mode: Mode, queue: str | None) -> bool:
    """Whether one of the queue's workers, or for None one of the others, can take such a job."""
    return any(
        status == WorkerStatus.IDLE or (status == WorkerStatus.BUSY and runs == mode != Mode.PLAIN)
        for status, runs, adopter, _ in server.pool_summary.workers
        if adopter == queue
    )


def _is_capped(snapshot: Snapshot, lane: Lane, server: ServerRecord, mode: Mode) -> bool:
    """Whether the queue has all the workers that it may have, and none can take the job."""
    allowed = server.pool_settings.queue_workers[lane.queue]
    adopted = server.pool_summary.adopted_by(lane.queue)
    if adopted >= allowed and not _has_worker(server, mode, lane.queue):
        return True
    jobs = {each: snapshot.running[server.id, each][lane.queue] for each in Mode}
    in_use = jobs[Mode.PLAIN] + bool(jobs[Mode.ASYNC]) + bool(jobs[Mode.THREADED])
    return in_use >= allowed and (mode is Mode.PLAIN or not jobs[mode])


def _is_kept_apart(snapshot: Snapshot, lane: Lane) -> bool:
    spec = snapshot.spec(lane.task)
    return bool(
        spec and (spec.is_async or spec.threaded) and spec.mode(lane.handling) is Mode.PLAIN
    )


def _turns(snapshot: Snapshot, lane: Lane) -> list[str]:
    """Lists are sorted by age, which says little about when a fair job starts."""
    spec = snapshot.spec(lane.task)
    sentence = "Fair keys take turns, so newer jobs with other keys may start first."
    return [sentence] if spec and spec.fair_key else []


def _holders(lane: Lane, shortage: Shortage) -> Link:
    server = shortage.server
    only = {"queue": lane.queue} if shortage.lack is Lack.QUEUE_WORKER else {}
    return links.search(f"Running on {server.name}", Listing.PROCESSING, server=server.id, **only)


def _preload(server: ServerRecord) -> Advice | None:
    settings = server.pool_settings
    seconds = max(server.pool_summary.start_seconds, settings.import_seconds)
    is_slow = settings.import_seconds >= _SLOW_IMPORT or seconds >= _SLOW_START
    # A fork still runs the start hooks.
    is_in_hooks = settings.has_start_hooks and settings.import_seconds < seconds / 4
    if settings.preload or not settings.can_preload or not is_slow or is_in_hooks:
        return None
    sentence = (
        f"Starting a worker takes {humanise(seconds)}. "
        "With preload=True, workers are forked with the app already imported."
    )
    return Advice("preload", sentence, (links.server(server),))


def _threaded(snapshot: Snapshot, lane: Lane, shortage: Shortage) -> Advice | None:
    pool = shortage.server.pool_summary
    reported, busy = pool.waiting, pool.busy
    if shortage.lack is Lack.QUEUE_WORKER:
        reported, busy = {lane.task: reported.get(lane.task, 0)}, shortage.size
    snapshot.load_tasks(set(reported))
    waiting = {task: count for task, count in reported.items() if _may_thread(snapshot, task)}
    if sum(waiting.values()) <= busy / 2:
        return None
    tasks = sorted(waiting, key=lambda task: (-waiting[task], task))[:_TASKS_NAMED]
    sentence = (
        f"The workers mostly wait in {' and '.join(tasks)}, and use almost no CPU. "
        "With threaded=True, such jobs take a thread each instead of a worker."
    )
    return Advice("threaded", sentence, tuple(map(links.task, tasks)))


def _queue_workers(snapshot: Snapshot, lane: Lane, shortage: Shortage) -> Advice | None:
    server = shortage.server
    holders = snapshot.running[server.id, Mode.PLAIN]
    if shortage.lack is not Lack.WORKER or len(holders) != 1 or server.workers == 1:
        return None
    [queue] = holders
    if queue == lane.queue or queue in server.pool_settings.queue_workers:
        return None
    example = json.dumps({queue: server.workers // 2}, ensure_ascii=False)
    sentence = (
        f"The queue {queue} holds every worker of {server.name}. "
        f"With queue_workers={example}, it leaves some for other queues."
    )
    return Advice("queue_workers", sentence)


def _may_thread(snapshot: Snapshot, task: str) -> bool:
    """Whether `threaded=True` is off, and would put the task's jobs on threads."""
    spec = snapshot.spec(task)
    return bool(spec and spec.rescues and not (spec.threaded or spec.is_async))
