"""Everything that is wrong now: what the overview, `stoker doctor` and alerts all report."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Literal

from stoker.admin.diagnosis import enqueued, links, vacuum
from stoker.admin.diagnosis import jobs as diagnosis
from stoker.admin.jobs import failures
from stoker.admin.search import names
from stoker.admin.snapshot import Snapshot, jobs_by
from stoker.admin.views.jobs import Code, Link, Listing
from stoker.admin.views.problems import Problem, Trouble
from stoker.storage.maintenance import rollups
from stoker.storage.queries import job_rows, stats, summaries, upkeep
from stoker.values.run_stats import RunStats
from stoker.values.servers import STORE_RESULTS, FailingStep, ServerRecord
from stoker.values.states import UNFINISHED, State
from stoker.values.text import plural
from stoker.values.times import humanise, optional_datetime

#: Some kinds of problem can occur by the thousand, so only this many of each are reported.
MAX_PER_KIND = 100
_SKIPS_IN_A_ROW = 3
_AWAITING_CHECKED = 500
#: An attempt counts as recent for this many seconds.
_FAILING_WINDOW = 300
_FAILURES_TO_BE_SURE = 3
#: Vacuum that is held back is a problem after this long, or sooner once many rows have died.
_VACUUM_BLOCKED_AFTER = 3600
_MANY_DEAD_ROWS, _WITH_MANY_DEAD_ROWS_AFTER = 100_000, 30
#: It is urgent after this long, which a nightly backup does not take.
_VACUUM_URGENT_AFTER = 6 * 3600
_MANY_UNSUMMED_CHANGES = 50_000
_URGENT = set(list(Trouble)[: list(Trouble).index(Trouble.OVERDUE)])


def find_problems(snapshot: Snapshot) -> list[Problem]:
    found = [
        *_silent_servers(snapshot),
        *upkeep_problems(snapshot),
        *_unserved_jobs(snapshot),
        *islice(_failing_tasks(snapshot), MAX_PER_KIND),
        *_overdue_runs(snapshot),
        *_late_or_skipping_schedules(snapshot),
        *_failed_jobs(snapshot),
        *_blocked_continuations(snapshot),
        *_pauses(snapshot),
    ]
    return sorted(found, key=lambda problem: list(Trouble).index(problem.kind))


def upkeep_problems(snapshot: Snapshot) -> list[Problem]:
    """The problems that even a system with no jobs can have."""
    return [
        *_write_lock(snapshot),
        *_failing_steps(snapshot),
        *_unsummed_changes(snapshot),
        *_blocked_vacuum(snapshot),
    ]


def count_aborted_and_overdue(snapshot: Snapshot) -> Counter[Trouble]:
    jobs: Counter[Trouble] = Counter()
    for problem in (*_silent_servers(snapshot), *_overdue_runs(snapshot)):
        jobs[problem.kind] += problem.jobs
    return jobs


def _problem(
    kind: Trouble,
    subject: object,
    sentence: str,
    remedy: str,
    *related: Link,
    jobs: int = 0,
    since: float | None = None,
) -> Problem:
    severity: Literal["error", "warning"] = "error" if kind in _URGENT else "warning"
    key = f"{kind}:{subject}"
    return Problem(kind, key, severity, sentence, remedy, related, jobs, optional_datetime(since))


def _silent_servers(snapshot: Snapshot) -> Iterator[Problem]:
    held = Counter[int | None]({server.id: 0 for server in snapshot.active})
    held.update(snapshot.processing_by_server)
    snapshot.load_servers(set(held))
    for server_id, jobs in held.items():
        server = snapshot.server(server_id)
        if snapshot.is_alive(server):
            continue
        sentence = f"Server {server.name if server else server_id} "
        sentence += diagnosis.silent_or_gone(snapshot, server)
        related = [links.server(server)] if server else []
        kind, outlook = Trouble.SILENT_SERVER, "It will be declared dead"
        if jobs:
            kind, outlook = Trouble.POSSIBLY_ABORTED, "Its jobs will be rescued"
            sentence += f", leaving {plural(jobs, 'job')} possibly aborted"
            related.insert(0, links.search("Its jobs", Listing.PROCESSING, server=server_id))
        at = diagnosis.rescue_at(snapshot, server)
        when = "after a live server is started" if at is None else diagnosis.from_now(snapshot, at)
        since = server.heartbeat_at if server else None
        yield _problem(
            kind, server_id, f"{sentence}.", f"{outlook} {when}.", *related, jobs=jobs, since=since
        )


def _write_lock(snapshot: Snapshot) -> Iterator[Problem]:
    if waiting := [server for server in snapshot.alive if server.is_locked_out(snapshot.now)]:
        since = max(server.heartbeat_at for server in waiting)
        yield _problem(
            Trouble.WRITE_LOCK,
            "",
            f"{_named(waiting)} could not get the database's write lock for "
            f"{humanise(snapshot.now - since)}. Running jobs go on, but no new ones start.",
            "Wait for a large batch or an upgrade to end. Otherwise, look for a frozen process "
            "or a transaction that was left open.",
            since=since,
        )


def _failing_steps(snapshot: Snapshot) -> Iterator[Problem]:
    """One problem for each action, wherever it fails. Its earliest report gives the error."""
    reports = [step for server in snapshot.alive for step in server.failing]
    earliest: dict[str, FailingStep] = {}
    for step in sorted(reports + snapshot.failing_in_dashboards, key=lambda step: step.since):
        earliest.setdefault(step.action, step)
    for action, step in earliest.items():
        servers = [s for s in snapshot.alive if any(each.action == action for each in s.failing)]
        remedy = "It is tried again by itself once the cause is fixed."
        if action == STORE_RESULTS:
            remedy = "Such a server claims no jobs, and goes on once the cause is fixed."
        yield _problem(
            Trouble.FAILING_STEP,
            action,
            f"{_named(servers) if servers else 'A dashboard'} cannot {action}. {step.error}",
            remedy,
            *map(links.server, servers[:3]),
            since=step.since,
        )


def _named(servers: list[ServerRecord]) -> str:
    return f"Server {servers[0].name}" if len(servers) == 1 else plural(len(servers), "server")


def _unsummed_changes(snapshot: Snapshot) -> Iterator[Problem]:
    """A server that cannot roll up says so itself, unless it is release 0.1.0."""
    if any(server.revision for server in snapshot.alive):
        return
    if upkeep.has_unsummed_changes(snapshot.tx, _MANY_UNSUMMED_CHANGES):
        yield _problem(
            Trouble.FAILING_STEP,
            "statistics",
            f"Statistics are far behind: {_MANY_UNSUMMED_CHANGES:,} changes or more are waiting.",
            "A server or a dashboard adds them up. If one is running, its log says why it cannot.",
        )


def _blocked_vacuum(snapshot: Snapshot) -> Iterator[Problem]:
    if (blocker := snapshot.vacuum_blocker) is None:
        return
    does_harm = blocker.dead_rows >= _MANY_DEAD_ROWS
    if blocker.age >= (_WITH_MANY_DEAD_ROWS_AFTER if does_harm else _VACUUM_BLOCKED_AFTER):
        problem = _problem(
            Trouble.VACUUM_BLOCKED,
            "",
            vacuum.sentence(blocker),
            vacuum.remedy(blocker),
            since=snapshot.now - blocker.age if blocker.is_exact else None,
        )
        yield replace(problem, severity="error") if blocker.age >= _VACUUM_URGENT_AFTER else problem


def _unserved_jobs(snapshot: Snapshot) -> Iterator[Problem]:
    counts = snapshot.counts
    if not snapshot.alive:
        stalled = sum(count.jobs for count in counts if count.state in UNFINISHED)
        if stalled or summaries.schedules_in_use(snapshot.tx, "", None, 1):
            found = enqueued.no_server(snapshot)
            link = links.search("Enqueued jobs", Listing.ENQUEUED)
            yield _problem(Trouble.NO_SERVER, "", found.sentence, found.remedy, link, jobs=stalled)
        return
    sizes: Counter[tuple[Trouble, str]] = Counter()
    causes = {}
    for count in sorted(counts):
        if count.state == State.ENQUEUED and (why := enqueued.unserved(snapshot, *count[1:3])):
            kind = Trouble(why.code)
            subject = (kind, count.queue if kind == Trouble.UNSERVED_QUEUE else count.task)
            sizes[subject] += count.jobs
            causes[subject] = why
    for (kind, name), jobs in sizes.most_common(MAX_PER_KIND):
        why = causes[kind, name]
        which = {"queue" if kind == Trouble.UNSERVED_QUEUE else "task": name}
        link = links.search(f"{plural(jobs, 'job')} waiting", Listing.ENQUEUED, **which)
        yield _problem(kind, name, why.sentence, why.remedy, link, *why.links, jobs=jobs)


def _failing_tasks(snapshot: Snapshot) -> Iterator[Problem]:
    """Tasks whose recent attempts mostly fail, which retries would otherwise hide for hours."""
    retrying: Counter[str] = Counter()
    for count in snapshot.counts:
        if count.state == State.SCHEDULED and count.cause:
            retrying[count.task] += count.jobs
    recent = stats.sums(snapshot.tx, "task", 60, int(snapshot.now - _FAILING_WINDOW) // 60 * 60)
    # Earlier successes would hide a task that has just begun to fail, so check the last 20 s too.
    latest = stats.sums(snapshot.tx, "task", 10, int(snapshot.now - 20) // 10 * 10)
    busy = jobs_by(snapshot.counts, "task", State.ENQUEUED, State.PROCESSING)
    dormant = [task for task in retrying if not recent.get(task, RunStats()).attempts]
    recovered = _recovered(snapshot, dormant)
    for task in sorted(retrying.keys() | (recent.keys() & busy.keys())):
        sums, jobs = recent.get(task, RunStats()), retrying[task]
        failed, succeeded = sums.failed, sums.succeeded
        if not succeeded:
            if task in recovered:
                continue
            # The stats may lag or have left the window, but each waiting retry proves a failure.
            failed = max(failed, jobs)
        elif failed <= succeeded and task in latest:
            failed, succeeded = latest[task].failed, latest[task].succeeded
        is_sure = failed >= _FAILURES_TO_BE_SURE
        if failed > succeeded and (is_sure or (jobs and not sums.succeeded)):
            attempts = plural(failed + succeeded, "recent attempt")
            problem = _problem(
                Trouble.FAILING_TASK,
                task,
                f"{task} {'is' if is_sure else 'may be'} failing: {failed:,} of {attempts}, "
                f"with {plural(jobs, 'job')} waiting to retry.",
                "Look at the errors. Pausing the task saves its jobs' retries.",
                links.search("Its retries", Listing.RETRIES, task=task),
                links.task(task),
                jobs=jobs,
            )
            yield problem if is_sure else replace(problem, severity="warning")


def _recovered(snapshot: Snapshot, tasks: list[str]) -> set[str]:
    """The tasks whose last attempts succeeded. Retries can still wait hours after an outage."""
    since = int(snapshot.now - rollups.RESOLUTIONS[60])
    return stats.last_succeeding(snapshot.tx, 60, since, tasks) if tasks else set()


def _overdue_runs(snapshot: Snapshot) -> Iterator[Problem]:
    now = snapshot.now
    old = summaries.running_since(snapshot.tx, now - snapshot.overdue_after)
    snapshot.load_tasks({task for _, task, _ in old})
    ids = [each for each, task, at in old if now - at > snapshot.usual_and_overdue(task)[1]]
    rows = job_rows.listed(snapshot.tx, ids[:MAX_PER_KIND])
    diagnoses = diagnosis.diagnose(snapshot, rows)
    for row in rows:
        if (why := diagnoses.get(row.id)) and why.code == Code.OVERDUE:
            yield _problem(
                Trouble.OVERDUE,
                f"{row.id}:{row.run}",
                f"Job {row.id} ({row.task}) is overdue. {why.sentence}",
                why.remedy,
                links.job(row.id),
                jobs=1,
                since=row.started_at,
            )


def _late_or_skipping_schedules(snapshot: Snapshot) -> Iterator[Problem]:
    late = snapshot.now - diagnosis.LATE_AFTER
    for each in summaries.late_or_skipping_schedules(
        snapshot.tx, late, _SKIPS_IN_A_ROW, MAX_PER_KIND
    ):
        name, link = each.spec.name, links.schedule(each.id, each.spec.name)
        if each.next_at is not None and each.next_at < late:
            sentence = f"The schedule {name} is {humanise(snapshot.now - each.next_at)} late."
            remedy = (
                f"Only a live server of the app {each.app} fires it. Check that one is running."
            )
            yield _problem(
                Trouble.LATE_SCHEDULE, each.id, sentence, remedy, link, since=each.next_at
            )
        elif each.next_at is not None and each.waits_for_clock(snapshot.now):
            yield _problem(
                Trouble.LATE_SCHEDULE,
                each.id,
                f"The schedule {name} is waiting, because the database's clock was set back.",
                f"It goes on in {humanise(each.next_at - snapshot.now)}, so that no due time fires "
                "twice. To go on at once, pause and resume it.",
                link,
            )
        else:
            yield _problem(
                Trouble.SKIPPING_SCHEDULE,
                each.id,
                f"The schedule {name} was skipped {plural(each.skips_in_a_row, 'time')} in a row.",
                "Its last job has not finished. See why, or let its runs overlap.",
                link,
                *map(links.job, filter(None, [each.last_job_id])),
                since=each.last_fired_at,
            )


def _failed_jobs(snapshot: Snapshot) -> Iterator[Problem]:
    sizes = failures.by_cause(snapshot.counts, Listing.FAILED)
    spans = failures.largest(snapshot.tx, sizes, Listing.FAILED, MAX_PER_KIND)
    for (task, cause), span in spans.items():
        yield _problem(
            Trouble.FAILED_JOBS,
            f"{task}:{cause}",
            f"{plural(sizes[task, cause], 'job')} of {task} failed with {cause}.",
            "Fix the cause and requeue, or delete.",
            links.search("Failed jobs", Listing.FAILED, task=task, cause=cause),
            jobs=sizes[task, cause],
            since=span.first_at,
        )


def _blocked_continuations(snapshot: Snapshot) -> Iterator[Problem]:
    """Continuations whose parent failed. They wait longest, so only the oldest are checked."""
    awaiting = sum(count.jobs for count in snapshot.counts if count.state == State.AWAITING)
    if not awaiting:
        return
    blockers = job_rows.blockers(
        snapshot.tx, summaries.with_failed_parent(snapshot.tx, _AWAITING_CHECKED)
    )
    if stuck := [each for each, parents in blockers.items() if diagnosis.failed_parent(parents)]:
        at_least = "At least " if awaiting > _AWAITING_CHECKED else ""
        yield _problem(
            Trouble.PARENT_FAILED,
            "",
            f"{at_least}{plural(len(stuck), 'job')} cannot start, as a parent did not succeed.",
            "Requeue the parents, or requeue or delete what waits for them.",
            links.job(stuck[0]),
            links.search("Awaiting jobs", Listing.AWAITING),
            jobs=len(stuck),
        )


def _pauses(snapshot: Snapshot) -> Iterator[Problem]:
    for (kind, name), pause in sorted(snapshot.pauses.items()):
        jobs = jobs_by(snapshot.counts, kind, State.ENQUEUED)[name]
        why = enqueued.paused(snapshot, pause)
        sentence = f"{why.sentence} It has {plural(jobs, 'job')} waiting."
        if kind == "queue" and (warning := names.unused_queue_warning(snapshot, name)):
            sentence = f"{why.sentence} {warning}"
        trouble = Trouble(f"paused_{kind}")
        yield _problem(trouble, name, sentence, why.remedy, *why.links, jobs=jobs, since=pause.at)
