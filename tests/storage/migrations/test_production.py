"""What the second revision does for PostgreSQL, and how an app meets the first one."""

from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from stoker import Stoker, StorageError
from stoker.storage.maintenance import rollups
from stoker.storage.schema.admin import metadata
from tests.support.scene import Scene

FIRST_REVISION = Path(__file__).parents[2] / "stored/0001.postgres.sql"


@pytest.fixture
def old(postgres_url):
    """A connection to a database of the first revision."""
    with psycopg.connect(postgres_url) as connection:
        connection.execute(FIRST_REVISION.read_text())
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


def test_every_table_can_be_emptied_under_a_publication_of_all_tables(postgres_url, old):
    old.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    with closing(Stoker(postgres_url)) as app:
        app.database.prepare()
        app.task(name="ping")(lambda: None).enqueue()
        assert app.database.write_with_retry(rollups.roll_up)
    assert old.execute("SELECT count(*) FROM stoker_count_changes").fetchone() == (0,)
    for table in (*metadata.tables, "stoker_alembic_version"):
        old.execute(f"DELETE FROM {table}")


def test_busy_tables_are_vacuumed_sooner_unless_an_operator_has_chosen_otherwise(postgres_url, old):
    old.execute("ALTER TABLE stoker_jobs SET (autovacuum_vacuum_cost_limit = 7)")
    with closing(Stoker(postgres_url)) as app:
        app.database.prepare()
    [options] = old.execute(
        "SELECT reloptions FROM pg_class WHERE relname = 'stoker_jobs'"
    ).fetchone()
    assert {"autovacuum_vacuum_cost_limit=7", "vacuum_index_cleanup=on"} <= set(options)


def test_an_ordinary_enqueue_does_not_wait_for_the_upgrade(postgres_url, old):
    with closing(Stoker(postgres_url)) as app:
        ping = app.task(name="ping")(lambda: None)
        with old.transaction():
            old.execute("SELECT count(*) FROM stoker_jobs")
            jobs = [ping.enqueue(), ping.using(delay="1h", priority=5, retries=1).enqueue()]
            assert stored_revision(old) == "0001"
        jobs.append(ping.using(expires="1h").enqueue())
        assert stored_revision(old) == "0002"
        assert [job.state for job in jobs] == ["enqueued", "scheduled", "enqueued"]


def test_an_ordinary_enqueue_on_sqlite_leaves_the_upgrade_for_later(local):
    with local.sqlite() as old:
        old.executescript(FIRST_REVISION.with_name("0001.sqlite.sql").read_text())
        app = local.define("").app
        job = app.task(name="ping")(lambda: None).enqueue()
        assert stored_revision(old) == "0001"
        keyed = app.task(name="keyed", concurrency=1, limit_key="{user}")(lambda user: None)
        assert [keyed.enqueue(1).state, job.state] == ["enqueued"] * 2


def stored_revision(connection):
    return connection.execute("SELECT version_num FROM stoker_alembic_version").fetchone()[0]


def test_a_role_that_does_not_own_the_tables_is_told_who_must_upgrade_them(postgres_url, old):
    role = f"{old.info.dbname}_app"
    old.execute(f"CREATE ROLE {role} LOGIN")
    old.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")
    old.execute(f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO {role}")
    with closing(Stoker(postgres_url.replace("stoker@", f"{role}@"), name="shop")) as app:
        ping = app.task(name="ping")(lambda: None)
        with pytest.raises(StorageError, match="stoker migrate"):
            ping.using(expires="1h").enqueue()
        with closing(Stoker(postgres_url)) as owner:
            owner.database.prepare()
        assert ping.enqueue().state == "enqueued"
        assert app.admin.attention()
        scene = Scene(app)
        scene.succeed(scene.send.enqueue())
        assert app.admin.headline().succeeded_last_hour == 1
