"""Requeue and Delete of named jobs, pauses, and the record of all that operators did."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import astuple
from functools import partial

from stoker.admin import cursors, query
from stoker.admin.context import MAX_ID, Context, missing, page_size
from stoker.admin.planning import named, state_of
from stoker.admin.situation import Situation
from stoker.admin.views.jobs import Listing
from stoker.admin.views.system import AuditEntry, AuditPage
from stoker.errors import ArgumentError
from stoker.storage import actions, audit, tasks
from stoker.storage.transaction import Transaction
from stoker.values.actions import ActionResult, Skipped, Target
from stoker.values.states import Action, State, word
from stoker.values.text import checked_name, plural, queue_name
from stoker.values.times import moment

#: How long jobs that another transaction holds are tried again.
_PATIENCE = 1.5
_IDS_AUDITED = 20


def act(
    context: Context, action: Action, ids: Iterable[int | Target], state: str | None
) -> ActionResult:
    listing = query.listing(state)
    targets = _targets(ids, None if listing == Listing.ALL else state_of(listing))
    pending = [target for target in targets if 0 < target.id <= MAX_ID]
    result = ActionResult()
    audit_id: int | None = None

    def step(tx: Transaction, part: list[Target], last_try: bool) -> tuple[ActionResult, int]:
        done = actions.act(tx, action, part, context.actor.name)
        skipped = sum(last_try or skip.reason != actions.LOCKED for skip in done.skipped)
        if audit_id is None:
            what = _described(pending)
            return done, audit.record(tx, context.actor, action, what, len(done.changed), skipped)
        audit.add_counts(tx, audit_id, len(done.changed), skipped)
        return done, audit_id

    reasons: dict[int, str] = {}
    deadline = time.monotonic() + _PATIENCE
    while pending:
        last_try = time.monotonic() > deadline
        for start in range(0, len(pending), actions.JOBS_PER_STEP):
            work = partial(
                step, part=pending[start : start + actions.JOBS_PER_STEP], last_try=last_try
            )
            done, audit_id = context.database.write_patiently(work)
            result.changed.extend(done.changed)
            result.stopping.extend(done.stopping)
            reasons |= dict.fromkeys(done.changed, "") | dict(done.skipped)
        pending = [] if last_try else [t for t in pending if reasons[t.id] == actions.LOCKED]
        time.sleep(0.05 if pending else 0)
    outcomes = (Skipped(each.id, reasons.get(each.id, "There is no such job.")) for each in targets)
    result.skipped.extend(skip for skip in outcomes if skip.reason)
    return result


def set_paused(context: Context, kind: tasks.Pausable, name: str, paused: bool) -> bool:
    """A queue can be paused before its first job, but a task must have been heard of."""
    with context.database.write() as tx:
        name = queue_name(name) if kind == "queue" else task_name(Situation(context, tx), name)
        if paused:
            changed = tasks.pause(tx, kind, name, context.actor.name)
        else:
            changed = tasks.resume(tx, kind, name)
        if changed:
            audit.record(tx, context.actor, "pause" if paused else "resume", f"{kind} {name}")
    return changed


def task_names(situation: Situation) -> set[str]:
    paused = {name for kind, name in situation.pauses if kind == "task"}
    return paused | {count.task for count in situation.counts} | set(tasks.known(situation.tx))


def task_name(situation: Situation, typed: str) -> str:
    """The task that was meant, by a name in any letter case, with or without its module."""
    typed = checked_name(typed, "A task's name")
    if situation.spec(typed):
        return typed
    found = named(task_names(situation), [typed])
    if len(found) > 1:
        raise ArgumentError(f"{typed} could be any of these tasks: {', '.join(found)}.")
    if not found:
        raise missing("task", typed)
    return found[0]


def audit_page(context: Context, cursor: str | None, limit: int) -> AuditPage:
    before = cursors.decode(cursor, [int])[0] if cursor else None
    with context.database.read() as tx:
        records = audit.latest(tx, page_size(limit) + 1, before)
    items = [AuditEntry(each.id, moment(each.at), *astuple(each)[2:]) for each in records[:limit]]
    return AuditPage(items, cursors.encode(items[-1].id) if len(records) > limit else None)


def _targets(ids: Iterable[int | Target], state: State | None) -> list[Target]:
    if isinstance(ids, str | bytes | Target) or not isinstance(ids, Iterable):
        raise ArgumentError(f"Give a list of job ids, such as [42], not {ids!r}.")
    unique: dict[int, Target] = {}
    for each in ids:
        target = each if isinstance(each, Target) else Target(each)
        if not isinstance(target.id, int) or isinstance(target.id, bool):
            raise ArgumentError(f"A job's id is a whole number, not {target.id!r}.")
        seen_in = word(State, target.state, "state") if target.state else state
        unique.setdefault(target.id, target._replace(state=seen_in))
    return list(unique.values())


def _described(targets: list[Target]) -> str:
    if len(targets) == 1:
        return f"job {targets[0].id}"
    listed = ", ".join(str(target.id) for target in targets[:_IDS_AUDITED])
    return f"{plural(len(targets), 'job')}: {listed}{', …' if len(targets) > _IDS_AUDITED else ''}"
