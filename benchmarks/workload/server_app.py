"""The app that the suites give to `stoker server`."""

import os

from benchmarks.workload.tasks import declare, declare_many
from stoker import Stoker

app = Stoker()
tasks = declare(app)
declare_many(app, "task", int(os.environ.get("BENCHMARK_TASKS", 0)))
declare_many(app, "hourly", int(os.environ.get("BENCHMARK_HOURLY_TASKS", 0)))
# The `schedules` scenario asks for yearly schedules that all fall due at a moment that it picks.
for number in range(int(os.environ.get("BENCHMARK_SCHEDULES", 0))):
    cron = os.environ["BENCHMARK_CRON"]
    app.recurring(f"feed-{number}", tasks["empty"], kwargs={"number": number}, cron=cron)
