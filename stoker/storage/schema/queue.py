"""The tables of the queue itself. Times are seconds since the epoch, on the database's clock."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    SmallInteger,
    Table,
    Text,
)

from stoker.storage.schema.parts import (
    Id,
    Name,
    flag,
    key,
    keyed_table,
    metadata,
    partial_index,
    required,
    serial_table,
    zeroed,
)


def _error_columns() -> list[Column[str]]:
    return [Column(f"error_{part}", Text) for part in ("type", "message", "traceback")]


meta = Table(
    "stoker_meta",
    metadata,
    key("database_id"),
    # The oldest revision whose code may still use this schema, for rolling deploys.
    required("oldest_admitted", Integer),
)

# SQLite uses a partial index only for a query that repeats its condition word for word.
ENQUEUED = "state = 'enqueued'"
NOT_ENQUEUED = "state <> 'enqueued'"
KEYED = "state = 'enqueued' AND limit_key IS NOT NULL"
# The `||` rules out the lanes' index, which PostgreSQL may otherwise read whole and then sort.
HAS_FAIR_KEY = "fair_key IS NOT NULL AND state || '' = 'enqueued'"
HAS_CAUSE = "cause IS NOT NULL AND state IN ('failed', 'scheduled')"
RETRYING = "cause IS NOT NULL AND state = 'scheduled'"
# Jobs that wait. The state is not named, so that no query for a state can choose this index.
MAY_EXPIRE = "expires_at IS NOT NULL AND finished_at IS NULL AND server_id IS NULL"
NEWLY_FINISHED = "watched AND finished_at IS NOT NULL"
OPEN_IN_SCHEDULE = "schedule_id IS NOT NULL AND finished_at IS NULL"
AWAITING_IN_BATCH = "batch_id IS NOT NULL AND state = 'awaiting'"
# Dependencies on a parent that had failed, and may have been requeued since.
REVIVING = "stale AND outcome = 'failed'"
AWAITED_AND_FINISHED = "awaited AND finished_at IS NOT NULL"
MAY_TIME_OUT = "status = 'waiting' AND until IS NOT NULL"

jobs = serial_table(
    "stoker_jobs",
    required("created_at", Double),
    required("due_at", Double),
    # The time by which its state's list is sorted: when it is due, started or finished.
    required("listed_at", Double),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("server_id", Id),
    # The negated priority, so that one ascending index gives the order of claims.
    zeroed("rank"),
    # Each claim raises this number, and only the run that has it may record anything.
    zeroed("run"),
    zeroed("failures"),
    # How many servers died while running it, and how many its task allowed at its last claim.
    zeroed("losses"),
    zeroed("rescues"),
    # Its `Isolation`.
    zeroed("handling", SmallInteger),
    flag("holds_key"),
    # Whether continuations must be told when it finishes.
    flag("watched"),
    # Whether it waits for its parents to succeed, though all have ended and one did not.
    flag("stranded"),
    # Whether it was deleted because it was to run after a failure, and no parent failed.
    flag("unneeded"),
    required("state", Name),
    required("queue", Name),
    required("task", Name),
    Column("stop_request", Text),
    Column("unique_key", Name),
    Column("unique_until", Text),
    Column("limit_key", Name),
    Column("batch_id", Id),
    Column("schedule_id", Id),
    Column("cause", Name),
    Column("progress_done", Double),
    Column("progress_total", Double),
    Column("options", Text),
    # Large values come last: SQLite reads through a row up to the column that it needs.
    *_error_columns(),
    # Abridged arguments for lists, set only when they are long.
    Column("preview", Text),
    required("args", Text),
    Column("result", Text),
    Column("checkpoint", Text),
    # The key of the wait that ended its last run, while it waits. Delete keeps it for a Restore.
    Column("waits_for", Name),
    # It is deleted unless it has started by then. The end of a run, or a Requeue, clears this.
    Column("expires_at", Double),
    # The step that its run was last seen in.
    Column("step", Text),
    # Its run number when an operator last discarded steps, which changes its idempotency keys.
    Column("restarted_after", Integer),
    # JSON: a run's number, and then the jobs for which that run is in `Job.wait()`.
    Column("blocked_on", Text),
    Column("fair_key", Name),
    # Which template and defaults made `limit_key`, if that is known. See `claiming/key_updates.py`.
    Column("key_version", Integer),
    partial_index("stoker_jobs_lanes", "queue task handling rank due_at id", ENQUEUED),
    partial_index("stoker_jobs_listed", "state listed_at id", NOT_ENQUEUED),
    partial_index("stoker_jobs_keyed", "queue task handling limit_key rank due_at id", KEYED),
    partial_index("stoker_jobs_fair", "queue task handling rank fair_key due_at id", HAS_FAIR_KEY),
    partial_index("stoker_jobs_causes", "state task cause listed_at id", HAS_CAUSE),
    partial_index("stoker_jobs_retrying", "listed_at id", RETRYING),
    partial_index("stoker_jobs_unique", "task unique_key", "holds_key", unique=True),
    partial_index("stoker_jobs_batch", "batch_id state id", "batch_id IS NOT NULL"),
    partial_index("stoker_jobs_stranded", "batch_id state stranded", AWAITING_IN_BATCH),
    partial_index("stoker_jobs_expiring", "expires_at id", MAY_EXPIRE),
    partial_index("stoker_jobs_schedule", "schedule_id", OPEN_IN_SCHEDULE),
    partial_index("stoker_jobs_watched", "id", NEWLY_FINISHED),
)

# A job's history, with rows only for unusual events. Falling due, starting and succeeding are read
# from the times on the job's row. Each event copies those times before they are overwritten.
events = serial_table(
    "stoker_events",
    required("job_id", Id),
    required("at", Double),
    required("kind", Text),
    # Both are None when the event changed no state.
    Column("from_state", Text),
    Column("state", Text),
    required("run", Integer),
    Column("server_id", Id),
    Column("due_at", Double),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("actor", Text),
    required("message", Text),
    *_error_columns(),
    # For a run that was taken from a silent or dead server: that server's last sign of life.
    Column("silent_since", Double),
    # The step in which the run ended.
    Column("step", Text),
    Index("stoker_events_job", "job_id", "id"),
)

logs = Table(
    "stoker_logs",
    metadata,
    key("job_id", Id),
    key("run", Integer),
    key("number", BigInteger),
    required("at", Double),
    required("level", Text),
    required("logger", Text),
    required("message", Text),
)

stacks = Table(
    "stoker_stacks",
    metadata,
    key("job_id", Id),
    required("run", Integer),
    required("requested_at", Double),
    Column("taken_at", Double),
    Column("stack", Text),
)

# One row for each parent job or batch of a continuation.
dependencies = serial_table(
    "stoker_dependencies",
    required("child_id", Id),
    Column("parent_id", Id),
    Column("parent_batch_id", Id),
    required("condition", Text),
    # 'unfinished', 'succeeded', 'unneeded' or 'failed', when maintenance last checked.
    required("outcome", Name),
    # Whether maintenance must check the parent again.
    required("stale", Boolean),
    Index("stoker_dependencies_child", "child_id", "outcome"),
    partial_index("stoker_dependencies_parent", "parent_id", "parent_id IS NOT NULL"),
    partial_index("stoker_dependencies_batch", "parent_batch_id", "parent_batch_id IS NOT NULL"),
    partial_index("stoker_dependencies_stale", "id", "stale"),
    partial_index("stoker_dependencies_reviving", "id", REVIVING),
)

batches = serial_table(
    "stoker_batches",
    required("name", Text),
    required("size", Integer),
    required("created_at", Double),
    Column("finished_at", Double),
    # 'unfinished', 'succeeded' (every job did) or 'failed'.
    required("outcome", Text),
    # For a fan-out: the job that made it, and whether that job must be woken when it has finished.
    Column("job_id", Id),
    Column("awaited", Boolean),
    Index("stoker_batches_finished", "finished_at"),
    partial_index("stoker_batches_plain", "id", "job_id IS NULL"),
    partial_index("stoker_batches_awaited", "id", AWAITED_AND_FINISHED),
)

# What a job remembers between its runs. `values/steps.py` explains the keys and the statuses.
steps = Table(
    "stoker_steps",
    metadata,
    key("job_id", Id),
    key("key"),
    required("name", Text),
    required("status", Name),
    Column("position", Integer),
    # The run that stored it.
    required("run", Integer),
    required("started_at", Double),
    Column("finished_at", Double),
    # When a sleep ends, or a wait for a signal times out.
    Column("until", Double),
    Column("batch_id", Id),
    # Who sent the signal, or cut the sleep short.
    Column("actor", Text),
    Column("value", Text),
    partial_index("stoker_steps_timeouts", "until job_id", MAY_TIME_OUT),
)

servers = serial_table(
    "stoker_servers",
    required("name", Text),
    required("app", Text),
    Column("queues", Text),
    required("workers", Integer),
    required("async_jobs", Integer),
    zeroed("busy_workers"),
    zeroed("busy_async"),
    required("aborted_after", Double),
    required("server_timeout", Double),
    required("started_at", Double),
    required("heartbeat_at", Double),
    required("steady_since", Double),
    Column("command", Text),
    Column("ended_at", Double),
    flag("declared_dead"),
    # The steps that kept failing as of its last heartbeat, as a JSON list.
    Column("failing", Text),
    # The newest revision that its code knows. Release 0.1.0 leaves this empty.
    Column("revision", Integer),
    # The version of the user's code.
    Column("release", Text),
    # The size that its settings give. An operator may change `workers`, which the server obeys.
    Column("configured_workers", Integer),
    # Each worker's jobs, CPU and memory, as JSON. It is large, so only the server's page reads it.
    Column("worker_report", Text),
    # A `PoolSettings` and a `PoolSummary`, as JSON.
    Column("pool_settings", Text),
    Column("pool_summary", Text),
    Index("stoker_servers_ended", "ended_at"),
)

# The tasks and schedules in the code of each server that has not ended.
declarations = keyed_table("stoker_declarations", key("server_id", Id), key("kind"), key("name"))

tasks = Table(
    "stoker_tasks",
    metadata,
    key("name"),
    required("app", Text),
    required("declared_at", Double),
    # A `TaskSpec`, the JSON Schema of the parameters, and their defaults.
    required("spec", Text),
    required("parameters", Text),
    required("defaults", Text),
    # A histogram of recent successful runs.
    Column("recent_times", Text),
    # Copies from `spec` that every server obeys. Release 0.1.0 would drop them from there.
    Column("on_failure", Name),
    Column("retention", Double),
    Column("failed_retention", Double),
)

# Task names that an app took by enqueueing, while none of its servers was running.
task_owners = keyed_table(
    "stoker_task_owners",
    key("task"),
    required("app", Text),
    required("at", Double),
    # How many jobs the task had then, in any state.
    required("jobs", BigInteger),
)

# `kind` is 'queue' or 'task'.
pauses = keyed_table(
    "stoker_pauses",
    key("kind"),
    key("name"),
    required("at", Double),
    required("actor", Text),
    # Since when release 0.1.0 must not run this task, whether or not an operator has paused it.
    Column("reserved_at", Double),
)
#: The actor of a pause that only that release obeys. Its pages say "paused by" and then this.
RESERVER = "Stoker 0.2 (its jobs use features that 0.1.0 lacks)"
