"""Reading the audit log."""

from stoker.admin.context import Context, page_size
from stoker.admin.search import cursors
from stoker.admin.views.audit import AuditPage
from stoker.storage.database import Database
from stoker.storage.queue import audit, bulk_actions


def page(context: Context, cursor: str | None, limit: int) -> AuditPage:
    before = cursors.decode(cursor, [int])[0] if cursor else None
    with context.database.read() as tx:
        found = audit.latest(tx, page_size(limit) + 1, before)
    more = cursors.encode(found[limit - 1].id) if len(found) > limit else None
    return AuditPage(found[:limit], more)


def bulk_action_is_running(database: Database) -> bool:
    """While a bulk action runs, the counts in its audit entry keep growing."""
    with database.read() as tx:
        return bulk_actions.any_running(tx)
