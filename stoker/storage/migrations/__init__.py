"""The revisions that this code knows, and whether a database's schema suits it."""

from collections.abc import Collection
from importlib import import_module
from pathlib import Path
from types import ModuleType

import sqlalchemy
from sqlalchemy import Connection, column, select, table, text

from stoker.errors import DatabaseNotReady
from stoker.storage.migrations.steps import IndexBuild, Step
from stoker.storage.schema.queue import jobs, meta

#: The newest revision. Revisions are numbered so that older code can tell that one is newer.
HEAD = 2
#: It holds the last revision whose steps have all been applied. Its indexes may still be missing.
VERSION_TABLE = "stoker_alembic_version"

_version = table(VERSION_TABLE, column("version_num"))
_HAS_TRIGGERS = text(
    "EXISTS (SELECT FROM pg_trigger "
    "WHERE tgrelid = to_regclass('stoker_jobs') AND starts_with(tgname, 'stoker_count_'))"
)


def load_revision(number: int) -> ModuleType:
    [file] = (Path(__file__).parent / "versions").glob(f"{number:04}_*.py")
    return import_module(f"{__name__}.versions.{file.stem}")


def index_builds() -> list[IndexBuild]:
    steps = [step for number in range(2, HEAD + 1) for step in load_revision(number).STEPS]
    return [step for step in steps if isinstance(step, IndexBuild)]


def stored_revision(connection: Connection) -> int:
    """Return the database's revision, or 0 if it has none of Stoker's tables."""
    if not sqlalchemy.inspect(connection).has_table(meta.name):
        return 0
    return int(connection.execute(select(_version)).scalar_one())


def takes_job(connection: Connection, parameters: Collection[str]) -> bool:
    """Whether the schema is one revision behind, but has all the columns that a job needs."""
    if stored_revision(connection) != HEAD - 1:
        return False
    steps = [step for step in load_revision(HEAD).STEPS if isinstance(step, Step)]
    missing = {step.column for step in steps if step.table == jobs.name}
    return missing.isdisjoint("expires_at" if name == "expires_in" else name for name in parameters)


def inspect(connection: Connection, location: str, admitted_to: str | None = None) -> str | None:
    """Return the database's id, or None if its schema is missing or older than this code.

    The database whose id is `admitted_to` is accepted even if it has since shut this code out.
    """
    if not sqlalchemy.inspect(connection).has_table(meta.name):
        return None
    # The columns are named, because the table may not have this code's newest ones yet.
    database_id, oldest_admitted, version, has_triggers = connection.execute(
        select(
            meta.c.database_id,
            meta.c.oldest_admitted,
            select(_version).scalar_subquery(),
            _HAS_TRIGGERS if connection.dialect.name == "postgresql" else text("1"),
        )
    ).one()
    revision = int(version)
    if oldest_admitted > HEAD and database_id != admitted_to:
        raise DatabaseNotReady(
            f"The database {location} needs newer code: its schema is at revision {revision}, "
            f"and this Stoker knows only {HEAD}. Upgrade Stoker."
        )
    if not has_triggers:
        raise DatabaseNotReady(
            f"The database {location} has lost the triggers that count its jobs, as it does "
            "through pg_dump -t. Restore it from a dump of the whole database or schema."
        )
    return str(database_id) if revision >= HEAD else None
