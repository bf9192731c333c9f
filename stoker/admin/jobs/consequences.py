"""What an action will do that the operator may not expect. Every confirmation shows this."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from stoker.admin.context import Context
from stoker.admin.diagnosis.jobs import CUT_OFF_WARNING
from stoker.admin.jobs.dependents import dependents
from stoker.admin.search.names import unused_queue_warning
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.actions import Consequence, Effect
from stoker.storage.queries import consequences
from stoker.storage.queries.consequences import Subject
from stoker.storage.queue import actions, restores
from stoker.values.actions import Edit, Target
from stoker.values.states import UNFINISHED, Action, State
from stoker.values.text import plural
from stoker.values.times import humanise

_IDS_SHOWN = 5
_TASKS_SHOWN = 5
_SENTENCES = {
    Effect.POSSIBLY_ABORTED: f"This includes {{jobs}} on a silent server. {CUT_OFF_WARNING}",
    Effect.STOPS_CODE: "This stops the code of {jobs}.",
    Effect.RERUNS_SUCCESS: "This repeats {jobs} that already succeeded.",
    Effect.AHEAD_OF_TIME: "This runs {jobs} {early} early.",
    Effect.AHEAD_OF_PARENTS: "This runs {jobs} whose parents have not ended as required.",
    Effect.DUE_NOW: "This makes {jobs} ready to run now.",
    Effect.STARTS_CHILDREN: "This lets {jobs} of {task} run: a deleted parent counts as failed.",
    Effect.BLOCKS_CHILDREN: "This leaves {jobs} of {task} blocked until a parent succeeds.",
}


@dataclass(slots=True)
class _Tally:
    count: int = 0
    ids: list[int] = field(default_factory=list)

    def add(self, job_id: int) -> None:
        self.count += 1
        if len(self.ids) < _IDS_SHOWN:
            self.ids.append(job_id)


class Consequences:
    """Collects the consequences of an action, over any number of parts."""

    def __init__(self, action: Action, edit: Edit) -> None:
        self.not_restorable = 0
        self._action, self._edit = action, edit
        self._tallies: dict[Effect, _Tally] = defaultdict(_Tally)
        self._most_early = 0.0
        self._deleted: set[int] = set()
        self._batches: set[int] = set()

    def add(self, snapshot: Snapshot, targets: Sequence[Target]) -> list[Target]:
        """Take these jobs into account. Return those that have not moved on, and can be changed."""
        found = consequences.subjects(snapshot.tx, [target.id for target in targets])
        deleted = [job.id for job in found.values() if job.state == State.DELETED]
        deletions = restores.deletions(snapshot.tx, deleted)
        chosen = []
        for target in targets:
            job = found.get(target.id)
            if job is None or actions.mismatch(job.state, job.run, job.stop_request, target):
                continue
            was = deletions[job.id].state if job.id in deletions else State(job.state)
            if self._action == Action.RESTORE and job.id in deletions:
                state = restores.returns_to(was, job.due_at, job.rescues, snapshot.now)
                if not isinstance(state, State):
                    self.not_restorable += 1
                    continue
                if state == State.ENQUEUED:
                    self._tallies[Effect.DUE_NOW].add(job.id)
            elif self._action in (Action.REQUEUE, Action.DELETE):
                self._add(snapshot, job, was)
            chosen.append(target)
        return chosen

    def finish(self, context: Context) -> list[Consequence]:
        early = humanise(self._most_early)
        found = [
            _consequence(effect, tally, early=early if tally.count == 1 else f"up to {early}")
            for effect in Effect
            if (tally := self._tallies.get(effect))
        ]
        if self._edit.queue and (sentence := _idle_queue_warning(context, self._edit.queue)):
            found.append(Consequence(Effect.IDLE_QUEUE, sentence, 0, []))
        affected = dependents(context, self._deleted, self._batches)
        found += _by_task(Effect.STARTS_CHILDREN, affected.started.items())
        found += _by_task(Effect.BLOCKS_CHILDREN, affected.blocked.items())
        if not affected.is_complete:
            sentence = "More jobs may depend on these than can be counted here."
            found.append(Consequence(Effect.MORE_CHILDREN, sentence, 0, []))
        return found

    def _add(self, snapshot: Snapshot, job: Subject, was: State | None) -> None:
        effects = []
        is_running = job.state == State.PROCESSING
        if is_running and not snapshot.is_alive(snapshot.server(job.server_id)):
            effects.append(Effect.POSSIBLY_ABORTED)
        elif is_running and self._action == Action.DELETE:
            effects.append(Effect.STOPS_CODE)
        if self._action == Action.DELETE and job.state != State.DELETED:
            self._deleted.add(job.id)
            self._batches.update([job.batch_id] if job.batch_id else [])
        if self._action == Action.REQUEUE and job.state not in (State.ENQUEUED, State.PROCESSING):
            if was == State.SUCCEEDED:
                effects.append(Effect.RERUNS_SUCCESS)
            if job.due_at > snapshot.now and was in (*UNFINISHED, None):
                effects.append(Effect.AHEAD_OF_TIME)
                self._most_early = max(self._most_early, job.due_at - snapshot.now)
            if job.lacks_parents:
                effects.append(Effect.AHEAD_OF_PARENTS)
        for effect in effects:
            self._tallies[effect].add(job.id)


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
    sentence = _SENTENCES[effect].format(jobs=plural(tally.count, "job"), **words)
    return Consequence(effect, sentence, tally.count, tally.ids)
