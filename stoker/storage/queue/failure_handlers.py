"""Enqueueing the `on_failure` task of each job that fails for good.

The rules come from the stored declarations, since a server that rescues may know neither task. The
handler's job is linked to the failed one like a continuation, so that retention keeps the latter.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import Executable, select

from stoker.errors import ArgumentError
from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.serialization.job_spec import EncodedArguments, JobOptions, JobSpec, build_job_spec
from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue import enqueue, tasks, transitions
from stoker.storage.queue.transitions import Transition
from stoker.storage.schema import queue as schema
from stoker.storage.schema.queue import dependencies, events, jobs
from stoker.storage.transaction import Transaction, is_given
from stoker.values.states import State, When
from stoker.values.stored_json import to_text

#: It begins the sentence that the history of each failed job gets.
NOTE = "on_failure enqueued job"
_LINK = {"condition": When.FAILED, "outcome": "failed", "stale": False}


class Handler(NamedTuple):
    task: str
    #: The options of the job that it is for.
    options: str | None


#: Calling it gives the handlers by the ids of their jobs.
Found = Callable[[], dict[int, Handler]]


def find(tx: Transaction, job_ids: Sequence[int]) -> Found:
    """Queue a search for the handlers of jobs that may fail, so that it costs no round trip."""
    if not job_ids:
        return dict
    reply = tx.request(_handlers(tx.dialect), **tx.dialect.bind_rows({"id": job_ids}))
    return lambda: {job_id: Handler(*handler) for job_id, *handler in reply.rows()}


def apply(tx: Transaction, planned: Sequence[Transition], found: Found) -> None:
    """Apply the transitions, and enqueue a handler for each that is a job's last failure."""
    handlers = found()
    failed = {t.job.id: handlers[t.job.id] for t in planned if t.job.id in handlers and _is_last(t)}
    notes = enqueue_for(tx, failed)
    transitions.apply(
        tx,
        [
            replace(each, message=f"{each.message} {notes[each.job.id]}")
            if each.job.id in notes and _is_last(each)
            else each
            for each in planned
        ],
    )


def _is_last(transition: Transition) -> bool:
    is_discarded = transition.state == State.DELETED and transition.kind == "failed"
    return transition.state == State.FAILED or is_discarded


def enqueue_for(tx: Transaction, failed: dict[int, Handler]) -> dict[int, str]:
    """Return a sentence for the history of each failed job."""
    if not failed:
        return {}
    declared = {name: tasks.declaration(tx, name) for name in {h.task for h in failed.values()}}
    new = [_job(job_id, handler, declared[handler.task]) for job_id, handler in failed.items()]
    ids = dict(zip(failed, (each.ids[0] for each in enqueue.add_each(tx, new)), strict=True))
    tx.insert_rows(
        dependencies,
        [{"parent_id": parent, "child_id": child} | _LINK for parent, child in ids.items()],
    )
    # The history of a job with a parent begins in Awaiting.
    release = {"kind": "released", "from_state": State.AWAITING, "state": State.ENQUEUED, "run": 0}
    release |= {"at": tx.now, "due_at": tx.now}
    tx.insert_rows(
        events,
        [
            release | {"job_id": child, "message": f"Enqueued by on_failure of job {parent}."}
            for parent, child in ids.items()
        ],
    )
    return {parent: f"{NOTE} {child} ({failed[parent].task})." for parent, child in ids.items()}


def _job(
    job_id: int, handler: Handler, declared: tasks.TaskDeclaration | None
) -> tuple[JobSpec, EncodedArguments]:
    args = [to_text({"job_id": job_id})]
    job_spec, encoded = JobSpec(handler.task), EncodedArguments(args)
    if declared:
        job_spec = build_job_spec(declared.spec)
        # Another app may have declared it anew with other keys. The failure must still be stored.
        with suppress(ArgumentError):
            defaults = declared.defaults.copy
            encoded = EncodedArguments.of(declared.spec, args, defaults, DEFAULT_REDACTOR)
    failed = JobOptions.load(handler.options)
    if failed.meta:
        encoded.metas = [to_text(failed.meta)]
    return replace(job_spec, options=JobOptions(trace=failed.trace).dump()), encoded


@per_dialect
def _handlers(dialect: Dialect) -> Executable:
    rules = schema.tasks.c
    handler = select(rules.on_failure).where(rules.name == jobs.c.task).scalar_subquery()
    return select(jobs.c.id, handler, jobs.c.options).where(is_given(dialect), handler.is_not(None))
