"""A continuation gives up its unique key while a parent has failed."""

import pytest


@pytest.mark.parametrize("is_taken", [False, True])
def test_it_never_runs_beside_another_job_with_its_key(scene, is_taken):
    parent, unique = scene.failed(), scene.report.using(unique="k", unique_until="finished")
    child = unique.using(after=parent).enqueue(1)
    scene.maintenance()
    holder = unique.enqueue(1) if is_taken else child
    if is_taken:
        assert scene.admin.requeue([child.id]).changed == []
    scene.admin.requeue([parent.id])
    scene.succeed(parent)
    scene.maintenance()
    assert scene.state(child) == ("deleted" if is_taken else "enqueued")
    assert unique.enqueue(1).id == holder.id
    if is_taken:
        scene.succeed(holder)
        scene.admin.restore([child.id])
        scene.maintenance()
        assert (scene.state(child), unique.enqueue(1).id) == ("enqueued", child.id)
