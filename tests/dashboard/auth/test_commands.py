import json

import pytest
from click.testing import CliRunner

from stoker.cli import main
from tests.dashboard.support import INSIDE, PASSWORD, bearer, sign_in


@pytest.fixture
def stoker(database_url, cheap_hashes):
    def run(*arguments, typed=None):
        return CliRunner().invoke(main, [*arguments, "--database", database_url], input=typed)

    return run


def test_a_user_is_added_changed_and_removed(database, stoker, launch):
    client = launch()
    assert stoker("users", "add", "Dana", typed=f"{PASSWORD}\n").stdout == "Added dana as viewer.\n"
    assert sign_in(client).status_code == 303
    stoker("users", "role", "dana", "Operator")
    stoker("users", "password", "dana", typed="another password\r\n")
    assert sign_in(client, password="another password").status_code == 303
    (user,) = json.loads(stoker("users", "--json").stdout)
    assert (user["role"], sorted(user)) == ("operator", ["created_at", "name", "role"])
    stoker("users", "remove", "dana")
    assert "no users" in stoker("users").output


def test_a_token_is_printed_alone_and_only_once(database, stoker, launch):
    client = launch()
    token = stoker("tokens", "create", "prometheus").stdout.strip()
    assert client.get("/metrics", headers=bearer(token)).status_code == 200
    listed = stoker("tokens").output
    assert "prometheus" in listed and token not in listed
    stoker("tokens", "revoke", "prometheus")
    assert client.get(INSIDE, headers=bearer(token)).status_code == 401


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["users", "add", "dana"], "A password needs 8"),
        (["users", "remove", "dana"], "There is no user named dana"),
        (["tokens", "create", "ci", "--role", "admin"], "viewer or operator"),
        (["tokens", "create", " "], "non-empty"),
    ],
)
def test_a_mistake_gets_a_message_and_a_failing_exit_code(database, stoker, arguments, message):
    result = stoker(*arguments, typed="short\n")
    assert (result.exit_code, message in result.output) == (1, True)
