"""Servers, and the commands that they obey."""

from stoker.admin.context import Context, checked_id, not_found
from stoker.admin.search.parser import fold, parse_id
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.servers import ServerInfo, StepFailure
from stoker.errors import ArgumentError
from stoker.storage.queue import audit
from stoker.storage.queue import servers as stored
from stoker.values.servers import STORE_RESULTS, Command, Liveness, ServerRecord
from stoker.values.task_spec import whole_number
from stoker.values.text import checked_name
from stoker.values.times import optional_datetime, to_datetime


def servers(context: Context, gone: int) -> list[ServerInfo]:
    with take_snapshot(context) as snapshot:
        ended = stored.recently_ended(snapshot.tx, gone) if whole_number(gone, "gone") else []
        # A server that ends between the two queries is in both results.
        records = {server.id: server for server in snapshot.active + ended}
        jobs = snapshot.processing_by_server
        return [_info(server, jobs[server.id], snapshot.now) for server in records.values()]


def send_command(context: Context, which: int | str, wanted: Command | None) -> bool:
    with context.database.write() as tx:
        server = _find(Snapshot(context, tx), which)
        changed = server.command != wanted and stored.send_command(tx, server.id, wanted)
        if changed:
            audit.record(tx, context.actor, wanted or "resume", f"server {server.name}")
    return changed


def _find(snapshot: Snapshot, which: int | str) -> ServerRecord:
    server_id = which
    if isinstance(which, str):
        name = checked_name(which, "A server's name")
        same = [server for server in snapshot.active if fold(server.name) == fold(name)]
        same = [server for server in same if snapshot.is_alive(server)] or same
        if len(same) > 1:
            ids = ", ".join(str(server.id) for server in same)
            raise ArgumentError(f"Several servers are named {name}. Give one of their ids: {ids}.")
        server_id = same[0].id if same else parse_id(name) or 0
    server = snapshot.server(checked_id(server_id, "server")) if server_id else None
    if server is None:
        raise not_found("server", which)
    return server


def _info(server: ServerRecord, jobs: int, now: float) -> ServerInfo:
    failing = server.failing if server.liveness(now) == Liveness.ALIVE else ()
    return ServerInfo(
        id=server.id,
        name=server.name,
        app=server.app,
        status=server.liveness(now),
        died=server.declared_dead,
        command=server.command,
        queues=server.queues,
        workers=server.workers,
        busy_workers=server.busy_workers,
        async_jobs=server.async_jobs,
        busy_async=server.busy_async,
        jobs=jobs,
        started_at=to_datetime(server.started_at),
        heartbeat_at=to_datetime(server.heartbeat_at),
        heartbeat_age=max(now - server.heartbeat_at, 0),
        ended_at=optional_datetime(server.ended_at),
        locked_out=server.is_locked_out(now),
        cannot_store=any(step.action == STORE_RESULTS for step in failing),
        failing=[StepFailure(step.action, to_datetime(step.since), step.error) for step in failing],
    )
