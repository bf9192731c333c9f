"""Each chaos check of steps, options and actions fails on a history with its fault."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace as Facts

import pytest

from benchmarks.chaos import option_checks as options
from benchmarks.chaos import step_checks as checks
from benchmarks.chaos import workload
from benchmarks.chaos.client_log import ClientLog, Enqueue, Move
from benchmarks.chaos.ledger import Call, Run
from benchmarks.chaos.observations import Observations


def sound_history():
    """Job 1 is an order that failed once. Jobs 2 to 4 are its children, and 5 is its handler."""
    parts = {2 + n: {"task": "part", "state": "succeeded", "args": {"number": n}} for n in range(3)}
    # Its Restore made it Failed again, which is no second failure.
    changes = [("failed", "failed"), ("failed", "restored"), ("succeeded", "succeeded")]
    history = [Facts(state=state, kind=kind, message="") for state, kind in changes]
    return Facts(
        jobs={
            1: {"task": "order", "state": "succeeded"},
            **parts,
            5: {"task": workload.handler.name, "state": "succeeded", "args": {"job_id": 1}},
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
        client_log=ClientLog(signals={1: "yes"}, requeues=Counter([1])),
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
    "a refused signal arrives": (
        checks.no_refused_signal_arrives,
        lambda seen: seen.client_log.signals.clear(),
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


class History:
    """A sound history with every option. Each attribute is what some fault below changes."""

    def __init__(self):
        self.log, self.jobs, self.infos, self.runs = ClientLog(), {}, {}, defaultdict(list)
        self.unstored = self.enqueue("quick", size=2, stores=0, answer="in doubt")
        self.stored = self.enqueue("quick", size=2, answer="in doubt")
        self.refused = self.enqueue("quick", stores=0, answer="refused")
        self.rolled_back = self.enqueue("quick", stores=0, answer="rolled back")
        self.duplicate = self.enqueue("unique", stores=0, ids=[1], duplicate=True)

        self.committed = self.enqueue("quick", committing_at=10)
        self.own_rows = {self.committed.number}
        self.after_commit = self.run(self.committed.ids[0], 11)

        older = self.enqueue("debounced", stores=0, options={"debounce": 1})
        self.newest = self.enqueue("debounced", options={"debounce": 1})
        older.ids = self.newest.ids
        self.debounced = self.run(self.newest.ids[0], 20)

        self.before_expiry = {}
        for task in ("expiring", "expiring_in_line"):
            first, second, self.expired = self.enqueue(task, 3, options={"expires": at(32)}).ids
            self.before_expiry[task] = self.run(first, 30, worker=task)
            # A busy machine may be slow to run a job that was started in time.
            self.run(second, 35, worker=task)
            self.jobs[self.expired].update(
                state="deleted", error={"type": "Expired"}, finished_at=str(at(31.6))
            )

        meta = {"request": 7}
        [parent] = self.enqueue("enqueueing", options={"meta": meta}).ids
        self.child = self.run(self.add("follower", parent=parent), 40, meta=meta)
        self.handler = self.run(self.add("handler", job_id=parent), 40, meta=meta)

        [snoozer] = self.enqueue("snoozing").ids
        self.run(snoozer, 50)
        self.woken = self.run(snoozer, 51)
        self.infos[snoozer].runs = [Facts(number=1, outcome="waiting")]

        large = self.enqueue("fair", options.BURST, args={"tenant": "large"}, by_name=True)
        large.ids.append(self.add("fair", call=large.number, tenant="small"))
        *self.large, self.small = [self.run(each, 60 + n) for n, each in enumerate(large.ids)]
        self.small.started = 60.5
        self.by_name = self.infos[large.ids[0]]

        self.sharing = [
            self.run(self.enqueue(task).ids[0], start)
            for task, start in zip((*workload.SHARING, "sharing"), (80, 80, 80, 81), strict=True)
        ]
        for task in workload.sharing_a_rate.names:
            for job_id in self.enqueue(task, workload.RATE // 2).ids:
                self.run(job_id, 91, due_at=90)
        self.next_period = self.run(self.enqueue("sharing_a_rate").ids[0], 94, due_at=90)

        [self.removed] = self.enqueue("short_lived").ids
        self.run(self.removed, 100)
        del self.jobs[self.removed]
        self.log.gone_at[self.removed] = 106

        self.restored, moved = self.enqueue("quick", 2).ids
        self.run(self.restored, 110)
        self.log.restored, self.log.deleted_successes = {self.restored}, {self.restored: 1}
        self.run(moved, 120)
        self.log.moves[moved] = Move(run=1, queue="moved", at=125)
        self.moved = self.run(moved, 126, queue="moved")

    def enqueue(self, task, size=1, stores=None, args=None, answer="acknowledged", **facts):
        call = Enqueue(len(self.log.enqueues), size, answer=answer, **facts)
        self.log.enqueues.append(call)
        for _ in range(size if stores is None else stores):
            call.ids.append(self.add(task, call=call.number, **args or {}))
        return call

    def add(self, task, **args):
        job_id = len(self.infos) + 1
        self.jobs[job_id] = {"task": task, "state": "succeeded", "args": args}
        keys = {"limit_key": None, "fair_key": args.get("tenant")}
        self.infos[job_id] = Facts(task=task, queue="fair", history=[], runs=[], **keys)
        return job_id

    def run(self, job_id, started, worker=None, queue="default", meta=None, due_at=0):
        job, number = self.jobs[job_id], len(self.runs[job_id]) + 1
        given = number, 1, queue, dict(job["args"]), meta or {}, due_at
        run = Run(job_id, job["task"], "", 1, worker, *given, started, started + 0.1, True)
        self.runs[job_id].append(run)
        return run

    def failing_checks(self):
        seen = Observations(
            self.log, self.runs, {}, {}, self.jobs, self.infos.get, own_rows=self.own_rows
        )
        return [check for check in options.OPTION_CHECKS if any(check(seen))]


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def change(thing, **values):
    vars(thing).update(values)


OPTION_FAULTS = {
    options.each_enqueue_made_what_its_answer_says: {
        "half of a call in doubt is stored": lambda h: h.add("quick", call=h.unstored.number),
        "a call in doubt is stored twice": lambda h: [
            h.add("quick", call=h.stored.number) for _ in range(2)
        ],
        "an acknowledged call is stored twice": lambda h: h.add("quick", call=h.committed.number),
        "a refused call is stored": lambda h: h.add("quick", call=h.refused.number),
        "a duplicate makes a job": lambda h: h.add("unique", call=h.duplicate.number),
        "a job runs and is then rolled back": lambda h: h.jobs.pop(
            h.run(h.add("quick", call=h.rolled_back.number), 1).job_id
        ),
    },
    options.a_job_shares_the_fate_of_its_transaction: {
        "a job is stored without its caller's row": lambda h: h.own_rows.clear(),
        "a job starts before the commit": lambda h: change(h.after_commit, started=9),
    },
    options.a_job_by_name_follows_its_declaration: {
        "a job by name has no fair key": lambda h: change(h.by_name, fair_key=None),
        "a job by name is in another queue": lambda h: change(h.by_name, queue="default"),
    },
    options.the_newest_debounced_arguments_run: {
        "older arguments run": lambda h: h.debounced.args.update(call=h.newest.number - 1),
        "a merged call changes nothing": lambda h: h.enqueue(
            "debounced", stores=0, options={"debounce": 1}, ids=h.newest.ids
        ),
    },
    options.no_job_starts_after_it_expires: {
        "a prefetched job starts late": lambda h: change(h.before_expiry["expiring"], last_seen=33),
        "an expired job is claimed": lambda h: change(
            h.before_expiry["expiring_in_line"], last_seen=33
        ),
    },
    options.only_a_late_and_unstarted_job_expires: {
        "a job expires after its start": lambda h: h.run(h.expired, 29),
        "a job expires early": lambda h: h.jobs[h.expired].update(finished_at=str(at(31))),
    },
    options.meta_is_inherited: {
        "a child has no meta": lambda h: change(h.child, meta={}),
        "a handler has no meta": lambda h: change(h.handler, meta={}),
        "meta leaks into another job": lambda h: change(h.moved, meta=h.child.meta),
    },
    options.a_snooze_waits_and_uses_no_retry: {
        "a snooze uses a retry": lambda h: change(h.woken, attempt=2),
        "a snooze ends early": lambda h: change(h.woken, started=50.2),
    },
    options.fair_keys_take_turns: {
        "a small tenant waits for a large one": lambda h: change(h.small, started=79),
        "a key's jobs start out of order": lambda h: change(h.large[3], started=79),
    },
    options.no_shared_limit_is_exceeded: {
        "one too many runs at once": lambda h: change(h.sharing[-1], started=80.05),
        "one too many starts in a period": lambda h: change(h.next_period, started=93.9),
    },
    options.retention_removes_its_jobs_and_none_early: {
        "a job outlives its retention": lambda h: h.enqueue("short_lived"),
        "a job is removed early": lambda h: h.log.gone_at.update({h.removed: 104}),
    },
    options.restore_puts_a_job_back: {
        "a restored job stays deleted": lambda h: h.jobs[h.restored].update(state="deleted"),
        "a restored success runs again": lambda h: h.run(h.restored, 111),
    },
    options.a_moved_job_keeps_to_its_queue_and_time: {
        "a moved job runs in its old queue": lambda h: change(h.moved, queue="default"),
        "a moved job runs before its time": lambda h: change(h.moved, started=124),
    },
}


@pytest.mark.parametrize(
    ("check", "introduce"),
    [
        pytest.param(check, introduce, id=fault)
        for check, faults in OPTION_FAULTS.items()
        for fault, introduce in faults.items()
    ],
)
def test_a_broken_option_fails_its_check_and_no_other(check, introduce):
    history = History()
    introduce(history)
    assert history.failing_checks() == [check]


def test_sound_options_pass_and_every_check_of_them_has_a_fault():
    assert History().failing_checks() == []
    assert list(OPTION_FAULTS) == options.OPTION_CHECKS
