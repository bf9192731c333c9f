"""Jobs that remember, more for operators to see and repair, and a prompter vacuum."""

import sqlalchemy as sa

from stoker.storage.migrations import cause_parts
from stoker.storage.migrations.steps import (
    Id,
    Name,
    Step,
    add_column,
    create_index,
    create_table,
    execute,
)


def _tune(table: str, **options: object) -> Step:
    """Set a table's storage parameters, except those that are already set."""
    statements = [
        f"""
        DO $$ BEGIN IF NOT EXISTS (
            SELECT FROM pg_class, pg_options_to_table(reloptions)
            WHERE oid = to_regclass('{table}') AND option_name = '{name}'
        ) THEN ALTER TABLE {table} SET ({name} = {value}); END IF; END $$
        """
        for name, value in options.items()
    ]
    return execute(table, postgresql=statements)


# By default, vacuum waits until a fifth of a table is dead, and skips the indexes if few pages have
# changed. A queue's dead rows all lie at the front of its indexes, however large its history is.
# The first revision has given the jobs table a fixed threshold, which it keeps.
_QUEUE = {
    "autovacuum_vacuum_scale_factor": 0.01,
    "autovacuum_vacuum_cost_limit": 1000,
    "vacuum_index_cleanup": "on",
}
_MAY_TIME_OUT = sa.text("status = 'waiting' AND until IS NOT NULL")

STEPS = [
    add_column("stoker_servers", sa.Column("failing", sa.Text)),
    add_column("stoker_servers", sa.Column("revision", sa.Integer)),
    add_column("stoker_operations", sa.Column("edit", sa.Text)),
    add_column("stoker_servers", sa.Column("release", sa.Text)),
    add_column("stoker_servers", sa.Column("configured_workers", sa.Integer)),
    add_column("stoker_servers", sa.Column("worker_report", sa.Text)),
    add_column("stoker_servers", sa.Column("pool_settings", sa.Text)),
    add_column("stoker_servers", sa.Column("pool_summary", sa.Text)),
    add_column("stoker_events", sa.Column("silent_since", sa.Double)),
    add_column("stoker_alerts", sa.Column("ending", sa.Text)),
    add_column("stoker_alerts", sa.Column("recovered", sa.Boolean)),
    add_column("stoker_alert_channels", sa.Column("seen_at", sa.Double)),
    add_column("stoker_schedules", sa.Column("rule", sa.Text)),
    add_column("stoker_audit", sa.Column("listed", sa.Integer)),
    create_table(
        "stoker_audit_jobs",
        sa.Column("audit_id", Id, primary_key=True, autoincrement=False),
        sa.Column("skipped", sa.Boolean, primary_key=True),
        sa.Column("job_id", Id, primary_key=True, autoincrement=False),
        sa.Column("reason", sa.Text),
        sa.Index("stoker_audit_jobs_job", "job_id", "audit_id"),
        sqlite_with_rowid=False,
    ),
    create_index("stoker_audit_actor", "stoker_audit", "actor, at, id"),
    create_index("stoker_audit_action", "stoker_audit", "action, at, id"),
    create_index("stoker_audit_unlisted", "stoker_audit", "at, id", where="listed IS NULL"),
    create_table(
        "stoker_stat_changes",
        sa.Column("id", Id, primary_key=True),
        sa.Column("bucket", sa.BigInteger, nullable=False),
        sa.Column("queue", Name, nullable=False),
        sa.Column("task", Name, nullable=False),
        sa.Column("arrived", sa.BigInteger, nullable=False),
        sa.Column("succeeded", sa.BigInteger, nullable=False),
        sa.Column("failed", sa.BigInteger, nullable=False),
        sa.Column("run_seconds", sa.Double, nullable=False),
        sa.Column("wait_seconds", sa.Double, nullable=False),
        sa.Column("run_times", sa.Text, nullable=False),
        sa.Column("wait_times", sa.Text, nullable=False),
    ),
    create_table(
        "stoker_depths",
        sa.Column("queue", Name, primary_key=True),
        sa.Column("depth", sa.BigInteger, nullable=False),
        sa.Column("history", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    ),
    create_table(
        "stoker_token_jobs",
        sa.Column("job_id", Id, primary_key=True, autoincrement=False),
        sa.Column("token", Name, primary_key=True),
        sqlite_with_rowid=False,
    ),
    add_column("stoker_jobs", sa.Column("waits_for", Name)),
    add_column("stoker_jobs", sa.Column("expires_at", sa.Double)),
    create_index(
        "stoker_jobs_expiring",
        "stoker_jobs",
        "expires_at, id",
        "expires_at IS NOT NULL AND finished_at IS NULL AND server_id IS NULL",
    ),
    add_column("stoker_jobs", sa.Column("step", sa.Text)),
    add_column("stoker_jobs", sa.Column("restarted_after", sa.Integer)),
    add_column("stoker_jobs", sa.Column("blocked_on", sa.Text)),
    add_column("stoker_tasks", sa.Column("on_failure", Name)),
    add_column("stoker_tasks", sa.Column("retention", sa.Double)),
    add_column("stoker_tasks", sa.Column("failed_retention", sa.Double)),
    add_column("stoker_pauses", sa.Column("reserved_at", sa.Double)),
    add_column("stoker_events", sa.Column("step", sa.Text)),
    add_column("stoker_batches", sa.Column("job_id", Id)),
    add_column("stoker_batches", sa.Column("awaited", sa.Boolean)),
    create_index("stoker_batches_plain", "stoker_batches", "id", "job_id IS NULL"),
    create_index(
        "stoker_batches_awaited", "stoker_batches", "id", "awaited AND finished_at IS NOT NULL"
    ),
    create_table(
        "stoker_steps",
        sa.Column("job_id", Id, primary_key=True, autoincrement=False),
        sa.Column("key", Name, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("status", Name, nullable=False),
        sa.Column("position", sa.Integer),
        sa.Column("run", sa.Integer, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("finished_at", sa.Double),
        sa.Column("until", sa.Double),
        sa.Column("batch_id", Id),
        sa.Column("actor", sa.Text),
        sa.Column("value", sa.Text),
        sa.Index(
            "stoker_steps_timeouts",
            "until",
            "job_id",
            sqlite_where=_MAY_TIME_OUT,
            postgresql_where=_MAY_TIME_OUT,
        ),
    ),
    add_column("stoker_jobs", sa.Column("fair_key", Name)),
    add_column("stoker_jobs", sa.Column("key_version", sa.Integer)),
    add_column("stoker_schedules", sa.Column("fair_key", sa.Text)),
    create_index(
        "stoker_jobs_fair",
        "stoker_jobs",
        "queue, task, handling, rank, fair_key, due_at, id",
        "fair_key IS NOT NULL AND state || '' = 'enqueued'",
    ),
    create_table(
        "stoker_turns",
        sa.Column("queue", Name, primary_key=True),
        sa.Column("task", Name, primary_key=True),
        sa.Column("handling", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("last_keys", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    ),
    create_table(
        "stoker_shared_limits",
        sa.Column("name", Name, primary_key=True),
        sa.Column("server_id", Id, primary_key=True, autoincrement=False),
        sa.Column("definition", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    ),
    create_table(
        "stoker_limit_waits",
        sa.Column("name", Name, primary_key=True),
        sa.Column("task", Name, primary_key=True),
        sa.Column("rank", sa.Integer, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    ),
    create_table(
        "stoker_task_owners",
        sa.Column("task", Name, primary_key=True),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("jobs", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    ),
    *cause_parts.STEPS,
    # A publication refuses deletes from a table with no key, and a key would slow every enqueue.
    execute(
        "stoker_count_changes",
        postgresql=["ALTER TABLE stoker_count_changes REPLICA IDENTITY FULL"],
    ),
    _tune("stoker_jobs", **_QUEUE),
    _tune("stoker_dependencies", **_QUEUE),
    _tune("stoker_batches", **_QUEUE),
    _tune("stoker_steps", **_QUEUE),
    _tune("stoker_schedules", **_QUEUE),
    _tune("stoker_turns", **_QUEUE),
    _tune("stoker_permits", **_QUEUE),
    _tune("stoker_limit_waits", **_QUEUE),
    _tune("stoker_counts", **_QUEUE),
    _tune("stoker_count_changes", **_QUEUE),
    _tune("stoker_stat_changes", **_QUEUE),
    _tune("stoker_depths", **_QUEUE),
    _tune("stoker_failure_changes", **_QUEUE),
    _tune("stoker_parts", **_QUEUE),
    _tune("stoker_part_jobs", **_QUEUE),
]
