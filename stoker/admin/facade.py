"""The one object through which operators read and act."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Unpack

from stoker.admin import audit, batches, charts, pausing, problems, schedules, servers, stats
from stoker.admin.context import PAGE_SIZE, Context, local_user
from stoker.admin.forms import run_form
from stoker.admin.jobs import actions, bulk, detail, failures, lists
from stoker.admin.schedules import Schedulable
from stoker.admin.search import suggestions
from stoker.admin.views.jobs import (
    FailureGroup,
    JobInfo,
    JobPage,
    JobSummary,
    Operation,
    RunLog,
    Stack,
    Suggestion,
)
from stoker.admin.views.system import (
    AuditPage,
    BatchInfo,
    BatchPage,
    Chart,
    Headline,
    Problem,
    QueueInfo,
    ScheduleInfo,
    SchedulePage,
    ServerInfo,
    TaskForm,
    TaskInfo,
    Vitals,
)
from stoker.scheduling.schedule import ScheduleOptions
from stoker.settings import Settings
from stoker.storage.database import Database
from stoker.values.actions import ActionResult, Actor, Target
from stoker.values.servers import Command
from stoker.values.states import Action, State
from stoker.values.times import Duration, to_datetime


class Admin:
    """All that it returns is redacted, and all that it changes is audited. It needs no job code.

    An unknown id or name raises `NotFound`, and other bad input `ArgumentError`.
    """

    def __init__(self, database: Database, settings: Settings, actor: Actor | None = None) -> None:
        self.database = database
        self.settings = settings
        self.actor = actor or local_user("python")
        self._context = Context(database, settings, self.actor)

    def acting_as(self, actor: Actor) -> Admin:
        return Admin(self.database, self.settings, actor)

    def now(self) -> datetime:
        """The database's clock."""
        with self.database.read() as tx:
            return to_datetime(tx.now)

    # One job

    def job(self, job_id: int) -> JobInfo:
        return detail.job(self._context, job_id)

    def log(self, job_id: int, run: int | None = None, *, after: int = 0) -> RunLog:
        """A run's log lines numbered above `after`. By default, those of the latest run."""
        return detail.log(self._context, job_id, run, after)

    def request_stack(self, job_id: int) -> Stack:
        """Ask a running job's server where its code is. `stack` soon has the answer."""
        return detail.request_stack(self._context, job_id)

    def stack(self, job_id: int, *, wait: float = 0) -> Stack | None:
        """The latest request, if any, after waiting up to `wait` seconds for its answer."""
        return detail.stack(self._context, job_id, wait)

    # Lists and search. `state` is the name of a `Listing`; None is all.

    def counts(self) -> dict[str, int]:
        """By state. Scheduled includes the retries."""
        counted = self.list_counts()
        return {state.value: counted[state] for state in State}

    def list_counts(self) -> dict[str, int]:
        """By `Listing`: the states, "retries" and "all"."""
        return stats.list_counts(self._context)

    def jobs(
        self,
        state: str | None = None,
        query: str = "",
        *,
        cursor: str | None = None,
        limit: int = PAGE_SIZE,
        time_limit: float = 2.0,
        tracebacks: bool = False,
    ) -> JobPage:
        """One page, in the order that suits the list. A search stops at its time limit."""
        return lists.page(self._context, state, query, cursor, limit, time_limit, tracebacks)

    def search(self, query: str = "", state: str | None = None) -> Iterator[JobSummary]:
        """Every match, however long that takes. A bad query raises at once."""
        return lists.all_matches(self._context, state, query)

    def export(self, query: str = "", state: str | None = None) -> Iterator[str]:
        """Every match as JSON Lines, with whole values. A bad query raises at once."""
        return lists.export(self._context, state, query)

    def suggest(self, query: str) -> list[Suggestion]:
        """Qualifiers and real values that complete the last word of a search."""
        return suggestions.suggest(self._context, query)

    def failure_groups(self, state: str = "failed", *, limit: int = 50) -> list[FailureGroup]:
        """The largest groups of "failed" or "retries"."""
        return failures.groups(self._context, state, limit)

    # Requeue and Delete

    def requeue(self, ids: Iterable[int | Target], state: str | None = None) -> ActionResult:
        """Jobs that are no longer in `state` are skipped; without it, so are succeeded ones."""
        return actions.act(self._context, Action.REQUEUE, ids, state)

    def delete(self, ids: Iterable[int | Target], state: str | None = None) -> ActionResult:
        """Jobs that are no longer in `state` are skipped."""
        return actions.act(self._context, Action.DELETE, ids, state)

    def possibly_aborted(self, ids: Iterable[int | Target]) -> list[int]:
        """Those that a silent or gone server holds, for which waiting is safer than acting."""
        return actions.possibly_aborted(self._context, ids)

    def propose(self, action: str, query: str = "", state: str | None = None) -> Operation:
        """Fix the jobs that match now and count them, for "requeue" or "delete". Nothing moves."""
        return bulk.propose(self._context, action, state, query)

    def confirm(self, operation_id: int, *, spread: Duration = 0) -> Operation:
        """Start a proposed operation. Servers carry it out, as do `finish` and its twin below."""
        return bulk.confirm(self._context, operation_id, spread)

    def finish(
        self, operation_id: int, on_progress: Callable[[Operation], None] | None = None
    ) -> Operation:
        """Carry out a confirmed operation to its end."""
        return bulk.finish(self._context, operation_id, on_progress)

    def finish_in_background(self, operation_id: int) -> None:
        """The same on a thread. It is harmless to call again."""
        bulk.finish_in_background(self._context, operation_id)

    def operation(self, operation_id: int) -> Operation:
        return bulk.operation(self._context, operation_id)

    # The overview

    def attention(self) -> list[Problem]:
        """Everything that is wrong now, the most urgent first."""
        return problems.problems(self._context)

    def vitals(self) -> Vitals:
        """The part of the headline that is cheap enough for every page."""
        return stats.vitals(self._context)

    def headline(self) -> Headline:
        return stats.headline(self._context)

    def chart(
        self, period: str = "hour", *, queue: str | None = None, task: str | None = None
    ) -> Chart:
        """Series for a `Period`: "minutes", "hour", "day" or "week"."""
        return charts.chart(self._context, period, queue, task)

    # Queues and tasks. Pausing and resuming say whether they changed anything.

    def queues(self) -> list[QueueInfo]:
        return stats.queues(self._context)

    def pause_queue(self, name: str) -> bool:
        return pausing.set_paused(self._context, "queue", name, True)

    def resume_queue(self, name: str) -> bool:
        return pausing.set_paused(self._context, "queue", name, False)

    def queue_doubt(self, name: str) -> str:
        """A sentence if nothing uses a queue of this name, which may then be mistyped."""
        return pausing.queue_doubt(self._context, name)

    def tasks(self, period: str = "day") -> list[TaskInfo]:
        return stats.tasks(self._context, period)

    def task(self, name: str, period: str = "day") -> TaskInfo:
        return stats.tasks(self._context, period, name)[0]

    def pause_task(self, name: str) -> bool:
        return pausing.set_paused(self._context, "task", name, True)

    def resume_task(self, name: str) -> bool:
        return pausing.set_paused(self._context, "task", name, False)

    def task_form(self, name: str) -> TaskForm:
        """The parameters of a task that some server has declared."""
        return run_form.form(self._context, name)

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
        """Enqueue a task by name, and give the job's id. Raises `InvalidArguments`.

        Arguments are JSON values or, with `from_text`, strings as typed: an empty one is left out.
        """
        options = {"queue": queue, "priority": priority, "delay": delay}
        return run_form.run(self._context, name, arguments or {}, from_text, options)

    # Servers, by id or name. Commands say whether they changed anything.

    def servers(self, *, gone: int = 20) -> list[ServerInfo]:
        """Alive and silent servers, then the last few that are gone."""
        return servers.servers(self._context, gone)

    def quiet_server(self, server: int | str) -> bool:
        """Let it finish what it runs, and take no more."""
        return servers.command(self._context, server, Command.QUIET)

    def resume_server(self, server: int | str) -> bool:
        return servers.command(self._context, server, None)

    def stop_server(self, server: int | str) -> bool:
        return servers.command(self._context, server, Command.STOP)

    # Recurring jobs, by id or name

    def recurring(
        self, query: str = "", *, cursor: str | None = None, limit: int = PAGE_SIZE
    ) -> SchedulePage:
        """Schedules by name, each with its last few firings. `query` is part of a name or task."""
        return schedules.page(self._context, query, cursor, limit)

    def schedule(self, schedule: int | str) -> ScheduleInfo:
        """One schedule, with all the firings that are kept."""
        return schedules.get(self._context, schedule)

    def add_recurring(
        self,
        name: str,
        task: Schedulable | str,
        *,
        kwargs: Mapping[str, Any] | None = None,
        from_text: bool = False,
        **options: Unpack[ScheduleOptions],
    ) -> ScheduleInfo:
        """Add or replace a schedule that no code declares, with the options of `app.recurring`."""
        return schedules.add(self._context, name, task, kwargs or {}, from_text, options)

    def remove_recurring(self, schedule: int | str) -> None:
        schedules.remove(self._context, schedule)

    def trigger_recurring(self, schedule: int | str) -> int:
        """Enqueue one extra run now, and give the job's id."""
        return schedules.trigger(self._context, schedule)

    def pause_recurring(self, schedule: int | str) -> bool:
        return schedules.set_paused(self._context, schedule, True)

    def resume_recurring(self, schedule: int | str) -> bool:
        return schedules.set_paused(self._context, schedule, False)

    # Batches

    def batches(self, *, cursor: str | None = None, limit: int = PAGE_SIZE) -> BatchPage:
        """Newest first."""
        return batches.page(self._context, cursor, limit)

    def batch(self, batch_id: int) -> BatchInfo:
        return batches.get(self._context, batch_id)

    def propose_requeue_failed(self, batch_id: int) -> Operation:
        """Like `propose`, for a batch's failed jobs."""
        return batches.propose_requeue_failed(self._context, batch_id)

    def propose_delete_rest(self, batch_id: int) -> Operation:
        """Like `propose`, for a batch's jobs that have neither succeeded nor been deleted."""
        return batches.propose_delete_rest(self._context, batch_id)

    # The audit trail

    def audit(self, *, cursor: str | None = None, limit: int = PAGE_SIZE) -> AuditPage:
        """Newest first."""
        return audit.page(self._context, cursor, limit)
