"""Running a task by name, from the JSON Schema that a server stored for its parameters."""

from collections.abc import Mapping
from typing import Any

from stoker.admin.context import Context, InvalidArguments
from stoker.admin.forms.fields import Parameters
from stoker.admin.search.names import task_name
from stoker.admin.snapshot import take_snapshot
from stoker.admin.views.forms import TaskForm
from stoker.errors import ArgumentError, NotFound
from stoker.runtime.context import with_secrets_marked
from stoker.serialization.inspection import TooLarge
from stoker.serialization.job_spec import EncodedArguments, build_job_spec
from stoker.serialization.payload import MAX_PAYLOAD_BYTES
from stoker.storage.queue import audit, enqueue, tasks
from stoker.storage.queue.tasks import TaskDeclaration
from stoker.values.stored_json import to_text
from stoker.values.task_spec import TaskSpec


def task_form(context: Context, name: str) -> TaskForm:
    declared, parameters = _declaration(context, name)
    return TaskForm(declared.spec.name, declared.spec.queue, parameters.fields(), parameters.schema)


def run_task(
    context: Context,
    name: str,
    arguments: Mapping[str, Any],
    from_text: bool,
    options: Mapping[str, Any],
) -> int:
    spec, encoded = encode_call(context, name, arguments, from_text)
    job_spec = build_job_spec(spec, **options)
    with context.database.write() as tx:
        job_id = enqueue.add_jobs(tx, job_spec, encoded).ids[0]
        audit.record(tx, context.actor, "run", f"task {spec.name}, as job {job_id}")
    return job_id


def encode_call(
    context: Context, name: str, arguments: Mapping[str, Any], from_text: bool
) -> tuple[TaskSpec, EncodedArguments]:
    declared, parameters = _declaration(context, name)
    stored, problems = parameters.check(arguments, from_text)
    if problems:
        raise InvalidArguments(declared.spec.name, problems)
    text = to_text(stored)
    if (size := len(text.encode())) > MAX_PAYLOAD_BYTES:
        raise ArgumentError(f"The call of {declared.spec.name} {TooLarge(size).reason}")
    return declared.spec, EncodedArguments.of(
        declared.spec, with_secrets_marked([text]), lambda: declared.defaults, parameters.redactor
    )


def _declaration(context: Context, name: str) -> tuple[TaskDeclaration, Parameters]:
    with take_snapshot(context) as snapshot:
        name = task_name(snapshot, name)
        declared = tasks.declaration(snapshot.tx, name)
        if declared is not None:
            return declared, Parameters(declared.parameters, snapshot.redactor)
    raise NotFound(f"No server has declared the task {name}, so its parameters are not known.")
