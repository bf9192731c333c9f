"""The workload as an app for `stoker server`."""

import os

from benchmarks.workload.tasks import declare
from stoker import Stoker

app = Stoker()
tasks = declare(app)
# Each fires once a year, all at one moment that the benchmark picks.
for number in range(int(os.environ.get("BENCHMARK_SCHEDULES", 0))):
    cron = os.environ["BENCHMARK_CRON"]
    app.recurring(f"feed-{number}", tasks["empty"], kwargs={"number": number}, cron=cron)
