"""A short chaos run with one fault of each kind. `python -m benchmarks.chaos` does a full one."""

import pytest

from benchmarks.chaos.runner import run_chaos
from tests.support.machine import require
from tests.support.postgres import programs

pytestmark = pytest.mark.slow


@pytest.mark.timeout(300)
@pytest.mark.parametrize(("database", "faults"), [("sqlite", 7), ("postgres", 8)])
def test_no_guarantee_breaks_under_a_fault_of_each_kind(database, faults, tmp_path):
    if database == "postgres":
        require(programs(), "postgresql")
    result = run_chaos(database, jobs=2_000, faults=faults, seed=1, directory=tmp_path)
    assert {check: found for check, found in result.violations.items() if found} == {}
    assert len(result.faults) == faults
    assert result.figures["jobs acknowledged"] >= 2_000
