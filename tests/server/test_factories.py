"""`app.lifespan` in a web app that a factory makes."""

import sys

from tests.support.machine import free_port

FACTORY = """
import os
from fastapi import FastAPI
from shop import app as jobs

def create_app():
    jobs.configure(workers=1, retries=0)
    import greetings

    if os.environ["SCHEDULE"]:
        jobs.recurring("daily", greetings.greet, every="1d")
    return FastAPI(lifespan=jobs.lifespan)
"""
GREETINGS = """
from shop import app

@app.task
def greet():
    return app.settings.retries
"""


def test_the_server_has_what_the_factory_imports_or_refuses_to_start(local):
    app = local.define("", "shop").app
    (local.directory / "web.py").write_text(FACTORY)
    (local.directory / "greetings.py").write_text(GREETINGS)

    def start(**environment):
        uvicorn = [sys.executable, "-m", "uvicorn", "--port", str(free_port())]
        return local.spawn([*uvicorn, "--factory", "web:create_app"], **environment)

    working, refused = start(SCHEDULE=""), start(SCHEDULE="yes")
    assert app.task(name="greetings.greet")(lambda: None).enqueue().wait(40) == 0
    refused.wait_for("would lack the schedule daily")
    working.stop()
