"""Proposing a bulk action: storing which jobs it covers, and saying what it will do."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from stoker.admin.context import Context
from stoker.admin.jobs import lists, operations
from stoker.admin.jobs.consequences import Consequences
from stoker.admin.search.parser import listing
from stoker.admin.search.planner import Plan
from stoker.admin.search.suggestions import hint
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.actions import Effect, Operation
from stoker.admin.views.jobs import Listing
from stoker.errors import ArgumentError
from stoker.storage.queries import job_rows
from stoker.storage.queue import audit, bulk_actions, edits
from stoker.values.actions import NO_EDIT, Edit, Target
from stoker.values.states import Action, State
from stoker.values.text import plural

_TARGETS_AT_ONCE = 5_000
#: Nobody expects these jobs to run again, so Requeue takes them only if their state is named.
_NOT_REQUEUED_BY_DEFAULT = (State.SUCCEEDED, State.DELETED)


def propose(
    context: Context,
    action: Action,
    state: str | None,
    query: str,
    description: str = "",
    edit: Edit = NO_EDIT,
) -> Operation:
    proposal = _Proposal(context, action, edit)
    seen: set[int] = set()
    left_out: Counter[State] = Counter()

    def read(snapshot: Snapshot, planned: Plan, ids: list[int]) -> list[Target]:
        named: set[str] = {listing(state), *planned.query.listings}
        # The scan can find a job twice if the job moves in the list meanwhile.
        found = job_rows.states_and_runs(snapshot.tx, [each for each in ids if each not in seen])
        seen.update(found)
        chosen = []
        for job_id, (stored, run) in found.items():
            current = State(stored)
            if current not in planned.states or _is_already_done(action, current):
                continue
            if _is_left_out(action, edit, current, named):
                left_out[current] += 1
            else:
                chosen.append(Target(job_id, current, run))
        return proposal.add(snapshot, chosen)

    if action == Action.RESTORE and listing(state) == Listing.ALL:
        state = State.DELETED
    planned, targets = lists.scan_all(context, state, query, _TARGETS_AT_ONCE, read)
    with take_snapshot(context) as snapshot:
        shown = snapshot.redactor.scrub(query).strip()
    description = description or _described(listing(state), shown)
    operation = proposal.store(f"{description}, to {edit}" if str(edit) else description, targets)
    notes = (planned.note, _left_out(action, left_out) if seen else hint(query), operation.note)
    return replace(
        operation,
        states=operation.states if len(planned.states) > 1 else {},
        note=" ".join(filter(None, notes)),
    )


def propose_undo(context: Context, operation_id: int) -> Operation:
    """Propose to restore the jobs that a bulk Delete changed, and that are still deleted."""
    deletion = operations.stored(context, operation_id)
    if (deletion.action, deletion.status) != (Action.DELETE, "done"):
        raise ArgumentError(f"Operation {operation_id} is not a Delete that has ended.")
    proposal = _Proposal(context, Action.RESTORE, NO_EDIT)

    def targets(after: int = 0) -> Iterator[Target]:
        while True:
            with take_snapshot(context) as snapshot:
                tx, entry = snapshot.tx, deletion.audit_id or 0
                if not (ids := audit.changed_jobs(tx, entry, after, _TARGETS_AT_ONCE)):
                    return
                found = job_rows.states_and_runs(tx, ids).items()
                chosen = [Target(job_id, State.DELETED, run) for job_id, (_, run) in found]
                chosen = proposal.add(snapshot, chosen)
            yield from chosen
            after = ids[-1]

    operation = proposal.store(f"what was deleted of {deletion.description}", targets())
    return replace(operation, states={})


class _Proposal:
    def __init__(self, context: Context, action: Action, edit: Edit) -> None:
        self._context, self._action, self._edit = context, action, edit
        self._consequences = Consequences(action, edit)
        self._states: Counter[State] = Counter()

    def add(self, snapshot: Snapshot, targets: list[Target]) -> list[Target]:
        """Return the targets that the action can change."""
        chosen = self._consequences.add(snapshot, targets)
        self._states.update(target.state for target in chosen if target.state)
        return chosen

    def store(self, description: str, targets: Iterator[Target]) -> Operation:
        context = self._context
        with context.database.write() as tx:
            stored = bulk_actions.propose(tx, self._action, self._edit, description, context.actor)
        while part := list(islice(targets, _TARGETS_AT_ONCE)):
            with context.database.write() as tx:
                bulk_actions.add_targets(tx, stored, part)
        found = self._consequences.finish(context)
        refused = plural(self._consequences.not_restorable, "job")
        return replace(
            operations.operation(context, stored),
            consequences=found,
            possibly_aborted=sum(
                each.jobs for each in found if each.effect == Effect.POSSIBLY_ABORTED
            ),
            states=dict(self._states.most_common()),
            note=f"This leaves out {refused} that only Requeue can bring back."
            if self._consequences.not_restorable
            else "",
        )


def _is_already_done(action: Action, state: State) -> bool:
    if action == Action.RESTORE:
        return state != State.DELETED
    return (action, state) in ((Action.DELETE, State.DELETED), (Action.REQUEUE, State.ENQUEUED))


def _is_left_out(action: Action, edit: Edit, state: State, named: set[str]) -> bool:
    if action == Action.EDIT:
        return state not in edits.editable_states(edit)
    return action == Action.REQUEUE and state in _NOT_REQUEUED_BY_DEFAULT and state not in named


def _left_out(action: Action, counts: Counter[State]) -> str:
    if not counts:
        return ""
    jobs = " and ".join(plural(count, f"{state} job") for state, count in counts.most_common())
    if action == Action.EDIT:
        return f"This leaves out {jobs}, which cannot be moved there."
    searches = " ".join(f"state:{state}" for state, _ in counts.most_common())
    return f"This leaves out {jobs}, which Requeue takes only from a search with {searches}."


def _described(opened: Listing, query: str) -> str:
    jobs = {Listing.ALL: "jobs", Listing.RETRIES: "retries"}.get(opened, f"{opened} jobs")
    return f"{jobs} matching {query}" if query else f"all {jobs}"
