from click.testing import CliRunner

from stoker.cli import main
from tests.support.machine import free_port
from tests.support.project import Project


def test_a_command_that_finds_no_database_advises_an_option_that_the_dashboard_takes(tmp_path):
    project = Project(tmp_path, f"sqlite:///{tmp_path / 'jobs.db'}")
    try:
        project.define("", "myapp").app.database.prepare()
        code, output = project.run("jobs")
        assert code == 1
        assert "add --app MODULE:APP" in output
        project.start("dashboard", "--app", "myapp:app", "--port", free_port()).wait_for("token=")
    finally:
        project.close()


def test_an_app_given_as_an_argument_is_pointed_to_its_option():
    result = CliRunner().invoke(main, ["doctor", "myapp:app"])
    assert result.exit_code == 2
    assert "write --app myapp:app" in result.output
