"""Reading and changing recurring jobs."""

from collections.abc import Mapping
from typing import Any, Unpack

from stoker.admin import schedules
from stoker.admin.context import PAGE_SIZE, Context
from stoker.admin.schedules import Schedulable
from stoker.admin.views.schedules import ScheduleInfo, SchedulePage
from stoker.scheduling.schedule import ScheduleOptions


class Schedules(Context):
    """Name a schedule by id or name."""

    def recurring(
        self, query: str = "", *, cursor: str | None = None, limit: int = PAGE_SIZE
    ) -> SchedulePage:
        """Schedules by name, each with its last few firings. `query` is part of a name or task."""
        return schedules.page(self, query, cursor, limit)

    def schedule(self, schedule: int | str) -> ScheduleInfo:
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
    ) -> ScheduleInfo:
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
