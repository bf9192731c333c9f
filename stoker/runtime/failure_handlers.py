"""Refusing an `on_failure` that could not work, before any job has failed."""

from collections.abc import Mapping

from stoker.errors import ArgumentError, ConfigurationError
from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.runtime.definition import Definition
from stoker.serialization.job_spec import EncodedArguments


def check_new(task: Definition, tasks: Mapping[str, Definition]) -> None:
    """Check what can be known while tasks are defined. A handler's name may come before it does."""
    chain, name = [task.spec.name], task.spec.on_failure
    while name and name in tasks and name not in chain:
        chain.append(name)
        name = tasks[name].spec.on_failure
    if name in chain:
        raise ConfigurationError(
            f"on_failure forms a cycle, so one failure could enqueue jobs without end: "
            f"{' -> '.join([*chain, name])}. Leave it out of one of these tasks."
        )
    if chain[1:]:
        _check_call(task, tasks[chain[1]])


def check_all(tasks: Mapping[str, Definition]) -> None:
    """Check an app that has defined all its tasks."""
    for task in tasks.values():
        if (name := task.spec.on_failure) and name not in tasks:
            raise ConfigurationError(
                f"Task {task.spec.name}: on_failure names {name}, which is not a task of this app. "
                "Give the task's full name, and import its module or name that in include=."
            )
        check_new(task, tasks)


def _check_call(task: Definition, handler: Definition) -> None:
    try:
        stored = handler.signature.encode((), {"job_id": 1})
        # The handler gets the id as a number, whatever its own annotation would make of that.
        handler.signature.decode('{"job_id":1}')
        EncodedArguments.of(handler.spec, [stored], handler.signature.defaults, DEFAULT_REDACTOR)
    except ArgumentError as error:
        raise ConfigurationError(
            f"Task {task.spec.name}: its on_failure task is called with job_id=, a whole number, "
            f"and nothing else. {error}"
        ) from None
