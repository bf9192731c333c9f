"""All that the checks go by: the clients' log, the ledger of what really ran, and the database."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

from benchmarks.chaos import ledger, workload
from benchmarks.chaos.client_log import ClientLog, Enqueue
from benchmarks.chaos.ledger import Call, Run


@dataclass
class Observations:
    client_log: ClientLog
    runs_by_job: dict[int, list[Run]]
    effects: dict[tuple[int, str], list[Call]]
    answers: dict[tuple[int, str], list[Call]]
    #: As they are exported.
    jobs: dict[int, dict[str, Any]]
    #: Gives a job's `JobInfo`, which is too slow to read for every job.
    info: Callable[[int], Any]
    admin: Any = None
    #: The numbers of the calls that have a row in the producer's own table.
    own_rows: set[int] = field(default_factory=set)
    #: The process ids of the servers that had `queue_workers`.
    reserving_servers: list[int] = field(default_factory=list)
    directory: Path = Path()

    @classmethod
    def read(cls, client_log: ClientLog, admin: Any, directory: Path, **more: Any) -> Self:
        return cls(
            client_log,
            ledger.read(directory),
            ledger.read_calls(directory, "effects"),
            ledger.read_calls(directory, "answers"),
            {job["id"]: job for job in map(json.loads, admin.export())},
            cache(admin.job),
            admin,
            directory=directory.resolve(),
            **more,
        )

    @cached_property
    def children(self) -> dict[int, list[int]]:
        """The jobs that fan-outs have made, by their parent."""
        children: dict[int, list[int]] = {}
        for job_id, job in sorted(self.jobs.items()):
            if job["task"] in workload.part.names:
                children.setdefault(job["args"]["parent"], []).append(job_id)
        return children

    @cached_property
    def args(self) -> dict[int, dict[str, Any]]:
        """The arguments of each job that exists or has run."""
        ran = {job_id: runs[0].args for job_id, runs in self.runs_by_job.items() if runs}
        return ran | {job_id: job["args"] for job_id, job in self.jobs.items()}

    @cached_property
    def _made(self) -> dict[int | None, list[int]]:
        made = defaultdict(list)
        for job_id, args in sorted(self.args.items()):
            made[args.get("call")].append(job_id)
        return made

    def made_by(self, call: Enqueue) -> list[int]:
        """The jobs that a call really made, whatever it was told."""
        return self._made[call.number]

    def calls_with(self, option: str) -> list[Enqueue]:
        return [call for call in self.client_log.enqueues if option in call.options]

    @cached_property
    def runs(self) -> list[Run]:
        found = (each for runs in self.runs_by_job.values() for each in runs)
        return sorted(found, key=lambda each: each.started)

    def of_task(self, *names: str) -> list[Run]:
        return [each for each in self.runs if each.task in names]

    def repeated(self) -> dict[int, list[Run]]:
        """The jobs that ran more than once, apart from those that retention has removed."""
        by_job = self.runs_by_job.items()
        return {job_id: runs for job_id, runs in by_job if len(runs) > 1 and job_id in self.jobs}

    def history(self, job_id: int) -> set[str]:
        return {entry.kind for entry in self.info(job_id).history}

    def had_returned(self, job_id: int, by: float) -> bool:
        return any(run.returned and run.last_seen < by for run in self.runs_by_job[job_id])

    def has_expired(self, job_id: int) -> bool:
        job = self.jobs[job_id]
        return job["state"] == "deleted" and (job.get("error") or {}).get("type") == "Expired"

    def went_smoothly(self, job_id: int) -> bool:
        """Whether no fault and no operator came between its enqueue and its end."""
        return self.history(job_id) <= {"created", "due", "started", "succeeded"}


def most_at_once(runs: Iterable[Run]) -> int:
    edges = sorted(edge for run in runs for edge in ((run.started, 1), (run.last_seen, -1)))
    most = running = 0
    for _, change in edges:
        running += change
        most = max(most, running)
    return most
