"""Batches as operators see them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal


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


@dataclass(frozen=True, slots=True)
class BatchPage:
    items: list[BatchInfo]
    next: str | None
