import shlex

import pytest
from click.testing import CliRunner

from stoker.cli import main
from tests.support.samples import Line

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def stoker(database_url, scene):
    @scene.app.task(name="pay")
    def pay(line: Line | None = None, note: str | None = "x", password: str = ""): ...

    scene.server()

    def run(line, code=0):
        env = {"STOKER_DATABASE_URL": database_url}
        result = CliRunner().invoke(main, shlex.split(line), env=env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run


def test_a_task_is_run_from_its_example_and_its_job_is_corrected(scene, stoker):
    example = stoker("tasks show pay").splitlines()[-1]
    stoker(f"""tasks run pay {example} note='""' password=hunter22""")
    job = scene.fail(scene.admin.job(1))
    assert (job.args["line"]["price"], job.args["note"]) == ("12.50", "")
    assert "The nearest is 'price'" in stoker("""jobs correct 1 'line={"prise": 1}'""", 1)
    stoker("jobs correct 1 line= note=null")
    assert scene.admin.job(1).args == {"note": None, "password": "[hidden]"}


def test_a_schedule_is_edited_and_says_when_it_is_replaced(scene, stoker):
    assert "Replaced" not in stoker("recurring add n pay note=a --every 5m --retries 1")
    shown = stoker("recurring edit n --cron '30 2 * * *' --timezone asia/tokyo --reset retries")
    assert "02:30:00 JST" in shown
    assert (scene.admin.schedule("n").args, scene.admin.schedule("n").retries) == (
        {"note": "a"},
        None,
    )
    assert "named n already" in stoker("recurring add n pay --every 5m --no-replace", 1)
    assert "Replaced" in stoker("recurring add n pay --every 5m")
