"""Who may use the dashboard, and how far."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from stoker.errors import ArgumentError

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


def checked_role(typed: str) -> Role:
    for role in ROLES:
        if role == typed.strip().lower():
            return role
    raise ArgumentError(f"The role must be viewer or operator, not {typed!r}.")


def folded_email(email: str) -> str:
    """Only ASCII letters are lowered: str.lower would turn a Kelvin sign into someone's k."""
    return email.strip().encode(errors="replace").lower().decode()


def email_patterns(typed: tuple[str, ...]) -> tuple[str, ...]:
    """Addresses, and whole domains as @example.com."""
    patterns = tuple(folded_email(each).removeprefix("*") for each in typed)
    for given, pattern in zip(typed, patterns, strict=True):
        if not re.fullmatch(r"[^@\s*]*@[^@\s*]+", pattern):
            raise ArgumentError(f"{given!r} is neither an email address nor an @domain.")
    return patterns
