"""A task that uses every kind of step, run by the real engine with no server."""

from contextlib import closing

from stoker import current_job
from stoker.testing import Sandbox

NAME = """../<x-evil onload='go()'>"a/b"?#%2f&amp;</x-evil>"""


class Orders:
    def __init__(self, app):
        self.app, self.charges = app, []

        @app.task(name="shop.label")
        def label(parcel: int):
            current_job().sleep("dry", "1h")

        @app.task(name="shop.fulfil", retries=0)
        def fulfil(then: str):
            job = current_job()
            job.step("reserve", lambda: [f"shelf {n}" for n in range(50)])
            job.step(NAME, self._charge)
            if then == "sleep":
                job.sleep("cool-off", "1h")
            elif then == "signal":
                return job.wait_for(f"approval {NAME}", timeout="3d")
            elif then == "fan_out":
                job.fan_out("labels", label, [{"parcel": n} for n in range(3)])
            elif then == "fail":
                job.step("book", lambda: 1 / 0)
            elif then == "many":
                job.step("large", lambda: "x" * 200_000 + "the end")
                for n in range(230):
                    job.step(f"row {n}", int, n)
            return None

        self._fulfil = fulfil

    def place(self, then):
        job = self._fulfil.enqueue(then)
        self.run()
        return job

    def run(self):
        with closing(Sandbox(self.app)) as sandbox:
            sandbox.run()

    def _charge(self):
        self.charges.append(1)
        return {"note": NAME, "api_key": "sk-live-991"}
