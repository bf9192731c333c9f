"""Finding servers and schedules by a part of their name."""

from sqlalchemy import Table, select

from stoker.storage.queries.text_match import may_contain
from stoker.storage.schema.queue import servers
from stoker.storage.schema.schedules import schedules
from stoker.storage.transaction import Transaction


def server_names(tx: Transaction, text: str) -> dict[int, str]:
    """The servers whose name may contain the text, including those that have ended."""
    return _names(tx, servers, text)


def schedule_names(tx: Transaction, text: str) -> dict[int, str]:
    """The schedules whose name may contain the text, including retired ones."""
    return _names(tx, schedules, text)


def _names(tx: Transaction, table: Table, text: str) -> dict[int, str]:
    named = may_contain(tx.dialect, table.c.name, text)
    return {row.id: row.name for row in tx.execute(select(table.c.id, table.c.name).where(named))}
