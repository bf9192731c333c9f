"""The one object through which operators read and act."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Self, Unpack

from stoker.admin import audit, batches, pausing, problems, schedules, servers, stats
from stoker.admin.context import PAGE_SIZE, Context
from stoker.admin.forms import run_form
from stoker.admin.jobs import actions, bulk, detail, failures, lists
from stoker.admin.schedules import Schedulable
from stoker.admin.search import names, suggestions
from stoker.admin.snapshot import by_listing, take_snapshot
from stoker.admin.views import jobs as job_views
from stoker.admin.views import system
from stoker.scheduling.schedule import ScheduleOptions
from stoker.values.actions import ActionResult, Actor, Target
from stoker.values.servers import Command
from stoker.values.states import Action, State
from stoker.values.text import queue_name
from stoker.values.times import Duration, to_datetime


class Admin(Context):
    """Everything it returns is redacted, and every change is audited. It needs no job code.

    An unknown id or name raises `NotFound`, and other bad input `ArgumentError`.
    """

    def acting_as(self, actor: Actor) -> Self:
        return type(self)(self.database, self.settings, actor)

    def now(self) -> datetime:
        """The database's clock."""
        with self.database.read() as tx:
            return to_datetime(tx.now)

    # One job

    def job(self, job_id: int) -> job_views.JobInfo:
        return detail.job(self, job_id)

    def log(self, job_id: int, run: int | None = None, *, after: int = 0) -> job_views.RunLog:
        """The log lines of a run, by default the latest, whose numbers are above `after`."""
        return detail.log(self, job_id, run, after)

    def request_stack(self, job_id: int) -> job_views.Stack:
        """Ask a running job's server for a stack trace. Read the answer with `stack`."""
        return detail.request_stack(self, job_id)

    def stack(self, job_id: int, *, wait: float = 0) -> job_views.Stack | None:
        """The latest stack request, if any, after waiting up to `wait` seconds for its answer."""
        return detail.stack(self, job_id, wait)

    # Lists and search. `state` is the name of a `Listing`; None is all.

    def counts(self) -> dict[str, int]:
        """The number of jobs in each state. Scheduled includes the retries."""
        counted = self.list_counts()
        return {state.value: counted[state] for state in State}

    def list_counts(self) -> dict[str, int]:
        """The number of jobs in each `Listing`: the states, "retries" and "all"."""
        with take_snapshot(self) as snapshot:
            return by_listing(snapshot.counts)

    def jobs(
        self,
        state: str | None = None,
        query: str = "",
        *,
        cursor: str | None = None,
        limit: int = PAGE_SIZE,
        time_limit: float = 2.0,
        tracebacks: bool = False,
    ) -> job_views.JobPage:
        """One page, in the order that suits the list. A search stops at its time limit."""
        return lists.page(self, state, query, cursor, limit, time_limit, tracebacks)

    def search(self, query: str = "", state: str | None = None) -> Iterator[job_views.JobSummary]:
        """Every match, however long that takes. A bad query raises at once."""
        return lists.all_matches(self, state, query)

    def export(self, query: str = "", state: str | None = None) -> Iterator[str]:
        """Every match as JSON Lines, with whole values. A bad query raises at once."""
        return lists.export(self, state, query)

    def suggest(self, query: str) -> list[job_views.Suggestion]:
        """Qualifiers and real values that complete the last word of a search."""
        return suggestions.suggest(self, query)

    def failure_groups(
        self, state: str = "failed", *, limit: int = 50
    ) -> list[job_views.FailureGroup]:
        """The largest groups of jobs with one cause, in "failed" or in "retries"."""
        return failures.groups(self, state, limit)

    # Requeue and Delete

    def requeue(self, ids: Iterable[int | Target], state: str | None = None) -> ActionResult:
        """Jobs that have left `state` are skipped. Without a `state`, succeeded jobs are."""
        return actions.act(self, Action.REQUEUE, ids, state)

    def delete(self, ids: Iterable[int | Target], state: str | None = None) -> ActionResult:
        """Jobs that are no longer in `state` are skipped."""
        return actions.act(self, Action.DELETE, ids, state)

    def possibly_aborted(self, ids: Iterable[int | Target]) -> list[int]:
        """Which of these jobs a silent or gone server may still be running."""
        return actions.possibly_aborted(self, ids)

    def propose(
        self, action: str, query: str = "", state: str | None = None
    ) -> job_views.Operation:
        """Select and count the matches to "requeue" or "delete". None changes until `confirm`."""
        return bulk.propose(self, action, state, query)

    def confirm(self, operation_id: int, *, spread: Duration = 0) -> job_views.Operation:
        """Start a proposed operation. Servers carry it out, and so does `finish`."""
        return bulk.confirm(self, operation_id, spread)

    def finish(
        self, operation_id: int, on_progress: Callable[[job_views.Operation], None] | None = None
    ) -> job_views.Operation:
        """Carry out a confirmed operation to its end."""
        return bulk.finish(self, operation_id, on_progress)

    def finish_in_background(self, operation_id: int) -> None:
        """Like `finish`, but on a thread. Calling it again starts no second thread."""
        bulk.finish_in_background(self, operation_id)

    def operation(self, operation_id: int) -> job_views.Operation:
        return bulk.operation(self, operation_id)

    # The overview

    def attention(self) -> list[system.Problem]:
        """Everything that is wrong now, the most urgent first."""
        with take_snapshot(self) as snapshot:
            return problems.find_problems(snapshot)

    def vitals(self) -> system.Vitals:
        """The part of `headline` that is cheap enough to read for every page."""
        with take_snapshot(self) as snapshot:
            return stats.vitals(snapshot)

    def headline(self) -> system.Headline:
        return stats.headline(self)

    def chart(
        self, period: str = "hour", *, queue: str | None = None, task: str | None = None
    ) -> system.Chart:
        """Series for a `Period`: "minutes", "hour", "day" or "week"."""
        return stats.chart(self, period, queue, task)

    # Queues and tasks. Pausing and resuming return whether they changed anything.

    def queues(self) -> list[system.QueueInfo]:
        with take_snapshot(self) as snapshot:
            return stats.queues(snapshot)

    def pause_queue(self, name: str) -> bool:
        return pausing.set_paused(self, "queue", name, True)

    def resume_queue(self, name: str) -> bool:
        return pausing.set_paused(self, "queue", name, False)

    def queue_doubt(self, name: str) -> str:
        """A warning if nothing uses this queue, since the name may be mistyped. Otherwise empty."""
        with take_snapshot(self) as snapshot:
            return names.unused_queue_warning(snapshot, queue_name(name))

    def tasks(self, period: str = "day") -> list[system.TaskInfo]:
        return stats.tasks(self, period)

    def task(self, name: str, period: str = "day") -> system.TaskInfo:
        return stats.tasks(self, period, name)[0]

    def pause_task(self, name: str) -> bool:
        return pausing.set_paused(self, "task", name, True)

    def resume_task(self, name: str) -> bool:
        return pausing.set_paused(self, "task", name, False)

    def task_form(self, name: str) -> system.TaskForm:
        """The parameters of a task that some server has declared."""
        return run_form.task_form(self, name)

    def run_task(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        from_text: bool = False,
        queue: str | None = None,
        priority: int | None = None,
        delay: Duration | None = None,
    ) -> int:
        """Enqueue a task by name, and return the job's id. Raises `InvalidArguments`.

        Arguments are JSON values or, with `from_text`, strings as typed in a form.
        An empty string then leaves its argument out.
        """
        options = {"queue": queue, "priority": priority, "delay": delay}
        return run_form.run_task(self, name, arguments or {}, from_text, options)

    # Servers, by id or name. Commands return whether they changed anything.

    def servers(self, *, gone: int = 20) -> list[system.ServerInfo]:
        """Alive and silent servers, then the last few that are gone."""
        return servers.servers(self, gone)

    def quiet_server(self, server: int | str) -> bool:
        """Let the server finish its running jobs, and have it claim no more."""
        return servers.send_command(self, server, Command.QUIET)

    def resume_server(self, server: int | str) -> bool:
        return servers.send_command(self, server, None)

    def stop_server(self, server: int | str) -> bool:
        return servers.send_command(self, server, Command.STOP)

    # Recurring jobs, by id or name

    def recurring(
        self, query: str = "", *, cursor: str | None = None, limit: int = PAGE_SIZE
    ) -> system.SchedulePage:
        """Schedules by name, each with its last few firings. `query` is part of a name or task."""
        return schedules.page(self, query, cursor, limit)

    def schedule(self, schedule: int | str) -> system.ScheduleInfo:
        """One schedule, with all the firings that are kept."""
        return schedules.get(self, schedule)

    def add_recurring(
        self,
        name: str,
        task: Schedulable | str,
        *,
        kwargs: Mapping[str, Any] | None = None,
        from_text: bool = False,
        **options: Unpack[ScheduleOptions],
    ) -> system.ScheduleInfo:
        """Add or replace a schedule that no code declares, with the options of `app.recurring`."""
        return schedules.add(self, name, task, kwargs or {}, from_text, options)

    def remove_recurring(self, schedule: int | str) -> None:
        schedules.remove(self, schedule)

    def trigger_recurring(self, schedule: int | str) -> int:
        """Enqueue one extra run now, and return the job's id."""
        return schedules.trigger(self, schedule)

    def pause_recurring(self, schedule: int | str) -> bool:
        return schedules.set_paused(self, schedule, True)

    def resume_recurring(self, schedule: int | str) -> bool:
        return schedules.set_paused(self, schedule, False)

    # Batches

    def batches(self, *, cursor: str | None = None, limit: int = PAGE_SIZE) -> system.BatchPage:
        """Newest first."""
        return batches.page(self, cursor, limit)

    def batch(self, batch_id: int) -> system.BatchInfo:
        return batches.get(self, batch_id)

    def propose_requeue_failed(self, batch_id: int) -> job_views.Operation:
        """Like `propose`, for a batch's failed jobs."""
        return batches.propose_requeue_failed(self, batch_id)

    def propose_delete_rest(self, batch_id: int) -> job_views.Operation:
        """Like `propose`, for a batch's jobs that have neither succeeded nor been deleted."""
        return batches.propose_delete_rest(self, batch_id)

    # The audit log

    def audit(self, *, cursor: str | None = None, limit: int = PAGE_SIZE) -> system.AuditPage:
        """Newest first."""
        return audit.page(self, cursor, limit)
