"""Whether a schema suits this code, and upgrading it. Alembic loads only for an upgrade."""

from __future__ import annotations

import threading
from pathlib import Path

import sqlalchemy
from sqlalchemy import Connection, column, select, table, text

from stoker.errors import DatabaseNotReady
from stoker.storage.schema.queue import meta

#: Revisions are numbered, so that code can place one that it has never seen.
HEAD = 1
VERSION_TABLE = "stoker_alembic_version"

_version = table(VERSION_TABLE, column("version_num"))
_HAS_TRIGGERS = text(
    "SELECT count(*) > 0 FROM pg_trigger "
    "WHERE tgrelid = to_regclass('stoker_jobs') AND starts_with(tgname, 'stoker_')"
)
# Alembic keeps the running migration in module globals.
_one_at_a_time = threading.Lock()


def inspect(connection: Connection, location: str) -> str | None:
    """The database's id, or None if its schema is missing or older than this code."""
    if not sqlalchemy.inspect(connection).has_table(meta.name):
        return None
    revision = int(connection.execute(select(_version)).scalar_one())
    database_id, oldest_admitted = connection.execute(select(meta)).one()
    if oldest_admitted > HEAD:
        raise DatabaseNotReady(
            f"The database {location} needs newer code: its schema is at revision {revision}, "
            f"and this Stoker knows only {HEAD}. Upgrade Stoker."
        )
    if connection.dialect.name == "postgresql" and not connection.scalar(_HAS_TRIGGERS):
        raise DatabaseNotReady(
            f"The database {location} has lost the triggers that count its jobs, as it does "
            "through pg_dump -t. Restore it from a dump of the whole database or schema."
        )
    return str(database_id) if revision >= HEAD else None


def upgrade(connection: Connection, location: str) -> str:
    """Bring the schema up to date within the connection's transaction, and give its id."""
    from alembic import command
    from alembic.config import Config

    if (found := inspect(connection, location)) is None:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
        with _one_at_a_time:
            command.upgrade(config, "head")
        found = inspect(connection, location)
    assert found is not None
    return found
