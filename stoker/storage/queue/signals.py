"""Sending a signal to a job. Its record is the signal, so the first of two writers decides."""

from sqlalchemy import func, select

from stoker.errors import NotFound, SignalRefused
from stoker.redaction.job_redactor import JobRedactor
from stoker.redaction.redactor import DEFAULT_REDACTOR, Redactor
from stoker.serialization import meta
from stoker.storage.queue import audit, reserved_tasks, transitions, waits
from stoker.storage.queue.steps import has_status, of_kind
from stoker.storage.schema.queue import jobs, steps
from stoker.storage.transaction import Transaction
from stoker.values.actions import Actor
from stoker.values.states import FINISHED, State
from stoker.values.steps import MAX_EARLY_SIGNALS, Kind, Status
from stoker.values.stored_json import as_field, parse

_MOST_VALUES_READ, _LARGEST_VALUE_READ = 500, 10_000


def send(
    tx: Transaction,
    job_id: int,
    name: str,
    value: str,
    actor: Actor,
    redactor: Redactor = DEFAULT_REDACTOR,
) -> bool:
    """Store the signal, and wake the job if it waits for it. Say whether it did."""
    # The lock keeps a run that is just beginning this wait from missing the signal.
    locked = transitions.lock(tx, jobs.c.id == job_id, wait=True)
    if not locked:
        raise NotFound(f"There is no job {job_id}.")
    job, key = locked[0], Kind.SIGNAL.key(name)
    if job.state in FINISHED:
        raise SignalRefused(f'Job {job_id} is {job.state}, so it cannot get the signal "{name}".')
    own = steps.c.job_id == job_id
    record = tx.execute(select(steps).where(own, steps.c.key == key)).first()
    row = {"finished_at": tx.now, "actor": actor.name, "value": value}
    if record is None:
        early = select(func.count()).where(own, of_kind(Kind.SIGNAL), has_status(Status.EARLY))
        if tx.execute(early).scalar_one() >= MAX_EARLY_SIGNALS:
            raise SignalRefused(
                f"Job {job_id} has {MAX_EARLY_SIGNALS:,} signals that it has not asked for, which "
                "is the limit."
            )
        new = {"job_id": job_id, "key": key, "name": name, "run": 0, "started_at": tx.now}
        tx.insert_rows(steps, [new | row | {"status": Status.EARLY}])
        reserved_tasks.reserve(tx, [job.task])
    elif record.status == Status.WAITING:
        tx.upsert(steps, [record._asdict() | row | {"status": Status.DONE}])
    elif record.status == Status.TIMED_OUT:
        raise SignalRefused(f'Job {job_id} has stopped waiting for "{name}": its time ran out.')
    elif parse(record.value) == parse(value):
        # Senders such as webhooks repeat themselves.
        return False
    else:
        raise SignalRefused(f'Job {job_id} already has the signal "{name}", with another value.')
    # The record of a wait has its name with the job's secrets hidden.
    name = record.name if record else _without_secrets(tx, job_id, name, value, redactor)
    audit.record(tx, actor, "signal", f"job {job_id}: {name}", job_id=job_id)
    if wakes := job.state == State.AWAITING and job.waits_for == key:
        message = f'{actor.name} sent the signal "{name}".'
        transitions.apply(tx, [waits.woken(job, tx.now, message, actor.name)])
    return wakes


def _without_secrets(
    tx: Transaction, job_id: int, name: str, value: str, redactor: Redactor
) -> str:
    """The audit log outlasts the job, so it cannot hide the job's secrets when it is read."""
    job = select(*jobs.c["args", "options", "checkpoint"]).where(jobs.c.id == job_id)
    placed = steps.c.job_id == job_id, steps.c.position.is_not(None), steps.c.batch_id.is_(None)
    is_small = tx.dialect.byte_length(steps.c.value) <= _LARGEST_VALUE_READ
    values = (
        select(steps.c.name, steps.c.value)
        .where(*placed, is_small)
        .order_by(steps.c.position.desc())
    )
    args, options, checkpoint = tx.execute(job).one()
    fields = [as_field(*each) for each in tx.execute(values.limit(_MOST_VALUES_READ))]
    stored = meta.in_options(options), checkpoint, value, *fields
    return JobRedactor(redactor, args, *stored).text(name)
