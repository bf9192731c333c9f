import pytest

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_a_server_is_read_resized_and_declared_dead(scene, api):
    alive, dead = scene.server(release="2.4.1"), scene.server("dead:1", silent_for=60)
    assert api.post(f"/servers/{alive.id}/resize", json={"workers": 8}).json() == {"changed": True}
    shown = api.get(f"/servers/{alive.id}").json()
    assert (shown["workers"], shown["release"], shown["pool"]) == (8, "2.4.1", [])
    for body in ({"workers": 0}, {"workers": True}, {"worker": 3}):
        assert api.post(f"/servers/{alive.id}/resize", json=body).status_code == 422

    refused = api.post(f"/servers/{dead.id}/stop")
    assert refused.status_code == 422 and "cannot hear" in refused.json()["detail"]
    assert api.post(f"/servers/{dead.id}/declare-dead").json() == {"changed": True}
