"""What an operator asks of jobs, and what came of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from stoker.values.states import State


class Target(NamedTuple):
    """A job, with the state and run that the operator saw, if the action depends on them."""

    id: int
    state: State | None = None
    run: int | None = None


class Skipped(NamedTuple):
    id: int
    reason: str


@dataclass(frozen=True, slots=True)
class ActionResult:
    changed: list[int] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    #: Those of the changed jobs whose code must stop before the change applies.
    stopping: list[int] = field(default_factory=list)

    def __add__(self, other: ActionResult) -> ActionResult:
        return ActionResult(
            self.changed + other.changed,
            self.skipped + other.skipped,
            self.stopping + other.stopping,
        )


@dataclass(frozen=True, slots=True)
class Actor:
    """Who acts, and through what: "page", "api", "cli" or "python"."""

    name: str
    via: str
