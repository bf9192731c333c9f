"""The tables of schedules, and of what became of their due times."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Text

from stoker.storage.schema.parts import Id, Name, flag, required, serial_table, zeroed

schedules = serial_table(
    "stoker_schedules",
    required("app", Name),
    required("name", Name),
    required("in_code", Boolean),
    required("task", Text),
    required("queue", Text),
    required("priority", Integer),
    Column("cron", Text),
    required("timezone", Text),
    Column("every", Double),
    # JSON: the cron expression and its `days`, where `cron` alone does not tell them.
    Column("rule", Text),
    required("overlap", Text),
    required("missed", Text),
    # None while it is paused.
    Column("next_at", Double),
    flag("paused"),
    Column("retired_at", Double),
    required("created_at", Double),
    zeroed("skips_in_a_row"),
    Column("last_fired_at", Double),
    Column("last_job_id", Id),
    Column("limit_key", Text),
    Column("options", Text),
    required("args", Text),
    Column("fair_key", Text),
    Index("stoker_schedules_name", "app", "name", unique=True),
    Index("stoker_schedules_next", "app", "next_at"),
)

# What became of a schedule's recent due times. Consecutive skips share one row.
firings = serial_table(
    "stoker_firings",
    required("schedule_id", Id),
    required("due_at", Double),
    # 'enqueued', 'triggered', 'skipped' or 'missed'.
    required("outcome", Text),
    required("times", Integer),
    # The job that was made, or the one that was in the way.
    Column("job_id", Id),
    Index("stoker_firings_schedule", "schedule_id", "id"),
)
