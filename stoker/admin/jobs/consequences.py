"""What an action will do that the operator may not expect. Every confirmation shows this."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from stoker.admin.context import Context
from stoker.admin.diagnosis.jobs import CUT_OFF_WARNING, THREAD_WARNING
from stoker.admin.jobs.dependents import dependents
from stoker.admin.search.names import unused_queue_warning
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.actions import Consequence, Effect
from stoker.storage.queries.consequences import Subject
from stoker.storage.queue import restores
from stoker.values.actions import Edit
from stoker.values.states import FINISHED, Action, State
from stoker.values.task_spec import Mode
from stoker.values.text import plural
from stoker.values.times import humanise

_IDS_SHOWN = 5
_TASKS_SHOWN = 5
#: A time that is fewer seconds ago than this was meant as "now".
_JUST_NOW = 60
_SENTENCES = {
    Effect.POSSIBLY_ABORTED: "This includes {jobs}. " + CUT_OFF_WARNING,
    Effect.STOPS_CODE: "This stops the code of {jobs}.",
    Effect.WAITS_FOR_THREAD: "It may take a while to stop {jobs} on a thread. " + THREAD_WARNING,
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
    """Collects the consequences of an action, one job at a time."""

    def __init__(self, action: Action, edit: Edit) -> None:
        self._action, self._edit = action, edit
        self._tallies: dict[Effect, _Tally] = defaultdict(_Tally)
        self._most_early = 0.0
        self._deleted: set[int] = set()
        self._batches: set[int] = set()

    def add(self, snapshot: Snapshot, job: Subject) -> bool:
        """Take the job into account. Return False if it is one that Restore refuses."""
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
        return True

    def finish(self, context: Context) -> list[Consequence]:
        early = humanise(self._most_early)
        found = [
            _consequence(effect, tally, early=early if tally.count == 1 else f"up to {early}")
            for effect in Effect
            if (tally := self._tallies.get(effect))
        ]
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
        if job.state in (State.ENQUEUED, State.PROCESSING):
            return
        if job.was == State.SUCCEEDED:
            self._tallies[Effect.RERUNS_SUCCESS].add(job.id)
        if job.was not in FINISHED and job.due_at > snapshot.now:
            self._tallies[Effect.AHEAD_OF_TIME].add(job.id)
            self._most_early = max(self._most_early, job.due_at - snapshot.now)
        if job.lacks_parents:
            self._tallies[Effect.AHEAD_OF_PARENTS].add(job.id)

    def _add_delete(self, snapshot: Snapshot, job: Subject) -> None:
        if _is_possibly_aborted(snapshot, job):
            self._tallies[Effect.POSSIBLY_ABORTED].add(job.id)
        elif job.state == State.PROCESSING:
            self._tallies[Effect.STOPS_CODE].add(job.id)
        if job.state != State.DELETED:
            self._deleted.add(job.id)
            self._batches.update([job.batch_id] if job.batch_id else [])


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
    noun = "possibly aborted job" if effect == Effect.POSSIBLY_ABORTED else "job"
    sentence = _SENTENCES[effect].format(jobs=plural(tally.count, noun), **words)
    return Consequence(effect, sentence, tally.count, tally.ids)
