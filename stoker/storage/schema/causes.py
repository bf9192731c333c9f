"""The tables that split each cause of failure by message, and say when it was first seen.

A trigger notes which jobs have changed, and maintenance updates the other tables from those notes.
So they stay true whichever release of Stoker changed a job, and writers never wait for them.
"""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, Table, Text

from stoker.storage.schema.parts import Id, Name, key, keyed_table, metadata, required, serial_table

#: The id of the change that stands for all failures from before the trigger existed.
BACKLOG = 0

# Jobs that have entered or left Failed or Retries, or have moved within one of them.
failure_changes = serial_table(
    "stoker_failure_changes",
    required("job_id", Id),
    # Both are set if a run has just ended.
    Column("run", Integer),
    Column("cause", Text),
    # Only for `BACKLOG`: the newest event that has yet to be read.
    Column("event_id", Id),
    Index("stoker_failure_changes_job", "job_id"),
)

# The failed jobs, or retries, that share a task, a cause and a masked message.
parts = keyed_table(
    "stoker_parts",
    key("part"),
    key("state"),
    required("task", Name),
    required("cause", Name),
    required("jobs", BigInteger),
    Index("stoker_parts_size", "state", "task", "cause", "jobs", "part"),
)

# A job's row here is out of date for as long as the job is in `failure_changes`.
part_jobs = Table(
    "stoker_part_jobs",
    metadata,
    key("id", Id),
    required("listed_at", Double),
    required("part", Name),
    required("state", Name),
    Index("stoker_part_jobs_listed", "part", "state", "listed_at", "id"),
)

# The first failure with each cause, and with each masked message. These outlive the jobs.
first_failures = keyed_table(
    "stoker_first_failures",
    key("digest"),
    required("at", Double),
    Column("release", Text),
    # None for a cause. Messages can be countless, so one that stops occurring is forgotten.
    Column("expires_at", Double),
    Index("stoker_first_failures_expiry", "expires_at"),
)
