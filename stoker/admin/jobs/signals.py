"""An operator's signal to a job."""

import json
from typing import Any

from stoker.admin.context import Context, checked_id
from stoker.admin.snapshot import Snapshot
from stoker.errors import ArgumentError
from stoker.redaction.redactor import HIDDEN
from stoker.serialization import exact_json, payload
from stoker.storage.queries import step_rows
from stoker.storage.queue import signals
from stoker.storage.transaction import Transaction
from stoker.values.steps import Kind
from stoker.values.text import checked_name


def send(context: Context, job_id: int, name: str, value: Any, from_text: bool) -> bool:
    job_id, name = checked_id(job_id, "job"), checked_name(name, "A signal's name")
    stored = payload.dump(_typed(value) if from_text else value, "The signal")

    def write(tx: Transaction) -> bool:
        real, redactor = _real_name(tx, job_id, name), Snapshot(context, tx).redactor_at(job_id)
        return signals.send(tx, job_id, real, stored, context.actor, redactor)

    return context.database.write_with_retry(write)


def _real_name(tx: Transaction, job_id: int, name: str) -> str:
    """An operator may know the name of a wait only as it is shown, with its secrets hidden."""
    if HIDDEN not in name:
        return name
    wait = step_rows.waits(tx, [job_id]).get(job_id)
    if not (wait and wait.kind == Kind.SIGNAL and wait.name == name):
        raise ArgumentError(f'Job {job_id} does not wait for "{name}". Give the whole name.')
    return wait.key.partition(":")[2]


def from_json(text: str | bytes) -> Any:
    """Nothing at all is null."""
    if not text.strip():
        return None
    try:
        # Its errors say what is wrong, but its numbers are for typed parameters.
        exact_json.loads(text)
    except ArgumentError as error:
        raise ArgumentError(f"The signal's value {error}.") from None
    return json.loads(text)


def _typed(text: str) -> Any:
    """What a person typed: JSON, or else plain text unless it looks like a try at JSON."""
    try:
        return from_json(text)
    except ArgumentError:
        if text.lstrip().startswith(("{", "[", '"')):
            raise
        return text.strip()
