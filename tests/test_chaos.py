"""A short chaos run: one fault of each kind. `python -m benchmarks.chaos` is the full one."""

import pytest

from benchmarks.chaos.runner import run
from tests.support.machine import require
from tests.support.postgres import programs


@pytest.mark.timeout(300)
@pytest.mark.parametrize(("database", "faults"), [("sqlite", 6), ("postgres", 7)])
def test_no_guarantee_breaks_under_a_fault_of_each_kind(database, faults, tmp_path):
    if database == "postgres":
        require(programs(), "postgresql")
    verdict = run(database, jobs=2_000, faults=faults, seed=1, directory=tmp_path)
    assert {check: found for check, found in verdict.violations.items() if found} == {}
    assert len(verdict.faults) == faults
    assert verdict.figures["jobs acknowledged"] >= 2_000
