import pytest
from sqlalchemy import text

from stoker import Stoker
from stoker.server.maintenance import Maintenance
from tests.support.scene import Scene


class Upkeep:
    """A server's maintenance without its thread, so that a test can take one step at a time."""

    def __init__(self, scene):
        self.database = scene.database
        self.server = scene.server()
        self.maintenance = Maintenance(scene.database, scene.app.settings, [])

    def step(self):
        """Return whether it achieved anything."""
        return self.maintenance._do_due_work(self.server) == 0

    def settle(self):
        steps = 0
        while self.step():
            steps += 1
        return steps

    def sql(self, statement):
        with self.database.write() as tx:
            result = tx.execute(text(statement))
            return result.all() if result.returns_rows else None

    def states(self):
        return dict(self.sql("SELECT state, count(*) FROM stoker_jobs GROUP BY state"))

    def finish(self, which, at=1):
        changes = f"state = 'succeeded', finished_at = {at}, listed_at = {at}"
        self.sql(f"UPDATE stoker_jobs SET {changes} WHERE {which}")


@pytest.fixture
def upkeep():
    return Upkeep


@pytest.fixture
def far(postgres_url, proxy):
    """A scene that reaches PostgreSQL through the counting proxy."""
    app = Stoker(proxy.route(postgres_url))
    yield Scene(app)
    app.close()
