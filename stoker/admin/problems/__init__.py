"""Everything that is wrong now: what the overview, `stoker doctor` and alerts all report."""

from collections import Counter
from itertools import islice

from stoker.admin.problems import failing, upkeep, waiting
from stoker.admin.problems.backlog import hints
from stoker.admin.problems.common import MAX_PER_KIND
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.problems import Problem, Trouble

__all__ = [
    "MAX_PER_KIND",
    "count_aborted_and_overdue",
    "find_problems",
    "hints",
    "problems_and_hints",
    "upkeep_problems",
]


def find_problems(snapshot: Snapshot) -> list[Problem]:
    found = [
        *upkeep.silent_servers(snapshot),
        *upkeep_problems(snapshot),
        *waiting.unserved_jobs(snapshot),
        *waiting.deadlock(snapshot),
        *islice(failing.failing_tasks(snapshot), MAX_PER_KIND),
        *failing.overdue_runs(snapshot),
        *waiting.late_or_skipping_schedules(snapshot),
        *waiting.ambiguous_schedules(snapshot),
        *failing.failed_jobs(snapshot),
        *waiting.blocked_continuations(snapshot),
        *waiting.pauses(snapshot),
    ]
    return sorted(found, key=lambda problem: list(Trouble).index(problem.kind))


def problems_and_hints(snapshot: Snapshot) -> list[Problem]:
    found = find_problems(snapshot)
    # A deadlock makes a backlog too, for which a hint would give the wrong advice.
    is_deadlocked = any(problem.kind == Trouble.DEADLOCK for problem in found)
    return found if is_deadlocked else [*found, *hints(snapshot)]


def upkeep_problems(snapshot: Snapshot) -> list[Problem]:
    """The problems that even a system with no jobs can have."""
    return [
        *upkeep.write_lock(snapshot),
        *upkeep.failing_steps(snapshot),
        *upkeep.unsummed_changes(snapshot),
        *upkeep.blocked_vacuum(snapshot),
    ]


def count_aborted_and_overdue(snapshot: Snapshot) -> Counter[Trouble]:
    jobs: Counter[Trouble] = Counter()
    for problem in (*upkeep.silent_servers(snapshot), *failing.overdue_runs(snapshot)):
        jobs[problem.kind] += problem.jobs
    return jobs
