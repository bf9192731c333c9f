"""A task's parameters, as the fields of a form."""

from dataclasses import dataclass
from typing import Any, Literal

from stoker.values.states import State

#: The form control to use. "json" takes JSON text.
FieldKind = Literal["text", "password", "integer", "number", "boolean", "choice", "json"]


@dataclass(frozen=True, slots=True)
class ModelField:
    #: Its path in the argument, such as "lines[].price".
    name: str
    #: The model that has it, if the value may be one of several.
    model: str
    required: bool
    hint: str
    default: str
    description: str


@dataclass(frozen=True, slots=True)
class FormField:
    name: str
    kind: FieldKind
    required: bool
    #: What the value must be, such as "a date, like 2027-01-31".
    hint: str
    #: The default as it would be typed. Empty if there is none, or it is secret.
    default: str
    choices: list[str]
    description: str
    #: Whether it takes text with no characters, which is typed as two double quotes.
    takes_empty_text: bool
    #: For a list or an object, JSON of the right shape, and the fields of the models in it.
    example: str
    fields: list[ModelField]
    #: The value that a job or schedule has, as it would be typed and with its secrets hidden.
    value: str | None


@dataclass(frozen=True, slots=True)
class TaskForm:
    task: str
    queue: str
    fields: list[FormField]
    #: The JSON Schema of the parameters.
    parameters: dict[str, Any]
    #: Whether the task has `**kwargs`, and so takes names that are not among the fields.
    takes_other_names: bool


@dataclass(frozen=True, slots=True)
class JobForm:
    """A job's arguments, with the state and the run that it had when they were read."""

    id: int
    state: State
    run: int
    arguments: TaskForm
