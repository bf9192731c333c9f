import pytest
from click.testing import CliRunner

from stoker.cli import main
from stoker.error_info import ErrorInfo
from tests.support.parts import split_failures

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_failures_prints_the_search_that_finds_each_part(scene, database_url):
    def jobs(*words):
        environment = {"STOKER_DATABASE_URL": database_url}
        return CliRunner().invoke(main, ["jobs", *words], env=environment).output.splitlines()

    for status in (401, 503, 401):
        scene.failed(ErrorInfo("HTTPError", f"HTTP {status}"))
    split_failures(scene)
    (line,) = (line for line in jobs("failures") if "HTTP 401" in line)
    count, *search = line.split()[:4]
    assert count == "2"
    assert [line.split()[0] for line in jobs("list", "--order", "asc", *search)[1:]] == ["1", "3"]
