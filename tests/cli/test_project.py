"""Commands in a project's folder, with no flags."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from stoker.cli import main
from stoker.runtime.project import EXAMPLE, Project, find_project
from stoker.values.command_hints import note_source, server_command

APP = "import stoker\nprint('hello')\ndef create(file):\n    return stoker.Stoker(file)"


@pytest.fixture
def stoker(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("[tool.stoker]\napp = \"store:create('jobs.db')\"")
    (package := tmp_path / "src" / "store").mkdir(parents=True)
    (package / "__init__.py").write_text(APP)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(*arguments, **options):
        monkeypatch.chdir(package)
        sys.modules.pop("store", None)
        return CliRunner().invoke(main, arguments, **options)

    yield run
    sys.modules.pop("store", None)


def test_a_subfolder_reaches_the_projects_database_and_hints_need_no_flags(stoker, tmp_path):
    assert "run: stoker migrate\n" in stoker("users").stderr
    assert f"{tmp_path}/jobs.db is up to date" in stoker("migrate").output
    assert stoker("users").stdout.endswith(": stoker users add NAME --role operator\n")
    assert stoker("users", "--json").stdout == "[]\n"
    assert server_command(f"sqlite:///{tmp_path}/jobs.db") == "stoker server"
    hosted = Project("store:create('jobs.db')", tmp_path, "manage.py stoker")
    assert ": manage.py stoker users add" in stoker("users", obj=hosted).output


def test_a_flag_wins_over_the_variable_and_that_over_the_file(stoker, tmp_path, monkeypatch):
    assert f"{tmp_path}/jobs.db" in stoker("users", env={"STOKER_DATABASE_URL": "x.db"}).output
    assert "/src/store/typed.db" in stoker("users", "--database", "typed.db").output
    monkeypatch.setenv("STOKER_APP", "store:create('variable.db')")
    assert "/variable.db" in stoker("users").output
    assert "/flag.db" in stoker("users", "--app", "store:create('flag.db')").output


def test_a_database_alone_will_do_where_the_app_cannot_be_imported(stoker, tmp_path):
    (tmp_path / "src" / "store" / "__init__.py").write_text("import not_installed")
    url = f"sqlite:///{tmp_path}/other.db"
    by_flag = stoker("migrate", "--database", url)
    by_variable = stoker("users", env={"STOKER_DATABASE_URL": url})
    for result in (by_flag, by_variable):
        assert (result.exit_code, "not_installed" in result.stderr) == (0, True)
    assert stoker("users").exit_code == 1
    assert stoker("users", "--app", "store:app", "--database", url).exit_code == 1


def test_a_health_check_imports_the_app_only_to_find_the_database(stoker, tmp_path):
    checked = stoker("health", env={"STOKER_DATABASE_URL": "x.db"})
    assert (f"{tmp_path}/x.db" in checked.output, "store" in sys.modules) == (True, False)
    assert f"{tmp_path}/jobs.db" in stoker("health").output


def test_with_no_app_anywhere_a_server_shows_the_lines_to_add(stoker, tmp_path):
    (tmp_path / "pyproject.toml").unlink()
    result = stoker("server")
    assert (result.exit_code, EXAMPLE in result.stderr) == (2, True)


def test_a_hint_does_not_show_a_password_among_a_factorys_arguments():
    note_source(url := "postgresql://a:hush@db/hinted", f"store:create({url!r})")
    assert server_command(url) == "stoker server MODULE:APP"


ON_WINDOWS = """
import asyncio, os, sys
from click.testing import CliRunner
from stoker import ConfigurationError, Stoker
from stoker.cli import main

app = Stoker("jobs.db")
del os.register_at_fork
for command in ("server a:b", "run a:b --reload", "demo"):
    print(CliRunner().invoke(main, command, catch_exceptions=False).stderr, end="")
try:
    asyncio.run(app.lifespan().__aenter__())
except ConfigurationError as error:
    print(error)
"""


def test_on_windows_a_server_says_where_it_can_run():
    lines = subprocess.check_output([sys.executable, "-c", ON_WINDOWS], text=True).splitlines()
    assert ["WSL or Docker" in line for line in lines] == [True] * 4


def test_a_file_that_anyone_could_have_left_above_the_folder_is_not_used(tmp_path):
    (tmp_path / "pyproject.toml").write_text(EXAMPLE)
    (own := tmp_path / "own").mkdir()
    assert find_project(own).directory == tmp_path
    tmp_path.chmod(0o1777)
    assert (find_project(own), find_project(tmp_path).directory) == (None, tmp_path)


def test_beside_manage_py_no_command_makes_a_database_that_django_would_not_use(stoker, tmp_path):
    (tmp_path / "pyproject.toml").unlink()
    (tmp_path / "src/store/manage.py").touch()
    assert "write: python manage.py stoker" in stoker("migrate").stderr
    assert not list(tmp_path.rglob("*.db"))
    assert stoker("migrate", "--database", "own.db").exit_code == 0


def test_adding_a_user_may_come_first_but_only_on_the_apps_own_database(stoker, tmp_path):
    add = ("users", "add", "dana", "--role", "operator")
    for flags, env in (
        (["--database", "typo.db"], {}),
        ([], {"STOKER_AUTO_MIGRATE": "false"}),
    ):
        assert "no up-to-date" in stoker(*add, *flags, input="long enough", env=env).stderr
    assert not list(tmp_path.rglob("*.db"))
    assert stoker(*add, input="long enough").exit_code == 0
    assert "dana" in stoker("users").stdout
