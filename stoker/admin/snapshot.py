"""The state of the whole system in one transaction. Each fact is read once, on first use."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from stoker.admin import dashboard_failures
from stoker.admin.context import Context
from stoker.admin.shared_settings import all_secret_names
from stoker.admin.views.jobs import Listing, Paused, Ref
from stoker.redaction.job_redactor import JobRedactor
from stoker.redaction.redactor import Redactor, redactor_for
from stoker.settings import Settings
from stoker.storage import alerts, secret_names
from stoker.storage.maintenance import rollups
from stoker.storage.queries import current_work, job_rows, upkeep
from stoker.storage.queue import reserved_tasks, servers, shared_limits, tasks
from stoker.storage.transaction import Transaction
from stoker.values.servers import FailingStep, Liveness, ServerRecord
from stoker.values.states import State
from stoker.values.task_spec import Mode, TaskSpec
from stoker.values.times import to_datetime

#: A task with fewer successful runs than this has no usual time.
_ENOUGH_SAMPLES = 5
_OVERDUE_WITHOUT_SAMPLES = 3600.0


class Snapshot:
    def __init__(self, context: Context, tx: Transaction) -> None:
        self.context = context
        self.tx = tx
        self.now = tx.now
        self._batch_names: dict[int, str | None] = {}
        self._servers: dict[int | None, ServerRecord | None] = {None: None}
        self._tasks: dict[str, tasks.KnownTask | None] = {}
        self._run_times: dict[str, tuple[float | None, float]] = {}

    @cached_property
    def redactor(self) -> Redactor:
        """It uses the servers' secret names too, as this process may have only a database URL."""
        return redactor_for(all_secret_names(self.context.settings, self._shared_settings))

    @cached_property
    def redactor_at(self) -> Callable[[int], Redactor]:
        """By a job's id, one without the names that stopped being secret before it was made."""
        settings, stored, strictest = self.context.settings, self._shared_settings, self.redactor
        if not secret_names.removals(stored):
            return lambda _job_id: strictest
        return lambda job_id: redactor_for(all_secret_names(settings, stored, job_id))

    def job_redactor(self, row: job_rows.JobRow, *more: str | None) -> JobRedactor:
        return JobRedactor(self.redactor_at(row.id), row.args, *more)

    def batch_name(self, batch_id: int) -> str | None:
        if batch_id not in self._batch_names:
            self._batch_names[batch_id] = job_rows.batch_name(self.tx, batch_id)
        return self._batch_names[batch_id]

    @cached_property
    def overdue_after(self) -> float:
        own = self.context.settings.overdue_after
        is_default = own == Settings.model_fields["overdue_after"].default
        return float(self._shared_settings.get("overdue_after", own)) if is_default else own

    @cached_property
    def _shared_settings(self) -> dict[str, Any]:
        return alerts.shared_settings(self.tx)

    @cached_property
    def declared(self) -> dict[str, tasks.KnownTask]:
        found = tasks.known(self.tx)
        self._tasks |= found
        return found

    @cached_property
    def declared_queues(self) -> set[str]:
        """The queues that tasks and schedules name, whether or not they have had a job."""
        from stoker.storage.queries import stats

        of_tasks = {task.spec.queue for task in self.declared.values()}
        return of_tasks | stats.schedules_queues(self.tx)

    @cached_property
    def counts(self) -> list[rollups.Count]:
        return rollups.job_counts(self.tx)

    @cached_property
    def active(self) -> list[ServerRecord]:
        """The servers that have not ended, whether alive or silent."""
        found = servers.active(self.tx)
        self._servers |= {server.id: server for server in found}
        return found

    @cached_property
    def alive(self) -> list[ServerRecord]:
        return [server for server in self.active if self.is_alive(server)]

    @cached_property
    def failing_in_dashboards(self) -> list[FailingStep]:
        return dashboard_failures.reported(self._shared_settings, self.now)

    @cached_property
    def vacuum_blocker(self) -> upkeep.VacuumBlocker | None:
        return upkeep.vacuum_blocker(self.tx)

    @cached_property
    def tasks_by_server(self) -> dict[int, set[str]]:
        """For each live server, the tasks that it can run."""
        found = tasks.by_server(self.tx, [server.id for server in self.alive])
        old = [server.id for server in self.alive if server.revision is None]
        return found | {each: found[each] - self.reserved_tasks for each in old}

    @cached_property
    def reserved_tasks(self) -> set[str]:
        """The tasks that servers of release 0.1.0 do not run."""
        return reserved_tasks.reserved(self.tx)

    @cached_property
    def limit_definitions(self) -> dict[str, list[shared_limits.SharedLimit]]:
        """For each shared limit, what the running servers say, or else the declared tasks."""
        declared, running = defaultdict(list), defaultdict(list)
        for each in shared_limits.of_tasks(task.spec for task in self.declared.values()):
            declared[each.limit.name].append(each)
        for each in shared_limits.request_definitions(self.tx, declared)():
            running[each.limit.name].append(each)
        return declared | running

    @cached_property
    def pauses(self) -> dict[tuple[str, str], tasks.Pause]:
        return tasks.paused(self.tx)

    @cached_property
    def processing_groups(self) -> list[current_work.ProcessingGroup]:
        return current_work.processing_groups(self.tx)

    @cached_property
    def processing_by_server(self) -> Counter[int | None]:
        counted: Counter[int | None] = Counter()
        for group in self.processing_groups:
            counted[group.server_id] += group.jobs
        return counted

    @cached_property
    def latest_failures(self) -> dict[str, int]:
        from stoker.storage.queries import stats

        return stats.latest_failures(self.tx)

    @cached_property
    def longest_running(self) -> dict[str, float]:
        """For each task, how many seconds its oldest Processing job has run."""
        running = current_work.running_since(self.tx, self.now)
        return {task: self.now - at for _, task, at in reversed(running)}

    @cached_property
    def oldest_waits(self) -> dict[str, float]:
        """For each queue, how many seconds its oldest enqueued job has waited."""
        waits: dict[str, float] = {}
        for lane, due_at in current_work.oldest_due(self.tx).items():
            waits[lane.queue] = max(self.now - due_at, waits.get(lane.queue, 0))
        return waits

    @cached_property
    def running(self) -> dict[tuple[int, Mode], Counter[str]]:
        """For each live server and mode, its Processing jobs by queue."""
        self.load_tasks({group.task for group in self.processing_groups})
        alive = {server.id: server for server in self.alive}
        counted: dict[tuple[int, Mode], Counter[str]] = defaultdict(Counter)
        for group in self.processing_groups:
            if server := alive.get(group.server_id or 0):
                mode = self.mode_on(server, group.task, group.handling)
                counted[server.id, mode][group.queue] += group.jobs
        return counted

    def is_alive(self, server: ServerRecord | None) -> bool:
        return server is not None and server.liveness(self.now) == Liveness.ALIVE

    def servers_for(self, queue: str) -> list[ServerRecord]:
        """The live servers that take work from the queue."""
        return [server for server in self.alive if server.serves(queue) and not server.command]

    def paused(self, kind: str, name: str) -> Paused | None:
        pause = self.pauses.get((kind, name))
        return Paused(pause.actor, to_datetime(pause.at)) if pause else None

    def load_servers(self, ids: set[int | None]) -> None:
        """Read these servers in one query, so that `server` needs none for them."""
        if wanted := list(ids - self._servers.keys()):
            self._servers |= dict.fromkeys(wanted) | servers.by_id(self.tx, wanted)

    def server(self, server_id: int | None) -> ServerRecord | None:
        self.load_servers({server_id})
        return self._servers[server_id]

    def server_ref(self, server_id: int | None) -> Ref | None:
        if server_id is None:
            return None
        server = self.server(server_id)
        return Ref(server_id, server.name if server else f"server {server_id}")

    def load_tasks(self, names: set[str]) -> None:
        """Read these tasks in one query, so that later questions about them need none."""
        if wanted := list(names - self._tasks.keys()):
            self._tasks |= dict.fromkeys(wanted) | tasks.known(self.tx, wanted)

    def spec(self, task: str) -> TaskSpec | None:
        known = self._known(task)
        return known.spec if known else None

    def shared_limits_of(self, specs: Iterable[TaskSpec]) -> dict[str, shared_limits.SharedLimit]:
        """Their shared limits by name, as claims apply them."""
        names = sorted({limit.name for spec in specs for limit in spec.limits})
        return shared_limits.combine(
            each for name in names for each in self.limit_definitions.get(name, ())
        )

    def mode_on(self, server: ServerRecord, task: str, handling: int) -> Mode:
        """A server of release 0.1.0 has no threads, whatever a newer one has declared."""
        spec = self.spec(task)
        mode = spec.mode(handling) if spec else Mode.PLAIN
        return Mode.PLAIN if mode is Mode.THREADED and not server.pool_settings.threads else mode

    def usual_and_overdue(self, task: str) -> tuple[float | None, float]:
        """The task's usual run time, if it has one, and the time after which a run is overdue."""
        if task not in self._run_times:
            known, least = self._known(task), self.overdue_after
            self._run_times[task] = None, max(least, _OVERDUE_WITHOUT_SAMPLES)
            if known and known.recent_times.count >= _ENOUGH_SAMPLES:
                usual, slow = (known.recent_times.percentile(share) or 0 for share in (0.5, 0.99))
                self._run_times[task] = usual, max(least, 10 * usual, 3 * slow)
        return self._run_times[task]

    def _known(self, task: str) -> tasks.KnownTask | None:
        self.load_tasks({task})
        return self._tasks[task]


def jobs_by(counts: Iterable[rollups.Count], field: str, *states: State) -> Counter[str]:
    """The number of jobs in these states for each "queue" or "task"."""
    totals: Counter[str] = Counter()
    for count in counts:
        if count.state in states:
            totals[getattr(count, field)] += count.jobs
    return totals


def by_listing(counts: Iterable[rollups.Count]) -> dict[str, int]:
    """The number of jobs in each `Listing`."""
    totals = {each.value: 0 for each in Listing}
    for count in counts:
        totals[count.state] += count.jobs
        totals[Listing.ALL] += count.jobs
        if count.state == State.SCHEDULED and count.cause:
            totals[Listing.RETRIES] += count.jobs
    return totals


@contextmanager
def take_snapshot(context: Context) -> Iterator[Snapshot]:
    with context.database.read() as tx:
        yield Snapshot(context, tx)
