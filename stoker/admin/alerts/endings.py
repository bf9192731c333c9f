"""Why an alert is cleared. That a condition no longer holds does not mean that all is well."""

from collections.abc import Callable, Sequence

from stoker.admin.alerts.conditions import replacement
from stoker.admin.context import Context
from stoker.admin.diagnosis.jobs import LATE_AFTER
from stoker.admin.snapshot import Snapshot, jobs_by, take_snapshot
from stoker.storage.alerts import servers_dead_since
from stoker.storage.queries import job_rows, stats, summaries
from stoker.storage.queue import servers
from stoker.values.alerts import Alert, AlertKind, Ending
from stoker.values.run_stats import RunStats
from stoker.values.states import State
from stoker.values.text import plural
from stoker.values.times import humanise

_ENDED_SERVERS_CHECKED = 100


def explain(context: Context, alerts: Sequence[Alert]) -> dict[Alert, Ending]:
    if not alerts:
        return {}
    with take_snapshot(context) as snapshot:
        return {alert: _BY_KIND[alert.kind](snapshot, alert) for alert in alerts}


def _server(snapshot: Snapshot, alert: Alert) -> Ending:
    server = snapshot.server(_ids(alert)[0]) if _ids(alert) else None
    if server is None:
        return Ending("The server is no longer on record.", recovered=False)
    if snapshot.is_alive(server):
        return Ending(f"Server {server.name} is sending heartbeats again.")
    if server.ended_at is not None and not server.declared_dead:
        return Ending(f"Server {server.name} came back, and has since shut down.")
    if new := replacement(snapshot, server, servers_dead_since(snapshot.tx, server.heartbeat_at)):
        if new.name == server.name:
            return Ending(f"Server {server.name} has started again.")
        return Ending(f"Server {server.name} did not come back, but {new.name} has replaced it.")
    others = len(snapshot.alive)
    return Ending(
        f"Server {server.name} has not come back, and nothing has replaced it. "
        + (f"That leaves {plural(others, 'live server')}." if others else "No server is running."),
        recovered=False,
    )


def _queue(snapshot: Snapshot, alert: Alert) -> Ending:
    queue = alert.subject
    waiting = jobs_by(snapshot.counts, "queue", State.ENQUEUED)[queue]
    if paused := snapshot.paused("queue", queue):
        return Ending(f"{paused.by} paused the queue, with {plural(waiting, 'job')} waiting.")
    if not (serving := snapshot.servers_for(queue)):
        if waiting:
            return Ending("Its jobs still wait, and no server takes them.", recovered=False)
        return Ending("No job is enqueued there any more, but nothing serves the queue.")
    if alert.kind == AlertKind.UNSERVED_QUEUE:
        return Ending(f"Server {serving[0].name} now serves the queue.")
    if not waiting:
        return Ending("No job is enqueued there any more.")
    return Ending(f"Its oldest job has now waited {humanise(snapshot.oldest_waits.get(queue, 0))}.")


def _failed_jobs(_snapshot: Snapshot, _alert: Alert) -> Ending:
    return Ending(
        "None of these jobs is in Failed any more: they were requeued, deleted or removed for "
        "their age. That does not show that the cause is fixed."
    )


def _failing_task(snapshot: Snapshot, alert: Alert) -> Ending:
    task, since = alert.subject, int(alert.opened_at.timestamp()) // 10 * 10
    if stats.last_succeeding(snapshot.tx, 10, since, [task]):
        return Ending("Its latest attempts mostly succeed.")
    own = [count for count in snapshot.counts if count.task == task]
    if any(count.state == State.SCHEDULED and count.cause for count in own):
        return Ending("Too few of its recent attempts have failed to keep the alert open.")
    failed = jobs_by(own, "task", State.FAILED)[task]
    succeeded = stats.sums(snapshot.tx, "task", 10, since).get(task, RunStats()).succeeded
    if succeeded and not failed:
        return Ending(f"No retry is left, and {plural(succeeded, 'recent attempt')} succeeded.")
    return Ending(
        "None of its jobs waits for a retry any more, but nothing shows that the task works again."
        + (f" It has {plural(failed, 'job')} in Failed." if failed else ""),
        recovered=False,
    )


def _overdue(snapshot: Snapshot, alert: Alert) -> Ending:
    job_id, run = _ids(alert)
    job = next(iter(job_rows.listed(snapshot.tx, [job_id])), None)
    if job is None:
        return Ending("The run has ended, and the job is no longer stored.")
    if job.state == State.PROCESSING and job.run == run:
        if not snapshot.is_alive(snapshot.server(job.server_id)):
            return Ending("The run never ended. Its server has gone silent.", recovered=False)
        return Ending("The run goes on, but no longer counts as overdue.", recovered=False)
    if job.state == State.SUCCEEDED:
        return Ending("The job has succeeded.")
    if job.state == State.DELETED:
        return Ending("The job was deleted.")
    if job.state == State.FAILED:
        return Ending("The job has failed.", recovered=False)
    return Ending(f"That run ended without success. The job is {job.state} again.", recovered=False)


def _schedule(snapshot: Snapshot, alert: Alert) -> Ending:
    schedule = next(iter(summaries.schedules_by_id(snapshot.tx, _ids(alert))), None)
    if schedule is None or schedule.retired_at is not None:
        return Ending("The schedule was removed.")
    if schedule.paused:
        return Ending("The schedule was paused, so it starts no jobs.")
    if schedule.next_at is None:
        return Ending("The schedule has no more due times.")
    if schedule.next_at < snapshot.now - LATE_AFTER:
        return Ending("The schedule is now late: no server fires it.", recovered=False)
    if schedule.skips_in_a_row:
        return Ending("Its latest due time was skipped, and started no job.", recovered=False)
    state = "on time again" if alert.kind == AlertKind.LATE_SCHEDULE else "no longer being skipped"
    wait = humanise(schedule.next_at - snapshot.now)
    return Ending(f"The schedule is {state}, and is next due in {wait}.")


def _step(snapshot: Snapshot, alert: Alert) -> Ending:
    """Only a live server's reports count, so a failure also ends when its server does."""
    for server in (*snapshot.active, *servers.recently_ended(snapshot.tx, _ENDED_SERVERS_CHECKED)):
        reported = any(step.action == alert.subject for step in server.failing)
        is_recent = server.heartbeat_at + server.aborted_after >= alert.opened_at.timestamp()
        if reported and is_recent and not snapshot.is_alive(server):
            return Ending(
                f"Server {server.name} stopped while that work was still failing.", recovered=False
            )
    if not snapshot.alive:
        return Ending("Nothing reports it any more, but no server is running.", recovered=False)
    return Ending("No server or dashboard reports the failure any more.")


def _vacuum(snapshot: Snapshot, _alert: Alert) -> Ending:
    if blocker := snapshot.vacuum_blocker:
        return Ending(f"What now holds vacuum back is only {humanise(blocker.age)} old.")
    return Ending("Nothing holds vacuum back any more.")


def _ids(alert: Alert) -> list[int]:
    """The numbers in its key: a server's id, a schedule's id, or a job's id and its run."""
    return [int(part) for part in alert.key.split(":") if part.isdigit()]


_BY_KIND: dict[AlertKind, Callable[[Snapshot, Alert], Ending]] = {
    AlertKind.SERVER_DIED: _server,
    AlertKind.UNSERVED_QUEUE: _queue,
    AlertKind.OLD_QUEUE: _queue,
    AlertKind.FAILED_JOBS: _failed_jobs,
    AlertKind.FAILING_TASK: _failing_task,
    AlertKind.OVERDUE: _overdue,
    AlertKind.LATE_SCHEDULE: _schedule,
    AlertKind.SKIPPING_SCHEDULE: _schedule,
    AlertKind.FAILING_STEP: _step,
    AlertKind.VACUUM_BLOCKED: _vacuum,
}
