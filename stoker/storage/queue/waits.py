"""Jobs that wait between two runs, and waking them.

A job that sleeps or snoozes is Scheduled, and falls due like any other. One that waits for a signal
or a fan-out is Awaiting until its record says that the wait is over. Waking a job too early does no
harm: it replays its steps, and waits again.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from sqlalchemy import Executable, exists, select, tuple_, update

from stoker.serialization.job_spec import JobOptions
from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue import reserved_tasks, transitions
from stoker.storage.queue.batches import HAS_ENDED
from stoker.storage.queue.steps import has_status
from stoker.storage.queue.transitions import LockedJob, Transition
from stoker.storage.schema.queue import AWAITED_AND_FINISHED, MAY_TIME_OUT, batches, jobs, steps
from stoker.storage.transaction import Transaction, has_state_unindexed, is_given, sql
from stoker.values.runs import Run
from stoker.values.states import Isolation, State
from stoker.values.steps import Kind, Status, Wait
from stoker.values.times import humanise

_PER_STEP = 1_000


def begin(job: LockedJob, run: Run) -> Transition:
    """The transition that ends a run with its wait. Give the waits that are applied to `store`."""
    wait = run.wait
    assert wait is not None
    until, is_timed = wait.until(run.finished_at), wait.kind in (Kind.SLEEP, Kind.SNOOZE)
    changes = transitions.NO_ERROR | {
        "waits_for": wait.key,
        "due_at": until if is_timed else run.finished_at,
        # The run has ended well, so it was not the job that killed any earlier server.
        "losses": 0,
        "handling": min(job.handling, Isolation.OWN_PROCESS),
    }
    if wait.follows_enqueue:
        changes["options"] = JobOptions.load(run.options)._replace(enqueued_before_wait=True).dump()
    state = State.SCHEDULED if is_timed else State.AWAITING
    message = _described(wait, until and humanise(until - run.finished_at))
    return Transition(job, state, "waiting", message, changes)


def store(tx: Transaction, runs: Sequence[Run]) -> None:
    """Record the waits with which these runs have just ended."""
    rows = [
        {
            "job_id": run.job_id,
            "key": wait.key,
            "name": wait.shown or wait.name,
            "status": Status.DONE if wait.kind == Kind.SLEEP else Status.WAITING,
            "position": wait.position,
            "run": run.number,
            "started_at": run.finished_at,
            "until": wait.until(run.finished_at),
        }
        for run in runs
        if (wait := run.wait) and wait.kind in (Kind.SLEEP, Kind.SIGNAL)
    ]
    if rows:
        names = tuple(rows[0])
        tx.request(_add(tx.dialect, names), **tx.bind(names, [[*row.values()] for row in rows]))
    reserved_tasks.reserve(tx, {run.lane.task for run in runs if run.wait})
    awaiting = (Kind.SIGNAL, Kind.FAN_OUT)
    watch(tx, [run.job_id for run in runs if run.wait and run.wait.kind in awaiting])


def watch(tx: Transaction, job_ids: Sequence[int]) -> None:
    """Have these locked jobs, which have become Awaiting, woken when their waits are over."""
    if job_ids:
        tx.request(_await_batches(tx.dialect), **tx.dialect.bind_rows({"id": job_ids}))
        wake(tx, job_ids)


def find_ready(tx: Transaction, job_ids: Collection[int]) -> Callable[[], list[int]]:
    """Queue a search for those whose wait is over. Calling the result gives their ids."""
    if not job_ids:
        return list
    reply = tx.request(_ready(tx.dialect), **tx.dialect.bind_rows({"id": list(job_ids)}))
    return lambda: [job_id for (job_id,) in reply.rows()]


def wake(tx: Transaction, job_ids: Sequence[int]) -> None:
    """Enqueue those whose wait is over, unless another transaction has locked them."""
    if job_ids:
        ready = transitions.lock(tx, tx.among(jobs.c.id, job_ids), _IS_READY)
        transitions.apply(tx, [woken(job, tx.now, "Its wait is over.") for job in ready])


def woken(job: LockedJob, now: float, message: str, actor: str | None = None) -> Transition:
    return Transition(job, State.ENQUEUED, "woken", message, {"due_at": now}, actor=actor)


def time_out(tx: Transaction, start: tuple[Any, ...]) -> bool:
    """End the waits for signals whose time is up, from this time and job on."""
    order = steps.c["until", "job_id"]
    due = (sql(MAY_TIME_OUT), tuple_(*order) >= tuple_(*start), steps.c.until <= tx.now)
    found = select(steps.c.job_id, steps.c.key).where(*due).order_by(*order).limit(_PER_STEP)
    late = tx.execute(found).all()
    busy = transitions.locked_by_others(tx, [job_id for job_id, _ in late])
    if free := [row for row in late if row.job_id not in busy]:
        tx.request(_time_out(tx.dialect), **tx.bind(("job_id", "key"), free), **tx.dialect.clock())
        wake(tx, [job_id for job_id, _ in free])
    return bool(free)


def wake_after_fan_outs(tx: Transaction, first_batch: int) -> bool:
    """Wake the jobs whose fan-outs have been closed, from this batch on."""
    closed = (sql(AWAITED_AND_FINISHED), batches.c.id >= first_batch)
    found = select(batches.c.id, batches.c.job_id).where(*closed).order_by(batches.c.id)
    rows = tx.execute(found.limit(_PER_STEP).with_for_update(skip_locked=True)).all()
    busy = transitions.locked_by_others(tx, [row.job_id for row in rows])
    free = [row for row in rows if row.job_id not in busy]
    wake(tx, [row.job_id for row in free])
    # A child may have been requeued since the batch closed, and then it is closed again later.
    seen = update(batches).where(tx.among(batches.c.id, [row.id for row in free]), HAS_ENDED)
    return tx.execute(seen.values(awaited=None)).rowcount > 0


def _described(wait: Wait, length: object) -> str:
    name = wait.shown or wait.name
    if wait.kind == Kind.SNOOZE:
        return f"Snoozed for {length}; no retry is used."
    if wait.kind == Kind.SLEEP:
        return f'Sleeps for {length}, at "{name}".'
    if wait.kind == Kind.SIGNAL:
        return f'Waits for the signal "{name}"{f", for up to {length}" if length else ""}.'
    return f'Waits for the children of "{name}".'


_IS_ITS_WAIT = (steps.c.job_id == jobs.c.id) & (steps.c.key == jobs.c.waits_for)
_IS_READY = (
    has_state_unindexed(State.AWAITING)
    & jobs.c.waits_for.is_not(None)
    & ~exists().where(
        _IS_ITS_WAIT,
        has_status(Status.WAITING),
        # Retention may remove the batch while its job is deleted, and that ends the wait too.
        steps.c.batch_id.is_(None)
        | exists().where(batches.c.id == steps.c.batch_id, ~HAS_ENDED).correlate(steps),
    )
)


@per_dialect
def _ready(dialect: Dialect) -> Executable:
    return select(jobs.c.id).where(is_given(dialect), _IS_READY)


@per_dialect
def _await_batches(dialect: Dialect) -> Executable:
    awaited = select(steps.c.batch_id).where(is_given(dialect), _IS_ITS_WAIT)
    chosen = dialect.among_selected(batches.c.id, awaited)
    return update(batches).where(chosen).values(awaited=sql("true"))


@per_dialect
def _add(dialect: Dialect, names: tuple[str, ...]) -> Executable:
    given = dialect.rows({name: steps.c[name].type for name in names})[1]
    # Without a WHERE, SQLite would read ON CONFLICT as part of a join.
    adding = dialect.upsert(steps).from_select(names, select(*given.values()).where(sql("1 = 1")))
    # The signal may have come since the run read its records.
    taken = {name: adding.excluded[name] for name in ("name", "position", "run")}
    statement: Executable = adding.on_conflict_do_update(
        index_elements=list(steps.primary_key),
        set_=taken | {"status": sql(f"'{Status.DONE}'")},
        where=has_status(Status.EARLY),
    )
    return statement


@per_dialect
def _time_out(dialect: Dialect) -> Executable:
    given = dialect.rows({name: steps.c[name].type for name in ("job_id", "key")})[1]
    # A signal may have come before the job was locked. The `||` keeps the planner off the index.
    still_waits = sql(f"status || '' = '{Status.WAITING}'")
    chosen = (steps.c[name] == value for name, value in given.items())
    timed_out = {"status": sql(f"'{Status.TIMED_OUT}'"), "finished_at": dialect.now}
    return update(steps).where(*chosen, still_waits).values(timed_out)
