"""The audit log as operators see it."""

from dataclasses import dataclass

from stoker.values.audit import AuditedJob, AuditEntry


@dataclass(frozen=True, slots=True)
class AuditPage:
    items: list[AuditEntry]
    next: str | None
    #: It says so if the search names a person or an action that no entry has.
    note: str = ""


@dataclass(frozen=True, slots=True)
class AuditDetail:
    entry: AuditEntry
    #: A page of its jobs: the changed ones and then the skipped ones, each in the order of ids.
    jobs: list[AuditedJob]
    next: str | None
    #: It says so if some of its jobs were not recorded.
    note: str
