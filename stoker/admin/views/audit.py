"""The audit log as operators see it."""

from dataclasses import dataclass

from stoker.values.actions import AuditEntry


@dataclass(frozen=True, slots=True)
class AuditPage:
    items: list[AuditEntry]
    next: str | None
