"""Checks the database against the clients' log and the ledger of what really ran.

Each check yields a sentence for each violation. The output shows the function's name as its title.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise

import psutil

from benchmarks.chaos import workload
from benchmarks.chaos.observations import Observations, most_at_once
from benchmarks.chaos.option_checks import OPTION_CHECKS, beyond_the_rate
from benchmarks.chaos.step_checks import STEP_CHECKS
from tests.support.processes import is_running

_MAY_FAIL = (*workload.doomed.names, *workload.at_most_once.names)
_MAY_EXPIRE = (*workload.expiring.names, *workload.expiring_in_line.names)


def no_job_is_lost_or_left_unfinished(observed: Observations) -> Iterator[str]:
    client_log = observed.client_log
    short_lived = {run.job_id for run in observed.of_task(*workload.short_lived.names)}
    for call in client_log.enqueues:
        short_lived.update(call.ids if call.task in workload.short_lived.names else ())
    for job_id in (client_log.jobs | observed.args.keys()) - observed.jobs.keys():
        has_ended = any(run.returned for run in observed.runs_by_job[job_id])
        if not (job_id in short_lived and (has_ended or job_id in client_log.deletes)):
            yield f"Job {job_id} is gone."
    # A deleted child fails its parent, whose Requeue then revives it.
    deleted = client_log.deleted.difference(
        *(observed.children.get(parent, ()) for parent in client_log.requeues)
    )
    for job_id, job in observed.jobs.items():
        lost_a_child = client_log.deletes.keys() & observed.children.get(job_id, ())
        allowed = {"failed"} if job["task"] in _MAY_FAIL or lost_a_child else set()
        allowed |= set() if job["task"] in workload.doomed.names else {"succeeded"}
        allowed |= {"deleted"} if job_id in client_log.deletes else set()
        if job["task"] in _MAY_EXPIRE and observed.has_expired(job_id):
            allowed.add("deleted")
        if job["state"] not in ({"deleted"} if job_id in deleted else allowed):
            yield f"Job {job_id} ({job['task']}) is {job['state']}."


def each_result_is_from_the_last_run(observed: Observations) -> Iterator[str]:
    for job_id, job in observed.jobs.items():
        if job["state"] == "succeeded":
            last = max(observed.runs_by_job[job_id], key=lambda run: run.number, default=None)
            if not last or (last.token, last.returned) != (job["result"], True):
                yield f"Job {job_id} has the result {job['result']}, not its last run's."


def a_job_ran_again_only_where_its_history_says_why(observed: Observations) -> Iterator[str]:
    for job_id, runs in observed.repeated().items():
        # The count of failures explains most, and is much quicker to read than the history.
        if len(runs) > (recorded := 1 + observed.jobs[job_id]["failures"]):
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
        for key in {each.args["account"] for each in limited}:
            most = most_at_once(each for each in limited if each.args["account"] == key)
            if most > workload.CONCURRENCY:
                yield f"{most} jobs of {limited[0].task} ran at once under the key {key}."
    for name in workload.rated.names:
        yield from beyond_the_rate(observed.of_task(name))


def a_queue_keeps_to_its_workers(observed: Observations) -> Iterator[str]:
    runs = observed.of_task(workload.reserved.plain.name)
    reserved = [each for each in runs if each.queue == workload.RESERVED_QUEUE]
    for pid in observed.reserving_servers:
        most = most_at_once(each for each in reserved if each.server_pid == pid)
        if most > workload.QUEUE_WORKERS:
            yield f"Server {pid} ran {most} plain jobs of the reserved queue at once."


def each_due_time_fires_once(observed: Observations) -> Iterator[str]:
    jobs_by_time = defaultdict(set)
    for each in observed.of_task(workload.recurring.name):
        if each.attempt == 1 and not observed.client_log.was_acted_on(each.job_id):
            jobs_by_time[round(each.due_at, 3)].add(each.job_id)
    for due_at, ids in jobs_by_time.items():
        if len(ids) > 1:
            yield f"The due time {due_at} made the jobs {sorted(ids)}."
    made = sum(job["task"] == workload.recurring.name for job in observed.jobs.values())
    if made < (due := round(max(jobs_by_time) - min(jobs_by_time)) + 1):
        yield f"{due} due times made only {made} jobs."


def unique_keys_hold(observed: Observations) -> Iterator[str]:
    calls = [call for call in observed.calls_with("unique_until") if call.answer == "acknowledged"]
    deletes, created = observed.client_log.deletes, defaultdict(list)
    for call in calls:
        [job_id] = call.ids
        served = any(run.started > call.asked_at for run in observed.runs_by_job[job_id])
        if call.options["unique_until"] == "finished":
            created[call.options["unique"]] += [] if call.duplicate else [call]
        elif job_id not in deletes and not served:
            yield f"Job {job_id} absorbed a duplicate after it had started."
    for holder, following in (pair for calls in created.values() for pair in pairwise(calls)):
        [job_id] = holder.ids
        if job_id not in deletes and not observed.had_returned(job_id, following.answered_at):
            yield f"Job {following.ids[0]} was made while job {job_id} held its key."


def continuations_follow_their_parents(observed: Observations) -> Iterator[str]:
    log = observed.client_log
    for call in observed.calls_with("after"):
        for child in observed.made_by(call):
            # An operator's Requeue starts a job without waiting.
            if observed.runs_by_job[child] and child not in log.requeues:
                for parent in set(call.parents) - log.deletes.keys():
                    if not observed.had_returned(parent, observed.runs_by_job[child][0].started):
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
    *OPTION_CHECKS,
    the_stored_counts_are_right,
    no_process_is_left,
]
