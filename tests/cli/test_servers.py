import pytest

from tests.cli.test_admin_commands import stoker  # noqa: F401

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_a_server_is_shown_resized_and_declared_dead(scene, stoker):  # noqa: F811
    dead = scene.server("dead:1", silent_for=60)
    assert "gone, presumed dead" in stoker("servers")
    assert "cannot hear" in stoker(f"servers quiet {dead.id}", code=1)
    assert stoker("servers declare-dead dead:1 --json") == {"changed": True}

    scene.server(release="2.4.1")
    assert "up to 8 workers" in stoker("servers resize web-1:17 8")
    assert stoker("servers resize web-1:17 --workers 8 --json") == {"changed": False}
    assert "Give one number" in stoker("servers resize web-1:17", code=2)
    shown = stoker("servers show web-1:17")
    assert "2.4.1" in shown and "0/8" in shown
