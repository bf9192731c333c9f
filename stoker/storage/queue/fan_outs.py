"""A fan-out is a batch that a running job makes, and whose results that job then reads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Executable, bindparam, func, select, update

from stoker.serialization.job_spec import EncodedArguments, JobSpec
from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue import actions, batches, transitions
from stoker.storage.queue.enqueue import NewJobs
from stoker.storage.schema.queue import batches as batch_table
from stoker.storage.schema.queue import jobs, steps
from stoker.storage.transaction import Transaction, has_state_unindexed
from stoker.values.actions import Target
from stoker.values.states import Action, State
from stoker.values.steps import Kind, Status


class FanOut(NamedTuple):
    job_id: int
    run: int
    name: str
    #: The name without secrets, since pages show a batch's name without knowing its job's.
    batch_name: str

    @property
    def key(self) -> str:
        return Kind.FAN_OUT.key(self.name)


class Children(NamedTuple):
    """Those of a fan-out's children that are in one state."""

    jobs: int
    first_id: int
    result_bytes: int
    #: How many children the fan-out was made with.
    size: int


class Superseded(Exception):
    """The run is no longer its job's current one."""


def create(
    tx: Transaction, fan_out: FanOut, position: int, job_spec: JobSpec, arguments: EncodedArguments
) -> list[int]:
    """Write the children with their record, unless an earlier try has. Give their ids."""
    _lock_run(tx, fan_out)
    if batch_id := tx.execute(select(steps.c.batch_id).where(*_record_of(fan_out))).scalar():
        ids = select(jobs.c.id).where(jobs.c.batch_id == batch_id).order_by(jobs.c.id)
        return list(tx.execute(ids).scalars())
    batch_id = batches.reserve_batch_id(tx)
    batches.create(tx, batch_id, fan_out.batch_name, len(arguments.args), fan_out.job_id)
    job_id, run, name, _ = fan_out
    record = {"job_id": job_id, "key": fan_out.key, "name": name, "run": run}
    record |= {"status": Status.WAITING, "position": position, "batch_id": batch_id}
    tx.insert_rows(steps, [record | {"started_at": tx.now}])
    return NewJobs([(replace(job_spec, batch_id=batch_id), arguments)]).add(tx)


def children(tx: Transaction, batch_id: int) -> dict[State, Children]:
    rows = tx.fetch(_children(tx.dialect), batch=batch_id)
    return {State(state): Children(*(int(each or 0) for each in rest)) for state, *rest in rows}


def results(tx: Transaction, batch_id: int) -> Sequence[tuple[Any, ...]]:
    """The id, task and stored result of each child that has succeeded, in order."""
    return sorted(tx.fetch(_RESULTS, batch=batch_id))


def requeue_children(tx: Transaction, fan_out: FanOut, batch_id: int, after: int) -> int | None:
    """Requeue some children that did not succeed. Give the last one's id, or None if done."""
    _lock_run(tx, fan_out)
    unsuccessful = select(jobs.c.id, jobs.c.state).where(
        jobs.c.batch_id == batch_id,
        jobs.c.state.in_([State.FAILED.value, State.DELETED.value]),
        jobs.c.id > after,
    )
    found = tx.execute(unsuccessful.order_by(jobs.c.id).limit(actions.JOBS_PER_STEP))
    if not (targets := actions.next_step(tx, [Target(*row) for row in found])):
        tx.send(update(steps).where(*_record_of(fan_out)).values(status=Status.WAITING))
        return None
    instruction = actions.Instruction(Action.REQUEUE, f"job {fan_out.job_id}")
    locked = actions.act(tx, instruction, targets).locked
    return min(locked) - 1 if locked else targets[-1].id


def _lock_run(tx: Transaction, fan_out: FanOut) -> None:
    current = jobs.c.id == fan_out.job_id, jobs.c.run == fan_out.run
    locked = transitions.lock(tx, *current, has_state_unindexed(State.PROCESSING), wait=True)
    # A Delete with children would miss those that were made while the run was being stopped.
    if not locked or locked[0].stop_request == Action.DELETE:
        raise Superseded


def _record_of(fan_out: FanOut) -> tuple[Any, ...]:
    return steps.c.job_id == fan_out.job_id, steps.c.key == fan_out.key


_IN_BATCH = jobs.c.batch_id == bindparam("batch")
_RESULTS = select(*jobs.c["id", "task", "result"]).where(
    _IN_BATCH, has_state_unindexed(State.SUCCEEDED)
)


@per_dialect
def _children(dialect: Dialect) -> Executable:
    size = select(batch_table.c.size).where(batch_table.c.id == bindparam("batch"))
    sums = func.count(), func.min(jobs.c.id), func.sum(dialect.byte_length(jobs.c.result))
    query = select(jobs.c.state, *sums, size.scalar_subquery())
    return query.where(_IN_BATCH).group_by(jobs.c.state)
