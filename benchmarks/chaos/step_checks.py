"""The checks of jobs that remember: their steps, waits, signals, fan-outs and failure handlers."""

from collections import Counter
from collections.abc import Callable, Iterator

from benchmarks.chaos import workload
from benchmarks.chaos.observations import Observations


def no_stored_step_runs_again(observed: Observations) -> Iterator[str]:
    for (job_id, name), answers in observed.answers.items():
        first = answers[0]
        # An older run may be on a frozen server, and have begun the step unaware.
        for effect in observed.effects.get((job_id, name), ()):
            if effect.at > first.at and effect.run >= first.run:
                yield f'Run {effect.run} of job {job_id} repeated the stored step "{name}".'


def each_call_gives_every_run_the_same_value(observed: Observations) -> Iterator[str]:
    for (job_id, name), answers in observed.answers.items():
        if other := next((each for each in answers if each.value != answers[0].value), None):
            yield f'"{name}" gave job {job_id} {answers[0].value}, and then {other.value}.'


def each_step_has_one_idempotency_key(observed: Observations) -> Iterator[str]:
    owners: dict[str, tuple[int, str]] = {}
    for (job_id, name), effects in observed.effects.items():
        if len({each.value for each in effects}) > 1:
            yield f'The key of "{name}" changed between the runs of job {job_id}.'
        if owners.setdefault(effects[0].value, (job_id, name)) != (job_id, name):
            yield f'"{name}" of job {job_id} has the key of another step.'


def no_fan_out_is_made_twice(observed: Observations) -> Iterator[str]:
    for parent, children in observed.children.items():
        numbers = [observed.jobs[child]["args"]["number"] for child in children]
        if numbers != list(range(workload.PARTS)):
            yield f"Job {parent} has the children {children}, with the numbers {numbers}."
        for answer in observed.answers.get((parent, "parts"), ()):
            returned = [[run.token for run in observed.runs_by_job[each]] for each in children]
            if not all(map(list.__contains__, returned, answer.value)):
                yield f"Job {parent} got results that are not its children's, in order."


def no_signal_is_lost(observed: Observations) -> Iterator[str]:
    for job_id, value in observed.client_log.signals.items():
        got = [each.value for each in observed.answers.get((job_id, "approval"), ())]
        if set(got) != {value} and (got or observed.jobs[job_id]["state"] != "deleted"):
            yield f"Job {job_id} accepted the signal {value}, and got {got or 'nothing'}."


def no_refused_signal_arrives(observed: Observations) -> Iterator[str]:
    log = observed.client_log
    for (job_id, name), answers in observed.answers.items():
        was_sent = job_id in log.signals or job_id in log.signals_in_doubt
        if name == "approval" and answers[0].value != workload.TIMED_OUT and not was_sent:
            yield f"Job {job_id} got the signal {answers[0].value}, which it did not accept."


def every_waiting_job_is_woken(observed: Observations) -> Iterator[str]:
    for job_id, job in observed.jobs.items():
        if job["task"] in workload.ORDERS and job["state"] in ("scheduled", "awaiting"):
            yield f"Job {job_id} still waits: {observed.info(job_id).history[-1].message}"


def on_failure_is_enqueued_once_for_each_failure(observed: Observations) -> Iterator[str]:
    handlers = (job for job in observed.jobs.values() if job["task"] == workload.handler.name)
    handled = Counter(job["args"]["job_id"] for job in handlers)
    for job_id, job in observed.jobs.items():
        has_handler = job["task"] in workload.WITH_HANDLER
        failures = int(has_handler and job["state"] == "failed")
        # Only an operator takes a job out of Failed.
        if has_handler and observed.client_log.was_acted_on(job_id):
            failures = sum(
                each.state == "failed" and each.kind not in ("restored", "edited")
                for each in observed.info(job_id).history
            )
        if handled[job_id] != failures:
            yield f"Job {job_id} failed {failures} times, and has {handled[job_id]} handlers."


STEP_CHECKS: list[Callable[[Observations], Iterator[str]]] = [
    no_stored_step_runs_again,
    each_call_gives_every_run_the_same_value,
    each_step_has_one_idempotency_key,
    no_fan_out_is_made_twice,
    no_signal_is_lost,
    no_refused_signal_arrives,
    every_waiting_job_is_woken,
    on_failure_is_enqueued_once_for_each_failure,
]
