"""From its second use on, the statement of a single enqueue is prepared and skips the cursor."""

from datetime import UTC, datetime

import pytest
from sqlalchemy import select, text

from stoker.errors import StorageError
from stoker.storage.schema.queue import jobs

pytestmark = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
LATER = datetime(2100, 1, 1, tzinfo=UTC)


def test_a_repeated_enqueue_stores_the_same_row(scene):
    @scene.app.task(concurrency=1, limit_key="{user}", fair_key="{user}")
    def keyed(user: str, note: str): ...

    unchanging = [each for each in jobs.c if each.name != "id" and not each.name.endswith("_at")]
    # A timeout and meta share a column, but come at different places among the parameters.
    for options in (
        {},
        {"timeout": 5},
        {"meta": {"by": "Zoë"}},
        {"priority": -70_000, "queue": "other"},
        {"delay": 60, "expires": 120.5},
        {"at": LATER, "expires": LATER.replace(year=2101)},
    ):
        for note in ("", "%(args)s $1 '\\ é" * 500):
            made = [keyed.using(**options).enqueue("Zoë 100%", note).id for _ in range(4)]
            with scene.database.read() as tx:
                waits = [
                    (jobs.c[name] > jobs.c.created_at + 59) for name in ("due_at", "expires_at")
                ]
                rows = tx.execute(select(*unchanging, *waits).where(jobs.c.id.in_(made))).all()
            assert rows == [rows[0]] * 4


def test_enqueues_go_on_after_a_rollback_and_after_a_refusal(scene):
    def enqueue_some():
        return [scene.send.enqueue().id for _ in range(4)]

    made = enqueue_some()
    with pytest.raises(StorageError), scene.database.write(fixed_plans=True) as tx:
        tx.execute(text("SELECT 1 / 0"))
    made += enqueue_some()
    with scene.database.write(fixed_plans=True) as tx:
        tx.execute(text("ALTER TABLE stoker_jobs ADD CONSTRAINT few CHECK (args = '{}')"))
    made += enqueue_some()
    with pytest.raises(StorageError, match='violates check constraint "few"'):
        scene.send.enqueue(refused=True)
    made += enqueue_some()
    assert len(set(made)) == scene.admin.counts()["enqueued"] == 16
