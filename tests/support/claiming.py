"""A server's planner without its loop, so that a test can make one claim at a time."""

from stoker.server.claiming.capacity import Budget, Capacity, Group
from stoker.server.claiming.planner import Planner
from stoker.storage.database import Database
from stoker.storage.queue import claims
from stoker.values.task_spec import Mode


def claim_jobs(tx, lane, which, server_id, rescues):
    """Claim a number of jobs, or those with these ids, whatever their limits."""
    picks = [claims.Pick(lane, which, rescues)]
    return claims.take(tx, server_id, picks, 2**30)().get(lane, [])


class Claims:
    """It knows the tasks that the scene has defined so far."""

    def __init__(self, scene, proxy=None, queues=()):
        url = scene.app.settings.url
        self.database = Database(proxy.route(url), migrate=False) if proxy else scene.database
        self._proxy = proxy
        self.server = scene.server()
        registry = scene.app.registry
        self.planner = Planner(self.database, registry.specs(), queues, registry.tasks)

    def claim(self, free=10, *, prefetch=0, growth=0, durations=None, announced=None):
        budgets = {Group(mode): Budget(free, 1.0, prefetch, has_worker=True) for mode in Mode}
        room, durations = dict.fromkeys(Mode, free), durations or {}
        capacity = Capacity(budgets, room, {None: free}, growth=growth, mean_durations=durations)
        if not (self._proxy and self._proxy.delay):
            # A busy machine looks like a network, and the heads would then be a moment old.
            self.planner.heads._ahead = (0.0, {})
        return self.planner.claim(self.server.id, capacity, announced=announced)

    def ids(self, free=10, **options):
        return [run.job_id for run in self.claim(free, **options).runs]
