"""What `import stoker` offers, and what it leaves unloaded."""

import subprocess
import sys

import grimp
import pytest

import stoker
from stoker.admin.alerts import Alerts
from stoker.values.actions import Actor


@pytest.mark.parametrize("name", stoker.__all__)
def test_every_public_name_can_be_imported(name):
    assert getattr(stoker, name).__name__.rpartition(".")[2] == name


def test_actor_and_alerts_are_exported_at_the_top_level():
    assert (stoker.Actor, stoker.Alerts) == (Actor, Alerts)


def test_importing_stoker_loads_only_its_errors():
    script = "import stoker, sys; print(*sorted(m for m in sys.modules if m.startswith('stoker')))"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.split() == ["stoker", "stoker.errors"]


def test_no_module_is_in_an_import_cycle_even_for_type_checkers():
    graph = grimp.build_graph("stoker", cache_dir=None)
    assert [
        (importer, imported)
        for importer in sorted(graph.modules)
        for imported in graph.find_modules_directly_imported_by(importer)
        if graph.chain_exists(imported, importer)
    ] == []
