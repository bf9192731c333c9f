"""The checks of the ways to enqueue, of the options of tasks and jobs, and of Restore and Move.

None allows a job a number of seconds. Each compares events whose order is certain at any speed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import pairwise

from benchmarks.chaos import workload
from benchmarks.chaos.ledger import Run
from benchmarks.chaos.observations import Observations, most_at_once
from benchmarks.chaos.producer import BURST

#: A job may expire this many seconds early, if it is in line behind others that expire.
_EARLY_EXPIRY = 0.5


def each_enqueue_made_what_its_answer_says(observed: Observations) -> Iterator[str]:
    log = observed.client_log
    for call in log.enqueues:
        made = observed.made_by(call)
        if call.answer == "in doubt":
            is_right = len(made) in (0, call.size)
        elif call.answer != "acknowledged":
            is_right = not made
        elif "debounce" in call.options:
            is_right = made in ([], call.ids)
        else:
            # Other checks explain the jobs that are gone without having run.
            left = [job_id for job_id in call.ids if job_id in observed.args]
            is_right = made == ([] if call.duplicate else sorted(left))
        if not is_right:
            yield f"Call {call.number} for {call.size} jobs was {call.answer}, and made {made}."


def a_job_shares_the_fate_of_its_transaction(observed: Observations) -> Iterator[str]:
    for call in observed.client_log.enqueues:
        if call.committing_at:
            made, has_row = observed.made_by(call), call.number in observed.own_rows
            if bool(made) != has_row:
                yield f"Call {call.number} has the jobs {made}, and {int(has_row)} rows of its own."
            for run in (run for job_id in made for run in observed.runs_by_job[job_id]):
                if run.started < call.committing_at:
                    yield f"Job {run.job_id} started before its transaction committed."


def a_job_by_name_follows_its_declaration(observed: Observations) -> Iterator[str]:
    for call in observed.client_log.enqueues:
        for job_id in observed.made_by(call)[:1] if call.by_name else ():
            job, args = observed.info(job_id), observed.args[job_id]
            if (job.limit_key, job.fair_key) != (args.get("account"), args.get("tenant")):
                yield f"Job {job_id} has the keys {job.limit_key} and {job.fair_key}."
            declared = workload.app.registry.tasks[job.task].spec.queue
            if job.queue != declared and job_id not in observed.client_log.edits:
                yield f"Job {job_id} is in the queue {job.queue}."


def the_newest_debounced_arguments_run(observed: Observations) -> Iterator[str]:
    calls = observed.calls_with("debounce")
    newest = {call.ids[0]: call.number for call in calls if call.answer == "acknowledged"}
    for job_id, number in newest.items():
        # A later call that is in doubt may have replaced them. No other kind of call may have.
        stored = observed.args.get(job_id, {}).get("call", number)
        ran_with = {run.args["call"] for run in observed.runs_by_job[job_id]}
        if stored < number or ran_with - {stored}:
            yield f"Job {job_id} took call {number}, holds {stored} and ran with {ran_with}."


def no_job_starts_after_it_expires(observed: Observations) -> Iterator[str]:
    # A job cannot have been started until the run before it had given up its worker or its slot.
    lines: dict[int | str, list[Run]] = defaultdict(list)
    plain_workers = {run.worker_pid for run in observed.of_task(workload.expiring.plain.name)}
    for run in observed.runs:
        if run.task in workload.expiring_in_line.names:
            lines[run.task].append(run)
        if run.worker_pid in plain_workers:
            lines[run.worker_pid].append(run)
    for key, line in lines.items():
        for before, run in pairwise(line):
            if run.task in (key, workload.expiring.plain.name):
                expires = observed.client_log.enqueues[run.args["call"]].options["expires"]
                late = before.last_seen - expires.timestamp()
                if late > 0 and observed.went_smoothly(run.job_id):
                    yield f"Job {run.job_id} started at least {late:.3f} s after it expired."


def only_a_late_and_unstarted_job_expires(observed: Observations) -> Iterator[str]:
    for call in observed.calls_with("expires"):
        for job_id in observed.made_by(call):
            if observed.has_expired(job_id):
                at = datetime.fromisoformat(observed.jobs[job_id]["finished_at"])
                if observed.runs_by_job[job_id] and job_id not in observed.client_log.requeues:
                    yield f"Job {job_id} expired, although it had started."
                if (call.options["expires"] - at).total_seconds() > _EARLY_EXPIRY + 0.001:
                    yield f"Job {job_id} expired before its time."


def meta_is_inherited(observed: Observations) -> Iterator[str]:
    for run in observed.runs:
        args = observed.args.get(run.args.get("parent") or run.args.get("job_id"), run.args)
        given = observed.client_log.enqueues[args["call"]].options if "call" in args else {}
        if run.meta != given.get("meta", {}):
            yield f"Job {run.job_id} ({run.task}) ran with the meta {run.meta}."


def a_snooze_waits_and_uses_no_retry(observed: Observations) -> Iterator[str]:
    for job_id in {run.job_id for run in observed.of_task(*workload.snoozing.names)}:
        outcomes = {run.number: run.outcome for run in observed.info(job_id).runs}
        runs = sorted(observed.runs_by_job[job_id], key=lambda run: run.number)
        if max(run.attempt for run in runs) > 1 + list(outcomes.values()).count("failed"):
            yield f"Job {job_id} used a retry that no failure explains."
        for run, following in pairwise(runs):
            is_early = following.started < run.last_seen + workload.SNOOZE
            snoozed = outcomes.get(run.number) == "waiting"
            if snoozed and is_early and not observed.client_log.was_acted_on(job_id):
                yield f"Job {job_id} woke before its snooze was over."


def fair_keys_take_turns(observed: Observations) -> Iterator[str]:
    bursts = defaultdict(list)
    for run in observed.of_task(*workload.fair.names):
        bursts[run.args["call"]].append(run)
    for runs in bursts.values():
        if any(_out_of_turn(runs)):
            # A job that a server hands back unstarted gets no history, only a higher run number.
            first = [run for run in runs if run.number == 1]
            yield from _out_of_turn([run for run in first if observed.went_smoothly(run.job_id)])


def _out_of_turn(burst: list[Run]) -> Iterator[str]:
    large = [run.job_id for run in burst if run.args["tenant"].startswith("large")]
    if large != sorted(large):
        yield f"The jobs of one fair key started in the order {large}."
    for position, run in enumerate(burst):
        # One may go first. Each lost claim costs the small tenant a turn, and leaves no trace.
        if run.job_id not in large and position > BURST // 2:
            yield f"Job {run.job_id} waited for {position} jobs of another fair key."


def no_shared_limit_is_exceeded(observed: Observations) -> Iterator[str]:
    if (most := most_at_once(observed.of_task(*workload.SHARING))) > workload.SHARED_CONCURRENCY:
        yield f"{most} jobs ran at once under the shared limit."
    yield from beyond_the_rate(observed.of_task(*workload.sharing_a_rate.names))


def beyond_the_rate(runs: list[Run]) -> Iterator[str]:
    """A rate counts claims, and a claim lies somewhere between a job's due time and its start."""
    for since in {run.due_at for run in runs}:
        within = [r for r in runs if r.due_at >= since and r.started < since + workload.RATE_PERIOD]
        if len(within) > workload.RATE:
            yield f"Job {within[-1].job_id} started beyond its rate, as one of {len(within)}."


def retention_removes_its_jobs_and_none_early(observed: Observations) -> Iterator[str]:
    log = observed.client_log
    for job_id, job in observed.jobs.items():
        if job["task"] in workload.short_lived.names:
            yield f"Job {job_id} has outlived its task's retention."
    for job_id, gone_at in log.gone_at.items():
        ends = [run.last_seen for run in observed.runs_by_job[job_id] if run.returned]
        if job_id not in log.deletes and gone_at < min(ends, default=gone_at) + workload.RETENTION:
            yield f"Job {job_id} was removed before its retention was over."


def restore_puts_a_job_back(observed: Observations) -> Iterator[str]:
    log = observed.client_log
    for job_id in log.restored & observed.jobs.keys():
        if observed.jobs[job_id]["state"] == "deleted" and not observed.has_expired(job_id):
            yield f"Job {job_id} was restored, and is deleted."
    for job_id, number in log.deleted_successes.items():
        if any(run.number > number for run in observed.runs_by_job[job_id]):
            yield f"Job {job_id} had succeeded before its Delete, and ran again."


def a_moved_job_keeps_to_its_queue_and_time(observed: Observations) -> Iterator[str]:
    log = observed.client_log
    for job_id, move in log.moves.items():
        # A Requeue, also that of a deleted child's parent, does not wait for the job's time.
        waits = job_id not in log.requeues and job_id not in log.deletes
        for run in observed.runs_by_job[job_id]:
            is_wrong = run.queue != move.queue or (waits and run.started < move.at)
            if run.number > move.run and is_wrong:
                yield f"Job {job_id} started in {run.queue} at {run.started}, despite {move}."


OPTION_CHECKS: list[Callable[[Observations], Iterator[str]]] = [
    each_enqueue_made_what_its_answer_says,
    a_job_shares_the_fate_of_its_transaction,
    a_job_by_name_follows_its_declaration,
    the_newest_debounced_arguments_run,
    no_job_starts_after_it_expires,
    only_a_late_and_unstarted_job_expires,
    meta_is_inherited,
    a_snooze_waits_and_uses_no_retry,
    fair_keys_take_turns,
    no_shared_limit_is_exceeded,
    retention_removes_its_jobs_and_none_early,
    restore_puts_a_job_back,
    a_moved_job_keeps_to_its_queue_and_time,
]
