"""Reading jobs: one, a list or a search."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from stoker.admin.context import PAGE_SIZE, Context
from stoker.admin.facade import lazy
from stoker.admin.snapshot import by_listing, take_snapshot
from stoker.values.states import State

if TYPE_CHECKING:
    from stoker.admin.facade.words import Direction, StateName
    from stoker.admin.views.failures import FailureGroup
    from stoker.admin.views.jobs import JobInfo, JobPage, JobSummary, RunLog, Stack, Suggestion
    from stoker.admin.views.steps import StepPage


class JobQueries(Context):
    """`state` is the name of a `Listing`, and None is all of them.

    `order` is "asc" for the earliest first or "desc" for the latest. The default suits the list.
    """

    def job(self, job_id: int) -> JobInfo:
        return lazy.detail.job(self, job_id)

    def steps(
        self,
        job_id: int,
        *,
        name: str | None = None,
        cursor: str | None = None,
        limit: int = PAGE_SIZE,
    ) -> StepPage:
        """One page of a job's steps, oldest first. With a `name`, that one with its whole value."""
        return lazy.detail.step_page(self, job_id, name, cursor, limit)

    def log(self, job_id: int, run: int | None = None, *, after: int = 0) -> RunLog:
        """The log lines of a run, by default the latest, whose numbers are above `after`."""
        return lazy.detail.log(self, job_id, run, after)

    def request_stack(self, job_id: int) -> Stack:
        """Ask a running job's server for a stack trace. Read the answer with `stack`."""
        return lazy.detail.request_stack(self, job_id)

    def stack(self, job_id: int, *, wait: float = 0) -> Stack | None:
        """The latest stack request, if any, after waiting up to `wait` seconds for its answer."""
        return lazy.detail.stack(self, job_id, wait)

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
        state: StateName | None = None,
        query: str = "",
        *,
        cursor: str | None = None,
        limit: int = PAGE_SIZE,
        time_limit: float = 2.0,
        tracebacks: bool = False,
        order: Direction | None = None,
    ) -> JobPage:
        """One page. A search stops at its time limit."""
        return lazy.lists.page(self, state, query, cursor, limit, time_limit, tracebacks, order)

    def search(
        self, query: str = "", state: StateName | None = None, *, order: Direction | None = None
    ) -> Iterator[JobSummary]:
        """Every match, however long that takes. A bad query raises at once."""
        return lazy.lists.all_matches(self, state, query, order)

    def export(self, query: str = "", state: StateName | None = None) -> Iterator[str]:
        """Every match as JSON Lines, with whole values. A bad query raises at once."""
        return lazy.lists.export(self, state, query)

    def suggest(self, query: str) -> list[Suggestion]:
        """Qualifiers and real values that complete the last word of a search."""
        return lazy.suggestions.suggest(self, query)

    def failure_groups(
        self, state: StateName = "failed", *, limit: int = 50, catch_up: bool = True
    ) -> list[FailureGroup]:
        """The largest groups of jobs with one cause, in "failed" or "retries", with their parts.

        With `catch_up`, it first splits new failures into parts if no server is alive to do that.
        """
        return lazy.failures.groups(self, state, limit, catch_up)
