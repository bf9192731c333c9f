"""Each of the chaos run's checks of jobs that remember fails on a history with its fault."""

from collections import defaultdict
from types import SimpleNamespace as Facts

import pytest

from benchmarks.chaos import step_checks as checks
from benchmarks.chaos.ledger import Call


def sound_history():
    """Job 1 is an order that failed once. Jobs 2 to 4 are its children, and 5 is its handler."""
    parts = {2 + n: {"task": "part", "state": "succeeded", "args": {"number": n}} for n in range(3)}
    history = [Facts(state="failed", message="It failed."), Facts(state="succeeded", message="")]
    return Facts(
        jobs={
            1: {"task": "order", "state": "succeeded"},
            **parts,
            5: {"task": checks.workload.handler.name, "state": "succeeded", "args": {"job_id": 1}},
        },
        children={1: list(parts)},
        runs_by_job=defaultdict(list, {each: [Facts(token=f"part {each}")] for each in parts}),
        # Run 1 was lost during "charge", and so run 2 made that step again.
        effects={
            (1, "charge"): [Call(1, 1.0, "key"), Call(2, 2.0, "key")],
            (1, "ship"): [Call(3, 7.0, "other key")],
        },
        answers={
            (1, "charge"): [Call(2, 3.0, "paid"), Call(3, 4.0, "paid")],
            (1, "approval"): [Call(3, 5.0, "yes")],
            (1, "parts"): [Call(3, 6.0, ["part 2", "part 3", "part 4"])],
        },
        client_log=Facts(signals={1: "yes"}),
        info=lambda _: Facts(history=history),
    )


FAULTS = {
    "a stored step is repeated": (
        checks.no_stored_step_runs_again,
        lambda seen: seen.effects[1, "charge"].append(Call(3, 3.5, "key")),
    ),
    "a superseded run stores its value": (
        checks.each_call_gives_every_run_the_same_value,
        lambda seen: seen.answers[1, "charge"].append(Call(1, 4.5, "paid twice")),
    ),
    "a key changes": (
        checks.each_step_has_one_idempotency_key,
        lambda seen: seen.effects[1, "charge"].append(Call(1, 2.5, "new key")),
    ),
    "two steps share a key": (
        checks.each_step_has_one_idempotency_key,
        lambda seen: seen.effects.update({(1, "ship"): [Call(3, 7.0, "key")]}),
    ),
    "children are made twice": (
        checks.no_fan_out_is_made_twice,
        lambda seen: seen.children[1].extend([2, 3, 4]),
    ),
    "results are out of order": (
        checks.no_fan_out_is_made_twice,
        lambda seen: seen.answers[1, "parts"][0].value.reverse(),
    ),
    "a job times out despite its signal": (
        checks.no_signal_is_lost,
        lambda seen: seen.answers.update({(1, "approval"): [Call(3, 5.0, "timed out")]}),
    ),
    "a signal never arrives": (
        checks.no_signal_is_lost,
        lambda seen: seen.answers.pop((1, "approval")),
    ),
    "a job is left waiting": (
        checks.every_waiting_job_is_woken,
        lambda seen: seen.jobs[1].update(state="awaiting"),
    ),
    "a handler is enqueued twice": (
        checks.on_failure_is_enqueued_once_for_each_failure,
        lambda seen: seen.jobs.update({6: seen.jobs[5]}),
    ),
    "a handler is missing": (
        checks.on_failure_is_enqueued_once_for_each_failure,
        lambda seen: seen.jobs.pop(5),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_its_check_and_no_other(fault):
    seen, (check, introduce) = sound_history(), FAULTS[fault]
    introduce(seen)
    assert [each for each in checks.STEP_CHECKS if any(each(seen))] == [check]


def test_a_sound_history_passes_and_every_check_has_a_fault():
    assert [found for check in checks.STEP_CHECKS for found in check(sound_history())] == []
    assert {check for check, _ in FAULTS.values()} == set(checks.STEP_CHECKS)
