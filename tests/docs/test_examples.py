import shutil
import sys
from pathlib import Path

import httpx2
import pytest

from tests.support.machine import free_port, until
from tests.support.project import Project

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(tmp_path):
    project = Project(tmp_path, "")

    def copy(name):
        shutil.copytree(EXAMPLES / name, tmp_path, dirs_exist_ok=True)
        return project

    yield copy
    project.close()


def test_the_shop_packs_an_order_and_shows_its_jobs_only_to_staff(example, database_url):
    use_shop(example("shop"), database_url)


def use_shop(project, database_url):
    port = free_port()
    shop = project.spawn(
        [sys.executable, "-m", "uvicorn", "shop:api", "--port", str(port)],
        SHOP_PASSWORD="open sesame",
        SHOP_DATABASE_URL=database_url.replace("postgresql:", "postgresql+psycopg:"),
    )
    shop.wait_for("Uvicorn running")
    with httpx2.Client(
        base_url=f"http://127.0.0.1:{port}", follow_redirects=True, timeout=30
    ) as client:
        order = client.post("/orders", data={"item": "tea"}).url
        until(lambda: client.get(order).json() == {"item": "tea", "packed": True})
        for unknown in (2, 2**31, 10**20, -(10**20)):
            assert client.get(f"/orders/{unknown}").status_code == 404
        assert client.get("/jobs/").status_code == 401
        assert client.post("/login", data={"password": "guess"}).status_code == 403
        assert client.post("/login", data={"password": "open sesame"}).status_code == 200
        until(lambda: "Packed tea" in client.get("/jobs/jobs/1").text)
    shop.stop()
    assert "has stopped" in shop.output
