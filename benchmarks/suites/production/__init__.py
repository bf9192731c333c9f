"""Measures Stoker as it is really run: a database across a network, big jobs and long snapshots."""

from benchmarks.harness.runner import Runner
from benchmarks.suites.production import drains

SCENARIOS = [*drains.SCENARIOS]


def run(runner: Runner) -> None:
    drains.run(runner)
