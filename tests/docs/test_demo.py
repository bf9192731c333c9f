import httpx2
import psutil
import pytest

from tests.support.machine import free_port, until
from tests.support.project import Project

pytestmark = pytest.mark.slow


def test_the_demo_flags_and_rescues_a_job_of_a_server_that_it_really_kills(tmp_path):
    project, port = Project(tmp_path, ""), free_port()
    demo = project.start(
        "demo", "--port", port, STOKER_DATABASE_URL=f"sqlite:///{tmp_path}/real.db"
    )
    try:
        demo.wait_for(f"http://127.0.0.1:{port}")
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}/api", timeout=30) as api:

            def flagged():
                jobs = api.get("/jobs", params={"state": "processing"}).json()["items"]
                return [job["id"] for job in jobs if job["diagnosis"]["code"] == "possibly_aborted"]

            job_id = until(flagged, 60)[0]
            until(
                lambda: (
                    "lost"
                    in [entry["kind"] for entry in api.get(f"/jobs/{job_id}").json()["history"]]
                )
            )
            demo.wait_for("is an order that you can approve")
            orders = api.get("/jobs", params={"q": "task:fulfil_order"}).json()["items"]
            assert "awaiting_signal" in [(job["diagnosis"] or {}).get("code") for job in orders]
        children = psutil.Process(demo.pid).children(recursive=True)
        assert demo.stop() == 0
        assert psutil.wait_procs(children, 10)[1] == []
        assert not (tmp_path / "real.db").exists()
    finally:
        project.close()
