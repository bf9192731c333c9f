"""The part of the model-based test in which jobs make steps, wait and fan out.

Its calls go through a worker's real code. `tests/storage/test_transitions.py` has the other rules.
"""

import json
from collections import Counter
from contextlib import suppress
from itertools import count

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from sqlalchemy import delete, select

from stoker.errors import ChildFailed, SignalRefused, StepError, Suspended
from stoker.runtime.context import CurrentJob
from stoker.server.pool.outcomes import assignment
from stoker.storage.queue import actions
from stoker.storage.schema.queue import dependencies, jobs, steps
from stoker.values.actions import Target
from stoker.values.states import Action, State
from stoker.values.steps import Kind, Wait
from tests.support.model import ModelRecord

HOUR = 3600
STEP_REPEATED = "A stored step has run again."
FAN_OUT_REPEATED = "A fan-out was made twice."
LOST_SIGNAL = "A signal was lost."
HANDLERS = "on_failure was not enqueued once for each failure."
NOT_WOKEN = "A job was not woken when its wait ended, or was woken before."
KEY = "An idempotency key has changed, or is shared."
WRONG_RECORDS = "The stored calls are not those that the jobs' current runs have made."
WAITS = ("sleep:nap", "signal:yes", "signal:no", "fan_out:parts")
CALLS = ("step:a", "step:b", *WAITS)
#: `pick` turns this number into one of the jobs or runs that exist when a rule runs.
picks = st.integers(0, 11)
lengths = st.sampled_from([0, HOUR])
waits = st.sampled_from(["fan_out:parts", "signal:yes", *WAITS, "snooze:"])
meanwhile = st.sampled_from([None, None, None, "signal", Action.REQUEUE, Action.DELETE])
sequels = st.sampled_from(
    ["answer", "child fails", "requeue", "restart", "move", "undo", "undo late"]
)
FIRST_WAIT = waits, lengths, meanwhile, st.lists(sequels, min_size=1, max_size=3)
_RECORDS = select(steps).order_by(steps.c.job_id, steps.c.position)


def pick(among, number):
    return (listed := list(among))[-1 - number % len(listed)]


def check(found, expected, broken):
    assert found == expected, f"{broken}\nFound:    {found}\nExpected: {expected}"


class Remembering(RuleBasedStateMachine):
    def __init__(self, runtime):
        super().__init__()
        self.runtime = runtime
        #: For each run: what its code sees, the calls it has made, and its job's restarts by then.
        self.code = {}
        self.idempotency_keys, self.handled, self.values = {}, Counter(), count(1)

    @precondition(lambda self: self.running)
    @rule(
        number=picks, keys=st.lists(st.sampled_from(CALLS), min_size=1, max_size=4), length=lengths
    )
    def call(self, number, keys, length):
        """The code of a run, which may have been superseded, makes calls until one has to wait."""
        run = pick(self.running, number)
        code, called, _ = self.code[run]
        for key in keys:
            if key not in called and not run.wait and not code.pending_error:
                called.add(key)
                kind, name = key.split(":")
                getattr(self, f"_{kind}")(run, key, name, length)

    @precondition(lambda self: self.model.jobs)
    @rule(number=picks, name=st.sampled_from(["yes", "no"]), value=st.sampled_from([1, 2]))
    def signal(self, number, name, value):
        job_id, accepted = pick(self.model.jobs, number), False
        with suppress(SignalRefused):
            self.runtime.app.job(job_id).signal(name, value)
            accepted = True
        check(accepted, self.model.jobs[job_id].signal(f"signal:{name}", value), LOST_SIGNAL)

    @precondition(lambda self: any(job.records for job in self.model.jobs.values()))
    @rule(number=picks, which=picks, seen=st.booleans())
    def requeue_from_a_step(self, number, which, seen):
        job_id = pick((id for id, job in self.model.jobs.items() if job.records), number)
        self._requeue_from(job_id, pick(self.model.jobs[job_id].records, which), seen)

    # Random single steps would seldom produce these longer sequences.

    @precondition(lambda self: self.running)
    @rule(
        number=picks,
        key=waits,
        length=lengths,
        meanwhile=meanwhile,
        then=st.lists(sequels, max_size=2),
    )
    def wait(self, number, key, length, meanwhile=None, then=()):
        """`meanwhile` happens after the run has begun to wait, and before that is stored."""
        run = pick(self.running, number)
        self.call(number, ["step:a"] if key == "snooze:" else ["step:a", key], length)
        run.wait = run.wait or Wait(Kind.SNOOZE, seconds=length)
        if run.job_id in self.model.jobs and meanwhile == "signal":
            self.signal(self._number(run.job_id), "yes", 1)
        elif run.job_id in self.model.jobs and meanwhile:
            self.act(meanwhile, [self._number(run.job_id)], "nothing")
        self._end(run, "succeeded")
        for sequel in then if run.job_id in self.model.jobs else ():
            self._go_on(run.job_id, sequel)

    @precondition(lambda self: self._waiting())
    @rule(number=picks, sequel=sequels)
    def go_on_with_a_waiting_job(self, number, sequel):
        self._go_on(pick(self._waiting(), number), sequel)

    def _go_on(self, job_id, sequel):
        job, number = self.model.jobs[job_id], self._number(job_id)
        if sequel == "answer" and job.waits_for != "fan_out:parts":
            self.signal(number, "yes", 2)
        elif sequel in ("answer", "child fails"):
            self._run_children(job, "succeeded" if sequel == "answer" else "failed")
        elif sequel == "move":
            self.edit(number, None, not job.later)
        elif sequel == "requeue":
            self.act(Action.REQUEUE, [number], "the same")
        elif sequel == "restart" and job.records:
            self._requeue_from(job_id, list(job.records)[-1], seen=True)
        elif sequel in ("undo", "undo late"):
            self.act(Action.DELETE, [number], "nothing")
            if sequel == "undo late":
                self._run_children(job, "succeeded")
                self.remove_old_jobs(State.SUCCEEDED)
            self.act(Action.RESTORE, [self._number(job_id)], "nothing")
        self.the_database_agrees_with_the_model()
        self.claim(rescues=1)
        self._replay(job_id)

    def _run_children(self, job, first_ends):
        self.claim(rescues=1)
        children = [child for record in job.records.values() for child in record.children]
        for run in [run for run in self.running if run.job_id in children]:
            self._end(run, first_ends if run.job_id == children[0] else "succeeded")
        self.maintenance()

    def _requeue_from(self, job_id, key, seen):
        target = Target(job_id, State(self.model.jobs[job_id].state) if seen else None)
        with self.write() as tx:
            chosen = select(steps.c.position).where(steps.c.job_id == job_id, steps.c.key == key)
            first = tx.execute(chosen).scalar_one()
            instruction = actions.Instruction(Action.REQUEUE, "operator", from_position=first)
            changed = actions.act(tx, instruction, [target]).changed
        assert bool(changed) == self.model.act(Action.REQUEUE, *target, key)

    def _check_what_jobs_remember(self, tx, rows):
        model, records = self.model.jobs, tx.execute(_RECORDS).all()
        failures = {job_id: job.final_failures for job_id, job in model.items()}
        check({job_id: self.handled[job_id] for job_id in model}, failures, HANDLERS)

        signals = (row for row in records if row.key.startswith("signal:") and row.value)
        sent = {(id, key): value for id, job in model.items() for key, value in job.signals()}
        check({(row.job_id, row.key): int(row.value) for row in signals}, sent, LOST_SIGNAL)

        waiting = [row for row in rows if row.state in ("scheduled", "awaiting") and row.waits_for]
        expected = {job_id: model[job_id].waits_for for job_id in self._waiting()}
        check({row.id: row.waits_for for row in waiting}, expected, NOT_WOKEN)

        found = [(row.job_id, row.key, row.status, row.batch_id) for row in records if row.position]
        expected = [
            (job_id, key, record.status, record.batch)
            for job_id, job in sorted(model.items())
            for key, record in job.records.items()
        ]
        check(found, expected, WRONG_RECORDS)

    def _without_handlers(self, tx, rows):
        """They are counted and removed, so that the rules pick only among the other jobs."""
        if handlers := {row.id: row.args for row in rows if row.task == "handler"}:
            self.handled.update(json.loads(args)["job_id"] for args in handlers.values())
            for column in (jobs.c.id, dependencies.c.child_id):
                tx.execute(delete(column.table).where(column.in_(handlers)))
        return [row for row in rows if row.id not in handlers]

    def _start_code(self, runs):
        for run in runs:
            job = CurrentJob(assignment(0, run), self.runtime)
            self.code[run] = job, set(), self.model.jobs[run.job_id].restarts

    def _step(self, run, key, name, _length):
        code, new, effects = self.code[run][0], next(self.values), []

        def effect():
            effects.append(name)
            self._check_key(run, name)
            # As after a crash between the effect and its record, a later run makes it again.
            if name == "b" and run.number == 1:
                raise StepError("The first run of this step always fails.")
            return new

        got = self._try(run, code.step, name, effect)
        if self._is_current(run) and (name, run.number) != ("b", 1):
            job = self.model.jobs[run.job_id]
            if is_new := key not in job.records:
                job.store(key, ModelRecord("done", new))
            check((got, bool(effects)), (job.records[key].value, is_new), STEP_REPEATED)
            self._check_key(run, None)
        else:
            assert got != new, WRONG_RECORDS

    def _check_key(self, run, step):
        """Outside a step, the key is the job's."""
        code, _, restarts = self.code[run]
        key, known = code.idempotency_key, self.idempotency_keys
        check(key, known.setdefault((run.job_id, step, restarts), key), KEY)
        check(list(known.values()).count(key), 1, KEY)

    def _sleep(self, run, key, name, length):
        got = self._try(run, self.code[run][0].sleep, name, length)
        if self._is_current(run):
            assert got == (None if key in self.model.jobs[run.job_id].records else "waits")

    def _signal(self, run, key, name, length):
        got = self._try(run, self.code[run][0].wait_for, name, length)
        if self._is_current(run):
            job = self.model.jobs[run.job_id]
            # A signal that comes during a run may reach only the next one.
            if got != "waits" or key in job.answered:
                job.take_early(key)
                check(got, job.records[key].value or "timed out", LOST_SIGNAL)

    def _fan_out(self, run, key, name, _length):
        got = self._try(run, self.code[run][0].fan_out, name, self.runtime.task, [{}, {}])
        with self.write() as tx:
            is_new = jobs.c.id.not_in(list(self.model.jobs)) & (jobs.c.task == "task")
            made = tx.execute(select(jobs.c.id, jobs.c.batch_id).where(is_new)).all()
        job = self.model.jobs.get(run.job_id)
        if not self._is_current(run) or key in job.records or got == "refused":
            check(made, [], FAN_OUT_REPEATED)
        if self._is_current(run) and not (got == "refused" and job.request == "delete"):
            if key in job.records:
                check(got, self.model.collect(job, key), WRONG_RECORDS)
            else:
                check((got, len(made)), ("waits", 2), FAN_OUT_REPEATED)
                self.model.fan_out(run.job_id, key, made[0].batch_id, sorted(id for id, _ in made))

    def _try(self, run, call, *arguments):
        """What the call gives, or why it gives nothing. After an error, it makes no more calls."""
        try:
            return call(*arguments)
        except Suspended as suspended:
            run.wait = suspended.wait
            return "waits"
        except TimeoutError:
            return "timed out"
        except (ChildFailed, StepError) as error:
            self.code[run][0].pending_error = error
            return "child failed" if isinstance(error, ChildFailed) else "refused"

    def _replay(self, *job_ids):
        """Their current runs make every stored call again, and fail if one of those does."""
        for run in [run for run in self.running if run.job_id in job_ids and self._is_current(run)]:
            job, number = self.model.jobs[run.job_id], -1 - self.running.index(run)
            self.call(number, ["step:a", "step:b", *job.records, *job.early], HOUR)
            if run.wait or self.code[run][0].pending_error:
                self._end(run, "succeeded" if run.wait else "failed")

    def _end(self, run, how):
        """A run that has begun to wait does that instead of succeeding."""
        self.record([(-1 - self.running.index(run), how)])

    def _is_current(self, run):
        job = self.model.jobs.get(run.job_id)
        return job is not None and (job.state, job.run) == ("processing", run.number)

    def _waiting(self):
        waiting = ("scheduled", "awaiting")
        return [id for id, job in self.model.jobs.items() if job.state in waiting and job.waits_for]

    def _number(self, job_id):
        """What `pick` turns into this job."""
        return -1 - list(self.model.jobs).index(job_id)
