"""Requeue and Delete of jobs that are given by id."""

import time
from collections.abc import Iterable, Sequence
from functools import partial

from stoker.admin.context import MAX_ID, Context
from stoker.admin.search import parser
from stoker.admin.search.planner import state_of
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.jobs import Listing
from stoker.errors import ArgumentError
from stoker.storage.queries import job_rows
from stoker.storage.queue import actions, audit
from stoker.storage.queue.actions import StepResult
from stoker.storage.transaction import Transaction
from stoker.values.actions import ActionResult, SkipCode, Skipped, SkipReason, Target
from stoker.values.states import Action, State, parse_enum
from stoker.values.text import plural

#: For how many seconds a job that another transaction holds is tried again.
_RETRY_LOCKED_FOR = 1.5
_IDS_AUDITED = 20


def act(
    context: Context, action: Action, ids: Iterable[int | Target], state: str | None
) -> ActionResult:
    listing = parser.listing(state)
    targets = _targets(ids, None if listing == Listing.ALL else state_of(listing))
    pending = [target for target in targets if 0 < target.id <= MAX_ID]
    audit_id: int | None = None

    def step(tx: Transaction, start: int, last_try: bool) -> tuple[StepResult, int]:
        part = actions.next_step(tx, pending[start : start + actions.JOBS_PER_STEP])
        retries_only = listing == Listing.RETRIES
        done = actions.act(tx, action, part, context.actor.name, retries_only=retries_only)
        entry = audit_id or audit.record(tx, context.actor, action, _described(pending), 0)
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


def possibly_aborted(context: Context, ids: Iterable[int | Target]) -> list[int]:
    storable = [target.id for target in _targets(ids, None) if 0 < target.id <= MAX_ID]
    with take_snapshot(context) as snapshot:
        return aborted_among(snapshot, storable)


def aborted_among(snapshot: Snapshot, ids: Sequence[int]) -> list[int]:
    """Which of these jobs are in Processing on a silent or gone server."""
    rows = [row for row in job_rows.listed(snapshot.tx, ids) if row.state == State.PROCESSING]
    return [row.id for row in rows if not snapshot.is_alive(snapshot.server(row.server_id))]


def _targets(ids: Iterable[int | Target], state: State | None) -> list[Target]:
    if isinstance(ids, str | bytes | Target) or not isinstance(ids, Iterable):
        raise ArgumentError(f"Give a list of job ids, such as [42], not {ids!r}.")
    unique: dict[int, Target] = {}
    for each in ids:
        target = each if isinstance(each, Target) else Target(each)
        if not isinstance(target.id, int) or isinstance(target.id, bool):
            raise ArgumentError(f"A job's id is a whole number, not {target.id!r}.")
        seen_in = parse_enum(State, target.state, "state") if target.state else state
        unique.setdefault(target.id, target._replace(state=seen_in))
    return list(unique.values())


def _described(targets: list[Target]) -> str:
    if len(targets) == 1:
        return f"job {targets[0].id}"
    listed = ", ".join(str(target.id) for target in targets[:_IDS_AUDITED])
    return f"{plural(len(targets), 'job')}: {listed}{', …' if len(targets) > _IDS_AUDITED else ''}"
