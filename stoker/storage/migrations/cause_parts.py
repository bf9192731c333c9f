"""The steps of the second revision that split causes by message. Like it, they never change."""

import sqlalchemy as sa

from stoker.storage.migrations.steps import Id, Name, create_table, execute

_WAS_LISTED = "old.cause IS NOT NULL AND old.state IN ('failed', 'scheduled')"
_HAS_FAILED = "new.cause IS NOT NULL AND new.state IN ('failed', 'scheduled', 'deleted')"
#: Each trigger's event, its condition, and the job's id, run and cause that it notes.
_TRIGGERS = {
    "stoker_failure_update": (
        "UPDATE OF state, listed_at",
        f"{_WAS_LISTED} OR {_HAS_FAILED}",
        "new.id, CASE WHEN old.state = 'processing' THEN new.run END, "
        "CASE WHEN old.state = 'processing' THEN new.cause END",
    ),
    "stoker_failure_delete": (
        "DELETE",
        _WAS_LISTED,
        "old.id, CAST(NULL AS integer), CAST(NULL AS text)",
    ),
}
_CHANGES = "stoker_failure_changes (job_id, run, cause)"
_NOTE_BACKLOG = """
    INSERT INTO stoker_failure_changes (id, job_id, event_id)
    SELECT 0, 0, id FROM stoker_events WHERE true ORDER BY id DESC LIMIT 1 ON CONFLICT DO NOTHING
"""


def _postgresql_trigger(name: str) -> list[str]:
    """It runs as its owner, since a running server's role may have no rights on new tables."""
    event, condition, values = _TRIGGERS[name]
    # Every statement prepares a trigger's WHEN anew, so the whole condition is in the function.
    # It sets the path, which lasts until it returns, because EXECUTE would plan for each row.
    cause = "old.cause" if event == "DELETE" else "coalesce(old.cause, new.cause)"
    return [
        f"""
        CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
        SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$ BEGIN
            IF {condition} THEN
                PERFORM set_config('search_path',
                    'pg_catalog, ' || quote_ident(TG_TABLE_SCHEMA) || ', pg_temp', true);
                INSERT INTO {_CHANGES} VALUES ({values});
            END IF;
            RETURN NULL;
        END $$
        """,
        f"REVOKE ALL ON FUNCTION {name}() FROM PUBLIC",
        f"DROP TRIGGER IF EXISTS {name} ON stoker_jobs",
        f"CREATE TRIGGER {name} AFTER {event} ON stoker_jobs "
        f"FOR EACH ROW WHEN ({cause} IS NOT NULL) EXECUTE FUNCTION {name}()",
    ]


STEPS = [
    create_table(
        "stoker_failure_changes",
        sa.Column("id", Id, primary_key=True),
        sa.Column("job_id", Id, nullable=False),
        sa.Column("run", sa.Integer),
        sa.Column("cause", sa.Text),
        sa.Column("event_id", Id),
        sa.Index("stoker_failure_changes_job", "job_id"),
        sqlite_autoincrement=True,
    ),
    create_table(
        "stoker_parts",
        sa.Column("part", Name, primary_key=True),
        sa.Column("state", Name, primary_key=True),
        sa.Column("task", Name, nullable=False),
        sa.Column("cause", Name, nullable=False),
        sa.Column("jobs", sa.BigInteger, nullable=False),
        sa.Index("stoker_parts_size", "state", "task", "cause", "jobs", "part"),
        sqlite_with_rowid=False,
    ),
    create_table(
        "stoker_part_jobs",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("listed_at", sa.Double, nullable=False),
        sa.Column("part", Name, nullable=False),
        sa.Column("state", Name, nullable=False),
        sa.Index("stoker_part_jobs_listed", "part", "state", "listed_at", "id"),
    ),
    create_table(
        "stoker_first_failures",
        sa.Column("digest", Name, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("release", sa.Text),
        sa.Column("expires_at", sa.Double),
        sa.Index("stoker_first_failures_expiry", "expires_at"),
        sqlite_with_rowid=False,
    ),
    execute(
        "stoker_jobs",
        sqlite=[
            f"CREATE TRIGGER IF NOT EXISTS {name} AFTER {event} ON stoker_jobs WHEN {condition} "
            f"BEGIN INSERT INTO {_CHANGES} VALUES ({values}); END"
            for name, (event, condition, values) in _TRIGGERS.items()
        ],
        postgresql=[each for name in _TRIGGERS for each in _postgresql_trigger(name)],
    ),
    # This follows the triggers, so that no failure falls between the two.
    execute("stoker_failure_changes", sqlite=[_NOTE_BACKLOG], postgresql=[_NOTE_BACKLOG]),
]
