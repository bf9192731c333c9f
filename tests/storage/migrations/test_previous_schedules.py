"""Release 0.1.0 shares the database with schedules that it would misread."""

import json
from datetime import UTC, datetime

import pytest

from tests.scheduling.test_schedules import NOON, Deployment

pytestmark = pytest.mark.slow

DAY = 86400
RULES = {
    "both": {"cron": "0 22 1-7 * SAT", "days": "both"},
    "odd": {"cron": "0 22 */2 * SAT", "days": "either"},
    "nearest": {"cron": "0 22 6W * *"},
    "last": {"cron": "0 22 L-1,L-2W * *"},
    "either": {"cron": "0 22 1-7 * SAT", "days": "either"},
}
#: One process of the old release, which takes the steps of its server and of its dashboard.
OLD = f"""
    import json
    from dataclasses import replace
    from starlette.testclient import TestClient
    from stoker.dashboard import User, create_dashboard
    from stoker.storage import firing, schedules

    def fire(days):
        for day in days:
            with app.database.write() as tx:
                later = replace(tx, now={NOON} + day * {DAY} + 36000)
                firing.fire_due(later, "default", 0, app.settings.redactor)

    listed = [each.name for each in app.admin.recurring().items]
    fire(range(3))
    with TestClient(create_dashboard(app, authorize=lambda _: User("dana", "operator"))) as client:
        paths = ["/", "/recurring", *(f"/recurring/{{n}}" for n in range(1, 6))]
        statuses = [client.get(path).status_code for path in paths]
    # It restarts with the code from before days= was added.
    app.recurring("both", tick, cron="0 22 1-7 * SAT")
    with app.database.write() as tx:
        declared = list(app.registry.schedules.values())
        schedules.save(replace(tx, now={NOON} + 3 * {DAY}), "default", declared, in_code=True)
    fire(range(3, 6))
    print(json.dumps([listed, statuses]))
"""


def test_the_old_release_fires_only_what_it_reads_rightly(project, previous_release):
    project.define("@app.task(name='tick')\ndef tick(): ...")
    rules = {name: rule | {"overlap": "allow"} for name, rule in RULES.items()}
    new = Deployment(project.url, name="default", **rules)
    listed, statuses = json.loads(previous_release.run(project, OLD).splitlines()[-1])
    assert (listed, set(statuses)) == (["either"], {200})

    def days_fired():
        found = {name: new.app.admin.schedule(name).firings for name in RULES}
        return {
            name: sorted(each.due_at.day for each in found[name]) for name in found if found[name]
        }

    assert days_fired() == {"both": [6], "either": [1, 2, 3, 4, 5, 6]}
    restarted = Deployment(project.url, 5 * DAY + 36001, name="default", **rules)
    restarted.fire(5 * DAY + 36002)
    assert days_fired().keys() == RULES.keys() - {"last"}
    assert new.app.admin.schedule("both").next_times[0] == datetime(2027, 4, 3, 22, tzinfo=UTC)
