"""Reading jobs by id, with their history and their relatives."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Executable,
    Integer,
    Select,
    Text,
    bindparam,
    case,
    exists,
    func,
    literal_column,
    select,
)

from stoker.error_info import ErrorInfo
from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.schema.queue import batches, dependencies, events, jobs, logs
from stoker.storage.schema.schedules import schedules
from stoker.storage.transaction import Transaction, is_given, sql
from stoker.values.states import FINISHED, State
from stoker.values.steps import Kind


class JobRow(NamedTuple):
    id: int
    state: str
    task: str
    queue: str
    rank: int
    run: int
    failures: int
    losses: int
    rescues: int
    handling: int
    server_id: int | None
    stop_request: str | None
    limit_key: str | None
    fair_key: str | None
    batch_id: int | None
    schedule_id: int | None
    created_at: float
    due_at: float
    listed_at: float
    expires_at: float | None
    started_at: float | None
    finished_at: float | None
    progress_done: float | None
    progress_total: float | None
    options: str | None
    waits_for: str | None
    step: str | None
    error_type: str | None
    error_message: str | None
    #: Abridged, in a row that is read for a list.
    args: str
    # These are None in a row that is read for a list.
    error_traceback: str | None = None
    result: str | None = None
    checkpoint: str | None = None
    unique_key: str | None = None

    @property
    def wait(self) -> Kind | None:
        return wait_kind(self.state, self.waits_for)


class Status(NamedTuple):
    """What a `Job` polls while it waits for a result."""

    state: str
    task: str
    result: str | None
    error_type: str | None
    error_message: str
    error_traceback: str

    @property
    def error(self) -> ErrorInfo | None:
        if not self.error_type:
            return None
        return ErrorInfo(self.error_type, self.error_message, self.error_traceback)


class Event(NamedTuple):
    id: int
    at: float
    kind: str
    from_state: str | None
    state: str | None
    run: int
    server_id: int | None
    due_at: float
    started_at: float | None
    finished_at: float | None
    actor: str | None
    message: str
    error_type: str | None
    error_message: str | None
    error_traceback: str | None
    silent_since: float | None
    step: str | None


class Relation(NamedTuple):
    """A job's parent or child, with the condition of the link between them."""

    is_batch: bool
    id: int
    #: Both None if retention has removed it.
    name: str | None
    state: str | None
    condition: str


_LISTED = JobRow._fields[: JobRow._fields.index("args")]
_FINISHED = [literal_column(f"'{state}'", Text) for state in sorted(FINISHED)]
_ENDS_A_RUN = events.c.from_state.in_(["processing", "succeeded"])
_PREVIEW = func.coalesce(jobs.c.preview, jobs.c.args)
_COLUMNS: dict[str, tuple[ColumnElement[Any], ...]] = {
    "listed": (*jobs.c[_LISTED], _PREVIEW),
    "traced": (*jobs.c[_LISTED], _PREVIEW, jobs.c.error_traceback),
    "whole": tuple(jobs.c[JobRow._fields]),
    "status": (
        jobs.c.id,
        jobs.c.state,
        *(case((jobs.c.state.in_(_FINISHED), each)) for each in jobs.c[Status._fields[1:]]),
    ),
    "task": tuple(jobs.c["id", "task"]),
    "progress": tuple(jobs.c["id", "progress_done", "progress_total"]),
    "seen": tuple(jobs.c["id", "state", "run"]),
}


def wait_kind(state: str | None, waits_for: str | None) -> Kind | None:
    """What a job waits for between two runs. A deleted one keeps its `waits_for` for a Restore."""
    return Kind.of(waits_for) if waits_for and state in (State.SCHEDULED, State.AWAITING) else None


def listed(tx: Transaction, ids: Sequence[int], *, tracebacks: bool = False) -> list[JobRow]:
    """These jobs with abridged arguments, in the order given. Removed jobs are left out."""
    return [JobRow(*row) for row in _by_id(tx, "traced" if tracebacks else "listed", ids)]


def whole(tx: Transaction, ids: Sequence[int]) -> list[JobRow]:
    return [JobRow(*row) for row in _by_id(tx, "whole", ids)]


def statuses(tx: Transaction, ids: Sequence[int]) -> dict[int, Status]:
    """Until a job has finished, only its state is filled in."""
    return {row[0]: Status._make(row[1:]) for row in _by_id(tx, "status", ids)}


def states_and_runs(tx: Transaction, ids: Sequence[int]) -> dict[int, tuple[str, int]]:
    return {job_id: (state, run) for job_id, state, run in _by_id(tx, "seen", ids)}


def progress(tx: Transaction, job_id: int) -> list[tuple[float | None, float | None]]:
    """Its `done` and `total`, if the job exists."""
    return [(done, total) for _, done, total in _by_id(tx, "progress", [job_id])]


def task_names(tx: Transaction, ids: Sequence[int]) -> dict[int, str]:
    return dict(map(tuple, _by_id(tx, "task", ids)))


def run_ends(tx: Transaction, ids: Sequence[int]) -> dict[int, float]:
    """When each job's latest run ended or its server went silent, if its history says."""
    end = func.coalesce(events.c.silent_since, events.c.finished_at, events.c.at)
    of_run = (events.c.job_id == jobs.c.id, events.c.run == jobs.c.run, _ENDS_A_RUN)
    query = select(jobs.c.id, func.min(end)).where(tx.among(jobs.c.id, ids), *of_run)
    return dict(map(tuple, tx.execute(query.group_by(jobs.c.id))))


def last_recorded_run(tx: Transaction, job_id: int) -> int | None:
    started = (events.c.job_id == job_id, events.c.started_at.is_not(None))
    return tx.execute(select(func.max(events.c.run)).where(*started)).scalar()


def history(tx: Transaction, job_id: int, count: int, *, latest: bool) -> list[Event]:
    """The job's first or latest events, oldest first."""
    rows = tx.execute(_events(tx.dialect, latest), job_id=job_id, count=count)
    return sorted(map(Event._make, rows))


def events_between(tx: Transaction, job_id: int, after: int, before: int) -> tuple[int, int]:
    """How many events lie between the two with these ids, and how many of them end a run."""
    runs = func.count().filter(_ENDS_A_RUN)
    between = (events.c.job_id == job_id, events.c.id > after, events.c.id < before)
    count, run_count = tx.execute(select(func.count(), runs).where(*between)).one()
    return count, run_count


def failure_times(tx: Transaction, ids: Sequence[int]) -> dict[int, tuple[float, float]]:
    """When each job first failed with its present error, and when it last did."""
    same_error = (events.c.job_id == jobs.c.id, events.c.error_type == jobs.c.error_type)
    query = select(jobs.c.id, func.min(events.c.at), func.max(events.c.at))
    rows = tx.execute(query.where(tx.among(jobs.c.id, ids), *same_error).group_by(jobs.c.id))
    return {job_id: (first, last) for job_id, first, last in rows}


def log_lengths(tx: Transaction, job_id: int, runs: Sequence[int]) -> dict[int, int]:
    own = (logs.c.job_id == job_id, tx.among(logs.c.run, runs))
    rows = tx.execute(select(logs.c.run, func.count()).where(*own).group_by(logs.c.run))
    return {row[0]: row[1] for row in rows}


def parents(tx: Transaction, job_id: int, count: int) -> list[Relation]:
    rows = tx.execute(_PARENTS, job_id=job_id, count=count).all()
    return [Relation._make(row[2:]) for row in sorted(rows)]


def children(tx: Transaction, job_id: int, count: int) -> list[Relation]:
    rows = tx.execute(_CHILDREN, job_id=job_id, count=count)
    return sorted(Relation(False, *row) for row in rows)


def blockers(tx: Transaction, child_ids: Sequence[int]) -> dict[int, list[Relation]]:
    """For each child, a few parents that explain its wait: failed ones and an unfinished one."""
    found: dict[int, list[Relation]] = {child_id: [] for child_id in child_ids}
    if child_ids:
        given = tx.dialect.bind_rows({"id": child_ids})
        for row in tx.execute(_blockers(tx.dialect), **given):
            found[row[1]].append(Relation._make(row[2:]))
    return found


def batch_name(tx: Transaction, batch_id: int) -> str | None:
    return tx.execute(select(batches.c.name).where(batches.c.id == batch_id)).scalar()


def schedule_name(tx: Transaction, schedule_id: int) -> str | None:
    return tx.execute(select(schedules.c.name).where(schedules.c.id == schedule_id)).scalar()


def _by_id(tx: Transaction, columns: str, ids: Sequence[int]) -> list[Any]:
    if not ids:
        return []
    rows = tx.execute(_rows(tx.dialect, columns), **tx.dialect.bind_rows({"id": ids})).all()
    found = {row[0]: row for row in rows}
    return [found[job_id] for job_id in ids if job_id in found]


@per_dialect
def _rows(dialect: Dialect, columns: str) -> Select[Any]:
    return select(*_COLUMNS[columns]).where(is_given(dialect))


@per_dialect
def _events(dialect: Dialect, latest: bool) -> Select[Any]:
    order = [column.desc() if latest else column for column in events.c["job_id", "id"]]
    own = dialect.leading(events.c.job_id, _JOB_ID)
    return select(*events.c[Event._fields]).where(own).order_by(*order).limit(_COUNT)


@per_dialect
def _blockers(dialect: Dialect) -> Executable:
    table, given = dialect.rows({"id": jobs.c.id.type})
    link = dependencies.alias("link")
    parent = jobs.alias("parent")

    def one(outcome: str, *more: ColumnElement[bool]) -> Select[Any]:
        own = (link.c.child_id == given["id"], link.c.outcome == sql(f"'{outcome}'"), *more)
        first = select(link.c.id).where(*own).limit(1).correlate(table).scalar_subquery()
        return select(first).select_from(table)

    # A stranded parent counts as failed, but one that really failed is the better explanation.
    is_stranded = exists().where(parent.c.id == link.c.parent_id, parent.c.stranded)
    chosen = one("failed").union_all(one("failed", ~is_stranded), one("unfinished"))
    return _PARENT.where(dependencies.c.id.in_(chosen)).order_by(dependencies.c.outcome.desc())


_JOB_ID, _COUNT = bindparam("job_id", type_=jobs.c.id.type), bindparam("count", type_=Integer)
_PARENT = select(
    dependencies.c.id,
    dependencies.c.child_id,
    dependencies.c.parent_id.is_(None),
    func.coalesce(dependencies.c.parent_id, dependencies.c.parent_batch_id),
    func.coalesce(jobs.c.task, batches.c.name),
    func.coalesce(jobs.c.state, batches.c.outcome),
    dependencies.c.condition,
).select_from(
    dependencies.outerjoin(jobs, jobs.c.id == dependencies.c.parent_id).outerjoin(
        batches, batches.c.id == dependencies.c.parent_batch_id
    )
)
_PARENTS = _PARENT.where(dependencies.c.child_id == _JOB_ID).limit(_COUNT)
_CHILDREN = (
    select(jobs.c.id, jobs.c.task, jobs.c.state, dependencies.c.condition)
    .where(dependencies.c.parent_id == _JOB_ID, jobs.c.id == dependencies.c.child_id)
    .limit(_COUNT)
)
