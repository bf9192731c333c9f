"""Random sequences of every stored transition, checked against a model of the rules."""

from collections import Counter
from dataclasses import astuple, replace
from functools import partial
from math import inf
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import delete, func, select, update

from stoker.error_info import ErrorInfo
from stoker.serialization.job_spec import EncodedArguments, JobSpec, Parents
from stoker.storage.maintenance import due_work, retention, rollups
from stoker.storage.queue import (
    actions,
    batches,
    continuations,
    enqueue,
    failure_handlers,
    fan_outs,
    lanes,
    outcomes,
    servers,
    steps,
    tasks,
    waits,
)
from stoker.storage.schema import queue
from stoker.values.actions import Edit, Target
from stoker.values.runs import Outcome
from stoker.values.states import FINISHED, Action, State, UniqueUntil, When
from stoker.values.steps import Kind
from stoker.worker.execution import AppRuntime
from stoker.worker.steps import run as step_runs
from tests.support import remembering
from tests.support.claiming import claim_jobs
from tests.support.model import Model, ModelJob
from tests.support.remembering import CALLS, FIRST_WAIT, HOUR, Remembering, pick, picks

pytestmark = pytest.mark.slow

ERROR = ErrorInfo("ValueError", "no")
RESULTS = {
    "succeeded": {"outcome": Outcome.SUCCEEDED},
    "retried": {"outcome": Outcome.FAILED, "error": ERROR, "retry_in": 0},
    "retried later": {"outcome": Outcome.FAILED, "error": ERROR, "retry_in": HOUR},
    "failed": {"outcome": Outcome.FAILED, "error": ERROR},
    "discarded": {"outcome": Outcome.FAILED, "error": ERROR, "discard": True},
    "released": {"outcome": Outcome.RELEASED},
    "evicted": {"outcome": Outcome.RELEASED, "isolation": 2},
    "lost": {"outcome": Outcome.LOST},
    "unstarted": {"outcome": Outcome.UNSTARTED},
}
endings = st.sampled_from(list(RESULTS))
jobs = queue.jobs


@pytest.fixture
def runtime(app, scene, monkeypatch):
    """What a worker gives its jobs, so that the real code decides which steps run."""
    # Otherwise timing would decide whether a superseded run gets as far as storing its step.
    monkeypatch.setattr(step_runs, "_TRUSTED_FOR", inf)

    @app.task(name="handler")
    def handler(job_id: int) -> None: ...

    @app.task(name="task", on_failure=handler)
    def task() -> int: ...

    with scene.writing() as tx:
        specs = app.registry.specs().values()
        tasks.declare(tx, "default", [tasks.TaskDeclaration(spec, {}, {}) for spec in specs])
    runtime = AppRuntime(app)
    runtime.task = task
    return runtime


class Transitions(Remembering):
    def __init__(self, runtime):
        super().__init__(runtime)
        app = runtime.app
        self.write, self.model = app.database.write, Model()
        self.server_settings = app.settings.changed(aborted_after=HOUR, server_timeout=2 * HOUR)
        #: Claimed runs whose outcomes have not been sent, and the last outcomes that have.
        self.running, self.sent = [], []
        with self.write() as tx:
            for table in (
                jobs,
                queue.steps,
                queue.events,
                queue.dependencies,
                queue.batches,
                queue.servers,
            ):
                tx.execute(delete(table))
        self.server = self._register()

    @initialize(
        until=st.sampled_from(UniqueUntil),
        rescues=st.sampled_from([1, 0, 3]),
        first_wait=st.tuples(picks, *FIRST_WAIT),
    )
    def start_with_work_under_way(self, until, rescues, first_wait):
        self.enqueue_batch(1)
        self.enqueue("a", until)
        for when in When:
            self.enqueue_continuation(None, until, False, [-2], False, when)
        self.enqueue(None, until)
        self.claim(rescues)
        self.wait(*first_wait)

    @rule(
        key=st.sampled_from([None, "a", "b"]),
        until=st.sampled_from(UniqueUntil),
        later=st.sampled_from([False, False, True]),
        parents=st.lists(picks, max_size=2),
        after_batch=st.booleans(),
        when=st.sampled_from(When),
    )
    def enqueue_continuation(self, key, until, later, parents, after_batch, when):
        model = self.model
        parents = tuple({pick(model.jobs, each) for each in parents if model.jobs})
        batch = tuple(sorted(model.batches.keys() - model.fan_outs)[-1:] if after_batch else ())
        after = Parents(parents, batch, when) if parents or batch else None
        job_spec = JobSpec("task", delay=HOUR if later else None, after=after)
        if key:
            job_spec = replace(job_spec, unique_key=key, unique_until=until)
        with self.write() as tx:
            [job_id], duplicate = astuple(enqueue.add_jobs(tx, job_spec, EncodedArguments(["{}"])))
        assert (job_id if duplicate else None) == (model.holder(key) if key else None)
        if not duplicate:
            state = "awaiting" if after else "scheduled" if later else "enqueued"
            model.jobs[job_id] = ModelJob(
                state, key, until, None, parents, *batch or [None], when, later, holds_key=bool(key)
            )

    @rule(key=st.sampled_from([None, "a", "b"]), until=st.sampled_from(UniqueUntil))
    def enqueue(self, key, until):
        self.enqueue_continuation(key, until, False, [], False, When.SUCCEEDED)

    @rule(size=st.integers(1, 2))
    def enqueue_batch(self, size):
        with self.write() as tx:
            batch, ids = batches.reserve_batch_id(tx), batches.reserve_job_ids(tx, size)
            batches.create(tx, batch, "batch", size)
            enqueue.add_jobs(
                tx, JobSpec("task", batch_id=batch), EncodedArguments(["{}"] * size, None, ids)
            )
        self.model.batches[batch] = "unfinished"
        self.model.jobs |= {job_id: ModelJob("enqueued", batch=batch) for job_id in ids}

    @precondition(lambda self: any(job.state == "enqueued" for job in self.model.jobs.values()))
    @rule(rescues=st.sampled_from([1, 0, 3]))
    def claim(self, rescues):
        with self.write() as tx:
            claim = partial(claim_jobs, tx, which=100, server_id=self.server, rescues=rescues)
            runs = [run for lane in lanes.heads(tx) if lane.task == "task" for run in claim(lane)]
        expected = {}
        for job_id, job in self.model.jobs.items():
            if job.state == "enqueued":
                job.claim(self.server, rescues)
                expected[job_id] = (job.run, job.failures + 1)
        assert {run.job_id: (run.number, run.attempt) for run in runs} == expected
        self.running += runs
        self._start_code(runs)

    @precondition(lambda self: self.running)
    @rule(results=st.lists(st.tuples(picks, endings), min_size=1, max_size=3))
    def record(self, results):
        ended = []
        with self.write() as tx:
            for number, how in results[: len(self.running)]:
                self.running.remove(run := pick(self.running, number))
                times = {"started_at": tx.now - 0.001, "finished_at": tx.now}
                how = "waiting" if run.wait and how == "succeeded" else how
                outcome = RESULTS.get(how, {"outcome": Outcome.WAITING})
                wait = {"wait": run.wait if how == "waiting" else None}
                ended.append(
                    (replace(run, **outcome, **times, **wait, result=str(run.job_id)), how)
                )
            self.sent = [run for run, _ in ended]
            dropped = outcomes.record(tx, self.sent)
        stale = set()
        for run, how in ended:
            job = self.model.jobs.get(run.job_id)
            if self._is_current(run):
                job.end(how, (run.wait.key, run.wait.seconds) if run.wait else run.result)
            elif job and how != "unstarted":
                stale.add(run)
        for run, _ in ended:
            if run.job_id in self.model.jobs and run not in stale:
                self.model.wake_if_over(self.model.jobs[run.job_id])
        assert set(dropped) == stale

    # Random single steps would seldom produce these longer sequences.

    @precondition(lambda self: self.running)
    @rule(number=picks, how=st.sampled_from(["succeeded", "failed"]))
    def finish_and_follow_up(self, number, how):
        self.record([(number, how)])
        self.maintenance()

    @precondition(lambda self: self.running)
    @rule(number=picks, key=st.sampled_from(CALLS), how=st.sampled_from(["succeeded", *RESULTS]))
    def finish_after_another_server_has_taken_over(self, number, key, how):
        late = pick(self.running, number)
        self.lose_the_server("gone", rescued=True)
        self.claim(rescues=1)
        self.call(-1 - self.running.index(late), [key], 0)
        self._end(late, how)
        self._replay(late.job_id)

    @precondition(lambda self: any(job.state == "failed" for job in self.model.jobs.values()))
    @rule()
    def requeue_the_failed_and_run_them(self):
        failed = [job_id for job_id, job in self.model.jobs.items() if job.state == "failed"]
        self.act(Action.REQUEUE, list(map(self._number, failed)), "the same")
        self.claim(rescues=3)
        self._replay(*failed)

    @precondition(lambda self: self.sent)
    @rule()
    def record_again_after_a_lost_reply(self):
        with self.write() as tx:
            entries = select(func.count()).select_from(queue.events)
            before = tx.execute(entries).scalar()
            assert outcomes.record(tx, self.sent) == []
            assert tx.execute(entries).scalar() == before

    @precondition(lambda self: self.running)
    @rule(number=picks)
    def release_a_claim_whose_reply_was_lost(self, number):
        self.running.remove(run := pick(self.running, number))
        with self.write() as tx:
            outcomes.release_unacknowledged(tx, run.server_id, [run.job_id])
        job = self.model.jobs.get(run.job_id)
        if job and (job.state, job.server) == ("processing", run.server_id):
            job.end("unstarted")

    @precondition(lambda self: self.running)
    @rule(status=st.sampled_from(["gone", "silent"]), rescued=st.booleans())
    def lose_the_server(self, status, rescued):
        with self.write() as tx:
            silence = update(queue.servers).where(queue.servers.c.id == self.server)
            tx.execute(silence.values(heartbeat_at=tx.now - 1.5 * HOUR))
            if status == "gone":
                assert servers.declare_dead(tx, servers.by_id(tx, [self.server])[self.server])
        self.model.servers[self.server] = status
        self.server = self._register()
        if rescued:
            self.rescue()

    @precondition(lambda self: "gone" in self.model.servers.values())
    @rule()
    def rescue(self):
        with self.write() as tx:
            outcomes.rescue_orphans(tx)
            assert not outcomes.has_orphans(tx)
        self.model.rescue()

    @precondition(lambda self: self.model.jobs)
    @rule(
        action=st.sampled_from([Action.REQUEUE, Action.DELETE, Action.RESTORE]),
        numbers=st.lists(picks, min_size=1, max_size=3),
        seen=st.sampled_from(["nothing", "the same", "another state", "another run"]),
    )
    def act(self, action, numbers, seen):
        targets = []
        for job_id in dict.fromkeys(pick(self.model.jobs, number) for number in numbers):
            job = self.model.jobs[job_id]
            state = State.FAILED if seen == "another state" else State(job.state)
            shown = () if seen == "nothing" else (state, job.run + (seen == "another run"))
            targets.append(Target(job_id, *shown))
        with self.write() as tx:
            result = actions.act(tx, actions.Instruction(action, "operator"), targets)
        assert result.changed == [each.id for each in targets if self.model.act(action, *each)]
        assert len(result.changed) + len(result.skipped) == len(targets)

    @precondition(lambda self: self.model.jobs)
    @rule(numbers=st.lists(picks, min_size=1, max_size=3), meanwhile=st.booleans())
    def delete_and_undo(self, numbers, meanwhile):
        self.act(Action.DELETE, numbers, "nothing")
        if meanwhile:
            self.maintenance()
        self.act(Action.RESTORE, numbers, "nothing")

    @precondition(lambda self: self.model.jobs)
    @rule(
        number=picks,
        queue=st.sampled_from([None, "default", "other"]),
        later=st.sampled_from([None, True, False]),
    )
    def edit(self, number, queue, later):
        job_id = pick(self.model.jobs, number)
        with self.write() as tx:
            edit = Edit(queue, None, None if later is None else tx.now + HOUR * later)
            actions.act(tx, actions.Instruction(Action.EDIT, "operator", edit), [Target(job_id)])
        self.model.edit(job_id, queue, later)

    @rule()
    def maintenance(self):
        with self.write() as tx:
            while batches.close_finished(tx) | continuations.advance(tx):
                pass
            due_work.enqueue_due(tx)
            rollups.roll_up(tx, {})
            due = due_work.read(tx, "default")
            assert not (due.closable_batches or due.finished_parent or due.stale_link)
            if due.next_timeout:
                waits.time_out(tx, due.next_timeout)
            if due.closed_fan_out:
                assert waits.wake_after_fan_outs(tx, due.closed_fan_out)
        self.model.maintenance()

    @precondition(lambda self: any(job.state in FINISHED for job in self.model.jobs.values()))
    @rule(state=st.sampled_from(FINISHED))
    def remove_old_jobs(self, state):
        with self.write() as tx:
            if expired := retention.expired_jobs(tx, state, 0, retention.START):
                retention.remove_jobs(tx, state, expired)
            if self.model.fan_outs:
                retention.remove_batches(tx, list(self.model.fan_outs))
        self.model.remove(state)

    @invariant()
    def the_database_agrees_with_the_model(self):
        with self.write() as tx:
            rows = self._without_handlers(tx, tx.execute(select(jobs)).all())
            self._check_what_jobs_remember(tx, rows)
            outcome = dict(tx.execute(select(*queue.batches.c["id", "outcome"])).all())
            counted = {tuple(count[:4]): count.jobs for count in rollups.job_counts(tx)}
            in_batches = rollups.batch_counts(tx, list(outcome))
        assert {
            row.id: (
                *(row.state, row.run, row.failures, row.losses),
                *(row.holds_key, row.stop_request, row.result, row.queue),
            )
            for row in rows
        } == {
            job_id: (
                *(job.state, job.run, job.failures, job.losses),
                *(job.holds_key, job.request, job.result, job.queue),
            )
            for job_id, job in self.model.jobs.items()
        }
        assert outcome == self.model.batches
        assert all((row.finished_at is not None) == (row.state in FINISHED) for row in rows)

        def shown_cause(row):
            return (row.cause or "") if row.state in ("failed", "scheduled") else ""

        assert counted == Counter(
            (row.state, row.queue, row.task, shown_cause(row)) for row in rows
        )
        for batch, by_state in in_batches.items():
            assert +Counter(by_state) == Counter(row.state for row in rows if row.batch_id == batch)

    def _register(self):
        with self.write() as tx:
            server_id = servers.register(tx, "server", self.server_settings, [], []).id
        self.model.servers[server_id] = "alive"
        return server_id


def test_every_sequence_of_transitions_follows_the_rules(runtime):
    name = runtime.app.settings.url.partition(":")[0]
    # Each database gets other sequences, since most rules are the same code on both.
    machine = seed(name)(lambda: Transitions(runtime))
    run_state_machine_as_test(
        machine,
        settings=settings(
            max_examples=25 if name == "sqlite" else 10,
            stateful_step_count=30,
            database=None,
            # Shrinking a failure would outlast the test's timeout.
            phases=[Phase.generate],
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )


def run_an_order(runtime):
    """One job makes every kind of call, fails with its child, and is taken from a lost server."""
    machine = Transitions(runtime)
    machine.enqueue(None, None)
    machine.claim(rescues=1)
    machine.finish_after_another_server_has_taken_over(0, "step:a", "succeeded")
    machine.signal(0, "yes", 1)
    machine.wait(0, "signal:no", 0)
    machine.maintenance()
    machine.the_database_agrees_with_the_model()
    machine.claim(rescues=1)
    machine.call(0, ["signal:yes", "signal:no"], 0)
    machine.wait(0, "fan_out:parts", 0, then=["child fails", "requeue", "answer"])
    machine.the_database_agrees_with_the_model()


def forgetting(kind):
    def sabotaged(read, *arguments):
        found = read(*arguments)
        for each in found:
            each.records = {key: r for key, r in each.records.items() if Kind.of(key) != kind}
        return found

    return sabotaged


def with_another_name_too(create, tx, fan_out, **more):
    create(tx, fan_out._replace(name="again"), **more)
    return create(tx, fan_out, **more)


def as_the_current_run(store, database, calls):
    [run] = steps.current_runs(database, [calls[0].job_id])
    return store(database, [calls[0]._replace(run=run)])


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("owner", "name", "sabotaged", "broken"),
    [
        (steps, "read", forgetting(Kind.STEP), remembering.STEP_REPEATED),
        (steps, "read", forgetting(Kind.SIGNAL), remembering.LOST_SIGNAL),
        (steps, "store", as_the_current_run, remembering.WRONG_RECORDS),
        (fan_outs, "create", with_another_name_too, remembering.FAN_OUT_REPEATED),
        (failure_handlers, "enqueue_for", lambda f, *a: f(*a) | f(*a), remembering.HANDLERS),
        (failure_handlers, "enqueue_for", lambda *_: {}, remembering.HANDLERS),
        (waits, "wake", lambda *_: None, remembering.NOT_WOKEN),
        (step_runs.RunSteps, "idempotency_key", lambda *_: uuid4(), remembering.KEY),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_model_notices_a_broken_guarantee(runtime, monkeypatch, owner, name, sabotaged, broken):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **more: sabotaged(real, *args, **more))
    with pytest.raises(AssertionError, match=broken):
        run_an_order(runtime)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_an_order_follows_the_rules_if_nothing_is_sabotaged(runtime):
    run_an_order(runtime)
