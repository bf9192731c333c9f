"""Who may use the dashboard, and how far."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Role = Literal["viewer", "operator"]
ROLES: tuple[Role, ...] = ("viewer", "operator")


@dataclass(frozen=True, slots=True)
class User:
    """A viewer sees everything and changes nothing; an operator can also act."""

    name: str
    role: Role

    @property
    def is_operator(self) -> bool:
        return self.role == "operator"
