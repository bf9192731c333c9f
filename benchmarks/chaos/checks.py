"""Checks the database against the clients' log and the ledger of what really ran.

Each check yields a sentence for each violation. The output shows the function's name as its title.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks.chaos import ledger, workload
from benchmarks.chaos.clients import ClientLog
from benchmarks.chaos.ledger import Run
from benchmarks.chaos.step_checks import STEP_CHECKS
from tests.support.processes import is_running

#: Stoker enforces a rate when it claims. On a busy machine a job may start this many seconds later.
_START_DELAY = 1.5
_MAY_FAIL = (*workload.doomed.names, *workload.at_most_once.names)


class Observations:
    def __init__(
        self, client_log: ClientLog, reserving_servers: list[int], directory: Path
    ) -> None:
        self.client_log = client_log
        self.runs_by_job = ledger.read(directory)
        self.effects = ledger.read_calls(directory, "effects")
        self.answers = ledger.read_calls(directory, "answers")
        #: The process ids of the servers that had `queue_workers`.
        self.reserving_servers = reserving_servers
        self.directory = directory.resolve()
        self.admin = workload.app.admin
        self.jobs = {job["id"]: job for job in map(json.loads, self.admin.export())}
        self.info = cache(self.admin.job)
        #: The jobs that fan-outs have made, by their parent.
        self.children: dict[int, list[int]] = {}
        for job_id, job in sorted(self.jobs.items()):
            if job["task"] in workload.part.names:
                self.children.setdefault(job["args"]["parent"], []).append(job_id)

    def of_task(self, name: str) -> list[Run]:
        found = (each for runs in self.runs_by_job.values() for each in runs if each.task == name)
        return sorted(found, key=lambda each: each.started)

    def repeated(self) -> dict[int, list[Run]]:
        return {job_id: runs for job_id, runs in self.runs_by_job.items() if len(runs) > 1}

    def history(self, job_id: int) -> set[str]:
        return {entry.kind for entry in self.info(job_id).history}


def no_job_is_lost_or_left_unfinished(observed: Observations) -> Iterator[str]:
    client_log = observed.client_log
    for job_id in client_log.jobs - observed.jobs.keys():
        yield f"Job {job_id} was acknowledged, and is gone."
    # A deleted child fails its parent, whose Requeue then revives it.
    deleted = client_log.deleted.difference(
        *(observed.children.get(parent, ()) for parent in client_log.requeues)
    )
    for job_id, job in observed.jobs.items():
        lost_a_child = client_log.deletes.keys() & observed.children.get(job_id, ())
        allowed = {"failed"} if job["task"] in _MAY_FAIL or lost_a_child else set()
        allowed |= set() if job["task"] in workload.doomed.names else {"succeeded"}
        allowed |= {"deleted"} if job_id in client_log.deletes else set()
        if job["state"] not in ({"deleted"} if job_id in deleted else allowed):
            yield f"Job {job_id} ({job['task']}) is {job['state']}."


def each_result_is_from_the_last_run(observed: Observations) -> Iterator[str]:
    for job_id, job in observed.jobs.items():
        if job["state"] == "succeeded":
            server_pid = int(job["server"]["name"].rpartition(":")[2])
            there = [each for each in observed.runs_by_job[job_id] if each.server_pid == server_pid]
            if not there or (there[-1].token, there[-1].returned) != (job["result"], True):
                yield f"Job {job_id} has the result {job['result']}, not its last run's."


def a_job_ran_again_only_where_its_history_says_why(observed: Observations) -> Iterator[str]:
    for job_id, runs in observed.repeated().items():
        recorded = max((run.ordinal for run in observed.info(job_id).runs), default=0)
        if runs[0].task in workload.at_most_once.names:
            recorded = min(recorded, 1 + observed.client_log.requeues[job_id])
        if len(runs) > recorded:
            yield f"Job {job_id} ran {len(runs)} times, and {recorded} are accounted for."


def runs_overlap_only_after_a_server_was_taken_for_lost(observed: Observations) -> Iterator[str]:
    for job_id, runs in observed.repeated().items():
        if most_at_once(runs) > 1 and not observed.history(job_id) & {"lost", "superseded"}:
            yield f"Two runs of job {job_id} overlapped."


def no_limit_is_exceeded(observed: Observations) -> Iterator[str]:
    for limited in map(observed.of_task, workload.limited.names):
        for key in {each.key for each in limited}:
            most = most_at_once(each for each in limited if each.key == key)
            if most > workload.CONCURRENCY:
                yield f"{most} jobs of {limited[0].task} ran at once under the key {key}."
    for rated in map(observed.of_task, workload.rated.names):
        for first, one_too_many in zip(rated, rated[workload.RATE :], strict=False):
            if one_too_many.started - first.started < workload.RATE_PERIOD - _START_DELAY:
                yield f"Job {one_too_many.job_id} started beyond its rate."


def a_queue_keeps_to_its_workers(observed: Observations) -> Iterator[str]:
    reserved = observed.of_task(workload.reserved.plain.name)
    for pid in observed.reserving_servers:
        most = most_at_once(each for each in reserved if each.server_pid == pid)
        if most > workload.QUEUE_WORKERS:
            yield f"Server {pid} ran {most} plain jobs of the reserved queue at once."


def each_due_time_fires_once(observed: Observations) -> Iterator[str]:
    jobs_by_time = defaultdict(set)
    for each in observed.of_task(workload.recurring.name):
        jobs_by_time[round(each.due_at, 3)].add(each.job_id)
    for due_at, ids in jobs_by_time.items():
        if len(ids) > 1:
            yield f"The due time {due_at} made the jobs {sorted(ids)}."
    made = sum(job["task"] == workload.recurring.name for job in observed.jobs.values())
    if made < (due := round(max(jobs_by_time) - min(jobs_by_time)) + 1):
        yield f"{due} due times made only {made} jobs."


def unique_keys_hold(observed: Observations) -> Iterator[str]:
    calls, deletes = observed.client_log.unique_calls, observed.client_log.deletes
    for call in calls:
        runs = observed.runs_by_job[call.job_id]
        served = any(each.started > call.asked_at for each in runs)
        if call.until == "started" and not served and call.job_id not in deletes:
            yield f"Job {call.job_id} absorbed a duplicate after it had started."
    for key in {call.key for call in calls if call.until == "finished"}:
        created = [call for call in calls if call.key == key and not call.duplicate]
        for holder, following in pairwise(created):
            history = observed.info(holder.job_id).history
            ends = [each.at for each in history if each.state in ("succeeded", "deleted")]
            if not ends or ends[0].timestamp() > following.answered_at:
                yield f"Job {following.job_id} was made while job {holder.job_id} held its key."


def continuations_follow_their_parents(observed: Observations) -> Iterator[str]:
    for child, parents in observed.client_log.parents.items():
        # An operator's Requeue starts a job without waiting.
        if observed.runs_by_job[child] and child not in observed.client_log.requeues:
            started = observed.runs_by_job[child][0].started
            for parent in set(parents) - observed.client_log.deletes.keys():
                if not any(
                    run.returned and run.last_seen < started for run in observed.runs_by_job[parent]
                ):
                    yield f"Job {child} started before its parent {parent} had finished."


def batches_are_whole_and_closed(observed: Observations) -> Iterator[str]:
    cursor = None
    while page := observed.admin.batches(cursor=cursor):
        for batch in page.items:
            # A batch's jobs never fail here. But a deleted job fails the batch if it is still open.
            right = ("succeeded", "failed") if batch.counts["deleted"] else ("succeeded",)
            if batch.finished != batch.size or batch.outcome not in right:
                yield f"Batch {batch.id} of {batch.size} is {batch.outcome}, with {batch.counts}."
        if not (cursor := page.next):
            return


def the_stored_counts_are_right(observed: Observations) -> Iterator[str]:
    stored, real = (
        +Counter(observed.admin.counts()),
        Counter(j["state"] for j in observed.jobs.values()),
    )
    if stored != real:
        yield f"The counts are {dict(stored)}, and the jobs {dict(real)}."


def no_process_is_left(observed: Observations) -> Iterator[str]:
    """Workers, preloaders and watchdogs all have their server's working directory."""
    for process in psutil.process_iter(["cwd", "cmdline"]):
        if process.info["cwd"] == str(observed.directory) and is_running(process.pid, "stoker"):
            yield f"Process {process.pid} is still running: {' '.join(process.info['cmdline'])}"


def most_at_once(runs: Iterable[Run]) -> int:
    edges = sorted(edge for run in runs for edge in ((run.started, 1), (run.last_seen, -1)))
    most = running = 0
    for _, change in edges:
        running += change
        most = max(most, running)
    return most


CHECKS: list[Callable[[Observations], Iterator[str]]] = [
    no_job_is_lost_or_left_unfinished,
    each_result_is_from_the_last_run,
    a_job_ran_again_only_where_its_history_says_why,
    runs_overlap_only_after_a_server_was_taken_for_lost,
    no_limit_is_exceeded,
    a_queue_keeps_to_its_workers,
    each_due_time_fires_once,
    unique_keys_hold,
    continuations_follow_their_parents,
    batches_are_whole_and_closed,
    *STEP_CHECKS,
    the_stored_counts_are_right,
    no_process_is_left,
]
