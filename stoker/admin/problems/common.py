"""What all kinds of problem share."""

from typing import Literal

from stoker.admin.views.jobs import Link
from stoker.admin.views.problems import Problem, Trouble
from stoker.values.times import optional_datetime

#: Some kinds of problem can occur by the thousand, so only this many of each are reported.
MAX_PER_KIND = 100
_URGENT = set(list(Trouble)[: list(Trouble).index(Trouble.OVERDUE)])


def problem_of(
    kind: Trouble,
    subject: object,
    sentence: str,
    remedy: str,
    *related: Link,
    jobs: int = 0,
    since: float | None = None,
) -> Problem:
    severity: Literal["error", "warning"] = "error" if kind in _URGENT else "warning"
    key = f"{kind}:{subject}"
    return Problem(kind, key, severity, sentence, remedy, related, jobs, optional_datetime(since))
