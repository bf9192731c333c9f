"""Running a task by name, from the JSON Schema that a server stored for its parameters."""

from collections.abc import Mapping
from typing import Any

from stoker.admin.context import Context
from stoker.admin.forms.calls import DeclaredTask
from stoker.admin.search.names import task_name
from stoker.admin.snapshot import take_snapshot
from stoker.serialization.job_spec import build_job_spec
from stoker.storage.queue import audit, enqueue


def declared_task(context: Context, name: str) -> DeclaredTask:
    with take_snapshot(context) as snapshot:
        return DeclaredTask(snapshot, task_name(snapshot, name))


def run_task(
    context: Context,
    name: str,
    arguments: Mapping[str, Any],
    from_text: bool,
    options: Mapping[str, Any],
) -> int:
    task = declared_task(context, name)
    encoded = task.encode(arguments, from_text)
    job_spec = build_job_spec(task.spec, **options)
    with context.database.write() as tx:
        job_id = enqueue.add_jobs(tx, job_spec, encoded).ids[0]
        audit.record(
            tx, context.actor, "run", f"task {task.spec.name}, as job {job_id}", job_id=job_id
        )
    return job_id
