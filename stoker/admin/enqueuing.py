"""Enqueueing by name and reading the outcomes, which is all that an enqueuer token may do."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, Literal, NamedTuple, TypedDict

from stoker.admin.context import MAX_ID, Context, naming_index, not_found
from stoker.admin.forms.by_name import look_up
from stoker.admin.forms.calls import DeclaredTask
from stoker.admin.forms.run_form import declared_task
from stoker.admin.jobs.edits import due_time
from stoker.admin.jobs.summaries import result_name
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.jobs import Progress
from stoker.error_info import ErrorInfo
from stoker.errors import ArgumentError, NotFound
from stoker.runtime.context import running_job
from stoker.serialization import meta
from stoker.serialization.job_spec import EncodedArguments, JobSpec, build_job_spec, build_parents
from stoker.storage import token_jobs
from stoker.storage.queries import job_rows
from stoker.storage.queries.job_rows import JobRow
from stoker.storage.queue import audit, enqueue
from stoker.storage.transaction import Transaction
from stoker.values.states import State
from stoker.values.stored_json import UNSTORED, is_marked, parse
from stoker.values.task_spec import refuse_unknown
from stoker.values.text import plural
from stoker.values.times import Duration, seconds

MAX_JOBS = 10_000
#: Each may have a result of the largest size.
MAX_OUTCOMES = 100

_Job = tuple[JobSpec, EncodedArguments]


class RunOptions(TypedDict, total=False):
    delay: Duration | None
    #: With a time zone, or as text for `due_time`.
    at: datetime | str | None
    queue: str | None
    priority: int | None
    unique: str | int | None
    unique_until: Literal["started", "finished"] | None
    debounce: Duration | None
    debounce_max: Duration | None
    #: A duration, or a time as for `at`.
    expires: Duration | datetime | None
    meta: Mapping[str, Any] | None
    after: int | Sequence[int] | None
    when: Literal["succeeded", "failed", "finished"] | None
    timeout: Duration | None
    retries: int | None


class NamedCall(NamedTuple):
    task: str
    arguments: Mapping[str, Any]
    options: Mapping[str, Any]
    #: Whether strings are read as if typed in a form.
    from_text: bool = False


@dataclass(frozen=True, slots=True)
class Enqueued:
    id: int
    #: Whether this is an existing job that held the unique key.
    duplicate: bool


@dataclass(frozen=True, slots=True)
class OutcomeError:
    type: str
    message: str


@dataclass(frozen=True, slots=True)
class Outcome:
    """How far a job has come. `error` is that of its latest failed attempt."""

    id: int
    task: str
    state: State
    result: Any
    error: OutcomeError | None
    progress: Progress | None


class Enqueuing:
    def __init__(self, context: Context, token: str | None = None) -> None:
        """With the key of an enqueuer `token`, no job exists but those that it enqueued."""
        self._context = context
        self._token = token

    def enqueue(self, call: NamedCall) -> Enqueued:
        return self._enqueue([call], is_list=False)[0]

    def enqueue_many(self, calls: Sequence[NamedCall]) -> list[Enqueued]:
        """All in one transaction, or none."""
        if len(calls) > MAX_JOBS:
            raise ArgumentError(f"One request takes {MAX_JOBS:,} jobs, not {len(calls):,}.")
        return self._enqueue(calls, is_list=True) if calls else []

    def outcome(self, job_id: int) -> Outcome:
        for outcome in self.outcomes([job_id]):
            return outcome
        raise self._not_found(job_id)

    def outcomes(self, ids: Sequence[int]) -> list[Outcome]:
        """In the order given. Jobs that do not exist are left out."""
        if len(ids) > MAX_OUTCOMES:
            raise ArgumentError(f"One request reads {MAX_OUTCOMES} outcomes, not {len(ids):,}.")
        with take_snapshot(self._context) as snapshot:
            visible = self._visible(snapshot.tx, [each for each in ids if 0 < each <= MAX_ID])
            rows = job_rows.whole(snapshot.tx, [each for each in ids if each in visible])
            return [_outcome(snapshot, row) for row in rows]

    def _enqueue(self, calls: Sequence[NamedCall], is_list: bool) -> list[Enqueued]:
        new: list[_Job] = []
        declared, now = cache(self._declared), cache(self._context.now)
        for index, call in enumerate(calls):
            with naming_index(index if is_list else None):
                task = declared(call.task)
                if job := running_job():
                    job.check_enqueue(call.task)
                encoded = task.encode(call.arguments, call.from_text)
                if (own_meta := call.options.get("meta")) is not None:
                    meta.attach(encoded, [meta.dump(own_meta)])
                new.append((_job_spec(task, call.options, now), encoded))

        def write(tx: Transaction) -> list[Enqueued]:
            self._check_parents(tx, new, is_list)
            added = [Enqueued(each.ids[0], each.duplicate) for each in enqueue.add_each(tx, new)]
            self._record(tx, new, added)
            return added

        return self._context.database.write_with_retry(write)

    def _declared(self, name: str) -> DeclaredTask:
        if self._token:
            # For a service, reading it each time would double the round trips.
            return look_up(self._context.database, self._context.settings, name)
        return declared_task(self._context, name)

    def _check_parents(self, tx: Transaction, new: list[_Job], is_list: bool) -> None:
        """A child can read its parents' results, so a token may name only its own jobs."""
        parents = [job_spec.after.jobs if job_spec.after else () for job_spec, _ in new]
        visible = self._visible(tx, list(set().union(*parents)))
        for index, named in enumerate(parents):
            if missing := set(named) - visible:
                with naming_index(index if is_list else None):
                    raise NotFound(f"after: {self._not_found(min(missing))}")

    def _record(self, tx: Transaction, new: list[_Job], added: list[Enqueued]) -> None:
        pairs = list(zip(added, new, strict=True))
        # A debounced duplicate has become this call's job.
        created = {
            job.id: spec.task for job, (spec, _) in pairs if spec.debounce_max or not job.duplicate
        }
        if self._token:
            # Such a duplicate gives nothing that the token could not get from a job of its own.
            duplicates = {job.id: encoded.args[0] for job, (_, encoded) in pairs if job.duplicate}
            token_jobs.add(tx, self._token, created.keys() | token_jobs.same_calls(tx, duplicates))
        if created:
            tasks = ", ".join(task for task, _ in Counter(created.values()).most_common())
            jobs = f"job {min(created)}" if len(created) == 1 else plural(len(created), "job")
            entry = audit.record(tx, self._context.actor, "run", f"task {tasks}, as {jobs}", 0)
            audit.add_jobs(tx, entry, list(created), {})

    def _visible(self, tx: Transaction, ids: list[int]) -> set[int]:
        if self._token:
            return token_jobs.among(tx, self._token, ids)
        return set(job_rows.task_names(tx, ids))

    def _not_found(self, job_id: int) -> NotFound:
        which = job_id if abs(job_id) < 10**40 else "with so long an id"
        return not_found("job", f"{which} that this token enqueued" if self._token else which)


def _job_spec(
    task: DeclaredTask, options: Mapping[str, Any], now: Callable[[], datetime]
) -> JobSpec:
    refuse_unknown(options, RunOptions, "A job")
    given = {name: value for name, value in options.items() if name != "meta"}
    if isinstance(at := given.get("at"), str):
        given["at"] = due_time(at, now())
    if isinstance(expires := given.get("expires"), str):
        given["expires"] = _duration_or_time(expires, now)
    after = given.pop("after", None)
    parents = after if after is None or isinstance(after, list | tuple) else [after]
    after = build_parents(parents, given.pop("when", None))
    return build_job_spec(task.spec, after=after, **given)


def _duration_or_time(text: str, now: Callable[[], datetime]) -> float | datetime:
    with suppress(ArgumentError):
        return seconds(text, "expires", signed=True)
    try:
        return due_time(text, now())
    except ArgumentError as error:
        raise ArgumentError(f"expires: {error}") from None


def _outcome(snapshot: Snapshot, row: JobRow) -> Outcome:
    redactor = snapshot.job_redactor(row)
    error, done = redactor.error(row.error_type, row.error_message), row.progress_done
    result = redactor.field(result_name(snapshot, row), row.result)
    if row.result and is_marked(parse(row.result), UNSTORED):
        # What is stored is the reason, which a service would take for the result.
        error = ErrorInfo("ResultNotStored", result, "")
        result = None
    return Outcome(
        id=row.id,
        task=row.task,
        state=State(row.state),
        result=result,
        error=OutcomeError(error.type, error.message) if error else None,
        progress=None if done is None else Progress(done, row.progress_total),
    )
