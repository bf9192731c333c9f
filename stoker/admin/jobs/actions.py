"""Actions on jobs that are given by id."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from stoker.admin.context import MAX_ID, Context
from stoker.admin.jobs.consequences import Consequences, discarded
from stoker.admin.jobs.fan_outs import unfinished_children
from stoker.admin.search import parser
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
    entry = _AuditedAction(context, _described(_storable(targets), instruction))
    entry.apply(instruction, targets)
    if instruction.children:
        # Parents go first, or their deleted children would wake them to fail. Those that were
        # deleted before count too, so that a Delete which was cut short can be repeated.
        with context.database.read() as tx:
            given = subjects(tx, [target.id for target in _storable(targets)])
        deleted = [job.id for job in given.values() if job.is_deleted and job.has_steps]
        cancel = Instruction(Action.DELETE, instruction.actor, unfinished_only=True)
        for children in unfinished_children(context, deleted):
            entry.apply(cancel, [Target(each) for each in children if each not in given])
    return entry.result


class _AuditedAction:
    """Changes jobs in short transactions, under one entry of the audit log."""

    def __init__(self, context: Context, description: str) -> None:
        self._context, self._description = context, description
        self._audit_id: int | None = None
        self.result = ActionResult()

    def apply(self, instruction: Instruction, targets: list[Target]) -> None:
        pending, result = _storable(targets), self.result
        # An id that is too large for the database is never tried, and keeps this reason.
        reasons = {target.id: SkipReason(SkipCode.NOT_FOUND) for target in targets}
        deadline = time.monotonic() + _RETRY_LOCKED_FOR
        while pending:
            last_try = time.monotonic() > deadline
            locked: set[int] = set()
            start = 0
            while some := pending[start : start + actions.JOBS_PER_STEP]:
                work = partial(self._step, instruction, some, last_try)
                done, self._audit_id = self._context.database.write_with_retry(work)
                start += len(done.changed) + len(done.skipped)
                result.changed.extend(done.changed)
                result.stopping.extend(done.stopping)
                reasons |= done.skipped
                locked |= done.locked
                for job_id in done.changed:
                    del reasons[job_id]
            pending = [] if last_try else [target for target in pending if target.id in locked]
            time.sleep(0.05 if pending else 0)
        result.skipped.extend(Skipped(job_id, why.sentence) for job_id, why in reasons.items())

    def _step(
        self, instruction: Instruction, targets: list[Target], last_try: bool, tx: Transaction
    ) -> tuple[StepResult, int]:
        done = actions.act(tx, instruction, actions.next_step(tx, targets))
        entry = self._audit_id or audit.record(
            tx, self._context.actor, instruction.action, self._description, 0
        )
        audit.add_jobs(tx, entry, done.changed, done.skipped if last_try else done.skipped_for_good)
        return done, entry


def correct(
    context: Context,
    ids: Iterable[int | Target],
    state: str | None,
    arguments: Mapping[str, Any],
    from_text: bool,
) -> ActionResult:
    """Requeue one job with some of its arguments changed."""
    from stoker.admin.forms import corrections

    target = _only(_checked_targets(ids, state), "Arguments are changed")
    found = corrections.corrected(context, target.id, arguments, from_text)
    # The merge holds only for the run whose arguments it read.
    target = target._replace(run=found.target.run if target.run is None else target.run)
    instruction = Instruction(
        Action.REQUEUE, context.actor.name, columns=found.columns, corrected=found.names
    )
    return act(context, instruction, [target], state)


def restart(
    context: Context, ids: Iterable[int | Target], state: str | None, name: str
) -> ActionResult:
    """Requeue one job from one of its steps."""
    target, instruction = _from_step(context, ids, state, name)
    return act(context, instruction, [target], state)


def preview(
    context: Context,
    action: Action,
    edit: Edit,
    ids: Iterable[int | Target],
    state: str | None,
    has_arguments: bool,
    from_step: str | None,
    children: bool,
) -> list[Consequence]:
    check_options(action, has_arguments, from_step, children)
    targets = _storable(_checked_targets(ids, state))
    first, name = 0 if has_arguments else None, ""
    if from_step is not None:
        target, instruction = _from_step(context, targets, state, from_step)
        targets, first, name = [target], instruction.from_position, instruction.from_step
    found, lost = Consequences(action, edit, first, children), []
    with take_snapshot(context) as snapshot:
        jobs = subjects(snapshot.tx, [target.id for target in targets])
        for target in targets:
            if (job := jobs.get(target.id)) and not _would_be_skipped(action, job, target):
                found.add(snapshot, job)
                if first and job.state != State.PROCESSING:
                    lost = discarded(snapshot, job.id, name, first)
    return [*lost, *found.finish(context)]


def check_options(
    action: Action, has_arguments: bool, from_step: str | None, children: bool = False
) -> None:
    if has_arguments and from_step is not None:
        raise ArgumentError("New arguments start a job afresh, so it cannot start from a step too.")
    if (has_arguments or from_step is not None) and action != Action.REQUEUE:
        raise ArgumentError(f"Arguments or a step go with requeue, not with {action}.")
    if children and action != Action.DELETE:
        raise ArgumentError(f"children goes with delete, not with {action}.")


def _from_step(
    context: Context, ids: Iterable[int | Target], state: str | None, name: str
) -> tuple[Target, Instruction]:
    from stoker.admin.jobs import detail, steps

    target = _only(_checked_targets(ids, state), "A step is chosen")
    with take_snapshot(context) as snapshot:
        row = detail.read_row(snapshot.tx, target.id)
        name, first = steps.starting_point(snapshot, row, name)
    # Naming a step asks to repeat work, so a success needs no other word. The position holds only
    # for the run at which it was read.
    succeeded = State.SUCCEEDED if row.state == State.SUCCEEDED else None
    run = row.run if target.run is None else target.run
    instruction = Instruction(
        Action.REQUEUE, context.actor.name, from_position=first, from_step=name
    )
    return Target(row.id, target.state or succeeded, run), instruction


def _only(targets: list[Target], what: str) -> Target:
    if len(targets) != 1:
        raise ArgumentError(f"{what} for one job at a time, not {len(targets)}.")
    return targets[0]


def _would_be_skipped(action: Action, job: Subject, target: Target) -> bool:
    if action == Action.REQUEUE and actions.is_unnamed_success(target, job.was):
        return True
    return actions.mismatch(job.state, job.run, job.stop_request, target) is not None


def _checked_targets(ids: Iterable[int | Target], state: str | None) -> list[Target]:
    listing = parser.listing(state)
    named = None if listing == Listing.ALL else parser.state_of(listing)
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
    if instruction.from_step:
        return f'{jobs}, from the step "{instruction.from_step}"'
    if instruction.children:
        return f"{jobs}, with children"
    return f"{jobs}, to {instruction.edit}" if instruction.action == Action.EDIT else jobs
