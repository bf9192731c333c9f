"""The tables of the admin layer: the audit log, bulk actions, accounts and alerts."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text

from stoker.storage.schema.parts import (
    Id,
    Name,
    key,
    keyed_table,
    metadata,
    partial_index,
    required,
    serial_table,
    zeroed,
)

# Release 0.1.0 lists no jobs, so only the text of its entries can name them.
UNLISTED = "listed IS NULL"

audit = serial_table(
    "stoker_audit",
    required("at", Double),
    required("actor", Text),
    # 'page', 'api', 'cli' or 'python'.
    required("via", Text),
    required("action", Text),
    required("target", Text),
    required("changed", Integer),
    required("skipped", Integer),
    # How many rows it has in `audit_jobs`.
    Column("listed", Integer),
    Index("stoker_audit_at", "at"),
    Index("stoker_audit_actor", "actor", "at", "id"),
    Index("stoker_audit_action", "action", "at", "id"),
    partial_index("stoker_audit_unlisted", "at id", UNLISTED),
)

# The jobs of each audit entry. These rows outlive the jobs.
audit_jobs = keyed_table(
    "stoker_audit_jobs",
    key("audit_id", Id),
    key("skipped", Boolean),
    key("job_id", Id),
    # Why the job was skipped, if it was.
    Column("reason", Text),
    Index("stoker_audit_jobs_job", "job_id", "audit_id"),
)

#: Release 0.1.0 writes and carries out only 'running', so it leaves newer kinds of action alone.
UNDER_WAY = ("started", "running")

# Bulk actions. Each changes the jobs that matched when the operator was asked.
operations = serial_table(
    "stoker_operations",
    required("action", Text),
    required("description", Text),
    required("actor", Text),
    # 'proposed', one of `UNDER_WAY`, or 'done'.
    required("status", Name),
    required("created_at", Double),
    Column("confirmed_at", Double),
    zeroed("spread", Double),
    zeroed("total"),
    zeroed("changed"),
    zeroed("skipped"),
    Column("audit_id", Id),
    # An `Edit`, as a JSON list.
    Column("edit", Text),
    Index("stoker_operations_status", "status", "created_at"),
)

# The jobs that a bulk action has yet to change, as JSON lists of [id, state, run].
operation_steps = Table(
    "stoker_operation_steps",
    metadata,
    key("operation_id", Id),
    key("position", Integer),
    required("targets", Text),
)

# The tables behind signing in hold hashes only, never a password or a token.
users = keyed_table(
    "stoker_users",
    key("name"),
    required("role", Text),
    required("created_at", Double),
    required("password_hash", Text),
)

tokens = keyed_table(
    "stoker_tokens",
    key("name"),
    required("role", Text),
    required("created_at", Double),
    required("digest", Name),
    Index("stoker_tokens_digest", "digest", unique=True),
)

# The jobs whose outcomes an enqueuer token may read. Retention removes these rows with their jobs.
token_jobs = keyed_table("stoker_token_jobs", key("job_id", Id), key("token"))

sessions = keyed_table(
    "stoker_sessions",
    key("digest"),
    required("kind", Text),
    required("name", Text),
    # The credential behind it, such as a password's hash. The session ends when that changes.
    required("basis", Text),
    required("expires_at", Double),
    Index("stoker_sessions_expiry", "expires_at"),
)

# Keyed by a digest of the name that was typed, which may have been a password.
sign_in_attempts = keyed_table(
    "stoker_sign_in_attempts",
    key("digest"),
    required("attempts", Integer),
    required("expires_at", Double),
    Index("stoker_sign_in_attempts_expiry", "expires_at"),
)

# Through the alert tables, any number of watchers agree on alerts and send each one once.
OPEN = "cleared_at IS NULL"

alerts = serial_table(
    "stoker_alerts",
    required("opened_at", Double),
    Column("cleared_at", Double),
    required("key", Name),
    *(required(name, Text) for name in ("kind", "subject", "sentence", "remedy", "path")),
    required("jobs", Id),
    # Why it was cleared, and whether that was because the trouble was over.
    Column("ending", Text),
    Column("recovered", Boolean),
    partial_index("stoker_alerts_open", "id", OPEN),
    partial_index("stoker_alerts_cleared", "cleared_at id", "cleared_at IS NOT NULL"),
)

# Events are written under one lock, so they become visible in the order of their ids.
alert_events = serial_table(
    "stoker_alert_events",
    required("at", Double),
    required("alert_id", Id),
    required("clears", Boolean),
    Index("stoker_alert_events_alert", "alert_id"),
)

# One row for each alert URL that some process has. The URL itself is never stored.
alert_channels = keyed_table(
    "stoker_alert_channels",
    key("digest"),
    required("name", Text),
    required("created_at", Double),
    # The id of the last event that was sent to it.
    zeroed("told", Id),
    # Nobody sends before this time: another process is sending, or the last try failed.
    zeroed("next_at", Double),
    zeroed("failures"),
    Column("delivered_at", Double),
    Column("error", Text),
    # When a process last said that it has the URL. Release 0.1.0 never does.
    Column("seen_at", Double),
)

# Settings on which all watchers must agree, as JSON.
alert_settings = keyed_table("stoker_alert_settings", key("name"), required("value", Text))
