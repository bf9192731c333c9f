"""Reading what jobs remember, for operators. Rows and values are bounded."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Integer,
    Select,
    bindparam,
    case,
    exists,
    func,
    select,
    tuple_,
)

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue.steps import has_status, of_kind
from stoker.storage.schema.parts import Id
from stoker.storage.schema.queue import batches, events, jobs, steps
from stoker.storage.transaction import Transaction, sql
from stoker.values.states import FINISHED, State
from stoker.values.steps import MAX_STEPS, Kind, Status

#: A position after that of any record. Early signals are listed there.
LAST = MAX_STEPS + 1
#: The values of one list share this many bytes equally.
_VALUE_BYTES = 500_000


class StepRow(NamedTuple):
    key: str
    name: str
    status: str
    position: int | None
    started_at: float
    finished_at: float | None
    until: float | None
    batch_id: int | None
    actor: str | None
    value_bytes: int | None = None
    #: None also if it is too large.
    value: str | None = None

    @property
    def kind(self) -> Kind:
        return Kind.of(self.key)


class Ending(NamedTuple):
    """A run that ended in a step."""

    step: str
    run: int
    at: float
    error_type: str | None
    error_message: str | None
    #: Whether an operator has discarded steps since.
    is_discarded: bool


class Child(NamedTuple):
    id: int
    state: str
    has_children: bool


_PLACE = func.coalesce(steps.c.position, LAST), steps.c.key
_COLUMNS = steps.c[StepRow._fields[:-2]]
_IS_OPEN_FAN_OUT = of_kind(Kind.FAN_OUT) & ~has_status(Status.DONE)
_JOB_ID = bindparam("job_id", type_=Id)
_ANY = select(exists().where(steps.c.job_id == _JOB_ID))


def has_any(tx: Transaction, job_id: int) -> bool:
    return bool(tx.fetch(_ANY, job_id=job_id)[0][0])


def last_end(tx: Transaction, job_id: int, run: int) -> float:
    """When this run last stored a step, or 0."""
    query = select(func.max(steps.c.finished_at)).where(steps.c.job_id == job_id)
    return tx.execute(query.where(steps.c.run == run, of_kind(Kind.STEP))).scalar() or 0


def keys_after(tx: Transaction, job_id: int, place: tuple[Any, ...], count: int) -> list[str]:
    later = _keys(job_id).where(tuple_(*_PLACE) > place).order_by(*_PLACE)
    return list(tx.execute(later.limit(count)).scalars())


def latest_keys(tx: Transaction, job_id: int, count: int, *, early: bool) -> list[str]:
    is_early = of_kind(Kind.SIGNAL) & steps.c.position.is_(None)
    query = _keys(job_id).where(is_early if early else steps.c.position.is_not(None))
    order = steps.c.started_at if early else steps.c.position
    return list(tx.execute(query.order_by(order.desc()).limit(count)).scalars())


def keys_named(tx: Transaction, job_id: int, names: Sequence[str]) -> list[str]:
    keys = [kind.key(name) for name in names for kind in Kind]
    return [key for (key,) in _by_key(tx, select(steps.c.key), job_id, set(keys))]


def keys_in_any_case(tx: Transaction, job_id: int, name: str) -> list[str]:
    same = func.lower(steps.c.name) == func.lower(name)
    return list(tx.execute(_keys(job_id).where(same).limit(2)).scalars())


def read(
    tx: Transaction, job_id: int, keys: Sequence[str], *, whole: bool = False
) -> list[StepRow]:
    """These records in order. A fan-out's value is a private copy, and is never read."""
    if not keys:
        return []
    size = case((steps.c.batch_id.is_(None), tx.dialect.byte_length(steps.c.value)))
    fits = size.is_not(None) if whole else size <= _VALUE_BYTES // len(keys)
    query = select(*_COLUMNS, size, case((fits, steps.c.value))).order_by(*_PLACE)
    return list(map(StepRow._make, _by_key(tx, query, job_id, keys)))


def count_by_kind(tx: Transaction, job_id: int, first: int = 0) -> tuple[int, int]:
    """How many records there are from this position on, and how many are signals that came."""
    signals = func.count().filter(of_kind(Kind.SIGNAL), has_status(Status.DONE))
    chosen = [steps.c.position >= first] if first else []
    query = select(func.count(), signals).where(steps.c.job_id == job_id, *chosen)
    total, received = tx.execute(query).one()
    return total, received


def endings(
    tx: Transaction, job_id: int, count: int, names: Sequence[str] | None = None
) -> list[Ending]:
    """The latest runs that ended in one of these steps, or in any. They are oldest first."""
    query, given = _endings(tx.dialect), {"job_id": job_id, "count": count}
    if names is None:
        return list(map(Ending._make, tx.fetch(query, **given)))[::-1]
    rows = tx.execute(query.where(tx.among(events.c.step, names)), **given)
    return list(map(Ending._make, rows))[::-1]


def waits(tx: Transaction, job_ids: Sequence[int]) -> dict[int, StepRow]:
    """The record of the wait that each of these jobs is in."""
    if not job_ids:
        return {}
    its_wait = steps.c.job_id == jobs.c.id, steps.c.key == jobs.c.waits_for
    # A fan-out's batch has its name with the job's secrets hidden.
    shown = select(batches.c.name).where(batches.c.id == steps.c.batch_id).scalar_subquery()
    query = select(jobs.c.id, func.coalesce(shown, steps.c.name), *_COLUMNS)
    rows = tx.execute(query.where(tx.among(jobs.c.id, job_ids), *its_wait))
    return {job_id: StepRow(*rest)._replace(name=name) for job_id, name, *rest in rows}


def open_fan_outs(tx: Transaction, job_ids: Sequence[int], first: int = 0) -> dict[int, int]:
    """By batch, the job of each fan-out from this position on whose results it has yet to take."""
    chosen = tx.among(steps.c.job_id, job_ids), _IS_OPEN_FAN_OUT, steps.c.position >= first
    return dict(map(tuple, tx.execute(select(steps.c.batch_id, steps.c.job_id).where(*chosen))))


def children(tx: Transaction, batch_ids: Sequence[int]) -> list[Child]:
    """The jobs of these batches that have not succeeded, in the order of their ids."""
    fans_out = exists().where(steps.c.job_id == jobs.c.id, _IS_OPEN_FAN_OUT)
    in_batches = jobs.c.batch_id.is_not(None), tx.among(jobs.c.batch_id, batch_ids)
    query = select(jobs.c.id, jobs.c.state, fans_out).where(*in_batches, _is_not(State.SUCCEEDED))
    return sorted(map(Child._make, tx.execute(query)))


def waiting_parents(tx: Transaction, batch_ids: Sequence[int]) -> list[int]:
    """The unfinished jobs that need the results of these batches."""
    query = select(jobs.c.id).where(
        tx.among(batches.c.id, batch_ids),
        jobs.c.id == batches.c.job_id,
        *map(_is_not, FINISHED),
        exists().where(
            steps.c.job_id == jobs.c.id, _IS_OPEN_FAN_OUT, steps.c.batch_id == batches.c.id
        ),
    )
    return list(tx.execute(query).scalars())


@per_dialect
def _endings(dialect: Dialect) -> Select[Any]:
    restart = select(func.coalesce(jobs.c.restarted_after, 0)).where(jobs.c.id == _JOB_ID)
    query = select(*events.c[Ending._fields[:-1]], events.c.run <= restart.scalar_subquery())
    query = query.where(dialect.leading(events.c.job_id, _JOB_ID), events.c.step.is_not(None))
    latest = query.order_by(events.c.job_id.desc(), events.c.id.desc())
    return latest.limit(bindparam("count", type_=Integer))


def _by_key(tx: Transaction, query: Select[Any], job_id: int, keys: Collection[str]) -> list[Any]:
    """With a list of keys alone, PostgreSQL may compare each of the job's records with each key."""
    names = ("job_id", "key")
    given = tx.dialect.rows({name: steps.c[name].type for name in names})[1]
    query = query.where(*(steps.c[name] == given[name] for name in names))
    return list(tx.execute(query, **tx.bind(names, [(job_id, key) for key in keys])))


def _keys(job_id: int) -> Select[Any]:
    return select(steps.c.key).where(steps.c.job_id == job_id)


def _is_not(state: State) -> ColumnElement[bool]:
    """The `||` keeps the planner off the state's index."""
    return sql(f"{jobs.name}.state || '' <> '{state}'")
