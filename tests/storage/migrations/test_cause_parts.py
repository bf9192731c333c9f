"""Failures that release 0.1.0 stores, before the upgrade and after it."""

from contextlib import closing
from pathlib import Path

import psycopg

from stoker import Stoker
from tests.support.parts import split_failures
from tests.support.scene import Scene

FIRST_REVISION = Path(__file__).parents[2] / "stored/0001.postgres.sql"


def test_a_role_with_no_rights_on_the_new_tables_can_still_store_failures(postgres_url):
    with psycopg.connect(postgres_url) as old:
        role = f"{old.info.dbname}_old"
        old.execute(FIRST_REVISION.read_text())
        old.execute(f"CREATE ROLE {role} LOGIN")
        old.execute(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    with closing(Stoker(postgres_url)) as app:
        scene = Scene(app)
        job = scene.send.enqueue()
        with psycopg.connect(postgres_url.replace("stoker@", f"{role}@")) as limited:
            limited.execute(
                "UPDATE stoker_jobs SET state = 'failed', cause = 'Oops', error_type = 'Oops', "
                "error_message = 'Order 17' WHERE id = %s",
                [job.id],
            )
        split_failures(scene)
        groups = {group.cause: group for group in app.admin.failure_groups()}
    assert groups["Oops"].parts[0].message == "Order …"
    assert len(groups) > 1
    for group in groups.values():
        assert (sum(part.count for part in group.parts), group.first_release) == (group.count, None)
