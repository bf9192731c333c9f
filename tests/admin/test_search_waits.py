from tests.admin.test_steps import fan_out, waiting
from tests.support.scene import ids


def test_jobs_are_found_by_the_kind_or_the_name_of_their_wait(scene):
    sleeper, asker = waiting(scene, "sleep", "Cool-off", 60), waiting(scene, "signal", "approval")
    parent = scene.send.enqueue()
    fan_out(scene, parent, 1)
    scene.admin.delete([waiting(scene, "signal", "approval").id])
    for query, expected in {
        "waits:Approval": [asker],
        "waits:signal:approval": [asker],
        "waits:cool-off": [sleeper],
        "waits:children waits:SLEEP": [parent, sleeper],
        "waits:snooze": [],
    }.items():
        assert scene.found(query) == ids(*expected)
    assert scene.found("waits:signal", "awaiting") == [asker.id]
