"""The tables of the audit log and of bulk actions."""

from sqlalchemy import Column, Double, Index, Integer, Table, Text

from stoker.storage.schema.queue import Id, Name, key, metadata, required, serial_table, zeroed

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
    Index("stoker_audit_at", "at"),
)

# Bulk actions. Each requeues or deletes the jobs that matched when the operator was asked.
operations = serial_table(
    "stoker_operations",
    required("action", Text),
    required("description", Text),
    required("actor", Text),
    # 'proposed', 'running' or 'done'.
    required("status", Name),
    required("created_at", Double),
    Column("confirmed_at", Double),
    zeroed("spread", Double),
    zeroed("total"),
    zeroed("changed"),
    zeroed("skipped"),
    Column("audit_id", Id),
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
