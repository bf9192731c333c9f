"""Servers' rows: registering, heartbeats, commands and deaths."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, bindparam, case, delete, insert, select, update

from stoker.settings import Settings
from stoker.storage.migrations import HEAD
from stoker.storage.schema.queue import declarations, meta, servers
from stoker.storage.transaction import Transaction, parameter
from stoker.values.servers import Command, FailingStep, Liveness, ServerRecord

_ACTIVE = servers.c.ended_at.is_(None)
_ALL_ACTIVE = select(servers).where(_ACTIVE).order_by(servers.c.id)
_OLDEST_ADMITTED = select(meta.c.oldest_admitted)
_BEAT = (
    update(servers)
    .where(servers.c.id == parameter(servers.c.id), _ACTIVE)
    .values(
        heartbeat_at=bindparam("beat_at"),
        steady_since=case(
            (
                servers.c.heartbeat_at + servers.c.aborted_after < bindparam("beat_at"),
                bindparam("beat_at"),
            ),
            else_=servers.c.steady_since,
        ),
        busy_workers=parameter(servers.c.busy_workers),
        busy_async=parameter(servers.c.busy_async),
    )
    .returning(servers)
)


def register(
    tx: Transaction, name: str, settings: Settings, tasks: Iterable[str], schedules: Iterable[str]
) -> ServerRecord:
    statement = insert(servers).values(
        name=name,
        app=settings.name,
        queues=json.dumps(settings.queues) if settings.queues else None,
        workers=settings.workers,
        async_jobs=settings.async_jobs,
        aborted_after=settings.aborted_after,
        server_timeout=settings.server_timeout,
        **dict.fromkeys(("started_at", "heartbeat_at", "steady_since"), tx.now),
    )
    server = _record(tx.execute(statement.returning(servers)).one())
    tx.insert_rows(
        declarations,
        [
            {"server_id": server.id, "kind": kind, "name": declared}
            for kind, names in (("task", tasks), ("schedule", schedules))
            for declared in names
        ],
    )
    return server


def beat(
    tx: Transaction, server_id: int, busy_workers: int, busy_async: int
) -> ServerRecord | None:
    """Store a heartbeat and return the server's row, or None if it has been declared dead."""
    row = tx.execute(
        _BEAT,
        given_id=server_id,
        beat_at=tx.now,
        given_busy_workers=busy_workers,
        given_busy_async=busy_async,
    ).first()
    return _record(row) if row else None


def is_release_admitted(tx: Transaction) -> bool:
    """Say whether this code may still use the schema. A migration can change that at any time."""
    return bool(tx.execute(_OLDEST_ADMITTED).scalar_one() <= HEAD)


def deregister(tx: Transaction, server_id: int) -> None:
    _end(tx, servers.c.id == server_id, declared_dead=False)


def expiry_times(tx: Transaction, judge_id: int) -> list[tuple[ServerRecord, float]]:
    """Each server with the seconds until the judge may declare it dead, if it stays silent."""
    listed = active(tx)
    judge = next((server for server in listed if server.id == judge_id), None)
    if judge is None or judge.liveness(tx.now) != Liveness.ALIVE:
        return []
    return [(other, judge.declares_dead_at(other) - tx.now) for other in listed]


def declare_dead(tx: Transaction, server: ServerRecord) -> bool:
    """Declare it dead and return True, unless it has sent a heartbeat since `server` was read."""
    still_silent = servers.c.heartbeat_at <= server.heartbeat_at
    return _end(tx, (servers.c.id == server.id) & still_silent, declared_dead=True)


def end_stalled_claims(tx: Transaction, dead: ServerRecord) -> None:
    """Unlock the jobs of a claim in which a server froze. On a Unix socket, no timeout does so."""
    tx.dialect.end_stalled_claims(tx.connection, dead.aborted_after)


def send_command(tx: Transaction, server_id: int, command: Command | None) -> bool:
    """None resumes a quiet server. A server that is stopping takes no further command."""
    obeys = servers.c.command.is_distinct_from(Command.STOP.value)
    statement = update(servers).where(servers.c.id == server_id, _ACTIVE, obeys)
    changed = tx.execute(statement.values(command=command and command.value)).rowcount > 0
    tx.wake_servers()
    return changed


def active(tx: Transaction) -> list[ServerRecord]:
    """The servers that have not ended, whether they are alive or silent."""
    return list(map(_record, tx.execute(_ALL_ACTIVE)))


def recently_ended(tx: Transaction, limit: int) -> list[ServerRecord]:
    latest = select(servers).where(~_ACTIVE).order_by(servers.c.ended_at.desc()).limit(limit)
    return list(map(_record, tx.execute(latest)))


def by_id(tx: Transaction, ids: Sequence[int | None]) -> dict[int | None, ServerRecord]:
    if not any(ids):
        return {}
    rows = tx.execute(select(servers).where(tx.among(servers.c.id, list(set(ids)))))
    return {row.id: _record(row) for row in rows}


def _end(tx: Transaction, which: ColumnElement[bool], *, declared_dead: bool) -> bool:
    free = select(servers.c.id).where(which, _ACTIVE).with_for_update(skip_locked=declared_dead)
    server_id = tx.execute(free).scalar()
    if server_id is None:
        return False
    changes = {
        "ended_at": tx.now,
        "declared_dead": declared_dead,
        "busy_workers": 0,
        "busy_async": 0,
    }
    tx.execute(update(servers).where(servers.c.id == server_id).values(changes))
    tx.execute(delete(declarations).where(declarations.c.server_id == server_id))
    return True


def _record(row: Any) -> ServerRecord:
    return ServerRecord(
        **row._asdict()
        | {
            "queues": row.queues and tuple(json.loads(row.queues)),
            "command": row.command and Command(row.command),
            "failing": tuple(FailingStep(**each) for each in json.loads(row.failing or "[]")),
        }
    )
