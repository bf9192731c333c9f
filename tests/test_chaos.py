"""A short chaos run with one fault of each kind. `python -m benchmarks.chaos` does a full one."""

import pytest

from benchmarks.chaos.runner import run_chaos
from tests.support.machine import require
from tests.support.postgres import programs

pytestmark = pytest.mark.slow

#: The other faults end processes that a server then replaces, which is the same on both databases.
ON_SQLITE = ("server killed", "server frozen", "requeue", "delete")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_no_guarantee_breaks_under_a_fault_of_each_kind(database, tmp_path):
    only, faults = ON_SQLITE, len(ON_SQLITE)
    if database == "postgres":
        require(programs(), "postgresql")
        only, faults = (), 14
    result = run_chaos(database, 1_000, faults, seed=1, directory=tmp_path, only=only)
    assert {check: found for check, found in result.violations.items() if found} == {}
    assert len(result.faults) == faults
    assert result.figures["jobs acknowledged"] >= 1_000
    made = ("signals accepted", "fan-outs", "failure handlers", "jobs removed by retention")
    assert [name for name in made if not result.figures[name]] == []
