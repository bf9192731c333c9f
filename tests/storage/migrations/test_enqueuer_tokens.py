import pytest

from stoker.admin.auth.accounts import Accounts

pytestmark = pytest.mark.slow


def test_a_dashboard_of_the_previous_release_refuses_an_enqueuer_token(local, previous_release):
    app = local.define("").app
    accounts = Accounts(app.database, app.admin.actor)
    tokens = [accounts.create_token(role, role) for role in ("viewer", "enqueuer")]
    script = f"""
        import json, os
        from fastapi.testclient import TestClient
        from stoker.dashboard import standalone

        launch = {{"settings": {{"database_url": app.settings.url}}, "auth": None, "url": ""}}
        os.environ[standalone.LAUNCH] = json.dumps(launch)
        client = TestClient(standalone.create())
        headers = [{{"Authorization": "Bearer " + token}} for token in {tokens!r}]
        print(*(client.get("/api/jobs", headers=each).status_code for each in headers))
    """
    assert previous_release.run(local, script).endswith("200 401")
