from stoker.admin.jobs.parts import update_parts


def split_failures(scene):
    """Do what a server's maintenance does soon after each failure."""
    while scene.database.write_with_retry(lambda tx: update_parts(tx, scene.app.settings)):
        pass
