"""Actions on jobs that are given by id."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from stoker.admin.context import MAX_ID, Context
from stoker.admin.forms import corrections
from stoker.admin.jobs.consequences import Consequences
from stoker.admin.search import parser
from stoker.admin.search.planner import state_of
from stoker.admin.snapshot import take_snapshot
from stoker.admin.views.actions import Consequence
from stoker.admin.views.jobs import Listing
from stoker.errors import ArgumentError
from stoker.storage.queries.consequences import Subject, subjects
from stoker.storage.queue import actions, audit
from stoker.storage.queue.actions import Instruction, StepResult
from stoker.storage.transaction import Transaction
from stoker.values.actions import ActionResult, Edit, SkipCode, Skipped, SkipReason, Target
from stoker.values.states import Action, State, parse_enum
from stoker.values.text import plural

#: For how many seconds a job that another transaction holds is tried again.
_RETRY_LOCKED_FOR = 1.5
_IDS_AUDITED = 20


def act(
    context: Context, instruction: Instruction, ids: Iterable[int | Target], state: str | None
) -> ActionResult:
    targets = _checked_targets(ids, state)
    instruction = replace(instruction, retries_only=parser.listing(state) == Listing.RETRIES)
    pending = _storable(targets)
    audit_id: int | None = None

    def step(tx: Transaction, start: int, last_try: bool) -> tuple[StepResult, int]:
        part = actions.next_step(tx, pending[start : start + actions.JOBS_PER_STEP])
        done = actions.act(tx, instruction, part)
        entry = audit_id or audit.record(
            tx, context.actor, instruction.action, _described(pending, instruction), 0
        )
        audit.add_jobs(tx, entry, done.changed, done.skipped if last_try else done.skipped_for_good)
        return done, entry

    result = ActionResult()
    # An id that is too large for the database is never tried, and keeps this reason.
    reasons = {target.id: SkipReason(SkipCode.NOT_FOUND) for target in targets}
    deadline = time.monotonic() + _RETRY_LOCKED_FOR
    while pending:
        last_try = time.monotonic() > deadline
        locked: set[int] = set()
        start = 0
        while start < len(pending):
            work = partial(step, start=start, last_try=last_try)
            done, audit_id = context.database.write_with_retry(work)
            start += len(done.changed) + len(done.skipped)
            result.changed.extend(done.changed)
            result.stopping.extend(done.stopping)
            reasons |= done.skipped
            locked |= done.locked
        pending = [] if last_try else [target for target in pending if target.id in locked]
        time.sleep(0.05 if pending else 0)
    for job_id in result.changed:
        del reasons[job_id]
    result.skipped.extend(Skipped(job_id, why.sentence) for job_id, why in reasons.items())
    return result


def correct(
    context: Context,
    ids: Iterable[int | Target],
    state: str | None,
    arguments: Mapping[str, Any],
    from_text: bool,
) -> ActionResult:
    """Requeue one job with some of its arguments changed."""
    targets = _checked_targets(ids, state)
    if len(targets) != 1:
        raise ArgumentError(f"Arguments are changed for one job at a time, not {len(targets)}.")
    (target,) = targets
    found = corrections.corrected(context, target.id, arguments, from_text)
    # The merge holds only for the run whose arguments it read.
    target = target._replace(run=found.target.run if target.run is None else target.run)
    instruction = Instruction(
        Action.REQUEUE, context.actor.name, columns=found.columns, corrected=found.names
    )
    return act(context, instruction, [target], state)


def preview(
    context: Context, action: Action, edit: Edit, ids: Iterable[int | Target], state: str | None
) -> list[Consequence]:
    found = Consequences(action, edit)
    targets = _storable(_checked_targets(ids, state))
    with take_snapshot(context) as snapshot:
        jobs = subjects(snapshot.tx, [target.id for target in targets])
        for target in targets:
            if (job := jobs.get(target.id)) and not _would_be_skipped(action, job, target):
                found.add(snapshot, job)
    return found.finish(context)


def _would_be_skipped(action: Action, job: Subject, target: Target) -> bool:
    if action == Action.REQUEUE and actions.is_unnamed_success(target, job.was):
        return True
    return actions.mismatch(job.state, job.run, job.stop_request, target) is not None


def _checked_targets(ids: Iterable[int | Target], state: str | None) -> list[Target]:
    listing = parser.listing(state)
    named = None if listing == Listing.ALL else state_of(listing)
    if isinstance(ids, str | bytes | Target) or not isinstance(ids, Iterable):
        raise ArgumentError(f"Give a list of job ids, such as [42], not {ids!r}.")
    unique: dict[int, Target] = {}
    for each in ids:
        target = each if isinstance(each, Target) else Target(each)
        if not isinstance(target.id, int) or isinstance(target.id, bool):
            raise ArgumentError(f"A job's id is a whole number, not {target.id!r}.")
        seen_in = parse_enum(State, target.state, "state") if target.state else named
        unique.setdefault(target.id, target._replace(state=seen_in))
    return list(unique.values())


def _storable(targets: list[Target]) -> list[Target]:
    return [target for target in targets if 0 < target.id <= MAX_ID]


def _described(targets: list[Target], instruction: Instruction) -> str:
    listed = ", ".join(str(target.id) for target in targets[:_IDS_AUDITED])
    listed += ", …" if len(targets) > _IDS_AUDITED else ""
    jobs = f"job {listed}" if len(targets) == 1 else f"{plural(len(targets), 'job')}: {listed}"
    if instruction.corrected:
        return f"{jobs}, changing {', '.join(instruction.corrected)}"
    return f"{jobs}, to {instruction.edit}" if instruction.action == Action.EDIT else jobs
