"""A task's parameters as JSON Schema, so that the dashboard can check a call without its code."""

import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING, Any

from stoker.redaction.redactor import DEFAULT_REDACTOR, Redactor
from stoker.values.stored_json import to_text

if TYPE_CHECKING:
    from pydantic import TypeAdapter

#: The keyword that holds pydantic's own rules for a value, where JSON Schema cannot say them.
RULES = "x-pydantic"
_NOT_RULES = ("metadata", "serialization", "ref")
_NUMBERS_IN_TEXT = ("decimal", "fraction", "complex")
_WITH_RULES = (
    *_NUMBERS_IN_TEXT,
    *("bytes", "uuid", "url", "multi-host-url", "date", "time", "datetime", "timedelta"),
)


def form_schema(adapter: "TypeAdapter[Any]", defaults: Mapping[str, Any]) -> dict[str, Any]:
    schema = _generate(adapter)
    for name, default in defaults.items():
        schema["properties"].setdefault(name, {})["default"] = default
    return without_secret_defaults(schema, DEFAULT_REDACTOR)


def _generate(adapter: "TypeAdapter[Any]") -> dict[str, Any]:
    from pydantic.json_schema import GenerateJsonSchema

    class Generator(GenerateJsonSchema):
        def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
            return {}

        def build_schema_type_to_method(self) -> Any:
            methods = super().build_schema_type_to_method()
            return {kind: partial(_with_rules, method) for kind, method in methods.items()}

        def emit_warning(self, kind: Any, detail: str) -> None:
            pass

        def json_or_python_schema(self, schema: Any) -> dict[str, Any]:
            # pydantic marks SecretStr as a password, but not Secret[T]. Only the private name of
            # its serializer identifies that: see test_pydantic_internals.py.
            described = super().json_or_python_schema(schema)
            serializer = schema.get("serialization", {}).get("function")
            if "secret" in getattr(serializer, "__name__", ""):
                return {**described, "format": "password", "writeOnly": True}
            return described

    schema: dict[str, Any] = json.loads(
        to_text(adapter.json_schema(by_alias=False, schema_generator=Generator))
    )
    return {"required": [], **schema}


def _with_rules(describe: Callable[[Any], dict[str, Any]], core: Any) -> dict[str, Any]:
    described, kind = describe(core), core["type"]
    if kind in _NUMBERS_IN_TEXT:
        options = described.get("anyOf", [described])
        described = {"anyOf": [{"type": option["type"], "format": kind} for option in options]}
    if kind == "bytes":
        # The length limits count bytes, so they do not apply to the base64 text.
        described = {key: each for key, each in described.items() if not key.endswith("Length")}
    if kind == "dict" and core.get("keys_schema", {}).get("type") in ("int", "float", "decimal"):
        described["propertyNames"] = _rules(core["keys_schema"])
    if kind in _WITH_RULES or core.get("allow_inf_nan") is False:
        described |= _rules(core)
    return described


def _rules(core: Mapping[str, Any]) -> dict[str, Any]:
    return {RULES: {key: core[key] for key in core if key not in _NOT_RULES}}


def without_secret_defaults(schema: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """A copy with no default that holds a secret, or NaN or infinity, which are not JSON."""
    schema = deepcopy(schema)
    for described in (schema, *schema.get("$defs", {}).values()):
        for name, field in described.get("properties", {}).items():
            if isinstance(field, dict) and "default" in field:
                formats = [option.get("format") for option in (field, *field.get("anyOf", ()))]
                default = {name: field["default"]}
                if "password" in formats or redactor.redact(to_text(default)) != default:
                    del field["default"]
    return schema
