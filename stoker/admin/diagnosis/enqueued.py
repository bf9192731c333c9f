"""Why an Enqueued job has not started."""

import shlex
from collections.abc import Sequence

from stoker.admin.diagnosis import links, shared_limits, workers
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.jobs import Code, Diagnosis, Link, Listing
from stoker.storage.queries.job_rows import JobRow
from stoker.storage.queue import limits
from stoker.storage.queue.limits import Allowance
from stoker.storage.queue.tasks import Pause
from stoker.values.command_hints import server_command
from stoker.values.runs import Lane
from stoker.values.servers import ServerRecord
from stoker.values.states import Isolation
from stoker.values.task_spec import TaskSpec
from stoker.values.times import humanise, to_datetime

FIX_THE_SERVER = "The overview says why. The server goes on once that is fixed."


def diagnose(snapshot: Snapshot, rows: Sequence[JobRow]) -> dict[int, Diagnosis]:
    lanes = {row.id: Lane(row.queue, row.task, row.handling) for row in rows}
    held = {lane: blocked(snapshot, lane) for lane in set(lanes.values())}
    limited = _limited(snapshot, [row for row in rows if not held[lanes[row.id]]])
    otherwise = {lane: found or _in_line(snapshot, lane) for lane, found in held.items()}
    return {job_id: limited.get(job_id) or otherwise[lane] for job_id, lane in lanes.items()}


def blocked(snapshot: Snapshot, lane: Lane) -> Diagnosis | None:
    """Why no job of the lane can start until someone acts, if that is so."""
    return (
        _paused(snapshot, lane)
        or unserved(snapshot, lane.queue, lane.task)
        or _servers_failing(snapshot, lane)
    )


def working_servers(snapshot: Snapshot, lane: Lane) -> list[ServerRecord]:
    """The servers that would start a job of the lane if they had room."""
    able = _able_servers(snapshot, lane.queue, lane.task)
    return [server for server in able if not server.held_up_by(snapshot.now)]


def no_server(snapshot: Snapshot) -> Diagnosis:
    # The sentence names the database, because often a server is running on a different one.
    sentence = f"No server is running on {snapshot.context.database.location}."
    remedy = f"Start one on that database with: {server_command(snapshot.context.settings.url)}"
    return Diagnosis(Code.NO_SERVER, sentence, remedy, is_problem=True)


def paused(snapshot: Snapshot, pause: Pause) -> Diagnosis:
    ago = humanise(snapshot.now - pause.at)
    sentence = f"The {pause.kind} {pause.name} was paused by {pause.actor} {ago} ago."
    link = (links.queue if pause.kind == "queue" else links.task)(pause.name)
    return Diagnosis(Code.PAUSED, sentence, f"Resume the {pause.kind}.", (link,), True)


def unserved(snapshot: Snapshot, queue: str, task: str) -> Diagnosis | None:
    """Why no running server can take this task from this queue, or None if one can."""
    if not snapshot.alive:
        return no_server(snapshot)
    if _able_servers(snapshot, queue, task):
        return None
    idle = [
        server
        for server in snapshot.alive
        if server.serves(queue) and task in snapshot.tasks_by_server[server.id]
    ]
    if idle:
        sentence = f"The servers that serve {queue} are quiet or stopping."
        remedy = f"Resume one, or start one with --queues {shlex.quote(queue)}"
        return Diagnosis(Code.UNSERVED_QUEUE, sentence, remedy, _server_links(idle), True)
    if not snapshot.servers_for(queue):
        sentence = f"No live server listens on {queue}."
        remedy = f"Start one with --queues {shlex.quote(queue)}"
        return Diagnosis(Code.UNSERVED_QUEUE, sentence, remedy, (links.queue(queue),), True)
    sentence = f"No server that listens on {queue} knows the task {task}."
    remedy = "Deploy the code that defines it, or name its module in include=."
    has_only_old_servers = all(each.revision is None for each in snapshot.servers_for(queue))
    if has_only_old_servers and task in snapshot.reserved_tasks:
        sentence = f"The jobs of {task} use features that Stoker 0.1.0 lacks."
        remedy = f"Upgrade a server that listens on {queue}."
    elif other_name := _same_by_another_import(snapshot, queue, task):
        remedy = (
            f"A server knows {other_name}. If that is the same function, it is imported by another "
            "name here: run the script with python -m, or give the task name=."
        )
    related = _server_links(snapshot.servers_for(queue))
    return Diagnosis(Code.UNKNOWN_TASK, sentence, remedy, related, True)


def _same_by_another_import(snapshot: Snapshot, queue: str, task: str) -> str | None:
    """A known task whose name differs only by a package prefix, such as shop.jobs.greet."""
    known = (
        name for each in snapshot.servers_for(queue) for name in snapshot.tasks_by_server[each.id]
    )
    similar = (name for name in known if name.endswith(f".{task}") or task.endswith(f".{name}"))
    return min(similar, default=None)


def _able_servers(snapshot: Snapshot, queue: str, task: str) -> list[ServerRecord]:
    return [
        each for each in snapshot.servers_for(queue) if task in snapshot.tasks_by_server[each.id]
    ]


def _server_links(servers: Sequence[ServerRecord]) -> tuple[Link, ...]:
    return tuple(map(links.server, servers[: links.MOST]))


def _paused(snapshot: Snapshot, lane: Lane) -> Diagnosis | None:
    pause = snapshot.pauses.get(("queue", lane.queue)) or snapshot.pauses.get(("task", lane.task))
    return paused(snapshot, pause) if pause else None


def _servers_failing(snapshot: Snapshot, lane: Lane) -> Diagnosis | None:
    servers = _able_servers(snapshot, lane.queue, lane.task)
    held_up_by = {server.held_up_by(snapshot.now) for server in servers}
    if None in held_up_by:
        return None
    actions = " or ".join(sorted(filter(None, held_up_by)))
    which = f"Server {servers[0].name}" if len(servers) == 1 else "The servers that could run it"
    sentence = f"{which} cannot {actions}."
    return Diagnosis(Code.SERVER_FAILING, sentence, FIX_THE_SERVER, _server_links(servers), True)


def _limited(snapshot: Snapshot, rows: Sequence[JobRow]) -> dict[int, Diagnosis]:
    """A diagnosis for each of these jobs that a claim would refuse because of a limit."""
    specs = {task: snapshot.spec(task) for task in {row.task for row in rows}}
    limited = {task: spec for task, spec in specs.items() if spec and spec.limited}
    counted_as: dict[int, tuple[str, str]] = {}
    keys: dict[TaskSpec, set[str]] = {}
    for row in rows:
        if spec := limited.get(row.task):
            key = limits.key_of(spec, row.limit_key)
            counted_as[row.id] = row.task, key
            keys.setdefault(spec, set()).add(key)
    if not keys:
        return {}
    at_limit = {
        (task, key): _at_limit(snapshot, limited[task], key, allowance)
        for (task, key), allowance in limits.allowances_of(snapshot.tx, keys).items()
        if allowance.left <= 0
    }
    shared = shared_limits.diagnose(snapshot, limited.values())
    found = {
        job_id: at_limit.get(each) or shared.get(each[0]) for job_id, each in counted_as.items()
    }
    return {job_id: diagnosis for job_id, diagnosis in found.items() if diagnosis}


def _at_limit(snapshot: Snapshot, spec: TaskSpec, key: str, allowance: Allowance) -> Diagnosis:
    scope = " for its limit key" if key else ""
    if spec.rate and allowance.start_frees_at and allowance.slots > 0:
        return Diagnosis(
            Code.LIMITED,
            f"The rate limit of {spec.rate.text}{scope} is reached.",
            f"The next job may start in {humanise(allowance.start_frees_at - snapshot.now)}.",
            (links.task(spec.name),),
            changes_at=to_datetime(allowance.start_frees_at),
        )
    sentence = f"The limit of {spec.concurrency:,} at a time{scope} is reached."
    holders = [
        group
        for group in snapshot.processing_groups
        if group.task == spec.name and limits.key_of(spec, group.limit_key) == key
    ]
    if not holders and allowance.slot_frees_at:
        frees_at = to_datetime(allowance.slot_frees_at)
        return Diagnosis(Code.LIMITED, sentence, shared_limits.SLOT_IS_HELD, changes_at=frees_at)
    named = [links.job(group.first_id) for group in holders[: links.MOST]]
    if sum(group.jobs for group in holders) > len(named):
        named.append(links.search("Its task's running jobs", Listing.PROCESSING, task=spec.name))
    return Diagnosis(Code.LIMITED, sentence, "It moves up as those finish.", tuple(named))


def _in_line(snapshot: Snapshot, lane: Lane) -> Diagnosis:
    servers = working_servers(snapshot, lane)
    if lane.handling == Isolation.QUARANTINED:
        quarantined = {
            group.server_id: group.first_id
            for group in snapshot.processing_groups
            if group.handling == Isolation.QUARANTINED
        }
        if all(server.id in quarantined for server in servers):
            return Diagnosis(
                Code.WORKERS_BUSY,
                "It runs apart from other jobs that lost servers, and each server is running one.",
                "It starts when one of those ends.",
                tuple(links.job(quarantined[server.id]) for server in servers[: links.MOST]),
            )
        servers = [server for server in servers if server.id not in quarantined]
    return workers.diagnose(snapshot, lane, servers)
