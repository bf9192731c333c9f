"""A task's parameters, as the fields of a form."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class FormField:
    name: str
    #: The form control to use. "json" takes JSON text.
    kind: Literal["text", "password", "integer", "number", "boolean", "choice", "json"]
    required: bool
    #: What the value must be, such as "a date, like 2027-01-31".
    hint: str
    #: The default as it would be typed. Empty if there is none, or it is secret.
    default: str
    choices: list[str]


@dataclass(frozen=True, slots=True)
class TaskForm:
    task: str
    queue: str
    fields: list[FormField]
    #: The JSON Schema of the parameters.
    parameters: dict[str, Any]
