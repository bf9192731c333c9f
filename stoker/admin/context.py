"""What every part of the admin layer works with."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from stoker.errors import ArgumentError, NotFound
from stoker.settings import Settings
from stoker.storage.database import Database
from stoker.values.actions import Actor, Via
from stoker.values.times import to_datetime

PAGE_SIZE = 50
MAX_PAGE_SIZE = 1_000
MAX_ID = 2**63 - 1


class Context:
    """The database and the settings to use, and who is acting, for the audit log."""

    def __init__(self, database: Database, settings: Settings, actor: Actor | None = None) -> None:
        self.database = database
        self.settings = settings
        self.actor = actor or local_user("python")

    def now(self) -> datetime:
        """The database's clock."""
        with self.database.read() as tx:
            return to_datetime(tx.now)


class InvalidArguments(ArgumentError):
    """Values that do not fit a task's parameters. `fields` has a message for each, by name."""

    def __init__(self, task: str, fields: dict[str, str]) -> None:
        problems = " ".join(f"{name}: {problem}" for name, problem in fields.items())
        super().__init__(f"These arguments do not fit {task}. {problems}")
        self.fields = fields


@contextmanager
def naming_index(index: int | None) -> Iterator[None]:
    """Say in an error which of many calls it is about."""
    try:
        yield
    except (ArgumentError, NotFound) as error:
        if index is not None:
            error.args = (f"The call at index {index}: {error}",)
        raise


def local_user(via: Via) -> Actor:
    try:
        return Actor(getpass.getuser(), via)
    except (ImportError, KeyError, OSError):  # A container's user id may have no name.
        return Actor(f"uid {os.getuid()}" if hasattr(os, "getuid") else "unknown", via)


def checked_id(value: object, noun: str) -> int:
    """Return the id if it fits a database integer. No row has an id that does not."""
    if not isinstance(value, int) or isinstance(value, bool):
        raise ArgumentError(f"A {noun}'s id is a whole number, not {value!r}.")
    if not 0 < value <= MAX_ID:
        raise not_found(noun, value if abs(value) < 10**40 else "with so long an id")
    return value


def not_found(noun: str, which: object) -> NotFound:
    return NotFound(f"There is no {noun} {which}.")


def page_size(limit: int) -> int:
    if not isinstance(limit, int) or not 1 <= limit <= MAX_PAGE_SIZE:
        raise ArgumentError(f"limit must be from 1 to {MAX_PAGE_SIZE:,}, not {limit!r}.")
    return limit
