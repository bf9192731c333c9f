"""Reading the audit log."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stoker.admin.context import PAGE_SIZE, Context
from stoker.admin.facade import lazy

if TYPE_CHECKING:
    from stoker.admin.views.audit import AuditDetail, AuditPage


class AuditLog(Context):
    def audit(
        self, query: str = "", *, cursor: str | None = None, limit: int = PAGE_SIZE
    ) -> AuditPage:
        """The entries that match, such as "job:153 by:dana action:delete since:1d", newest first.

        Each entry's `jobs` says what it did to the jobs that the search names.
        """
        return lazy.audit.page(self, query, cursor, limit)

    def audit_entry(
        self,
        entry_id: int,
        *,
        outcome: str | None = None,
        cursor: str | None = None,
        limit: int = PAGE_SIZE,
    ) -> AuditDetail:
        """One entry with its jobs. `outcome` keeps only the "changed" or the "skipped" ones."""
        return lazy.audit.detail(self, entry_id, outcome, cursor, limit)
