"""A task's parameters as the fields of a form."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from stoker.admin.forms import schemas, wording
from stoker.admin.forms.calls import DeclaredTask
from stoker.admin.forms.hidden import Original
from stoker.admin.forms.parameters import NO_LONGER_TAKEN, Parameters
from stoker.admin.forms.schemas import Schema, Schemas
from stoker.admin.views.forms import FieldKind, FormField, ModelField, TaskForm
from stoker.redaction.redactor import HIDDEN

_DEEPEST_FIELD = 5
_MOST_MODEL_FIELDS = 100


def task_form(task: DeclaredTask, stored: str | None = None) -> TaskForm:
    """With `stored`, the form is filled with those arguments, except for their secrets."""
    parameters = task.parameters
    originals = parameters.originals(stored) if stored else {}
    names = dict.fromkeys([*parameters.names, *originals])
    fields = [_field(parameters, name, originals.get(name)) for name in names]
    has_kwargs = parameters.schema.get("additionalProperties", False) is not False
    return TaskForm(task.spec.name, task.spec.queue, fields, parameters.schema, has_kwargs)


def _field(parameters: Parameters, name: str, original: Original | None) -> FormField:
    schema, typed = parameters.schema_of(name), parameters.typed_text(name)
    options = parameters.checker.options(schema)
    described = schema if isinstance(schema, dict) else {}
    kind = _kind(options, parameters.redactor.is_secret_name(name))
    if original and original.shown == HIDDEN and original.has_secret and kind != "json":
        kind = "password"
    choices: list[Any] = [True, False] if kind == "boolean" else []
    if kind == "choice":
        choices = [value for each in options for value in schemas.choices(each)]
    if choices and typed.takes_null and None not in choices:
        choices.append(None)
    has_parts = any(each.get("type") in ("array", "object") for each in options)
    default = described.get("default")
    return FormField(
        name=name,
        kind=kind,
        required=name in parameters.required,
        hint=NO_LONGER_TAKEN if schema is False else wording.hint(options, with_limits=True),
        default="" if default is None else typed.write(default),
        choices=list(map(typed.write, choices)),
        description=described.get("description", ""),
        takes_empty_text=schema is not False and typed.takes(""),
        example=typed.write(wording.example(parameters.checker, schema)) if has_parts else "",
        fields=list(islice(_model_fields(parameters.checker, schema), _MOST_MODEL_FIELDS)),
        value=typed.write(original.shown) if original else None,
    )


def _kind(options: list[Schema], has_secret_name: bool) -> FieldKind:
    options = [each for each in options if each.get("type") != "null"]
    kinds = {each.get("type") for each in options}
    if options and all(map(schemas.choices, options)):
        return "choice"
    if any(map(schemas.is_secret, options)):
        return "password"
    if kinds == {"string"}:
        return "password" if has_secret_name else "text"
    if kinds in ({"integer"}, {"number"}, {"boolean"}):
        kind: FieldKind = options[0]["type"]
        return kind
    return "text" if kinds == {"number", "string"} else "json"


def _model_fields(
    known: Schemas, schema: Any, path: str = "", outer: tuple[Schema, ...] = ()
) -> Iterator[ModelField]:
    """The fields of the models in a value, each named by its path, such as lines[].price."""
    if len(outer) > _DEEPEST_FIELD:
        return
    # A model that contains itself is described once.
    described = [each["properties"] for each in outer if "properties" in each]
    options = [each for each in known.options(schema) if each.get("properties") not in described]
    is_union = sum("properties" in each for each in options) > 1
    for option in options:
        if items := option.get("items") or option.get("additionalProperties"):
            yield from _model_fields(known, items, f"{path}[]", (*outer, option))
        for name, part in option.get("properties", {}).items():
            place = f"{path}.{name}".removeprefix("[]").removeprefix(".")
            default = part.get("default")
            yield ModelField(
                name=place,
                model=option.get("title", "") if is_union else "",
                required=name in option.get("required", ()),
                hint=wording.hint(known.options(part), with_limits=True),
                default="" if default is None else wording.spelled(default),
                description=part.get("description", ""),
            )
            yield from _model_fields(known, part, place, (*outer, option))
