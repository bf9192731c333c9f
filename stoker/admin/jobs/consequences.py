"""What an action will do that the operator may not expect. Every confirmation shows this."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

from stoker.admin.context import Context
from stoker.admin.diagnosis.jobs import CUT_OFF_WARNING, THREAD_WARNING
from stoker.admin.jobs.dependents import dependents
from stoker.admin.jobs.fan_outs import unfinished_children
from stoker.admin.search.names import unused_queue_warning
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.actions import Consequence, Effect
from stoker.storage.maintenance import rollups
from stoker.storage.queries import step_rows
from stoker.storage.queries.consequences import Subject
from stoker.storage.queries.job_rows import wait_kind
from stoker.storage.queue import restores
from stoker.values.actions import Edit
from stoker.values.states import FINISHED, Action, State
from stoker.values.steps import Kind
from stoker.values.task_spec import Mode
from stoker.values.text import plural
from stoker.values.times import humanise

_IDS_SHOWN = 5
_IDS_AT_ONCE = 5_000
_TASKS_SHOWN = 5
#: A time that is fewer seconds ago than this was meant as "now".
_JUST_NOW = 60
_SENTENCES = {
    Effect.POSSIBLY_ABORTED: "This includes {jobs}. " + CUT_OFF_WARNING,
    Effect.STOPS_CODE: "This stops the code of {jobs}.",
    Effect.WAITS_FOR_THREAD: "It may take a while to stop {jobs} on a thread. " + THREAD_WARNING,
    Effect.RERUNS_SUCCESS: "This repeats {jobs} that already succeeded.",
    Effect.STARTS_AFRESH: (
        "This starts {jobs} afresh. Stored steps are discarded and run again, and signals have to "
        "be sent again."
    ),
    Effect.CUTS_SLEEP: "This cuts the sleep of {jobs} short, by {early}.",
    Effect.KEEPS_WAITING: "This does not end the wait of {jobs} for a signal or for children.",
    Effect.LEAVES_CHILDREN: "This leaves {jobs} running or waiting to run.",
    Effect.DELETES_CHILDREN: "This also deletes {jobs}.",
    Effect.FAILS_PARENT: "This will fail {jobs} whose fan-out needs every child to succeed.",
    Effect.AHEAD_OF_TIME: "This runs {jobs} {early} early.",
    Effect.AHEAD_OF_PARENTS: "This runs {jobs} whose parents have not ended as required.",
    Effect.DUE_NOW: "This makes {jobs} ready to run now.",
    Effect.STARTS_CHILDREN: "This lets {jobs} of {task} run: a deleted parent counts as failed.",
    Effect.BLOCKS_CHILDREN: "This leaves {jobs} of {task} blocked until a parent succeeds.",
}
_NOUNS = {
    Effect.POSSIBLY_ABORTED: "possibly aborted job",
    Effect.LEAVES_CHILDREN: "child job",
    Effect.DELETES_CHILDREN: "unfinished child job",
    Effect.FAILS_PARENT: "parent job",
}


@dataclass(slots=True)
class _Tally:
    count: int = 0
    ids: list[int] = field(default_factory=list)
    #: The most seconds by which one of them runs early.
    early: float = 0

    def add(self, job_id: int, early: float = 0) -> None:
        self.count += 1
        self.early = max(self.early, early)
        if len(self.ids) < _IDS_SHOWN:
            self.ids.append(job_id)


class Consequences:
    """Collects the consequences of an action, one job at a time."""

    def __init__(
        self, action: Action, edit: Edit, first: int | None = None, children: bool = False
    ) -> None:
        """A Requeue discards steps from the position `first` on, which is 0 for new arguments."""
        self._action, self._edit, self._first, self._children = action, edit, first, children
        self._tallies: dict[Effect, _Tally] = defaultdict(_Tally)
        #: The jobs that have stored steps: those that keep them, and those that lose or leave them.
        self._resumed: list[int] = []
        self._abandoned: list[int] = []
        self._deleted: set[int] = set()
        self._batches: set[int] = set()

    def add(self, snapshot: Snapshot, job: Subject) -> bool:
        """Take the job into account. Return False if it is one that Restore or Wake refuses."""
        if self._action in (Action.REQUEUE, Action.DELETE) and _is_on_thread(snapshot, job):
            self._tallies[Effect.WAITS_FOR_THREAD].add(job.id)
        if self._action == Action.REQUEUE:
            self._add_requeue(snapshot, job)
        elif self._action == Action.DELETE:
            self._add_delete(snapshot, job)
        elif self._action == Action.RESTORE and job.state == State.DELETED:
            state = restores.returns_to(job.was, job.due_at, job.rescues, snapshot.now)
            if state == State.ENQUEUED:
                self._tallies[Effect.DUE_NOW].add(job.id)
            return isinstance(state, State)
        elif self._action == Action.WAKE:
            return wait_kind(job.state, job.waits_for) in (Kind.SLEEP, Kind.SNOOZE)
        return True

    def finish(self, context: Context) -> list[Consequence]:
        self._add_fan_outs(context)
        found = [_consequence(e, tally) for e in Effect if (tally := self._tallies.get(e))]
        found += _rerun_children(context, self._resumed)
        if self._edit.queue and (sentence := _idle_queue_warning(context, self._edit.queue)):
            found.append(Consequence(Effect.IDLE_QUEUE, sentence, 0, []))
        if self._edit.at is not None and self._edit.at < context.now().timestamp() - _JUST_NOW:
            sentence = f"The {Edit(at=self._edit.at)} has passed, so it counts as now."
            found.append(Consequence(Effect.PAST_TIME, sentence, 0, []))
        affected = dependents(context, self._deleted, self._batches)
        found += _by_task(Effect.STARTS_CHILDREN, affected.started.items())
        found += _by_task(Effect.BLOCKS_CHILDREN, affected.blocked.items())
        if not affected.is_complete:
            sentence = "More jobs may depend on these than can be counted here."
            found.append(Consequence(Effect.MORE_CHILDREN, sentence, 0, []))
        return found

    def _add_requeue(self, snapshot: Snapshot, job: Subject) -> None:
        if _is_possibly_aborted(snapshot, job):
            self._tallies[Effect.POSSIBLY_ABORTED].add(job.id)
        discards = self._first is not None or job.was == State.SUCCEEDED
        if job.state == State.PROCESSING or (job.state == State.ENQUEUED and not discards):
            return
        if job.was == State.SUCCEEDED:
            self._tallies[Effect.RERUNS_SUCCESS].add(job.id)
        if job.has_steps:
            (self._abandoned if discards else self._resumed).append(job.id)
            if discards and not self._first:
                self._tallies[Effect.STARTS_AFRESH].add(job.id)
        wait = wait_kind(job.was, job.waits_for)
        if wait in (Kind.SIGNAL, Kind.FAN_OUT) and not discards:
            self._tallies[Effect.KEEPS_WAITING].add(job.id)
        if job.was not in FINISHED and job.due_at > snapshot.now:
            is_cut = wait == Kind.SLEEP and not discards
            effect = Effect.CUTS_SLEEP if is_cut else Effect.AHEAD_OF_TIME
            self._tallies[effect].add(job.id, job.due_at - snapshot.now)
        if job.lacks_parents and job.state != State.ENQUEUED and not wait:
            self._tallies[Effect.AHEAD_OF_PARENTS].add(job.id)

    def _add_delete(self, snapshot: Snapshot, job: Subject) -> None:
        if _is_possibly_aborted(snapshot, job):
            self._tallies[Effect.POSSIBLY_ABORTED].add(job.id)
        elif job.state == State.PROCESSING:
            self._tallies[Effect.STOPS_CODE].add(job.id)
        if job.state != State.DELETED:
            self._deleted.add(job.id)
            self._batches.update([job.batch_id] if job.batch_id else [])
        if job.has_steps and (job.state != State.DELETED or self._children):
            self._abandoned.append(job.id)

    def _add_fan_outs(self, context: Context) -> None:
        effect = Effect.DELETES_CHILDREN if self._children else Effect.LEAVES_CHILDREN
        found = unfinished_children(context, self._abandoned, self._first or 0)
        children = sorted(set(chain.from_iterable(found)) - self._deleted)
        for child in children:
            self._tallies[effect].add(child)
        if self._children:
            self._deleted.update(children)
        for some in _parts(sorted(self._batches)):
            with context.database.read() as tx:
                for parent in sorted(set(step_rows.waiting_parents(tx, some)) - self._deleted):
                    self._tallies[Effect.FAILS_PARENT].add(parent)


def discarded(snapshot: Snapshot, job_id: int, name: str, first: int) -> list[Consequence]:
    """What a Requeue from the step with this name and position throws away."""
    total, signals = step_rows.count_by_kind(snapshot.tx, job_id, first)
    later = f" and {plural(total - 1, 'later step')}" if total > 1 else ""
    sentence = f'This discards the step "{name}"{later}, to be done again.'
    if not total:
        sentence = f'This gives "{name}" a new idempotency key. A plain Requeue keeps its key.'
    found = [Consequence(Effect.DISCARDS_STEPS, sentence, 1, [job_id])]
    if signals:
        sentence = f"That includes {plural(signals, 'signal')}, to be sent again."
        found.append(Consequence(Effect.DISCARDS_SIGNALS, sentence, 1, [job_id]))
    return found


def _rerun_children(context: Context, job_ids: list[int]) -> list[Consequence]:
    parents, children = _Tally(), 0
    for some in _parts(job_ids):
        with context.database.read() as tx:
            fan_outs = step_rows.open_fan_outs(tx, some)
            counted = rollups.batch_counts(tx, list(fan_outs)) if fan_outs else {}
        for batch_id, counts in counted.items():
            if unsuccessful := counts[State.FAILED] + counts[State.DELETED]:
                parents.add(fan_outs[batch_id])
                children += unsuccessful
    which = f"{children:,} failed or deleted {'child' if children == 1 else 'children'}"
    sentence = (
        f"This reruns only the {which} of {plural(parents.count, 'job')}, and not the others."
    )
    effect = Effect.RERUNS_CHILDREN
    return [Consequence(effect, sentence, parents.count, parents.ids)] if children else []


def _parts(ids: list[int]) -> Iterable[list[int]]:
    return (ids[start : start + _IDS_AT_ONCE] for start in range(0, len(ids), _IDS_AT_ONCE))


def _is_possibly_aborted(snapshot: Snapshot, job: Subject) -> bool:
    return job.state == State.PROCESSING and not snapshot.is_alive(snapshot.server(job.server_id))


def _is_on_thread(snapshot: Snapshot, job: Subject) -> bool:
    server = snapshot.server(job.server_id) if job.state == State.PROCESSING else None
    if not (server and snapshot.is_alive(server) and job.task in snapshot.declared):
        return False
    return snapshot.mode_on(server, job.task, job.handling) is Mode.THREADED


def _idle_queue_warning(context: Context, queue: str) -> str:
    with take_snapshot(context) as snapshot:
        if warning := unused_queue_warning(snapshot, queue):
            return warning
        if snapshot.paused("queue", queue):
            return f"The queue {queue} is paused."
        if snapshot.alive and not snapshot.servers_for(queue):
            return f"No live server takes jobs from the queue {queue}."
    return ""


def _by_task(effect: Effect, children: Iterable[tuple[int, str]]) -> list[Consequence]:
    ids = defaultdict(list)
    for job_id, task in sorted(children):
        ids[task].append(job_id)
    groups = sorted(ids.items(), key=lambda group: -len(group[1]))
    if len(groups) > _TASKS_SHOWN:
        rest = groups[_TASKS_SHOWN - 1 :]
        other = (plural(len(rest), "other task"), [each for _, some in rest for each in some])
        groups = [*groups[: _TASKS_SHOWN - 1], other]
    return [
        _consequence(effect, _Tally(len(some), some[:_IDS_SHOWN]), task=task)
        for task, some in groups
    ]


def _consequence(effect: Effect, tally: _Tally, **words: str) -> Consequence:
    jobs = plural(tally.count, _NOUNS.get(effect, "job"))
    early = f"{'up to ' * (tally.count > 1)}{humanise(tally.early)}"
    sentence = _SENTENCES[effect].format(jobs=jobs, early=early, **words)
    return Consequence(effect, sentence, tally.count, tally.ids)
