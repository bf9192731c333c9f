"""Servers, and the commands that they obey."""

from contextlib import suppress
from dataclasses import fields

from stoker.admin.context import Context, checked_id, not_found
from stoker.admin.diagnosis.jobs import is_presumed_dead, silent_or_gone
from stoker.admin.search.parser import fold, parse_id
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.servers import ServerDetail, ServerInfo, StepFailure, WorkerInfo, WorkerJob
from stoker.errors import ArgumentError, StorageError
from stoker.storage.queries import job_rows
from stoker.storage.queries.names import server_names
from stoker.storage.queue import audit, outcomes
from stoker.storage.queue import servers as stored
from stoker.values.servers import (
    MAX_WORKERS,
    STORE_RESULTS,
    Command,
    Liveness,
    PoolSummary,
    ServerRecord,
    WorkerStatus,
)
from stoker.values.task_spec import Mode, whole_number
from stoker.values.text import checked_name, plural
from stoker.values.times import humanise, optional_datetime, to_datetime


def servers(context: Context, gone: int) -> list[ServerInfo]:
    with take_snapshot(context) as snapshot:
        ended = stored.recently_ended(snapshot.tx, gone) if whole_number(gone, "gone") else []
        # A server that ends between the two queries is in both results.
        records = {server.id: server for server in snapshot.active + ended}
        found = [_info(snapshot, server) for server in records.values()]
    present = [server for server in found if server.status != Liveness.GONE]
    presumed = sorted((s for s in found if s.presumed_dead), key=lambda s: s.heartbeat_age)
    return present + (presumed + [server for server in found if server.ended_at])[:gone]


def detail(context: Context, which: int | str) -> ServerDetail:
    with take_snapshot(context) as snapshot:
        server = _find(snapshot, which)
        reports = stored.worker_reports(snapshot.tx, server.id)
        tasks = job_rows.task_names(snapshot.tx, [job for each in reports for job, _ in each.jobs])
        pool = [
            WorkerInfo(
                pid=each.pid,
                status=WorkerStatus(each.status),
                mode=Mode(each.mode),
                queue=each.queue,
                cpu=each.cpu,
                memory=each.memory,
                running=each.running,
                jobs=[WorkerJob(job, tasks.get(job), seconds) for job, seconds in each.jobs],
            )
            for each in reports
        ]
        info = _info(snapshot, server)
    return ServerDetail(**{each.name: getattr(info, each.name) for each in fields(info)}, pool=pool)


def send_command(context: Context, which: int | str, wanted: Command | None) -> bool:
    with context.database.write() as tx:
        snapshot = Snapshot(context, tx)
        server = _find(snapshot, which)
        if server.ended_at is not None:
            return False
        _check_alive(snapshot, server)
        changed = server.command != wanted and stored.send_command(tx, server.id, wanted)
        if changed:
            audit.record(tx, context.actor, wanted or "resume", f"server {server.name}")
    return changed


def resize(context: Context, which: int | str, workers: int) -> bool:
    if type(workers) is not int or not 1 <= workers <= MAX_WORKERS:
        hint = " To have it take no jobs, make it quiet." if workers == 0 else ""
        raise ArgumentError(
            f"workers must be a whole number from 1 to {MAX_WORKERS:,}, not {workers!r}.{hint}"
        )
    with context.database.write() as tx:
        snapshot = Snapshot(context, tx)
        server = _find(snapshot, which)
        _check_alive(snapshot, server)
        if server.command == Command.STOP:
            raise ArgumentError(f"Server {server.name} is stopping, so it cannot be resized.")
        if server.configured_workers is None:
            raise ArgumentError(
                f"Server {server.name} runs Stoker 0.1.0, which cannot be resized. "
                f"Restart it with --workers {workers}."
            )
        changed = server.workers != workers and stored.resize(tx, server.id, workers)
        if changed:
            target = f"server {server.name} from {server.workers} to {plural(workers, 'worker')}"
            audit.record(tx, context.actor, "resize", target)
    return changed


def declare_dead(context: Context, which: int | str) -> bool:
    with context.database.write() as tx:
        server = _find(Snapshot(context, tx), which)
        if server.ended_at is not None:
            return False
        # Until its timeout, it may be running jobs that hold concurrency slots.
        if not (server.is_past_timeout(tx.now) and stored.declare_dead(tx, server)):
            raise ArgumentError(
                f"Server {server.name} may be alive. It can be declared dead once it has been "
                f"silent for {humanise(server.server_timeout)}."
            )
        audit.record(tx, context.actor, "declare dead", f"server {server.name}")
    # Not every role may end another's sessions, and the rescue must not depend on that.
    with suppress(StorageError), context.database.read() as tx:
        stored.end_stalled_claims(tx, server)
    while context.database.write_with_retry(outcomes.rescue_orphans):
        pass
    return True


def _check_alive(snapshot: Snapshot, server: ServerRecord) -> None:
    if not snapshot.is_alive(server):
        raise ArgumentError(
            f"Server {server.name} {silent_or_gone(snapshot, server)}, so it cannot hear commands. "
            "Nothing was changed."
        )


def _find(snapshot: Snapshot, which: int | str) -> ServerRecord:
    server_id = which
    if isinstance(which, str):
        name = checked_name(which, "A server's name")
        same = [server for server in snapshot.active if fold(server.name) == fold(name)]
        same = [server for server in same if snapshot.is_alive(server)] or same
        if len(same) > 1:
            ids = ", ".join(str(server.id) for server in same)
            raise ArgumentError(f"Several servers are named {name}. Give one of their ids: {ids}.")
        server_id = same[0].id if same else parse_id(name) or _latest_named(snapshot, name)
    server = snapshot.server(checked_id(server_id, "server")) if server_id else None
    if server is None:
        raise not_found("server", which)
    return server


def _latest_named(snapshot: Snapshot, name: str) -> int:
    """The id of the last server that had this name, or 0."""
    names = server_names(snapshot.tx, fold(name))
    return max((each for each in names if fold(names[each]) == fold(name)), default=0)


def _info(snapshot: Snapshot, server: ServerRecord) -> ServerInfo:
    now, presumed_dead = snapshot.now, is_presumed_dead(snapshot, server)
    failing = server.failing if snapshot.is_alive(server) else ()
    pool = PoolSummary() if presumed_dead else server.pool_summary
    return ServerInfo(
        id=server.id,
        name=server.name,
        app=server.app,
        status=Liveness.GONE if presumed_dead else server.liveness(now),
        died=server.declared_dead or presumed_dead,
        command=server.command,
        queues=server.queues,
        workers=server.workers,
        busy_workers=0 if presumed_dead else server.busy_workers,
        async_jobs=server.async_jobs,
        busy_async=0 if presumed_dead else server.busy_async,
        jobs=snapshot.processing_by_server[server.id],
        started_at=to_datetime(server.started_at),
        heartbeat_at=to_datetime(server.heartbeat_at),
        heartbeat_age=max(now - server.heartbeat_at, 0),
        ended_at=optional_datetime(server.ended_at),
        locked_out=server.is_locked_out(now),
        cannot_store=any(step.action == STORE_RESULTS for step in failing),
        failing=[StepFailure(step.action, to_datetime(step.since), step.error) for step in failing],
        release=server.release,
        configured_workers=server.configured_workers,
        presumed_dead=presumed_dead,
        threads=server.pool_settings.threads,
        busy_threads=pool.busy_threads,
        queue_workers=dict(server.pool_settings.queue_workers),
        preload=server.pool_settings.preload,
        starting_workers=pool.starting,
        start_seconds=pool.start_seconds or None,
    )
