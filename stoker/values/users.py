"""Who may use the dashboard, and in which role."""

import re
from dataclasses import dataclass
from typing import Literal

from stoker.errors import ArgumentError

Role = Literal["viewer", "operator"]
ROLES: tuple[Role, ...] = ("viewer", "operator")
#: What a single sign-on provider can say that someone belongs to, and the scope that asks for it.
MEMBERSHIPS = {"role": "roles", "group": "groups"}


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


def fold_ascii_case(name: str) -> str:
    """`str.lower` would turn a Kelvin sign into "k", and so match another user's address."""
    return name.strip().encode(errors="replace").lower().decode()


def allow_list_entries(typed: tuple[str, ...]) -> tuple[str, ...]:
    """Addresses, whole domains as @example.com, and memberships as role:NAME or group:NAME."""
    return tuple(map(_allow_list_entry, typed))


def _allow_list_entry(typed: str) -> str:
    entry = fold_ascii_case(typed)
    kind, _, name = (part.strip() for part in entry.partition(":"))
    if kind in MEMBERSHIPS and name:
        return f"{kind}:{name}"
    if not re.fullmatch(r"[^@\s*:]*@[^@\s*]+", entry := entry.removeprefix("*")):
        raise ArgumentError(
            f"{typed!r} is not an email address, an @domain, role:NAME or group:NAME."
        )
    return entry
