"""Bulk actions. `propose` stores and counts a search's matches, and `confirm` starts the work."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from stoker.admin.context import Context, checked_id, not_found
from stoker.admin.jobs import lists
from stoker.admin.jobs.actions import aborted_among
from stoker.admin.search.parser import listing
from stoker.admin.search.planner import Plan
from stoker.admin.search.suggestions import hint
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.actions import Operation
from stoker.admin.views.jobs import Listing
from stoker.errors import ArgumentError, StokerError
from stoker.storage.queries import job_rows
from stoker.storage.queue import bulk_actions
from stoker.values.actions import Target
from stoker.values.states import Action, State, parse_enum
from stoker.values.text import plural
from stoker.values.times import Duration, seconds, to_datetime

logger = logging.getLogger("stoker.admin")

_TARGETS_AT_ONCE = 5_000
#: Nobody expects these jobs to run again, so Requeue takes them only if their state is named.
_NOT_REQUEUED_BY_DEFAULT = (State.SUCCEEDED, State.DELETED)


def propose(
    context: Context, action: str, state: str | None, query: str, description: str = ""
) -> Operation:
    action = parse_enum(Action, action, "action")
    seen: set[int] = set()
    aborted: list[int] = []
    counted: Counter[State] = Counter()
    left_out: Counter[State] = Counter()

    def read(snapshot: Snapshot, planned: Plan, ids: list[int]) -> list[Target]:
        states = planned.states - {State.DELETED if action == Action.DELETE else State.ENQUEUED}
        named: set[str] = {listing(state), *planned.query.listings}
        excluded = {each for each in _NOT_REQUEUED_BY_DEFAULT if each not in named}
        # The scan can find a job twice if the job moves in the list meanwhile.
        found = job_rows.states_and_runs(snapshot.tx, [each for each in ids if each not in seen])
        seen.update(found)
        chosen = []
        for job_id, (current, run) in found.items():
            if action == Action.REQUEUE and current in excluded:
                left_out[State(current)] += 1
            elif current in states:
                chosen.append(Target(job_id, State(current), run))
        counted.update(target.state for target in chosen if target.state)
        running = [target.id for target in chosen if target.state == State.PROCESSING]
        aborted.extend(aborted_among(snapshot, running))
        return chosen

    planned, targets = lists.scan_all(context, state, query, _TARGETS_AT_ONCE, read)
    with context.database.write() as tx:
        shown = Snapshot(context, tx).redactor.scrub(query).strip()
        description = description or _described(listing(state), shown)
        operation_id = bulk_actions.propose(tx, action, description, context.actor)
    while part := list(islice(targets, _TARGETS_AT_ONCE)):
        with context.database.write() as tx:
            bulk_actions.add_targets(tx, operation_id, part)
    notes = (planned.note, _left_out(left_out) if seen else hint(query))
    return replace(
        operation(context, operation_id),
        possibly_aborted=len(aborted),
        states=dict(counted.most_common()) if len(planned.states) > 1 else {},
        note=" ".join(filter(None, notes)),
    )


def confirm(context: Context, operation_id: int, spread: Duration) -> Operation:
    spread = seconds(spread, "spread")
    if operation(context, operation_id).action == Action.DELETE and spread:
        raise ArgumentError("Only a Requeue can be spread over time.")
    with context.database.write() as tx:
        bulk_actions.confirm(tx, operation_id, context.actor, spread)
        tx.wake_servers()
    return operation(context, operation_id)


def finish(
    context: Context, operation_id: int, on_progress: Callable[[Operation], None] | None = None
) -> Operation:
    while (current := operation(context, operation_id)).status == "running":
        if on_progress:
            on_progress(current)
        step = partial(bulk_actions.take_step, operation_id=operation_id)
        if not context.database.write_with_retry(step):
            time.sleep(0.05)
    if current.status == "proposed":
        raise ArgumentError(f"Operation {operation_id} has not been confirmed.")
    if on_progress:
        on_progress(current)
    return current


def finish_in_background(context: Context, operation_id: int) -> None:
    def work() -> None:
        try:
            finish(context, operation_id)
        except StokerError as error:
            logger.warning("Operation %s is left to the servers: %s", operation_id, error)

    name = f"stoker: operation {operation_id} on {context.database.location}"
    if all(thread.name != name for thread in threading.enumerate()):
        threading.Thread(target=work, name=name, daemon=True).start()


def operation(context: Context, operation_id: int) -> Operation:
    with context.database.read() as tx:
        stored = bulk_actions.get(tx, checked_id(operation_id, "operation"))
    if stored is None:
        raise not_found("operation", operation_id)
    shared = set(Operation.__slots__).intersection(stored.__slots__)
    fields: dict[str, Any] = {name: getattr(stored, name) for name in shared}
    fields["created_at"] = to_datetime(stored.created_at)
    return Operation(**fields)


def _left_out(counts: Counter[State]) -> str:
    if not counts:
        return ""
    jobs = " and ".join(plural(count, f"{state} job") for state, count in counts.most_common())
    searches = " ".join(f"state:{state}" for state, _ in counts.most_common())
    return f"This leaves out {jobs}, which Requeue takes only from a search with {searches}."


def _described(opened: Listing, query: str) -> str:
    jobs = {Listing.ALL: "jobs", Listing.RETRIES: "retries"}.get(opened, f"{opened} jobs")
    return f"{jobs} matching {query}" if query else f"all {jobs}"
