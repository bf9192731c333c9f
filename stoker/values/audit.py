"""An entry of the audit log, and what it did to each of its jobs."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from stoker.values.states import Action

# How release 0.1.0 named jobs: "job 5", "3 jobs: 5, 6, 7" or "task send_email, as job 5".
_CHOSEN = re.compile(r"job (\d+)|[\d,]+ jobs: (\d+(?:, \d+)*)(?:, …)?")
_CREATED = re.compile(r".*, as job (\d+)", re.DOTALL)


class JobOutcome(StrEnum):
    CHANGED = "changed"
    SKIPPED = "skipped"


@dataclass(frozen=True, slots=True)
class AuditedJob:
    id: int
    #: None if the entry only concerns the job, as Show stack does, or if 0.1.0 did not record it.
    outcome: JobOutcome | None
    #: Why it was skipped.
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class AuditEntry:
    id: int
    at: datetime
    actor: str
    via: str
    action: str
    target: str
    changed: int
    skipped: int
    #: Those of its jobs that the search asked for.
    jobs: list[AuditedJob] = field(default_factory=list)

    @property
    def acts_on_jobs(self) -> bool:
        """Whether it has counts of jobs. A schedule is edited too, so the action does not tell."""
        return self.action in tuple(Action) and not self.target.startswith("schedule ")

    def listed_job(self, job_id: int, skipped: bool, reason: str | None) -> AuditedJob:
        outcome = JobOutcome.SKIPPED if skipped else JobOutcome.CHANGED
        return AuditedJob(job_id, outcome if self.acts_on_jobs else None, reason)

    def jobs_in_text(self) -> list[AuditedJob]:
        """The jobs that an entry of release 0.1.0 names. Only its counts tell their outcome."""
        found = (_CREATED if self.action in ("run", "trigger") else _CHOSEN).fullmatch(self.target)
        if not found or not (self.acts_on_jobs or self.action in ("run", "trigger", "show stack")):
            return []
        ids = map(int, found[found.lastindex or 0].split(", "))
        if bool(self.changed) == bool(self.skipped):
            return [AuditedJob(each, None) for each in ids]
        return [self.listed_job(each, bool(self.skipped), None) for each in ids]
