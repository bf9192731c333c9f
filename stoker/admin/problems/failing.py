"""Runs that fail or do not end."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from stoker.admin.diagnosis import jobs as diagnosis
from stoker.admin.diagnosis import links
from stoker.admin.jobs import failures
from stoker.admin.jobs.summaries import listed
from stoker.admin.problems.common import MAX_PER_KIND, problem_of
from stoker.admin.snapshot import Snapshot, by_listing, jobs_by
from stoker.admin.views.jobs import Code, Link, Listing
from stoker.admin.views.problems import Problem, Trouble
from stoker.storage.maintenance import rollups
from stoker.storage.queries import current_work, stats
from stoker.values.run_stats import RunStats
from stoker.values.states import State
from stoker.values.text import plural

#: An attempt counts as recent for this many seconds.
_FAILING_WINDOW = 300
_FAILURES_TO_BE_SURE = 3


def failing_tasks(snapshot: Snapshot) -> Iterator[Problem]:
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
    candidates = retrying.keys() | (recent.keys() & busy.keys())
    snapshot.load_tasks({task for task in candidates if task in retrying or recent[task].failed})
    for task in sorted(candidates):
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
            problem = problem_of(
                Trouble.FAILING_TASK,
                task,
                f"{task} {'is' if is_sure else 'may be'} failing: {failed:,} of {attempts}"
                + (f", with {plural(jobs, 'job')} waiting to retry." if jobs else "."),
                "Look at the errors. Pausing the task saves its jobs' retries.",
                *_errors(snapshot, task),
                links.task(task),
                jobs=jobs,
            )
            yield problem if is_sure else replace(problem, severity="warning")


def _errors(snapshot: Snapshot, task: str) -> list[Link]:
    """Where the task's errors are. Once a retry is due, only its job's history has them."""
    totals = by_listing(count for count in snapshot.counts if count.task == task)
    lists = [Listing.RETRIES, Listing.FAILED]
    if (spec := snapshot.spec(task)) and spec.on_exhausted == "delete":
        lists.append(Listing.DELETED)
    found = [link for each in lists for link in links.counted(totals[each], each, task=task)]
    if not totals[Listing.RETRIES] and (job_id := snapshot.latest_failures.get(task)):
        found.append(replace(links.job(job_id), label="The latest error"))
    return found or [links.search("Its jobs", Listing.ALL, task=task)]


def _recovered(snapshot: Snapshot, tasks: list[str]) -> set[str]:
    """The tasks whose last attempts succeeded. Retries can still wait hours after an outage."""
    since = int(snapshot.now - rollups.RESOLUTIONS[60])
    return stats.last_succeeding(snapshot.tx, 60, since, tasks) if tasks else set()


def overdue_runs(snapshot: Snapshot) -> Iterator[Problem]:
    now = snapshot.now
    old = current_work.running_since(snapshot.tx, now - snapshot.overdue_after)
    snapshot.load_tasks({task for _, task, _ in old})
    ids = [each for each, task, at in old if now - at > snapshot.usual_and_overdue(task)[1]]
    rows = listed(snapshot, ids[:MAX_PER_KIND])
    diagnoses = diagnosis.diagnose(snapshot, rows)
    for row in rows:
        if (why := diagnoses.get(row.id)) and why.code == Code.OVERDUE:
            yield problem_of(
                Trouble.OVERDUE,
                f"{row.id}:{row.run}",
                f"Job {row.id} ({row.task}) is overdue. {why.sentence}",
                why.remedy,
                links.job(row.id),
                jobs=1,
                since=row.started_at,
            )


def failed_jobs(snapshot: Snapshot) -> Iterator[Problem]:
    sizes = failures.by_cause(snapshot.counts, Listing.FAILED)
    spans = failures.largest(snapshot.tx, sizes, Listing.FAILED, MAX_PER_KIND)
    for (task, cause), span in spans.items():
        yield problem_of(
            Trouble.FAILED_JOBS,
            f"{task}:{cause}",
            f"{plural(sizes[task, cause], 'job')} of {task} failed with {cause}.",
            "Fix the cause and requeue, or delete.",
            links.search("Failed jobs", Listing.FAILED, task=task, cause=cause),
            jobs=sizes[task, cause],
            since=span.first_at,
        )
