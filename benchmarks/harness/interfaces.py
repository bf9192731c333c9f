"""Three clients that make the same requests: through Python, the command line and the JSON API."""

import json
from typing import Any

import httpx2

from benchmarks.harness.deployment import Deployment
from benchmarks.harness.timing import wait_until

YEARLY = "0 0 1 1 *"


class Python:
    name, queue = "Python", "python"

    def __init__(self, deployment: Deployment) -> None:
        self._admin = deployment.admin

    def run_task(self, task: str, arguments: dict[str, Any], **options: Any) -> None:
        self._admin.run_task(task, arguments, **options)

    def page(self, query: str) -> int:
        return len(self._admin.jobs(None, query).items)

    def export(self, query: str) -> int:
        return sum(1 for _ in self._admin.export(query))

    def act(self, action: str, query: str, **destination: Any) -> int:
        operation = self._admin.confirm(self._admin.propose(action, query, **destination).id)
        return self._admin.finish(operation.id).changed

    def act_on(self, action: str, ids: list[int], **options: Any) -> int:
        return len(getattr(self._admin, action)(ids, **options).changed)

    def correct(self, job_id: int, arguments: dict[str, Any]) -> None:
        self.act_on("requeue", [job_id], args=arguments)

    def signal(self, job_id: int, name: str) -> None:
        self._admin.signal(job_id, name)

    def steps(self, job_id: int) -> None:
        self._admin.steps(job_id)

    def workflow(self, job_id: int) -> None:
        self._admin.workflow(job_id)

    def task(self, name: str) -> None:
        self._admin.task(name)

    def resize(self, server: int, workers: int) -> None:
        self._admin.resize_server(server, workers)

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
    name, queue = "CLI", "cli"

    def __init__(self, deployment: Deployment) -> None:
        self._command = deployment.command

    def run_task(self, task: str, arguments: dict[str, Any], **options: Any) -> None:
        self._command("tasks", "run", task, *_pairs(arguments), *_flags(options))

    def page(self, query: str) -> int:
        return len(json.loads(self._command("jobs", "list", "-q", query, "--json"))["items"])

    def export(self, query: str) -> int:
        return self._command("jobs", "export", "-q", query).count("\n")

    def act(self, action: str, query: str, **destination: Any) -> int:
        options = ["--yes", "--json", *_flags(destination)]
        return json.loads(self._command("jobs", action, "-q", query, *options))["changed"]

    def act_on(self, action: str, ids: list[int], **options: Any) -> int:
        printed = self._command("jobs", action, *ids, "--json", *_flags(options))
        return len(json.loads(printed)["changed"])

    def correct(self, job_id: int, arguments: dict[str, Any]) -> None:
        self._command("jobs", "correct", job_id, *_pairs(arguments))

    def signal(self, job_id: int, name: str) -> None:
        self._command("jobs", "signal", job_id, name)

    def steps(self, job_id: int) -> None:
        self._command("jobs", "steps", job_id)

    def task(self, name: str) -> None:
        self._command("tasks", "show", name)

    def resize(self, server: int, workers: int) -> None:
        self._command("servers", "resize", server, workers)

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
    name, queue = "HTTP", "http"

    def __init__(self, client: httpx2.Client) -> None:
        self.get, self._post = client.get, client.post

    def run_task(self, task: str, arguments: dict[str, Any], **options: Any) -> None:
        self._post(f"/api/tasks/{task}/run", json={"args": arguments} | options)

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

    def act_on(self, action: str, ids: list[int], **options: Any) -> int:
        return len(self._post(f"/api/jobs/{action}", json={"ids": ids} | options).json()["changed"])

    def correct(self, job_id: int, arguments: dict[str, Any]) -> None:
        self.act_on("requeue", [job_id], args=arguments)

    def signal(self, job_id: int, name: str) -> None:
        self._post(f"/api/jobs/{job_id}/signals/{name}")

    def steps(self, job_id: int) -> None:
        self.get(f"/api/jobs/{job_id}/steps")

    def workflow(self, job_id: int) -> None:
        self.get(f"/api/jobs/{job_id}/workflow")

    def task(self, name: str) -> None:
        self.get(f"/api/tasks/{name}")

    def resize(self, server: int, workers: int) -> None:
        self._post(f"/api/servers/{server}/resize", json={"workers": workers})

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


def _pairs(arguments: dict[str, Any]) -> list[str]:
    return [f"{name}={json.dumps(value)}" for name, value in arguments.items()]


def _flags(options: dict[str, Any]) -> list[str]:
    named = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    return [flag if value is True else f"{flag}={value}" for flag, value in named.items()]
