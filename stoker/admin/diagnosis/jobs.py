"""Why each unfinished job is where it is, and what happens next."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from stoker.admin.diagnosis import enqueued, job_waits, links, waits
from stoker.admin.diagnosis.waits import from_now as from_now
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.jobs import Code, Diagnosis, Listing
from stoker.redaction.job_redactor import JobRedactor
from stoker.serialization.job_spec import NO_OPTIONS, JobOptions
from stoker.storage.maintenance import rollups
from stoker.storage.queries import job_rows
from stoker.storage.queries.job_rows import JobRow, Relation
from stoker.values.servers import STORE_RESULTS, ServerRecord
from stoker.values.states import FINISHED, State, When
from stoker.values.task_spec import NEIGHBOUR_WAIT, Mode, has_rescue_left
from stoker.values.text import plural
from stoker.values.times import humanise, optional_datetime, to_datetime

#: Servers act on a due time within a second, so one that is this many seconds old is late.
LATE_AFTER = 10.0
CUT_OFF_WARNING = (
    "A silent server may only be cut off, and still be running its jobs. This applies at once and "
    "cannot stop that code, so two runs could overlap. Waiting is safer: a dead server's jobs are "
    "requeued by themselves."
)
THREAD_WARNING = (
    "A thread that is blocked in a call cannot be interrupted. Its job stays Processing until the "
    f"call returns or the other jobs in its worker end, for up to {humanise(NEIGHBOUR_WAIT)}."
)
_NOT_SUCCEEDED = (State.FAILED, State.DELETED, None)


def diagnose(snapshot: Snapshot, rows: Sequence[JobRow]) -> dict[int, Diagnosis]:
    """Diagnose each unfinished job. The number of queries does not grow with the rows."""
    snapshot.load_servers({row.server_id for row in rows})
    rows = [row for row in rows if row.state not in FINISHED]
    snapshot.load_tasks({row.task for row in rows})
    found = enqueued.diagnose(snapshot, [row for row in rows if row.state == State.ENQUEUED])
    found |= waits.diagnose(snapshot, rows)
    awaiting = [row.id for row in rows if row.state == State.AWAITING and not row.wait]
    blockers = job_rows.blockers(snapshot.tx, awaiting)
    failed = filter(None, map(failed_parent, blockers.values()))
    batch_ids = list({parent.id for parent in failed if parent.is_batch})
    in_batches = rollups.batch_counts(snapshot.tx, batch_ids) if batch_ids else {}
    for child_id, parents in blockers.items():
        parent = failed_parent(parents)
        found[child_id] = (
            _parent_failed(parent, in_batches) if parent else _awaiting(snapshot, parents)
        )
    for row in rows:
        if row.state == State.PROCESSING:
            found[row.id] = _processing(snapshot, row)
        elif row.state == State.SCHEDULED and not row.wait:
            found[row.id] = _scheduled(snapshot, row)
        if expires_at := expiry_of(row):
            found[row.id] = _expiring(snapshot, row, expires_at, found[row.id])
        if row.losses:
            lost = f"Lost {plural(row.losses, 'server')} while running this job."
            found[row.id] = replace(found[row.id], sentence=f"{found[row.id].sentence} {lost}")
    job_waits.add(snapshot, rows, found)
    return found


def expiry_of(row: JobRow) -> float | None:
    return None if row.state in (*FINISHED, State.PROCESSING) else row.expires_at


def options_of(row: JobRow) -> JobOptions:
    try:
        return JobOptions.load(row.options)
    except (ValueError, AttributeError):
        # A job whose row is damaged must still be shown.
        return NO_OPTIONS


def timeout_and_retries(snapshot: Snapshot, row: JobRow) -> tuple[float | None, int | None]:
    """The job's timeout and retries: its own, or else its task's."""
    own, spec = options_of(row), snapshot.spec(row.task)
    if spec is None:
        return own.timeout, own.retries
    return own.timeout_for(spec), own.retries_for(spec)


def rescue_at(snapshot: Snapshot, server: ServerRecord | None) -> float | None:
    """When this silent or gone server's jobs will be rescued. None if no server is alive."""
    if server is None or server.ended_at is not None:
        return snapshot.now if snapshot.alive else None
    return min((rescuer.declares_dead_at(server) for rescuer in snapshot.alive), default=None)


def is_presumed_dead(snapshot: Snapshot, server: ServerRecord) -> bool:
    """Whether it is past its timeout, with no live server there to declare it dead.

    This changes only what is shown. After an outage or a freeze, the server simply goes on.
    """
    return server.is_past_timeout(snapshot.now) and not snapshot.alive


def silent_or_gone(snapshot: Snapshot, server: ServerRecord | None) -> str:
    if server is None or server.ended_at is not None:
        return "is gone"
    if server.seen_at > snapshot.now:
        return "has been silent since the clock was set back"
    silent = f"has been silent for {humanise(snapshot.now - server.seen_at)}"
    return f"{silent} and is presumed dead" if is_presumed_dead(snapshot, server) else silent


def failed_parent(parents: Sequence[Relation]) -> Relation | None:
    """A parent that had to succeed, but has failed or was deleted or removed."""
    needed = (parent for parent in parents if parent.condition == When.SUCCEEDED)
    return next((parent for parent in needed if parent.state in _NOT_SUCCEEDED), None)


def _awaiting(snapshot: Snapshot, parents: Sequence[Relation]) -> Diagnosis:
    for parent in parents:
        if parent.state not in (*FINISHED, None):
            ends = "succeed" if parent.condition == When.SUCCEEDED else "finish"
            sentence = f"Waits for {_named(parent)} to {ends}; that one is {parent.state}."
            remedy = "It runs only after a failure." if parent.condition == When.FAILED else ""
            link = (links.batch if parent.is_batch else links.job)(parent.id)
            return Diagnosis(Code.AWAITING, sentence, remedy, (link,))
    remedy = "" if snapshot.alive else str(enqueued.no_server(snapshot))
    return Diagnosis(Code.AWAITING, "Waits for a server to look at its parents.", remedy)


def _parent_failed(parent: Relation, in_batches: Mapping[int, Mapping[State, int]]) -> Diagnosis:
    if parent.state is None:
        sentence = f"Its parent, {_named(parent)}, did not succeed and is no longer kept."
        remedy = "Requeue this job to run it anyway, or delete it."
        return Diagnosis(Code.PARENT_FAILED, sentence, remedy, is_problem=True)
    ended = "was deleted" if parent.state == State.DELETED else "failed"
    again = f"{'Restore' if parent.state == State.DELETED else 'Requeue'} the parent"
    related = [(links.batch if parent.is_batch else links.job)(parent.id)]
    if parent.is_batch:
        counts = in_batches[parent.id]
        if counts[State.FAILED]:
            again = "Requeue the batch's failed jobs"
        elif counts[State.AWAITING]:
            again = "Requeue what the batch's Awaiting jobs wait for"
            related.append(links.search("Its Awaiting jobs", Listing.AWAITING, batch=parent.id))
        else:
            ended = f"has {plural(counts[State.DELETED], 'deleted job')}"
            again = "Requeue the batch's deleted jobs or restore them"
            related.append(links.search("Its deleted jobs", Listing.DELETED, batch=parent.id))
    return Diagnosis(
        Code.PARENT_FAILED,
        f"Its parent, {_named(parent)}, {ended}.",
        f"{again}, and this job runs after a success. Or requeue it to run it anyway.",
        tuple(related),
        is_problem=True,
    )


def _named(parent: Relation) -> str:
    name = f" ({parent.name})" if parent.name else ""
    return f"{'batch' if parent.is_batch else 'job'} {parent.id}{name}"


def _processing(snapshot: Snapshot, row: JobRow) -> Diagnosis:
    server = snapshot.server(row.server_id)
    if server is None or not snapshot.is_alive(server):
        return _possibly_aborted(snapshot, row, server)
    where = (links.server(server),)
    if any(step.action == STORE_RESULTS for step in server.failing):
        sentence = f"It may have ended, but {server.name} cannot store results."
        return Diagnosis(Code.SERVER_FAILING, sentence, enqueued.FIX_THE_SERVER, where, True)
    elapsed = snapshot.now - row.listed_at
    timeout, _ = timeout_and_retries(snapshot, row)
    is_threaded = snapshot.mode_on(server, row.task, row.handling) is Mode.THREADED
    if row.stop_request:
        sentence = f"{row.stop_request.title()} was requested, and {server.name} is stopping it."
        remedy = "That applies once its code has stopped."
        if is_threaded:
            remedy += f" {_while_thread_runs(server, row.queue)}"
        return Diagnosis(Code.STOPPING, sentence, remedy, where)
    if is_threaded and timeout and elapsed > timeout:
        sentence = f"It timed out after {humanise(timeout)}, and {server.name} is stopping it."
        return Diagnosis(Code.STOPPING, sentence, _while_thread_runs(server, row.queue), where)
    usual, overdue = snapshot.usual_and_overdue(row.task)
    usually = "" if usual is None else f"; usually {humanise(usual)}"
    sentence = f"Running for {humanise(elapsed)}{usually}."
    if row.step:
        sentence += (
            f' It is in the step "{JobRedactor(snapshot.redactor, row.args).text(row.step)}".'
        )
    ends_at = None if timeout is None else row.listed_at + timeout
    remedy = "" if ends_at is None else f"It times out {from_now(snapshot, ends_at)}."
    if elapsed <= overdue:
        return Diagnosis(Code.RUNNING, sentence, remedy, where, False, optional_datetime(ends_at))
    delay = f", which can take {humanise(NEIGHBOUR_WAIT)} on a thread" if is_threaded else ""
    remedy = f"Its stack shows where it is. Requeue or Delete stops it{delay}. {remedy}".strip()
    return Diagnosis(Code.OVERDUE, sentence, remedy, where, True, optional_datetime(ends_at))


def _while_thread_runs(server: ServerRecord, queue: str) -> str:
    if queue in server.pool_settings.queue_workers:
        return f"{THREAD_WARNING} That worker takes no new jobs, but counts in queue_workers."
    return f"{THREAD_WARNING} New jobs go to a new worker."


def _possibly_aborted(snapshot: Snapshot, row: JobRow, server: ServerRecord | None) -> Diagnosis:
    status = silent_or_gone(snapshot, server)
    sentence = f"{f'Server {server.name}' if server else 'Its server'} {status}."
    fate = "requeued"
    if row.stop_request == "delete":
        fate = "deleted"
    elif not has_rescue_left(row.losses, row.rescues) and not row.stop_request:
        fate = "marked as failed, having no rescue left,"
    at = rescue_at(snapshot, server)
    if at is None:
        remedy = f"No live server is left. The job will be {fate} after one is started."
    else:
        remedy = f"The job will be {fate} {from_now(snapshot, at)}."
    where = (links.server(server),) if server else ()
    return Diagnosis(Code.POSSIBLY_ABORTED, sentence, remedy, where, True, optional_datetime(at))


def _expiring(snapshot: Snapshot, row: JobRow, at: float, diagnosis: Diagnosis) -> Diagnosis:
    if at <= snapshot.now:
        fate = f"It expired {humanise(snapshot.now - at)} ago, so a server will delete it."
    else:
        unless = ", before it is due" if at <= row.due_at else " unless it has started"
        fate = f"It expires {from_now(snapshot, at)}{unless}."
    return replace(diagnosis, sentence=f"{diagnosis.sentence} {fate}")


def _scheduled(snapshot: Snapshot, row: JobRow) -> Diagnosis:
    late = snapshot.now - row.due_at
    when = (
        f"was due {humanise(late)} ago" if late > 1 else f"is due {from_now(snapshot, row.due_at)}"
    )
    code, sentence = Code.SCHEDULED, f"It {when}."
    if row.error_type:
        _, retries = timeout_and_retries(snapshot, row)
        allowed = "" if retries is None or retries < row.failures else f" of {retries + 1}"
        code = Code.RETRYING
        sentence = f"Attempt {row.failures}{allowed} failed with {row.error_type}; the next {when}."
    elif not row.run and (longest := options_of(row).debounce_max):
        left = row.created_at + longest - row.due_at
        more = f"by up to {humanise(left)} more" if left > 0.001 else "no further"
        sentence += f" It is debounced, and new calls can push it back {more}."
    has_no_server = late > 0 and not snapshot.alive
    remedy = str(enqueued.no_server(snapshot)) if has_no_server else "Requeue runs it now."
    return Diagnosis(code, sentence, remedy, (), has_no_server, to_datetime(row.due_at))
