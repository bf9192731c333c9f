"""Batches as operators see them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from stoker.admin.views.jobs import Ref, Relative


@dataclass(frozen=True, slots=True)
class BatchInfo:
    id: int
    name: str
    size: int
    #: By state. Jobs that retention has removed are in none.
    counts: dict[str, int]
    finished: int
    outcome: Literal["unfinished", "succeeded", "failed"]
    created_at: datetime
    finished_at: datetime | None
    #: For a fan-out: the job that made it, with its task's name, which is empty once it is removed.
    job: Ref | None


@dataclass(frozen=True, slots=True)
class BatchDetail(BatchInfo):
    #: The jobs that follow it, through `after=`. Only the first few are listed.
    children: list[Relative]
    more_children: bool


@dataclass(frozen=True, slots=True)
class BatchPage:
    items: list[BatchInfo]
    next: str | None
