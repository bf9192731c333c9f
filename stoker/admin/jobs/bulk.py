"""Proposing a bulk action: storing which jobs it covers, and saying what it will do."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from stoker.admin.context import Context
from stoker.admin.jobs import lists, operations
from stoker.admin.jobs.consequences import Consequences
from stoker.admin.jobs.searches import prepare_for_action
from stoker.admin.search.parser import listing
from stoker.admin.search.planner import Plan
from stoker.admin.search.suggestions import hint
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.actions import Effect, Operation
from stoker.admin.views.jobs import Listing
from stoker.errors import ArgumentError
from stoker.storage.queries.consequences import Subject, subjects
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
    as_listed: bool = False,
) -> Operation:
    proposal = _Proposal(context, action, edit)
    seen: set[int] = set()
    left_out: Counter[str] = Counter()

    def read(snapshot: Snapshot, planned: Plan, ids: list[int]) -> list[Target]:
        named: set[str] = {listing(state), *planned.query.listings}
        # The scan can find a job twice if the job moves in the list meanwhile.
        found = subjects(snapshot.tx, [each for each in ids if each not in seen])
        seen.update(found)
        wanted = {each for each in planned.states if not _is_already_done(action, each)}
        excluded = {each for each in wanted if _is_left_out(action, edit, each, named)}
        left_out.update(job.state for job in found.values() if job.state in excluded)
        wanted -= excluded
        return proposal.add(snapshot, [job for job in found.values() if job.state in wanted])

    if action == Action.RESTORE and listing(state) == Listing.ALL:
        state = State.DELETED
    prepare = partial(prepare_for_action, as_listed=as_listed)
    planned, targets = lists.scan_all(context, state, query, _TARGETS_AT_ONCE, read, prepare)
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
                deleted = (job for job in subjects(tx, ids).values() if job.is_deleted)
                chosen = proposal.add(snapshot, deleted)
            yield from chosen
            after = ids[-1]

    operation = proposal.store(f"what was deleted of {deletion.description}", targets())
    return replace(operation, states={})


class _Proposal:
    def __init__(self, context: Context, action: Action, edit: Edit) -> None:
        self._context, self._action, self._edit = context, action, edit
        self._consequences = Consequences(action, edit)
        self._states: Counter[State] = Counter()
        self._refused = 0
        #: For a Delete or a Restore: the jobs that are, or will again be, Awaiting.
        self._children: list[Target] = []
        #: Those of them that wait for a signal or a fan-out, and not for parents.
        self._started: list[Target] = []

    def add(self, snapshot: Snapshot, jobs: Iterable[Subject]) -> list[Target]:
        """Return the targets that the action can change, except the children that it keeps."""
        keeps_children = self._action in (Action.DELETE, Action.RESTORE)
        chosen: list[Target] = []
        for job in jobs:
            if not self._consequences.add(snapshot, job):
                self._refused += 1
                continue
            # A job that is still being stopped is restored like one that has been deleted.
            state = State.DELETED if self._action == Action.RESTORE else State(job.state)
            self._states[state] += 1
            kept = self._started if job.waits_for else self._children
            (kept if keeps_children and job.was == State.AWAITING else chosen).append(
                Target(job.id, state, job.run)
            )
        return chosen

    def store(self, description: str, targets: Iterator[Target]) -> Operation:
        context = self._context
        with context.database.write() as tx:
            stored = bulk_actions.propose(tx, self._action, self._edit, description, context.actor)
        self._store_targets(stored, targets)
        # Between two steps, a server would start the child of a deleted parent. So children are
        # deleted before their parents, which have lower ids, and restored after them.
        # A fan-out is the reverse: a deleted child would wake its parent to fail.
        children = iter([*sorted(self._started, reverse=True), *sorted(self._children)])
        self._store_targets(stored, children, in_front=self._action == Action.DELETE)
        found = self._consequences.finish(context)
        why = "that only Requeue can bring back"
        if self._action == Action.WAKE:
            why = "with no sleep or snooze to end"
        return replace(
            operations.operation(context, stored),
            consequences=found,
            possibly_aborted=sum(
                each.jobs for each in found if each.effect == Effect.POSSIBLY_ABORTED
            ),
            states=dict(self._states.most_common()),
            note=f"This leaves out {plural(self._refused, 'job')} {why}." if self._refused else "",
        )

    def _store_targets(
        self, operation_id: int, targets: Iterator[Target], *, in_front: bool = False
    ) -> None:
        while part := list(islice(targets, _TARGETS_AT_ONCE)):
            with self._context.database.write() as tx:
                bulk_actions.add_targets(tx, operation_id, part, in_front=in_front)


def _is_already_done(action: Action, state: State) -> bool:
    if action == Action.RESTORE:
        return state != State.DELETED
    if action == Action.WAKE:
        return state != State.SCHEDULED
    return (action, state) in ((Action.DELETE, State.DELETED), (Action.REQUEUE, State.ENQUEUED))


def _is_left_out(action: Action, edit: Edit, state: State, named: set[str]) -> bool:
    if action == Action.EDIT:
        return state not in edits.editable_states(edit)
    return action == Action.REQUEUE and state in _NOT_REQUEUED_BY_DEFAULT and state not in named


def _left_out(action: Action, counts: Counter[str]) -> str:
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
