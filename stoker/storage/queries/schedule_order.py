"""The orders in which schedules are listed, page by page."""

from typing import Any, NamedTuple, Self

from sqlalchemy import Select, func, tuple_

from stoker.errors import ArgumentError
from stoker.storage.maintenance.schedules import StoredSchedule
from stoker.storage.schema.schedules import schedules

_COLUMNS = ("name", "task", "next")
_NEVER = 1e15


class ScheduleOrder(NamedTuple):
    column: str
    descending: bool

    @classmethod
    def parse(cls, sort: str) -> Self:
        """Such as "next", or "-next" for the reverse."""
        wanted = sort.strip().lower() or "name"
        if (column := wanted.removeprefix("-")) not in _COLUMNS:
            raise ArgumentError(f"sort must be one of {', '.join(_COLUMNS)}; not {column!r}.")
        return cls(column, wanted.startswith("-"))

    @property
    def kind(self) -> type:
        return float if self.column == "next" else str

    def key_of(self, schedule: StoredSchedule) -> str | float:
        if self.column == "next":
            return float(schedule.next_at or self._paused_at)
        return schedule.spec.name if self.column == "name" else schedule.spec.task

    def applied(self, query: Select[Any], after: tuple[Any, ...] | None) -> Select[Any]:
        """`after` has the key and the id of the last schedule on the page before."""
        by_time = func.coalesce(schedules.c.next_at, self._paused_at)
        keys = (by_time if self.column == "next" else schedules.c[self.column], schedules.c.id)
        if after:
            row, last = tuple_(*keys), tuple_(*after)
            query = query.where(row < last if self.descending else row > last)
        return query.order_by(*(key.desc() if self.descending else key for key in keys))

    @property
    def _paused_at(self) -> float:
        """A paused schedule has no next time, and comes last in both directions."""
        return -_NEVER if self.descending else _NEVER


BY_NAME = ScheduleOrder("name", False)
