"""Three clients that make the same requests: through Python, the command line and the JSON API."""

import json
from typing import Any

import httpx2

from benchmarks.harness.deployment import Deployment
from benchmarks.harness.timing import wait_until

YEARLY = "0 0 1 1 *"


class Python:
    name = "Python"

    def __init__(self, deployment: Deployment) -> None:
        self._admin = deployment.admin

    def run_task(self, task: str, arguments: dict[str, Any]) -> None:
        self._admin.run_task(task, arguments)

    def page(self, query: str) -> int:
        return len(self._admin.jobs(None, query).items)

    def export(self, query: str) -> int:
        return sum(1 for _ in self._admin.export(query))

    def act(self, action: str, query: str, **destination: Any) -> int:
        operation = self._admin.confirm(self._admin.propose(action, query, **destination).id)
        return self._admin.finish(operation.id).changed

    def job(self, job_id: int) -> None:
        self._admin.job(job_id)

    def log(self, job_id: int) -> None:
        self._admin.log(job_id)

    def failures(self) -> None:
        self._admin.failure_groups()

    def audit(self, query: str) -> None:
        self._admin.audit(query)

    def batch(self, batch_id: int) -> None:
        self._admin.batch(batch_id)

    def schedules(self) -> None:
        self._admin.recurring()

    def add_schedule(self, name: str) -> None:
        self._admin.add_recurring(name, "unmarked", kwargs={"number": 0}, cron=YEARLY)


class Cli:
    name = "CLI"

    def __init__(self, deployment: Deployment) -> None:
        self._command = deployment.command

    def run_task(self, task: str, arguments: dict[str, Any]) -> None:
        given = (f"{name}={json.dumps(value)}" for name, value in arguments.items())
        self._command("tasks", "run", task, *given)

    def page(self, query: str) -> int:
        return len(json.loads(self._command("jobs", "list", "-q", query, "--json"))["items"])

    def export(self, query: str) -> int:
        return self._command("jobs", "export", "-q", query).count("\n")

    def act(self, action: str, query: str, **destination: Any) -> int:
        options = ["--yes", "--json", *(f"--{name}={to}" for name, to in destination.items())]
        return json.loads(self._command("jobs", action, "-q", query, *options))["changed"]

    def job(self, job_id: int) -> None:
        self._command("jobs", "show", job_id)

    def log(self, job_id: int) -> None:
        self._command("jobs", "log", job_id)

    def failures(self) -> None:
        self._command("jobs", "failures")

    def audit(self, query: str) -> None:
        self._command("audit", query)

    def batch(self, batch_id: int) -> None:
        self._command("batches", "show", batch_id)

    def schedules(self) -> None:
        self._command("recurring", "list")

    def add_schedule(self, name: str) -> None:
        self._command("recurring", "add", name, "unmarked", "number=0", "--cron", YEARLY)


class Http:
    name = "HTTP"

    def __init__(self, client: httpx2.Client) -> None:
        self.get, self._post = client.get, client.post

    def run_task(self, task: str, arguments: dict[str, Any]) -> None:
        self._post(f"/api/tasks/{task}/run", json={"args": arguments})

    def enqueue_many(self, jobs: list[dict[str, Any]]) -> int:
        return len(self._post("/api/jobs", json={"jobs": jobs}).json()["jobs"])

    def page(self, query: str) -> int:
        return len(self.get("/api/jobs", params={"q": query}).json()["items"])

    def export(self, query: str) -> int:
        return self.get("/api/jobs/export", params={"q": query}).content.count(b"\n")

    def act(self, action: str, query: str, **destination: Any) -> int:
        body = {"action": action, "q": query} | destination
        proposed = self._post("/api/operations", json=body).json()
        path = f"/api/operations/{proposed['id']}"
        self._post(f"{path}/confirm")
        wait_until(lambda: self.get(path).json()["status"] == "done", action, 0.02, 900)
        return self.get(path).json()["changed"]

    def job(self, job_id: int) -> None:
        self.get(f"/api/jobs/{job_id}")

    def log(self, job_id: int) -> None:
        self.get(f"/api/jobs/{job_id}/log")

    def failures(self) -> None:
        self.get("/api/failures")

    def audit(self, query: str) -> None:
        self.get("/api/audit", params={"q": query})

    def batch(self, batch_id: int) -> None:
        self.get(f"/api/batches/{batch_id}")

    def schedules(self) -> None:
        self.get("/api/recurring")

    def add_schedule(self, name: str) -> None:
        body = {"name": name, "task": "unmarked", "args": {"number": 0}, "cron": YEARLY}
        self._post("/api/recurring", json=body)


Interface = Python | Cli | Http
