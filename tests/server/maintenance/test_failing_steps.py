from stoker.storage import retries


def test_a_step_that_fails_is_named_and_holds_up_no_other(scene, upkeep):
    scene.app.recurring("beat", scene.send, every="1h")
    server, job = upkeep(scene), scene.send.using(delay=60).enqueue()
    scene.overwrite(job, listed_at=1)
    server.sql("UPDATE stoker_schedules SET next_at = next_at - 3601")
    server.sql("ALTER TABLE stoker_firings RENAME TO elsewhere")
    server.step()
    assert "fire schedules" in retries._failures and job.state == "enqueued"
    server.sql("ALTER TABLE elsewhere RENAME TO stoker_firings")
    server.step()
    assert "fire schedules" not in retries._failures
