"""Problems and figures: of the whole system, a queue or a task."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stoker.admin.context import Context
from stoker.admin.facade import lazy
from stoker.admin.snapshot import take_snapshot
from stoker.values.text import queue_name

if TYPE_CHECKING:
    from stoker.admin.facade.words import PeriodName
    from stoker.admin.views.problems import Problem
    from stoker.admin.views.stats import Chart, Headline, QueueInfo, TaskInfo, Vitals


class Overview(Context):
    """Pausing and resuming return whether they changed anything."""

    def attention(self) -> list[Problem]:
        """Everything that is wrong now, the most urgent first, and then any hints."""
        with take_snapshot(self) as snapshot:
            return lazy.problems.problems_and_hints(snapshot)

    def vitals(self) -> Vitals:
        """The part of `headline` that is cheap enough to read for every page."""
        with take_snapshot(self) as snapshot:
            return lazy.stats.vitals(snapshot)

    def headline(self) -> Headline:
        return lazy.stats.headline(self)

    def chart(
        self, period: PeriodName = "hour", *, queue: str | None = None, task: str | None = None
    ) -> Chart:
        """Series for a `Period`: "minutes", "hour", "day" or "week"."""
        return lazy.stats.chart(self, period, queue, task)

    def queues(self) -> list[QueueInfo]:
        with take_snapshot(self) as snapshot:
            return lazy.stats.queues(snapshot)

    def pause_queue(self, name: str) -> bool:
        return lazy.pausing.set_paused(self, "queue", name, True)

    def resume_queue(self, name: str) -> bool:
        return lazy.pausing.set_paused(self, "queue", name, False)

    def queue_doubt(self, name: str) -> str:
        """A warning if nothing uses this queue, since the name may be mistyped. Otherwise empty."""
        with take_snapshot(self) as snapshot:
            return lazy.names.unused_queue_warning(snapshot, queue_name(name))

    def tasks(self, period: PeriodName = "day") -> list[TaskInfo]:
        return lazy.stats.tasks(self, period)

    def task(self, name: str, period: PeriodName = "day") -> TaskInfo:
        return lazy.stats.tasks(self, period, name)[0]

    def pause_task(self, name: str) -> bool:
        return lazy.pausing.set_paused(self, "task", name, True)

    def resume_task(self, name: str) -> bool:
        return lazy.pausing.set_paused(self, "task", name, False)
