"""The tables of counts and run stats, which spare the pages from reading jobs."""

from sqlalchemy import BigInteger, Column, Double, Integer, Table, Text

from stoker.storage.schema.parts import Id, key, keyed_table, metadata, required

# Triggers maintain these counts, so that no page has to count jobs. Rows with batch 0 cover all
# jobs, and a batch's own rows are split only by state. `cause` is set for failed jobs and retries.
COUNT_KEY = ("batch_id", "state", "queue", "task", "cause")
counts = keyed_table(
    "stoker_counts",
    key("batch_id", Id),
    *map(key, COUNT_KEY[1:]),
    required("jobs", BigInteger),
    # Jobs that fell due since the last roll-up.
    required("arrivals", BigInteger),
)

# PostgreSQL's triggers append here instead, so that writers never wait for one another.
count_changes = Table(
    "stoker_count_changes", metadata, *(required(column.name, column.type) for column in counts.c)
)

# Run stats, in buckets of `resolution` seconds. Resolution 0 is one bucket for all time.
stats = Table(
    "stoker_stats",
    metadata,
    key("resolution", Integer),
    key("bucket", BigInteger),
    key("queue"),
    key("task"),
    required("arrived", BigInteger),
    required("succeeded", BigInteger),
    # Failed attempts, whether or not they were retried.
    required("failed", BigInteger),
    # Sums and histograms: run time of successful runs, and the wait before every attempt.
    required("run_seconds", Double),
    required("wait_seconds", Double),
    required("run_times", Text),
    required("wait_times", Text),
)

# The stats of runs are appended here with their outcomes, and a roll-up moves them to the above.
stat_changes = Table(
    "stoker_stat_changes",
    metadata,
    Column("id", Id, primary_key=True),
    *(required(column.name, column.type) for column in stats.c if column.name != "resolution"),
)

# The depth of each queue that is not empty, and its latest changes as a JSON list of [at, depth].
depths = keyed_table(
    "stoker_depths", key("queue"), required("depth", BigInteger), required("history", Text)
)
