"""Holding what the database says against what was acknowledged, and what really ran."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, pairwise

import psutil

from benchmarks.chaos import workload
from benchmarks.chaos.clients import Receipts
from benchmarks.chaos.ledger import Execution
from tests.support.processes import is_running

#: A rate is kept when jobs are claimed, and on an overloaded machine they start this much later.
_START_DELAY = 1.5
_MAY_FAIL = (workload.doomed.name, workload.at_most_once.name)


class Evidence:
    def __init__(self, receipts: Receipts, executions: dict[int, list[Execution]]) -> None:
        self.receipts = receipts
        self.executions = executions
        self.admin = workload.app.admin
        self.jobs = {job["id"]: job for job in map(json.loads, self.admin.export())}
        self.info = cache(self.admin.job)

    def of_task(self, name: str) -> list[Execution]:
        found = (each for runs in self.executions.values() for each in runs if each.task == name)
        return sorted(found, key=lambda each: each.started)

    def repeated(self) -> dict[int, list[Execution]]:
        return {job_id: runs for job_id, runs in self.executions.items() if len(runs) > 1}

    def history(self, job_id: int) -> set[str]:
        return {entry.kind for entry in self.info(job_id).history}


def no_job_is_lost_or_left_unfinished(seen: Evidence) -> Iterator[str]:
    receipts = seen.receipts
    for job_id in receipts.jobs - seen.jobs.keys():
        yield f"Job {job_id} was acknowledged, and is gone."
    for job_id, job in seen.jobs.items():
        allowed = {"failed"} if job["task"] in _MAY_FAIL else set()
        allowed |= set() if job["task"] == workload.doomed.name else {"succeeded"}
        allowed |= {"deleted"} if job_id in receipts.deletes else set()
        if job["state"] not in ({"deleted"} if job_id in receipts.deleted else allowed):
            yield f"Job {job_id} ({job['task']}) is {job['state']}."


def each_result_is_from_the_last_run(seen: Evidence) -> Iterator[str]:
    for job_id, job in seen.jobs.items():
        if job["state"] == "succeeded":
            server_pid = int(job["server"]["name"].rpartition(":")[2])
            there = [each for each in seen.executions[job_id] if each.server_pid == server_pid]
            if not there or (there[-1].token, there[-1].returned) != (job["result"], True):
                yield f"Job {job_id} has the result {job['result']}, not its last run's."


def a_job_ran_again_only_where_its_history_says_why(seen: Evidence) -> Iterator[str]:
    for job_id, executions in seen.repeated().items():
        recorded = max((run.ordinal for run in seen.info(job_id).runs), default=0)
        if executions[0].task == workload.at_most_once.name:
            recorded = min(recorded, 1 + seen.receipts.requeues[job_id])
        if len(executions) > recorded:
            yield f"Job {job_id} ran {len(executions)} times, and {recorded} are accounted for."


def runs_overlap_only_after_a_server_was_taken_for_lost(seen: Evidence) -> Iterator[str]:
    for job_id, executions in seen.repeated().items():
        if most_at_once(executions) > 1 and not seen.history(job_id) & {"lost", "superseded"}:
            yield f"Two runs of job {job_id} overlapped."


def no_limit_is_exceeded(seen: Evidence) -> Iterator[str]:
    limited = seen.of_task(workload.limited.name)
    for key in {each.key for each in limited}:
        most = most_at_once(each for each in limited if each.key == key)
        if most > workload.CONCURRENCY:
            yield f"{most} jobs ran at once under the key {key}."
    rated = seen.of_task(workload.rated.name)
    for first, one_too_many in zip(rated, rated[workload.RATE :], strict=False):
        if one_too_many.started - first.started < workload.RATE_PERIOD - _START_DELAY:
            yield f"Job {one_too_many.job_id} started beyond its rate."


def each_due_time_fires_once(seen: Evidence) -> Iterator[str]:
    jobs_by_time = defaultdict(set)
    for each in seen.of_task(workload.recurring.name):
        jobs_by_time[round(each.due_at, 3)].add(each.job_id)
    for due_at, ids in jobs_by_time.items():
        if len(ids) > 1:
            yield f"The due time {due_at} made the jobs {sorted(ids)}."
    made = sum(job["task"] == workload.recurring.name for job in seen.jobs.values())
    if made < (due := round(max(jobs_by_time) - min(jobs_by_time)) + 1):
        yield f"{due} due times made only {made} jobs."


def unique_keys_hold(seen: Evidence) -> Iterator[str]:
    calls, deletes = seen.receipts.unique_calls, seen.receipts.deletes
    for call in calls:
        runs = seen.executions[call.job_id]
        served = any(each.started > call.asked_at for each in runs)
        if call.until == "started" and not served and call.job_id not in deletes:
            yield f"Job {call.job_id} absorbed a duplicate after it had started."
    for key in {call.key for call in calls if call.until == "finished"}:
        created = [call for call in calls if call.key == key and not call.duplicate]
        for holder, following in pairwise(created):
            history = seen.info(holder.job_id).history
            ends = [each.at for each in history if each.state in ("succeeded", "deleted")]
            if not ends or ends[0].timestamp() > following.answered_at:
                yield f"Job {following.job_id} was made while job {holder.job_id} held its key."


def continuations_follow_their_parents(seen: Evidence) -> Iterator[str]:
    for child, parents in seen.receipts.parents.items():
        # An operator's Requeue starts a job without waiting.
        if seen.executions[child] and child not in seen.receipts.requeues:
            started = seen.executions[child][0].started
            for parent in set(parents) - seen.receipts.deletes.keys():
                if not any(run.returned and run.seen < started for run in seen.executions[parent]):
                    yield f"Job {child} started before its parent {parent} had finished."


def batches_are_whole_and_closed(seen: Evidence) -> Iterator[str]:
    cursor = None
    while page := seen.admin.batches(cursor=cursor):
        for batch in page.items:
            # Its jobs never fail, but they may be deleted, before or after it closes.
            right = ("succeeded", "failed") if batch.counts["deleted"] else ("succeeded",)
            if batch.finished != batch.size or batch.outcome not in right:
                yield f"Batch {batch.id} of {batch.size} is {batch.outcome}, with {batch.counts}."
        if not (cursor := page.next):
            return


def the_stored_counts_are_right(seen: Evidence) -> Iterator[str]:
    stored, real = +Counter(seen.admin.counts()), Counter(j["state"] for j in seen.jobs.values())
    if stored != real:
        yield f"The counts are {dict(stored)}, and the jobs {dict(real)}."


def no_worker_is_left(seen: Evidence) -> Iterator[str]:
    runs = sorted(chain(*seen.executions.values()), key=lambda each: each.started)
    for pid, last_used in {each.worker_pid: each.started for each in runs}.items():
        with suppress(psutil.NoSuchProcess):
            # A long run uses process ids up, so by now this one may be another program's worker.
            age = time.time() - psutil.Process(pid).create_time()
            if age > time.monotonic() - last_used - 2 and is_running(pid, "stoker.worker"):
                yield f"Worker {pid} is still running."


def most_at_once(executions: Iterable[Execution]) -> int:
    edges = sorted(edge for run in executions for edge in ((run.started, 1), (run.seen, -1)))
    most = running = 0
    for _, change in edges:
        running += change
        most = max(most, running)
    return most


CHECKS: list[Callable[[Evidence], Iterator[str]]] = [
    no_job_is_lost_or_left_unfinished,
    each_result_is_from_the_last_run,
    a_job_ran_again_only_where_its_history_says_why,
    runs_overlap_only_after_a_server_was_taken_for_lost,
    no_limit_is_exceeded,
    each_due_time_fires_once,
    unique_keys_hold,
    continuations_follow_their_parents,
    batches_are_whole_and_closed,
    the_stored_counts_are_right,
    no_worker_is_left,
]
