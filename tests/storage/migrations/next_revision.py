"""A revision that only the tests have. It uses each of the operations."""

import sqlalchemy as sa

from stoker.storage.migrations.steps import add_column, create_index, create_table, execute

NO_PARAMETERS = """DELETE FROM stoker_trials WHERE name LIKE '{"a":1, "b": :b}%s'"""

STEPS = [
    add_column("stoker_jobs", sa.Column("trial", sa.Integer, nullable=False, server_default="7")),
    create_index("stoker_jobs_trial", "stoker_jobs", "trial, id", where="state = 'enqueued'"),
    create_table(
        "stoker_trials",
        sa.Column("name", sa.Text, nullable=False),
        sa.Index("stoker_trials_name", "name", unique=True),
    ),
    add_column("stoker_servers", sa.Column("trial", sa.Text)),
    execute("stoker_trials", sqlite=[NO_PARAMETERS], postgresql=[NO_PARAMETERS]),
    execute(
        "stoker_trials",
        sqlite=["INSERT OR IGNORE INTO stoker_trials VALUES ('applied')"],
        postgresql=["INSERT INTO stoker_trials VALUES ('applied') ON CONFLICT DO NOTHING"],
    ),
]
