"""Servers' rows: registering, heartbeats, commands and deaths."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Executable, case, delete, insert, null, select, update

from stoker.settings import Settings
from stoker.storage.dialects.base import Dialect, Reply, per_dialect
from stoker.storage.migrations import HEAD
from stoker.storage.schema.queue import declarations, meta, servers
from stoker.storage.transaction import Transaction, parameter
from stoker.values.servers import (
    CLOCK_SLACK,
    Command,
    FailingStep,
    PoolSettings,
    PoolSummary,
    ServerRecord,
    WorkerReport,
)

Fields = TypeVar("Fields", PoolSettings, PoolSummary, WorkerReport)

_ACTIVE = servers.c.ended_at.is_(None)
#: This leaves out the report on its workers, which is large.
_RECORD = [column for column in servers.c if column.name in ServerRecord.__annotations__]
_ALL_ACTIVE = select(*_RECORD).where(_ACTIVE).order_by(servers.c.id)
_OLDEST_ADMITTED = select(meta.c.oldest_admitted)


class BeatReply:
    """The answer to a heartbeat. Reading it after the commit saves a round trip."""

    def __init__(self, row: Reply, oldest_admitted: Reply) -> None:
        self._row = row
        self._oldest_admitted = oldest_admitted

    def server(self) -> ServerRecord | None:
        """The server's row, or None if it has been declared dead."""
        names = [column.name for column in _RECORD]
        rows = (dict(zip(names, row, strict=True)) for row in self._row.rows())
        return next(map(_decode, rows), None)

    def is_release_admitted(self) -> bool:
        """Whether this code may still use the schema. A migration can change that at any time."""
        return bool(self._oldest_admitted.rows()[0][0] <= HEAD)


def register(
    tx: Transaction,
    name: str,
    settings: Settings,
    tasks: Iterable[str],
    schedules: Iterable[str],
    pool: PoolSettings | None = None,
) -> ServerRecord:
    statement = insert(servers).values(
        name=name,
        app=settings.name,
        queues=json.dumps(settings.queues) if settings.queues else None,
        workers=settings.workers,
        configured_workers=settings.workers,
        async_jobs=settings.async_jobs,
        aborted_after=settings.aborted_after,
        server_timeout=settings.server_timeout,
        revision=HEAD,
        release=settings.release,
        pool_settings=json.dumps(pool or ()),
        **dict.fromkeys(("started_at", "heartbeat_at", "steady_since"), tx.now),
    )
    server = _record(tx, tx.execute(statement.returning(*_RECORD)).one())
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
    tx: Transaction,
    server_id: int,
    busy_workers: int,
    busy_async: int,
    failing: Sequence[FailingStep] = (),
    workers: Sequence[WorkerReport] = (),
    summary: PoolSummary | None = None,
) -> BeatReply:
    """Store a heartbeat."""
    clock = tx.dialect.clock()
    tx.request(_move_back_future_heartbeats(tx.dialect), **clock)
    row = tx.request(
        _beat(tx.dialect),
        given_id=server_id,
        given_busy_workers=busy_workers,
        given_busy_async=busy_async,
        given_failing=json.dumps(list(map(asdict, failing))),
        given_worker_report=json.dumps(workers, separators=(",", ":")),
        given_pool_summary=json.dumps(summary or ()),
        **clock,
    )
    return BeatReply(row, tx.request(_OLDEST_ADMITTED))


def mark_waiting(tx: Transaction, server_id: int) -> bool:
    """Show that a server is alive without a write. Say whether every other server will heed it."""
    assert tx.dialect.waiting_files
    tx.dialect.waiting_files.touch(server_id, tx.now)
    revisions = {server.id: server.revision for server in active(tx)}
    return server_id in revisions and None not in revisions.values()


def deregister(tx: Transaction, server_id: int) -> None:
    _end(tx, servers.c.id == server_id, declared_dead=False)


def expiry_times(tx: Transaction, judge_id: int) -> list[tuple[ServerRecord, float]]:
    """Each server with the seconds until the judge may declare it dead, if it stays silent."""
    listed = active(tx)
    judge = next((server for server in listed if server.id == judge_id), None)
    # Only its own heartbeats show the judge that the others could have written too.
    if judge is None or abs(tx.now - judge.heartbeat_at) > judge.aborted_after:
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


def resize(tx: Transaction, server_id: int, workers: int) -> bool:
    """The server reads its pool's size from its row at each heartbeat."""
    statement = update(servers).where(servers.c.id == server_id, _ACTIVE)
    return tx.execute(statement.values(workers=workers)).rowcount > 0


def worker_reports(tx: Transaction, server_id: int) -> list[WorkerReport]:
    stored = tx.execute(select(servers.c.worker_report).where(servers.c.id == server_id)).scalar()
    return [_known_fields(WorkerReport, each) for each in json.loads(stored or "[]")]


def active(tx: Transaction) -> list[ServerRecord]:
    """The servers that have not ended, whether they are alive or silent."""
    return [_record(tx, row) for row in tx.execute(_ALL_ACTIVE)]


def recently_ended(tx: Transaction, limit: int) -> list[ServerRecord]:
    latest = select(*_RECORD).where(~_ACTIVE).order_by(servers.c.ended_at.desc()).limit(limit)
    return [_record(tx, row) for row in tx.execute(latest)]


def by_id(tx: Transaction, ids: Sequence[int | None]) -> dict[int | None, ServerRecord]:
    if not any(ids):
        return {}
    rows = tx.execute(select(*_RECORD).where(tx.among(servers.c.id, list(set(ids)))))
    return {row.id: _record(tx, row) for row in rows}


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
        "pool_summary": None,
        # What a server was running when it died may show why it did.
        "worker_report": servers.c.worker_report if declared_dead else None,
    }
    tx.execute(update(servers).where(servers.c.id == server_id).values(changes))
    tx.execute(delete(declarations).where(declarations.c.server_id == server_id))
    if tx.dialect.waiting_files:
        tx.dialect.waiting_files.remove(server_id)
    return True


@per_dialect
def _beat(dialect: Dialect) -> Executable:
    now, row = dialect.now, servers.c
    had_gap = row.heartbeat_at + row.aborted_after < now
    clock_went_back = (row.heartbeat_at > now) | (row.steady_since > now)
    return (
        update(servers)
        .where(row.id == parameter(row.id), _ACTIVE)
        .values(
            heartbeat_at=now,
            steady_since=case((had_gap | clock_went_back, now), else_=row.steady_since),
            busy_workers=parameter(row.busy_workers),
            busy_async=parameter(row.busy_async),
            worker_report=parameter(row.worker_report),
            pool_summary=parameter(row.pool_summary),
            # During an outage every step fails, and none has had the time to recover yet.
            failing=case((had_gap, null()), else_=parameter(row.failing)),
        )
        .returning(*_RECORD)
    )


@per_dialect
def _move_back_future_heartbeats(dialect: Dialect) -> Executable:
    """After the clock is set back, a server that has died would seem alive until it caught up."""
    ahead = select(servers.c.id).where(
        _ACTIVE, servers.c.heartbeat_at > dialect.now + servers.c.aborted_after
    )
    free = ahead.correlate(None).with_for_update(skip_locked=True)
    return (
        update(servers)
        .where(dialect.among_selected(servers.c.id, free))
        .values(heartbeat_at=dialect.now, steady_since=dialect.now)
    )


def _record(tx: Transaction, row: Any) -> ServerRecord:
    columns = row._asdict()
    if tx.dialect.waiting_files and row.ended_at is None:
        touched_at = tx.dialect.waiting_files.touched_at(row.id)
        if touched_at and row.heartbeat_at < touched_at < tx.now + CLOCK_SLACK:
            columns["waiting_at"] = touched_at
    return _decode(columns)


def _decode(columns: dict[str, Any]) -> ServerRecord:
    queues, command, failing = (columns[name] for name in ("queues", "command", "failing"))
    decoded: dict[str, Any] = {
        "queues": queues and tuple(json.loads(queues)),
        "command": command and Command(command),
        "declared_dead": bool(columns["declared_dead"]),
        "failing": tuple(FailingStep(**each) for each in json.loads(failing or "[]")),
        "pool_settings": _known_fields(PoolSettings, json.loads(columns["pool_settings"] or "[]")),
        "pool_summary": _known_fields(PoolSummary, json.loads(columns["pool_summary"] or "[]")),
    }
    return ServerRecord(**columns | decoded)


def _known_fields(kind: type[Fields], stored: list[Any]) -> Fields:
    """A later release may add fields at the end."""
    return kind(*stored[: len(kind._fields)])
