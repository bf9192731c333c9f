"""What a job reports while it runs: progress, checkpoints, its step, log lines and its stack."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Executable, Update, delete, exists, select, tuple_, update

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.schema.queue import jobs, logs, stacks
from stoker.storage.transaction import Transaction, has_state_unindexed, sql
from stoker.values.runs import MAX_LOG_LINES, LogLine, RunReport
from stoker.values.states import State

_PROGRESS = ("id", "run", "progress_done", "progress_total")
_CHECKPOINT = ("id", "run", "checkpoint")
_STEP = ("id", "run", "step")
_BLOCKED_ON = ("id", "run", "blocked_on")
_STACK = ("job_id", "run", "stack")
_LOG_LINE = ("job_id", "run", *LogLine._fields)
_LINE_RANGE = ("job_id", "run", "above", "up_to")
_LATER_RUNS = 10


class StackRequest(NamedTuple):
    run: int
    requested_at: float
    #: Both None until the job's server answers.
    taken_at: float | None
    stack: str | None


def store(tx: Transaction, reports: Collection[RunReport]) -> None:
    """Queue at most one statement for each kind of report."""
    if progress := [(r.job_id, r.number, *r.progress) for r in reports if r.progress]:
        _request(tx, _set(tx.dialect, _PROGRESS), _PROGRESS, progress)
    if moved := [(r.job_id, r.number, r.step or None) for r in reports if r.step is not None]:
        _request(tx, _set(tx.dialect, _STEP), _STEP, moved)
    waiting = (r for r in reports if r.blocked_on is not None)
    if blocked := [(r.job_id, r.number, r.blocked_on or None) for r in waiting]:
        _request(tx, _set(tx.dialect, _BLOCKED_ON), _BLOCKED_ON, blocked)
    if saved := [(r.job_id, r.number, r.checkpoint) for r in reports if r.checkpoint is not None]:
        _request(tx, _set_checkpoint(tx.dialect), _CHECKPOINT, saved)
    if taken := [(r.job_id, r.number, r.stack) for r in reports if r.stack is not None]:
        _request(tx, _set_stack(tx.dialect), _STACK, taken, **tx.dialect.clock())
    store_logs(tx, reports, late=True)


def store_logs(tx: Transaction, reports: Collection[RunReport], *, late: bool) -> None:
    """With `late`, skip the lines that are stored already, or whose job has been removed."""
    # Release 0.1.0 would show a line that lists secrets, but it never reads a negative run.
    lines = [
        (r.job_id, -r.number if line.lists_secrets else r.number, *line)
        for r in reports
        for line in r.logs
    ]
    if lines:
        _request(tx, _add_lines(tx.dialect, late), _LOG_LINE, lines)
    # The lower end keeps the search away from deleted lines, which a snapshot may keep around.
    outdated = [
        (r.job_id, run, r.last_stored_line - MAX_LOG_LINES, up_to)
        for r in reports
        if r.logs and (up_to := r.logs[-1].number - MAX_LOG_LINES) > 0
        for run in (r.number, -r.number)
    ]
    if outdated:
        _request(tx, _delete_lines(tx.dialect), _LINE_RANGE, outdated)


def request_stack(tx: Transaction, job_id: int, run: int) -> None:
    row = {"job_id": job_id, "run": run, "requested_at": tx.now, "taken_at": None, "stack": None}
    tx.upsert(stacks, [row])


def stack(tx: Transaction, job_id: int) -> StackRequest | None:
    query = select(*stacks.c[StackRequest._fields]).where(stacks.c.job_id == job_id)
    row = tx.execute(query).first()
    return StackRequest._make(row) if row else None


def log(tx: Transaction, job_id: int, run: int) -> list[LogLine]:
    """The run's stored lines. They are numbered from 1, so each gap shows dropped ones."""
    own = logs.c.job_id == job_id, logs.c.run.in_([run, -run])
    query = select(*logs.c[LogLine._fields]).where(*own)
    return list(map(LogLine._make, tx.execute(query.order_by(logs.c.number))))


def later_secrets(tx: Transaction, job_id: int, run: int) -> list[str]:
    """The messages of the lines in which the next few runs list secrets."""
    later = logs.c.job_id == job_id, logs.c.run.between(-run - _LATER_RUNS, -run - 1)
    return list(tx.execute(select(logs.c.message).where(*later)).scalars())


def _request(
    tx: Transaction,
    statement: Executable,
    names: Sequence[str],
    rows: Sequence[tuple[Any, ...]],
    **more: float,
) -> None:
    tx.request(statement, **tx.bind(names, rows), **more)


def update_running(
    dialect: Dialect, names: Sequence[str]
) -> tuple[Update, Mapping[str, ColumnElement[Any]]]:
    """An update of the jobs whose given `id` and `run` are still running, and the given columns."""
    given = dialect.rows({name: jobs.c[name].type for name in names})[1]
    return update(jobs).where(
        # With a plain =, a plan that was made for an empty table could read all of it.
        dialect.leading(jobs.c.id, given["id"]),
        jobs.c.run == given["run"],
        has_state_unindexed(State.PROCESSING),
    ), given


@per_dialect
def _set(dialect: Dialect, names: tuple[str, ...]) -> Executable:
    running, given = update_running(dialect, names)
    return running.values({name: given[name] for name in names[2:]})


@per_dialect
def _set_checkpoint(dialect: Dialect) -> Executable:
    running, given = update_running(dialect, _CHECKPOINT)
    # A new checkpoint resets `losses`: a job that makes progress deserves more rescues.
    is_new = jobs.c.checkpoint.is_distinct_from(given["checkpoint"])
    return running.where(is_new).values(checkpoint=given["checkpoint"], losses=sql("0"))


@per_dialect
def _set_stack(dialect: Dialect) -> Executable:
    given = dialect.rows({name: stacks.c[name].type for name in _STACK})[1]
    asked = dialect.leading(stacks.c.job_id, given["job_id"]), stacks.c.run == given["run"]
    return update(stacks).where(*asked).values(taken_at=dialect.now, stack=given["stack"])


@per_dialect
def _add_lines(dialect: Dialect, late: bool) -> Executable:
    table, given = dialect.rows({name: logs.c[name].type for name in _LOG_LINE})
    lines = select(*given.values())
    if late:
        job = exists().where(dialect.leading(jobs.c.id, given["job_id"])).correlate(table)
        lines = lines.where(job)
    adding = dialect.upsert(logs).from_select(_LOG_LINE, lines)
    statement: Executable = adding.on_conflict_do_nothing() if late else adding
    return statement


@per_dialect
def _delete_lines(dialect: Dialect) -> Executable:
    given = dialect.rows(dict.fromkeys(_LINE_RANGE, logs.c.number.type))[1]
    old = logs.alias("outdated").c
    keys = select(old.job_id, old.run, old.number).where(
        old.job_id == given["job_id"],
        old.run == given["run"],
        old.number > given["above"],
        old.number <= given["up_to"],
    )
    return delete(logs).where(tuple_(logs.c.job_id, logs.c.run, logs.c.number).in_(keys))
