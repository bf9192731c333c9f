"""Reading and changing recurring jobs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from stoker.admin.context import PAGE_SIZE, Context
from stoker.admin.facade import lazy

if TYPE_CHECKING:
    from stoker.admin.schedule_edits import Schedulable
    from stoker.admin.views.schedules import ScheduleForm, ScheduleInfo, SchedulePage
    from stoker.scheduling.schedule import ScheduleOptions


class Schedules(Context):
    """Name a schedule by id or name."""

    def recurring(
        self,
        query: str = "",
        *,
        cursor: str | None = None,
        limit: int = PAGE_SIZE,
        sort: str = "name",
    ) -> SchedulePage:
        """Schedules, each with its last few firings. `query` is part of a name or task.

        `sort` is "name", "task" or "next", with a "-" before it for the reverse order.
        """
        return lazy.schedules.page(self, query, cursor, limit, sort)

    def schedule(self, schedule: int | str) -> ScheduleInfo:
        """One schedule, with all the firings that are kept."""
        return lazy.schedules.get(self, schedule)

    def add_recurring(
        self,
        name: str,
        task: Schedulable | str,
        *,
        kwargs: Mapping[str, Any] | None = None,
        from_text: bool = False,
        replace: bool = True,
        **options: Unpack[ScheduleOptions],
    ) -> ScheduleInfo:
        """Add or replace a schedule that no code declares, with the options of `app.recurring`.

        Without `replace`, a name that is in use is refused.
        """
        return lazy.schedule_edits.add(self, name, task, kwargs or {}, from_text, replace, options)

    def edit_recurring(
        self,
        schedule: int | str,
        *,
        task: str | None = None,
        kwargs: Mapping[str, Any] | None = None,
        from_text: bool = False,
        **options: Unpack[ScheduleOptions],
    ) -> ScheduleInfo:
        """Change only what is given. `kwargs` are merged, and None gives an option its default."""
        return lazy.schedule_edits.edit(self, schedule, task, kwargs or {}, from_text, options)

    def schedule_form(
        self, schedule: int | str | None = None, task: str | None = None
    ) -> ScheduleForm:
        """The form for a new schedule or for this one, with the parameters of `task` if given."""
        return lazy.schedule_edits.form(self, schedule, task)

    def remove_recurring(self, schedule: int | str) -> None:
        lazy.schedules.remove(self, schedule)

    def trigger_recurring(self, schedule: int | str) -> int:
        """Enqueue one extra run now, and return the job's id."""
        return lazy.schedules.trigger(self, schedule)

    def pause_recurring(self, schedule: int | str) -> bool:
        return lazy.schedules.set_paused(self, schedule, True)

    def resume_recurring(self, schedule: int | str) -> bool:
        return lazy.schedules.set_paused(self, schedule, False)
