"""Reading the audit log."""

from stoker.admin import audit
from stoker.admin.context import PAGE_SIZE, Context
from stoker.admin.views.audit import AuditPage


class AuditLog(Context):
    def audit(self, *, cursor: str | None = None, limit: int = PAGE_SIZE) -> AuditPage:
        """Newest first."""
        return audit.page(self, cursor, limit)
