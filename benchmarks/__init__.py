"""Stoker's benchmarks. docs/performance.md has the commands and the results.

suites/     the benchmarks that `python -m benchmarks` runs; `SUITES` in __main__.py lists them
harness/    what the suites share: databases, processes, sample data, timing and the report
workload/   the tasks that the suites run on Stoker alone
libraries/  the same jobs written for each queue library, for `peers`, `production` and `workers`
chaos/      `python -m benchmarks.chaos`, which checks the guarantees under faults
"""
