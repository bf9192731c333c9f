"""The first schema."""

import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op

from stoker.storage.migrations import counting

revision = "0001"
down_revision = None

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

# Vacuum by the number of dead rows, however many finished jobs are kept beside them.
_VACUUM = "SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000)"


def upgrade() -> None:
    _create_tables()
    if op.get_bind().dialect.name == "sqlite":
        statements = counting.sqlite_triggers()
    else:
        statements = [*counting.postgresql_triggers(), f"ALTER TABLE stoker_jobs {_VACUUM}"]
    for statement in statements:
        op.execute(statement)
    op.execute(f"INSERT INTO stoker_meta VALUES ('{uuid.uuid4()}', 1)")


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def _create_tables() -> None:
    op.create_table(
        "stoker_alert_channels",
        sa.Column("digest", Name, autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("told", Id, server_default=sa.text("0"), nullable=False),
        sa.Column("next_at", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("failures", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("delivered_at", sa.Double()),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("digest"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "stoker_alert_events",
        sa.Column("id", Id, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("alert_id", Id, nullable=False),
        sa.Column("clears", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("stoker_alert_events_alert", "stoker_alert_events", ["alert_id"])
    op.create_table(
        "stoker_alert_settings",
        sa.Column("name", Name, autoincrement=False, nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "stoker_alerts",
        sa.Column("id", Id, nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("cleared_at", sa.Double()),
        sa.Column("key", Name, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("sentence", sa.Text(), nullable=False),
        sa.Column("remedy", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("jobs", Id, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "stoker_alerts_cleared",
        "stoker_alerts",
        ["cleared_at", "id"],
        **_where("cleared_at IS NOT NULL"),
    )
    op.create_index("stoker_alerts_open", "stoker_alerts", ["id"], **_where("cleared_at IS NULL"))
    op.create_table(
        "stoker_audit",
        sa.Column("id", Id, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("via", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("changed", sa.Integer(), nullable=False),
        sa.Column("skipped", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("stoker_audit_at", "stoker_audit", ["at"])
    op.create_table(
        "stoker_batches",
        sa.Column("id", Id, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("finished_at", sa.Double()),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("stoker_batches_finished", "stoker_batches", ["finished_at"])
    op.create_table(
        "stoker_count_changes",
        sa.Column("batch_id", Id, nullable=False),
        sa.Column("state", Name, nullable=False),
        sa.Column("queue", Name, nullable=False),
        sa.Column("task", Name, nullable=False),
        sa.Column("cause", Name, nullable=False),
        sa.Column("jobs", sa.BigInteger(), nullable=False),
        sa.Column("arrivals", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "stoker_counts",
        sa.Column("batch_id", Id, autoincrement=False, nullable=False),
        sa.Column("state", Name, autoincrement=False, nullable=False),
        sa.Column("queue", Name, autoincrement=False, nullable=False),
        sa.Column("task", Name, autoincrement=False, nullable=False),
        sa.Column("cause", Name, autoincrement=False, nullable=False),
        sa.Column("jobs", sa.BigInteger(), nullable=False),
        sa.Column("arrivals", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("batch_id", "state", "queue", "task", "cause"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "stoker_declarations",
        sa.Column("server_id", Id, autoincrement=False, nullable=False),
        sa.Column("kind", Name, autoincrement=False, nullable=False),
        sa.Column("name", Name, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("server_id", "kind", "name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "stoker_dependencies",
        sa.Column("id", Id, nullable=False),
        sa.Column("child_id", Id, nullable=False),
        sa.Column("parent_id", Id),
        sa.Column("parent_batch_id", Id),
        sa.Column("condition", sa.Text(), nullable=False),
        sa.Column("outcome", Name, nullable=False),
        sa.Column("stale", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "stoker_dependencies_batch",
        "stoker_dependencies",
        ["parent_batch_id"],
        **_where("parent_batch_id IS NOT NULL"),
    )
    op.create_index("stoker_dependencies_child", "stoker_dependencies", ["child_id", "outcome"])
    op.create_index(
        "stoker_dependencies_parent",
        "stoker_dependencies",
        ["parent_id"],
        **_where("parent_id IS NOT NULL"),
    )
    op.create_index(
        "stoker_dependencies_reviving",
        "stoker_dependencies",
        ["id"],
        **_where("stale AND outcome = 'failed'"),
    )
    op.create_index("stoker_dependencies_stale", "stoker_dependencies", ["id"], **_where("stale"))
    op.create_table(
        "stoker_events",
        sa.Column("id", Id, nullable=False),
        sa.Column("job_id", Id, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("from_state", sa.Text()),
        sa.Column("state", sa.Text()),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("server_id", Id),
        sa.Column("due_at", sa.Double()),
        sa.Column("started_at", sa.Double()),
        sa.Column("finished_at", sa.Double()),
        sa.Column("actor", sa.Text()),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("error_type", sa.Text()),
        sa.Column("error_message", sa.Text()),
        sa.Column("error_traceback", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("stoker_events_job", "stoker_events", ["job_id", "id"])
    op.create_table(
        "stoker_firings",
        sa.Column("id", Id, nullable=False),
        sa.Column("schedule_id", Id, nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("times", sa.Integer(), nullable=False),
        sa.Column("job_id", Id),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("stoker_firings_schedule", "stoker_firings", ["schedule_id", "id"])
    op.create_table(
        "stoker_jobs",
        sa.Column("id", Id, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("listed_at", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double()),
        sa.Column("finished_at", sa.Double()),
        sa.Column("server_id", Id),
        sa.Column("rank", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("run", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("failures", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("losses", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("rescues", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("handling", sa.SmallInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("holds_key", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("watched", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("stranded", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("unneeded", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("state", Name, nullable=False),
        sa.Column("queue", Name, nullable=False),
        sa.Column("task", Name, nullable=False),
        sa.Column("stop_request", sa.Text()),
        sa.Column("unique_key", Name),
        sa.Column("unique_until", sa.Text()),
        sa.Column("limit_key", Name),
        sa.Column("batch_id", Id),
        sa.Column("schedule_id", Id),
        sa.Column("cause", Name),
        sa.Column("progress_done", sa.Double()),
        sa.Column("progress_total", sa.Double()),
        sa.Column("options", sa.Text()),
        sa.Column("error_type", sa.Text()),
        sa.Column("error_message", sa.Text()),
        sa.Column("error_traceback", sa.Text()),
        sa.Column("preview", sa.Text()),
        sa.Column("args", sa.Text(), nullable=False),
        sa.Column("result", sa.Text()),
        sa.Column("checkpoint", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "stoker_jobs_batch",
        "stoker_jobs",
        ["batch_id", "state", "id"],
        **_where("batch_id IS NOT NULL"),
    )
    op.create_index(
        "stoker_jobs_causes",
        "stoker_jobs",
        ["state", "task", "cause", "listed_at", "id"],
        **_where("cause IS NOT NULL AND state IN ('failed', 'scheduled')"),
    )
    op.create_index(
        "stoker_jobs_keyed",
        "stoker_jobs",
        ["queue", "task", "handling", "limit_key", "rank", "due_at", "id"],
        **_where("state = 'enqueued' AND limit_key IS NOT NULL"),
    )
    op.create_index(
        "stoker_jobs_lanes",
        "stoker_jobs",
        ["queue", "task", "handling", "rank", "due_at", "id"],
        **_where("state = 'enqueued'"),
    )
    op.create_index(
        "stoker_jobs_listed",
        "stoker_jobs",
        ["state", "listed_at", "id"],
        **_where("state <> 'enqueued'"),
    )
    op.create_index(
        "stoker_jobs_retrying",
        "stoker_jobs",
        ["listed_at", "id"],
        **_where("cause IS NOT NULL AND state = 'scheduled'"),
    )
    op.create_index(
        "stoker_jobs_schedule",
        "stoker_jobs",
        ["schedule_id"],
        **_where("schedule_id IS NOT NULL AND finished_at IS NULL"),
    )
    op.create_index(
        "stoker_jobs_stranded",
        "stoker_jobs",
        ["batch_id", "state", "stranded"],
        **_where("batch_id IS NOT NULL AND state = 'awaiting'"),
    )
    op.create_index(
        "stoker_jobs_unique",
        "stoker_jobs",
        ["task", "unique_key"],
        unique=True,
        **_where("holds_key"),
    )
    op.create_index(
        "stoker_jobs_watched",
        "stoker_jobs",
        ["id"],
        **_where("watched AND finished_at IS NOT NULL"),
    )
    op.create_table(
        "stoker_logs",
        sa.Column("job_id", Id, autoincrement=False, nullable=False),
        sa.Column("run", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("level", sa.Text(), nullable=False),
        sa.Column("logger", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("job_id", "run", "number"),
    )
    op.create_table(
        "stoker_meta",
        sa.Column("database_id", Name, autoincrement=False, nullable=False),
        sa.Column("oldest_admitted", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("database_id"),
    )
    op.create_table(
        "stoker_operation_steps",
        sa.Column("operation_id", Id, autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("targets", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("operation_id", "position"),
    )
    op.create_table(
        "stoker_operations",
        sa.Column("id", Id, nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("status", Name, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("confirmed_at", sa.Double()),
        sa.Column("spread", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("total", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("changed", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("skipped", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("audit_id", Id),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("stoker_operations_status", "stoker_operations", ["status", "created_at"])
    op.create_table(
        "stoker_pauses",
        sa.Column("kind", Name, autoincrement=False, nullable=False),
        sa.Column("name", Name, autoincrement=False, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("kind", "name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "stoker_permits",
        sa.Column("task", Name, autoincrement=False, nullable=False),
        sa.Column("limit_key", Name, autoincrement=False, nullable=False),
        sa.Column("kind", Name, autoincrement=False, nullable=False),
        sa.Column("expires_at", sa.Double(), autoincrement=False, nullable=False),
        sa.Column("used", sa.Integer(), nullable=False),
        sa.Column("last_taken_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("task", "limit_key", "kind", "expires_at"),
        sqlite_with_rowid=False,
    )
    op.create_index("stoker_permits_expiry", "stoker_permits", ["expires_at"])
    op.create_table(
        "stoker_schedules",
        sa.Column("id", Id, nullable=False),
        sa.Column("app", Name, nullable=False),
        sa.Column("name", Name, nullable=False),
        sa.Column("in_code", sa.Boolean(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("cron", sa.Text()),
        sa.Column("timezone", sa.Text(), nullable=False),
        sa.Column("every", sa.Double()),
        sa.Column("overlap", sa.Text(), nullable=False),
        sa.Column("missed", sa.Text(), nullable=False),
        sa.Column("next_at", sa.Double()),
        sa.Column("paused", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("retired_at", sa.Double()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("skips_in_a_row", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("last_fired_at", sa.Double()),
        sa.Column("last_job_id", Id),
        sa.Column("limit_key", sa.Text()),
        sa.Column("options", sa.Text()),
        sa.Column("args", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("stoker_schedules_name", "stoker_schedules", ["app", "name"], unique=True)
    op.create_index("stoker_schedules_next", "stoker_schedules", ["app", "next_at"])
    op.create_table(
        "stoker_servers",
        sa.Column("id", Id, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("queues", sa.Text()),
        sa.Column("workers", sa.Integer(), nullable=False),
        sa.Column("async_jobs", sa.Integer(), nullable=False),
        sa.Column("busy_workers", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("busy_async", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("aborted_after", sa.Double(), nullable=False),
        sa.Column("server_timeout", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("heartbeat_at", sa.Double(), nullable=False),
        sa.Column("steady_since", sa.Double(), nullable=False),
        sa.Column("command", sa.Text()),
        sa.Column("ended_at", sa.Double()),
        sa.Column("declared_dead", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("stoker_servers_ended", "stoker_servers", ["ended_at"])
    op.create_table(
        "stoker_sessions",
        sa.Column("digest", Name, autoincrement=False, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
        sqlite_with_rowid=False,
    )
    op.create_index("stoker_sessions_expiry", "stoker_sessions", ["expires_at"])
    op.create_table(
        "stoker_sign_in_attempts",
        sa.Column("digest", Name, autoincrement=False, nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
        sqlite_with_rowid=False,
    )
    op.create_index("stoker_sign_in_attempts_expiry", "stoker_sign_in_attempts", ["expires_at"])
    op.create_table(
        "stoker_stacks",
        sa.Column("job_id", Id, autoincrement=False, nullable=False),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("requested_at", sa.Double(), nullable=False),
        sa.Column("taken_at", sa.Double()),
        sa.Column("stack", sa.Text()),
        sa.PrimaryKeyConstraint("job_id"),
    )
    op.create_table(
        "stoker_stats",
        sa.Column("resolution", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("bucket", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("queue", Name, autoincrement=False, nullable=False),
        sa.Column("task", Name, autoincrement=False, nullable=False),
        sa.Column("arrived", sa.BigInteger(), nullable=False),
        sa.Column("succeeded", sa.BigInteger(), nullable=False),
        sa.Column("failed", sa.BigInteger(), nullable=False),
        sa.Column("run_seconds", sa.Double(), nullable=False),
        sa.Column("wait_seconds", sa.Double(), nullable=False),
        sa.Column("run_times", sa.Text(), nullable=False),
        sa.Column("wait_times", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("resolution", "bucket", "queue", "task"),
    )
    op.create_table(
        "stoker_tasks",
        sa.Column("name", Name, autoincrement=False, nullable=False),
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("declared_at", sa.Double(), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("parameters", sa.Text(), nullable=False),
        sa.Column("defaults", sa.Text(), nullable=False),
        sa.Column("recent_times", sa.Text()),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "stoker_tokens",
        sa.Column("name", Name, autoincrement=False, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("digest", Name, nullable=False),
        sa.PrimaryKeyConstraint("name"),
        sqlite_with_rowid=False,
    )
    op.create_index("stoker_tokens_digest", "stoker_tokens", ["digest"], unique=True)
    op.create_table(
        "stoker_users",
        sa.Column("name", Name, autoincrement=False, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
        sqlite_with_rowid=False,
    )
