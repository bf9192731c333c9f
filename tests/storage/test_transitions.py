"""Random sequences of every stored transition, checked against a model of the rules."""

from collections import Counter
from dataclasses import astuple, replace
from functools import partial

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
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
    lanes,
    outcomes,
    servers,
)
from stoker.storage.schema import queue
from stoker.values.actions import Edit, Target
from stoker.values.runs import Outcome
from stoker.values.states import FINISHED, Action, State, UniqueUntil, When
from tests.support.claiming import claim_jobs
from tests.support.model import Model, ModelJob

pytestmark = pytest.mark.slow

HOUR = 3600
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
#: `pick` turns this number into one of the jobs or runs that exist when a rule runs.
picks = st.integers(0, 11)
jobs = queue.jobs


def pick(among, number):
    return (listed := list(among))[-1 - number % len(listed)]


class Transitions(RuleBasedStateMachine):
    def __init__(self, app):
        super().__init__()
        self.write, self.model = app.database.write, Model()
        self.server_settings = app.settings.changed(aborted_after=HOUR, server_timeout=2 * HOUR)
        #: Claimed runs whose outcomes have not been sent, and the last outcomes that have.
        self.running, self.sent = [], []
        with self.write() as tx:
            for table in (jobs, queue.events, queue.dependencies, queue.batches, queue.servers):
                tx.execute(delete(table))
        self.server = self._register()

    @initialize(until=st.sampled_from(UniqueUntil), rescues=st.sampled_from([1, 0, 3]))
    def start_with_work_under_way(self, until, rescues):
        self.enqueue_batch(1)
        self.enqueue("a", until)
        for when in When:
            self.enqueue_continuation(None, until, False, [-2], False, when)
        self.claim(rescues)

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
        batch = tuple(list(model.batches)[-1:] if after_batch else ())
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
            runs = [run for lane in lanes.heads(tx) for run in claim(lane)]
        expected = {}
        for job_id, job in self.model.jobs.items():
            if job.state == "enqueued":
                job.claim(self.server, rescues)
                expected[job_id] = (job.run, job.failures + 1)
        assert {run.job_id: (run.number, run.attempt) for run in runs} == expected
        self.running += runs

    @precondition(lambda self: self.running)
    @rule(
        results=st.lists(st.tuples(picks, st.sampled_from(list(RESULTS))), min_size=1, max_size=3)
    )
    def record(self, results):
        ended = []
        with self.write() as tx:
            for number, how in results[: len(self.running)]:
                self.running.remove(run := pick(self.running, number))
                times = {"started_at": tx.now - 0.001, "finished_at": tx.now}
                ended.append((replace(run, **RESULTS[how], **times, result=str(run.number)), how))
            self.sent = [run for run, _ in ended]
            dropped = outcomes.record(tx, self.sent)
        stale = set()
        for run, how in ended:
            job = self.model.jobs.get(run.job_id)
            if job and (job.state, job.run) == ("processing", run.number):
                job.end(how, run.result)
            elif job and how != "unstarted":
                stale.add(run)
        assert set(dropped) == stale

    # Random single steps would seldom produce these longer sequences.

    @precondition(lambda self: self.running)
    @rule(number=picks, how=st.sampled_from(["succeeded", "failed"]))
    def finish_and_follow_up(self, number, how):
        self.record([(number, how)])
        self.maintenance()

    @precondition(lambda self: self.running)
    @rule(number=picks, how=st.sampled_from(["succeeded", *RESULTS]))
    def finish_after_another_server_has_taken_over(self, number, how):
        late = pick(self.running, number)
        self.lose_the_server("gone", rescued=True)
        self.claim(rescues=1)
        self.record([(-1 - self.running.index(late), how)])

    @precondition(lambda self: any(job.state == "failed" for job in self.model.jobs.values()))
    @rule()
    def requeue_the_failed_and_run_them(self):
        listed = self.model.jobs.values()
        failed = [-1 - at for at, job in enumerate(listed) if job.state == "failed"]
        self.act(Action.REQUEUE, failed, "the same")
        self.claim(rescues=3)

    @precondition(lambda self: self.sent)
    @rule()
    def record_again_after_a_lost_reply(self):
        with self.write() as tx:
            count = select(func.count()).select_from(queue.events)
            before = tx.execute(count).scalar()
            assert outcomes.record(tx, self.sent) == []
            assert tx.execute(count).scalar() == before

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
        self.model.maintenance()

    @precondition(lambda self: any(job.state in FINISHED for job in self.model.jobs.values()))
    @rule(state=st.sampled_from(FINISHED))
    def remove_old_jobs(self, state):
        with self.write() as tx:
            if expired := retention.expired_jobs(tx, state, 0, retention.START):
                retention.remove_jobs(tx, state, expired)
        self.model.remove(state)

    @invariant()
    def the_database_agrees_with_the_model(self):
        with self.write() as tx:
            rows = tx.execute(select(jobs)).all()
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


def test_every_sequence_of_transitions_follows_the_rules(app):
    run_state_machine_as_test(
        lambda: Transitions(app),
        settings=settings(
            max_examples=40,
            stateful_step_count=40,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
