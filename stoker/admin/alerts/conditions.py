"""The conditions that call for an alert: the overview's problems, each with a lasting key."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import urlencode

from stoker.admin.context import MAX_PAGE_SIZE, Context
from stoker.admin.jobs import failures
from stoker.admin.problems import MAX_PER_KIND, find_problems, upkeep_problems
from stoker.admin.search.parser import build_query
from stoker.admin.shared_settings import with_shared_settings
from stoker.admin.snapshot import Snapshot, jobs_by
from stoker.admin.views.jobs import Listing
from stoker.admin.views.problems import Problem, Trouble
from stoker.storage import alerts
from stoker.storage.queries import stats, summaries
from stoker.values.alerts import Alert, AlertKind, Condition
from stoker.values.run_stats import RunStats
from stoker.values.servers import ServerRecord
from stoker.values.states import State
from stoker.values.text import plural, trim
from stoker.values.times import humanise

#: A dead server that nothing replaces keeps its alert open for this long.
_DEAD_SERVER_ALERT_SECONDS = 600
#: The overview shows a task's first failed attempt, but an alert takes this many.
_MIN_FAILED_ATTEMPTS = 3
#: The problems that become alerts with their words unchanged.
_ALERT_KINDS = {
    Trouble.OVERDUE: AlertKind.OVERDUE,
    Trouble.LATE_SCHEDULE: AlertKind.LATE_SCHEDULE,
    Trouble.SKIPPING_SCHEDULE: AlertKind.SKIPPING_SCHEDULE,
}
#: The same for those of upkeep, if they are urgent.
_UPKEEP_KINDS = {
    Trouble.WRITE_LOCK: AlertKind.FAILING_STEP,
    Trouble.FAILING_STEP: AlertKind.FAILING_STEP,
    Trouble.VACUUM_BLOCKED: AlertKind.VACUUM_BLOCKED,
}
#: Release 0.1.0 clears the alerts that it does not know. They are opened again after this long.
_REOPEN_AFTER = 600
_ACTIVE = (State.ENQUEUED, State.PROCESSING)
LATEST_ERROR = " Latest error: "


def read_conditions(context: Context) -> tuple[list[Alert], dict[str, Condition]]:
    """The open alerts, and by key the conditions that hold now.

    An alert that stays open with no new figures is returned as its own condition.
    """
    with context.database.read() as tx:
        settings = with_shared_settings(tx, context.settings)
        current = alerts.unresolved(tx)
        finder = _Finder(Snapshot(Context(context.database, settings, context.actor), tx), current)
        unserved = list(finder.unserved_queues())
        # If two conditions share a key, the later one here wins.
        found = (
            *finder.dead_servers(),
            *finder.silent_servers(),
            *finder.upkeep(),
            *unserved,
            *finder.old_queues({condition.subject for condition in unserved}),
            *finder.failing_tasks(),
            *finder.failed_jobs(),
            *finder.runs_and_schedules(),
        )
    return current, {condition.key: condition for condition in found}


def with_latest_errors(context: Context, conditions: Sequence[Condition]) -> list[Condition]:
    """Add each failure's latest message. It costs too much to read at every update."""
    latest = {
        _search_path(page, task=group.task, cause=group.cause): trim(group.latest_message, 200)
        for kind, listing, page in (
            (AlertKind.FAILING_TASK, Listing.RETRIES, None),
            (AlertKind.FAILED_JOBS, Listing.FAILED, Listing.FAILED),
        )
        if any(condition.kind == kind for condition in conditions)
        for group in failures.groups(context, listing, MAX_PAGE_SIZE, catch_up=False)
    }
    return [
        replace(each, sentence=each.sentence + LATEST_ERROR + latest[each.path])
        if latest.get(each.path)
        else each
        for each in conditions
    ]


def replacement(
    snapshot: Snapshot, old: ServerRecord, dead: Sequence[ServerRecord]
) -> ServerRecord | None:
    """A live server like this one that started after it fell silent.

    A new server replaces only one, so those that ran beside `old` and died later take theirs first.
    """
    fell_silent = old.heartbeat_at
    alike = [s for s in (*snapshot.active, *dead) if (s.app, s.queues) == (old.app, old.queues)]
    new = [each for each in alike if snapshot.is_alive(each) and each.started_at > fell_silent]
    taken = sum(
        each.started_at <= fell_silent and (each.heartbeat_at, each.id) > (fell_silent, old.id)
        for each in alike
        if not snapshot.is_alive(each)
    )
    return new[taken] if taken < len(new) else None


class _Finder:
    def __init__(self, snapshot: Snapshot, current: Sequence[Alert]) -> None:
        self._snapshot = snapshot
        self._current = {alert.key: alert for alert in current}
        self._counts = snapshot.counts
        self._retrying = failures.by_cause(self._counts, Listing.RETRIES)
        is_idle = not self._retrying and _is_idle(snapshot)
        self._problems = upkeep_problems(snapshot) if is_idle else find_problems(snapshot)
        self._paused_queues = self._by_subject(Trouble.PAUSED_QUEUE).keys()

    def dead_servers(self) -> Iterator[Condition]:
        """A death is reported even if the server was replaced before any watcher saw it."""
        tx = self._snapshot.tx
        if not (dead := alerts.servers_dead_since(tx, tx.now - _DEAD_SERVER_ALERT_SECONDS)):
            return
        cleared = alerts.cleared_since(tx, AlertKind.SERVER_DIED, min(s.heartbeat_at for s in dead))
        for server in dead:
            sentence = f"Server {server.name} stopped sending heartbeats and was declared dead."
            condition = _server_died(str(server.id), server.name, sentence)
            if condition.key in self._current:
                if not replacement(self._snapshot, server, dead):
                    yield condition
            elif cleared.get(condition.key, 0) < server.heartbeat_at + server.aborted_after:
                yield condition

    def silent_servers(self) -> Iterator[Condition]:
        for problem in self._problems_of(Trouble.SILENT_SERVER, Trouble.POSSIBLY_ABORTED):
            name = next((link.label for link in problem.links if link.kind == "server"), "")
            yield _server_died(
                _subject(problem), name.removeprefix("Server "), problem.sentence, problem.jobs
            )

    def upkeep(self) -> Iterator[Condition]:
        tx = self._snapshot.tx
        urgent = [each for each in self._problems_of(*_UPKEEP_KINDS) if each.severity == "error"]
        kinds = {_UPKEEP_KINDS[each.kind] for each in urgent}
        cleared = {kind: alerts.cleared_since(tx, kind, tx.now - _REOPEN_AFTER) for kind in kinds}
        for problem in urgent:
            kind, subject = _UPKEEP_KINDS[problem.kind], _subject(problem)
            key, since = f"{kind}:{subject}", problem.since.timestamp() if problem.since else 0
            if key in self._current or cleared[kind].get(key, 0) <= since:
                yield Condition(key, kind, subject, problem.sentence, problem.remedy, "/", 0)

    def unserved_queues(self) -> Iterator[Condition]:
        by_queue = self._by_subject(Trouble.UNSERVED_QUEUE)
        # Scheduled jobs count, since without a server they never even fall due.
        waiting = jobs_by(self._counts, "queue", *_ACTIVE, State.SCHEDULED)
        for problem in self._problems_of(Trouble.NO_SERVER):
            by_queue = dict.fromkeys(waiting, problem)
        for queue in sorted(by_queue.keys() - self._paused_queues):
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

    def old_queues(self, unserved: set[str]) -> Iterator[Condition]:
        depths = jobs_by(self._counts, "queue", State.ENQUEUED)
        for queue in sorted(depths.keys() - unserved - self._paused_queues):
            key, age = f"{AlertKind.OLD_QUEUE}:{queue}", self._snapshot.oldest_waits.get(queue, 0)
            limit = self._snapshot.context.settings.alert_queue_age
            # The alert clears at half the limit, so a queue that hovers there sends one message.
            if age > (limit / 2 if key in self._current else limit):
                yield Condition(
                    key,
                    AlertKind.OLD_QUEUE,
                    queue,
                    f"The oldest of {plural(depths[queue], 'job')} in the queue {queue} "
                    f"has waited {humanise(age)}.",
                    "Each job's page says what it waits for.",
                    _search_path(Listing.ENQUEUED, queue=queue),
                    depths[queue],
                )

    def failing_tasks(self) -> Iterator[Condition]:
        """These share their keys with `failed_jobs`, so one cause is one alert throughout."""
        if not (self._retrying or self._open_alerts(AlertKind.FAILING_TASK)):
            return
        an_hour_ago = int(self._snapshot.now - 3600) // 60 * 60
        last_hour = stats.sums(self._snapshot.tx, "task", 60, an_hour_ago)
        failing = self._by_subject(Trouble.FAILING_TASK)
        active = jobs_by(self._counts, "task", *_ACTIVE)
        # Later entries overwrite earlier ones, which leaves each task's most common cause.
        causes = dict(group for group, _ in reversed(self._retrying.most_common()))
        found = {
            task: _failing_task(failing[task], causes[task]) for task in causes if task in failing
        }
        for alert in self._open_alerts(AlertKind.FAILING_TASK):
            task = alert.subject
            sums = last_hour.get(task, RunStats())
            # A running retry may still fail, so the alert stays open until one succeeds.
            if task in failing or (task in active and not sums.succeeded):
                yield replace(found.pop(task), key=alert.key) if task in found else alert
        for task, condition in found.items():
            sums = last_hour.get(task, RunStats())
            if max(failing[task].jobs, sums.failed) >= _MIN_FAILED_ATTEMPTS:
                yield condition

    def failed_jobs(self) -> Iterator[Condition]:
        for (task, cause), jobs in failures.by_cause(self._counts, Listing.FAILED).items():
            yield Condition(
                _failure_key(task, cause),
                AlertKind.FAILED_JOBS,
                task,
                f"{plural(jobs, 'job')} of {task} failed for good with {cause}.",
                "Fix the cause and requeue, or delete.",
                _search_path(Listing.FAILED, task=task, cause=cause),
                jobs,
            )

    def runs_and_schedules(self) -> Iterator[Condition]:
        problems = self._problems_of(*_ALERT_KINDS)
        for problem in problems:
            kind, link = _ALERT_KINDS[problem.kind], problem.links[0]
            path = f"/jobs/{link.target}" if link.kind == "job" else f"/recurring/{link.target}"
            subject = link.label.removeprefix("Schedule ")
            yield Condition(
                problem.key, kind, subject, problem.sentence, problem.remedy, path, problem.jobs
            )
        # A problem may be missing only because its list was cut short, so keep those alerts open.
        overdue = len(self._problems_of(Trouble.OVERDUE))
        if overdue >= MAX_PER_KIND:
            yield from self._open_alerts(AlertKind.OVERDUE)
        if len(problems) - overdue >= MAX_PER_KIND:
            yield from self._open_alerts(AlertKind.LATE_SCHEDULE, AlertKind.SKIPPING_SCHEDULE)

    def _problems_of(self, *kinds: Trouble) -> list[Problem]:
        return [problem for problem in self._problems if problem.kind in kinds]

    def _by_subject(self, kind: Trouble) -> dict[str, Problem]:
        return {_subject(problem): problem for problem in self._problems_of(kind)}

    def _open_alerts(self, *kinds: AlertKind) -> list[Alert]:
        return [alert for alert in self._current.values() if alert.kind in kinds]


def _failing_task(problem: Problem, cause: str) -> Condition:
    task = _subject(problem)
    return Condition(
        _failure_key(task, cause),
        AlertKind.FAILING_TASK,
        task,
        f"{problem.sentence} Most fail with {cause}.",
        problem.remedy,
        # The link searches all jobs, since the retries may have failed by the time it is opened.
        _search_path(None, task=task, cause=cause),
        problem.jobs,
    )


def _is_idle(snapshot: Snapshot) -> bool:
    """Whether only upkeep can call for an alert. This spares an idle system most queries."""
    if any(count.state in _ACTIVE for count in snapshot.counts):
        return False
    all_alive = 0 < len(snapshot.alive) == len(snapshot.active)
    return all_alive and not summaries.late_or_skipping_schedules(snapshot.tx, snapshot.now, 1, 1)


def _server_died(server_id: str, name: str, sentence: str, jobs: int = 0) -> Condition:
    kind = AlertKind.SERVER_DIED
    # The overview's remedy has a countdown, which would be stale when the message is read.
    remedy = "Any live server takes over its jobs. Look in its log and its host's for the cause."
    return Condition(f"{kind}:{server_id}", kind, name, sentence, remedy, "/servers", jobs)


def _subject(problem: Problem) -> str:
    return problem.key.partition(":")[2]


def _failure_key(task: str, cause: str) -> str:
    return f"failure:{task}:{cause}"


def _search_path(listing: Listing | None, **qualifiers: str) -> str:
    page = f"/jobs/{listing}" if listing else "/jobs"
    return f"{page}?{urlencode({'q': build_query(**qualifiers)})}"
