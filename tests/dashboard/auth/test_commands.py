import json
import re
import shlex
import sys

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

from stoker.cli import main
from stoker.cli.common import settings_for
from stoker.values.command_hints import command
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
        (["tokens", "create", "ci", "--role", "admin"], "viewer, operator or enqueuer"),
        (["tokens", "create", " "], "non-empty"),
    ],
)
def test_a_mistake_gets_a_message_and_a_failing_exit_code(database, stoker, arguments, message):
    result = stoker(*arguments, typed="short\n")
    assert (result.exit_code, message in result.output) == (1, True)


@pytest.mark.parametrize(
    ("users", "change", "reason"),
    [
        ({}, "add lee", "A first user ends the sign-in link"),
        ({}, "add lee --role Operator", None),
        ({"dana": "operator"}, "add lee", None),
        ({"dana": "operator", "lee": "viewer"}, "remove Dana", "dana is the last operator"),
        ({"dana": "operator", "lee": "viewer"}, "remove lee", None),
        ({"dana": "operator"}, "role dana viewer", "dana is the last operator"),
        ({"dana": "operator", "lee": "operator"}, "role dana viewer", None),
    ],
    ids=str,
)
def test_a_change_that_leaves_no_operator_is_announced(
    accounts, stoker, monkeypatch, users, change, reason
):
    for name, role in users.items():
        accounts.add_user(name, role, PASSWORD)
    if reason:
        before = accounts.users()
        with monkeypatch.context() as at_a_terminal:
            at_a_terminal.setattr("stoker.cli.accounts._is_interactive", lambda: True)
            declined = stoker("users", *change.split(), typed="\n")
        assert (declined.exit_code, reason in declined.stderr) == (1, True)
        assert accounts.users() == before
    scripted = stoker("users", *change.split(), typed=f"{PASSWORD}\n")
    assert scripted.exit_code == 0
    assert reason in scripted.stderr if reason else not scripted.stderr


def test_whoever_a_first_viewer_locks_out_is_told_how_to_get_back_in(accounts, launch):
    client = launch()
    accounts.add_user("lee", "viewer", PASSWORD)
    assert "users add NAME --role operator" in client.get(f"/login?token={client.app.token}").text


def run_as_shown(text):
    advised = re.search(r"(?:: |<code>)stoker ([^<\n]+)", text)[1]
    return CliRunner().invoke(main, shlex.split(advised), input=f"{PASSWORD}\n")


@pytest.mark.parametrize("asked", ["users", "tokens", "users remove nobody"])
def test_a_command_that_another_advises_reaches_the_same_database(database, stoker, asked):
    assert run_as_shown(stoker(*asked.split()).output).exit_code == 0


def test_the_advised_migration_creates_the_database_that_was_missing(stoker):
    assert run_as_shown(stoker("users").output).exit_code == 0
    assert stoker("users").exit_code == 0


def test_the_sign_in_page_names_the_app_only_on_its_own_machine(
    database, database_url, create, tmp_path, monkeypatch
):
    (tmp_path / "advised.py").write_text(f"import stoker\napp = stoker.Stoker({database_url!r})")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    app = create(url=settings_for("advised:app", None).url)
    for path in ("/", INSIDE):
        assert "--app MODULE:APP" in TestClient(app).get(path).text
    local = TestClient(app, "http://localhost", client=("127.0.0.1", 1))
    assert run_as_shown(local.get("/").text).stdout == "Added name as operator.\n"
    assert sign_in(local, "name").status_code == 303


@pytest.mark.parametrize(
    ("url", "option"),
    [
        ("postgresql://app:hush@db/shop", "URL"),
        ("postgresql://app:hu/sh@db/shop", "URL"),
        ("postgresql://db/shop?password=hush", "URL"),
        ("postgresql://db/shop?scram_client_key=hush", "URL"),
        ("postgresql://app@db:5432/shop", "postgresql://app@db:5432/shop"),
        ("sqlite:////my jobs.db", "'sqlite:////my jobs.db'"),
    ],
)
def test_an_advised_command_holds_no_password(url, option):
    assert command("users", url) == f"stoker users --database {option}"


def test_the_commands_that_the_doctor_advises_reach_the_same_database(app, stoker):
    app.task(name="greet")(print).enqueue()
    advised = re.findall(r": stoker (?!server )(.*)", stoker("doctor").output)
    assert {CliRunner().invoke(main, shlex.split(each)).exit_code for each in advised} == {0}
