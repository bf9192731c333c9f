"""Which conditions hold now. The overview's rules decide; this gives each a lasting key."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import urlencode

from stoker.admin.context import MAX_PAGE_SIZE
from stoker.admin.facade import Admin
from stoker.admin.jobs.failures import by_cause
from stoker.admin.problems import MAX_PER_KIND
from stoker.admin.search.parser import build_query
from stoker.admin.views.jobs import Listing
from stoker.admin.views.system import Problem, Trouble
from stoker.storage import alerts
from stoker.storage.maintenance import rollups
from stoker.storage.queries import stats, summaries
from stoker.storage.queue import servers
from stoker.storage.transaction import Transaction
from stoker.values.alerts import Alert, AlertKind, Condition
from stoker.values.servers import Liveness, ServerRecord
from stoker.values.states import State
from stoker.values.text import plural, trim
from stoker.values.times import humanise

#: A dead server that nothing replaces keeps its alert open for this long.
_MOURNING = 600
#: The overview shows a task's first failed attempt, but nobody is called for fewer than these.
_ATTEMPTS_WORTH_A_CALL = 3
_AS_THEY_ARE = {
    Trouble.OVERDUE: AlertKind.OVERDUE,
    Trouble.LATE_SCHEDULE: AlertKind.LATE_SCHEDULE,
    Trouble.SKIPPING_SCHEDULE: AlertKind.SKIPPING_SCHEDULE,
}
_ACTIVE = (State.ENQUEUED, State.PROCESSING)
LATEST_ERROR = " Latest error: "


class ConditionFinder:
    """One look. It reads in the given transaction, and later through `Admin`."""

    def __init__(self, tx: Transaction, current: Sequence[Alert]) -> None:
        self._current = {alert.key: alert for alert in current}
        self._counts = rollups.job_counts(tx)
        self._dead = list(_dead_servers(tx, self._current))
        self._failed = by_cause(self._counts, Listing.FAILED)
        self._retrying = by_cause(self._counts, Listing.RETRIES)
        may_be_failing = self._retrying or self._open(AlertKind.FAILING_TASK)
        an_hour_ago = int(tx.now - 3600) // 60 * 60
        self._last_hour = stats.sums(tx, "task", 60, an_hour_ago) if may_be_failing else {}
        self._at_rest = not self._retrying and _is_at_rest(tx, self._counts)
        self._problems: list[Problem] = []

    def conditions(self, admin: Admin) -> dict[str, Condition]:
        """By key. Of two with one key, the later outranks the earlier.

        An alert that stays open without news stands for itself.
        """
        self._problems = [] if self._at_rest else admin.attention()
        unserved = list(self._unserved())
        found = (
            *self._dead,
            *self._silent_servers(),
            *unserved,
            *self._old_queues(admin, {condition.subject for condition in unserved}),
            *self._failing(),
            *self._failed_for_good(),
            *self._runs_and_schedules(),
        )
        return {condition.key: condition for condition in found}

    def describe(self, admin: Admin, conditions: Sequence[Condition]) -> list[Condition]:
        """Add each failure's latest message, which is too costly to read at every look."""
        latest = {
            _search(page, task=group.task, cause=group.cause): trim(group.latest_message, 200)
            for kind, listing, page in (
                (AlertKind.FAILING_TASK, Listing.RETRIES, None),
                (AlertKind.FAILED_JOBS, Listing.FAILED, Listing.FAILED),
            )
            if any(condition.kind == kind for condition in conditions)
            for group in admin.failure_groups(listing, limit=MAX_PAGE_SIZE)
        }
        return [
            replace(each, sentence=each.sentence + LATEST_ERROR + latest[each.path])
            if latest.get(each.path)
            else each
            for each in conditions
        ]

    def _silent_servers(self) -> Iterator[Condition]:
        for problem in self._of(Trouble.SILENT_SERVER, Trouble.POSSIBLY_ABORTED):
            name = next((link.label for link in problem.links if link.kind == "server"), "")
            yield _server_died(
                _subject(problem), name.removeprefix("Server "), problem.sentence, problem.jobs
            )

    def _unserved(self) -> Iterator[Condition]:
        by_queue = {_subject(problem): problem for problem in self._of(Trouble.UNSERVED_QUEUE)}
        waiting: Counter[str] = Counter()
        for count in self._counts:
            # Scheduled jobs count, since without a server they never even fall due.
            if count.state in (*_ACTIVE, State.SCHEDULED):
                waiting[count.queue] += count.jobs
        for problem in self._of(Trouble.NO_SERVER):
            by_queue = dict.fromkeys(waiting, problem)
        for queue in sorted(by_queue.keys() - self._paused_queues()):
            problem = by_queue[queue]
            jobs = waiting[queue] or problem.jobs
            sentence = (
                f"The queue {queue} has {plural(jobs, 'job')} that nothing serves. "
                f"{problem.sentence}"
            )
            kind = AlertKind.UNSERVED_QUEUE
            yield Condition(
                f"{kind}:{queue}", kind, queue, sentence, problem.remedy, "/queues", jobs
            )

    def _old_queues(self, admin: Admin, unserved: set[str]) -> Iterator[Condition]:
        waiting = {count.queue for count in self._counts if count.state == State.ENQUEUED}
        watched = waiting - unserved - self._paused_queues()
        for queue in admin.queues() if watched else ():
            key, age = f"{AlertKind.OLD_QUEUE}:{queue.name}", queue.oldest_wait or 0
            # It clears well below the limit, so that a queue hovering there sends one message.
            limit = admin.settings.alert_queue_age / (2 if key in self._current else 1)
            if queue.name in watched and age > limit:
                yield Condition(
                    key,
                    AlertKind.OLD_QUEUE,
                    queue.name,
                    f"The oldest of {plural(queue.depth, 'job')} in the queue {queue.name} "
                    f"has waited {humanise(age)}.",
                    "Each job's page says what it waits for.",
                    _search(Listing.ENQUEUED, queue=queue.name),
                    queue.depth,
                )

    def _failing(self) -> Iterator[Condition]:
        """Keyed like the failed jobs that these will become, so that one cause is one alert."""
        failing = {_subject(problem): problem for problem in self._of(Trouble.FAILING_TASK)}
        active = {count.task for count in self._counts if count.state in _ACTIVE}
        # The last, and so the most common, cause of each task is the one that stays.
        causes = dict(group for group, _ in reversed(self._retrying.most_common()))
        found = {
            task: _failing_task(failing[task], causes[task]) for task in causes if task in failing
        }
        for alert in self._open(AlertKind.FAILING_TASK):
            task = alert.subject
            sums = self._last_hour.get(task, stats.Sums())
            # A retry that is running has proved nothing yet.
            if task in failing or (task in active and not sums.succeeded):
                yield replace(found.pop(task), key=alert.key) if task in found else alert
        for task, condition in found.items():
            sums = self._last_hour.get(task, stats.Sums())
            if max(failing[task].jobs, sums.failed) >= _ATTEMPTS_WORTH_A_CALL:
                yield condition

    def _failed_for_good(self) -> Iterator[Condition]:
        for (task, cause), jobs in self._failed.items():
            yield Condition(
                _failure_key(task, cause),
                AlertKind.FAILED_JOBS,
                task,
                f"{plural(jobs, 'job')} of {task} failed for good with {cause}.",
                "Fix the cause and requeue, or delete.",
                _search(Listing.FAILED, task=task, cause=cause),
                jobs,
            )

    def _runs_and_schedules(self) -> Iterator[Condition]:
        problems = self._of(*_AS_THEY_ARE)
        for problem in problems:
            kind, link = _AS_THEY_ARE[problem.kind], problem.links[0]
            path = f"/jobs/{link.target}" if link.kind == "job" else f"/recurring/{link.target}"
            subject = link.label.removeprefix("Schedule ")
            yield Condition(
                problem.key, kind, subject, problem.sentence, problem.remedy, path, problem.jobs
            )
        # From a list that was cut short, an alert's absence proves nothing.
        overdue = len(self._of(Trouble.OVERDUE))
        if overdue >= MAX_PER_KIND:
            yield from self._open(AlertKind.OVERDUE)
        if len(problems) - overdue >= MAX_PER_KIND:
            yield from self._open(AlertKind.LATE_SCHEDULE, AlertKind.SKIPPING_SCHEDULE)

    def _paused_queues(self) -> set[str]:
        return set(map(_subject, self._of(Trouble.PAUSED_QUEUE)))

    def _of(self, *kinds: Trouble) -> list[Problem]:
        return [problem for problem in self._problems if problem.kind in kinds]

    def _open(self, *kinds: AlertKind) -> list[Alert]:
        return [alert for alert in self._current.values() if alert.kind in kinds]


def _failing_task(problem: Problem, cause: str) -> Condition:
    task = _subject(problem)
    return Condition(
        _failure_key(task, cause),
        AlertKind.FAILING_TASK,
        task,
        f"{problem.sentence} Most fail with {cause}.",
        problem.remedy,
        # Not the retries alone: by the time someone looks, they may have failed.
        _search(None, task=task, cause=cause),
        problem.jobs,
    )


def _is_at_rest(tx: Transaction, counts: Sequence[rollups.Count]) -> bool:
    """Whether the overview's rules have nothing to judge, which spares an idle server them."""
    if any(count.state in _ACTIVE for count in counts):
        return False
    liveness = {server.liveness(tx.now) for server in servers.active(tx)}
    return liveness == {Liveness.ALIVE} and not summaries.late_or_skipping_schedules(
        tx, tx.now, 1, 1
    )


def _dead_servers(tx: Transaction, current: dict[str, Alert]) -> Iterator[Condition]:
    """A death is reported even if the server was replaced before anyone looked."""
    dead = alerts.servers_dead_since(tx, tx.now - _MOURNING)
    if not dead:
        return
    running = servers.active(tx)
    cleared = alerts.cleared_since(tx, AlertKind.SERVER_DIED, min(s.heartbeat_at for s in dead))
    for server in dead:
        sentence = f"Server {server.name} stopped sending heartbeats and was declared dead."
        condition = _server_died(str(server.id), server.name, sentence)
        if condition.key in current:
            if not any(_replaces(other, server) for other in running):
                yield condition
        elif cleared.get(condition.key, 0) < server.heartbeat_at + server.aborted_after:
            yield condition


def _replaces(new: ServerRecord, old: ServerRecord) -> bool:
    return (new.app, new.queues) == (old.app, old.queues) and new.started_at > old.heartbeat_at


def _server_died(server_id: str, name: str, sentence: str, jobs: int = 0) -> Condition:
    kind = AlertKind.SERVER_DIED
    # Not the overview's countdown, since a message is read long after it was written.
    remedy = "Any live server takes over its jobs. Look in its log and its host's for the cause."
    return Condition(f"{kind}:{server_id}", kind, name, sentence, remedy, "/servers", jobs)


def _subject(problem: Problem) -> str:
    return problem.key.partition(":")[2]


def _failure_key(task: str, cause: str) -> str:
    return f"failure:{task}:{cause}"


def _search(listing: Listing | None, **qualifiers: str) -> str:
    page = f"/jobs/{listing}" if listing else "/jobs"
    return f"{page}?{urlencode({'q': build_query(**qualifiers)})}"
