"""Saying in plain words what a value must be, and giving an example."""

from collections.abc import Sequence
from typing import Any

from stoker.admin.forms.formats import FORMATS, Format
from stoker.admin.forms.schemas import Schema, Schemas, at_index, at_key, choices
from stoker.serialization.json_schema import RULES
from stoker.values.stored_json import to_text
from stoker.values.text import plural

_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a JSON list",
    "object": "a JSON object",
    "null": "null",
}
#: By JSON Schema's keyword and by pydantic's.
_BOUNDS = {
    **dict.fromkeys(["exclusiveMinimum", "gt"], "more than"),
    **dict.fromkeys(["minimum", "ge"], "at least"),
    **dict.fromkeys(["exclusiveMaximum", "lt"], "less than"),
    **dict.fromkeys(["maximum", "le"], "at most"),
    **dict.fromkeys(["multipleOf", "multiple_of"], "a multiple of"),
}
_COUNTED = {"Length": "character", "Items": "item", "Properties": "key"}
_DEEPEST_EXAMPLE = 5


def hint(options: Sequence[Schema], *, with_limits: bool = False) -> str:
    """Such as "a whole number or null"."""
    hints = []
    for option in options:
        if allowed := choices(option):
            words = f"{'one of ' if allowed[1:] else ''}{', '.join(map(spelled, allowed))}"
        elif spelling := _format(option):
            words = spelling.hint
        else:
            words = _TYPES.get(str(option.get("type")), "text or JSON")
        rules = {**option, **option.get(RULES, {})} if with_limits else {}
        limits = ", ".join(filter(None, (_limit(*each) for each in rules.items())))
        hints.append(f"{words} ({limits})" if limits else words)
    return " or ".join(dict.fromkeys(hints))


def requirement(keyword: str, limit: Any) -> str:
    """The end of a sentence about a value that breaks a rule, such as "must be more than 0"."""
    if words := _limit(keyword, limit):
        return f"must {'be' if keyword in _BOUNDS else 'have'} {words}"
    if keyword == "pattern":
        return f"must match the regular expression {limit}"
    if keyword == "uniqueItems":
        return "must not have the same item twice"
    return "is not a value that the task accepts"


def _format(option: Schema) -> Format | None:
    # A secret's format says only that it is one.
    is_bytes = option.get(RULES, {}).get("type") == "bytes"
    return FORMATS.get("binary" if is_bytes else option.get("format", ""))


def _limit(keyword: str, limit: Any) -> str | None:
    if keyword in _BOUNDS:
        return f"{_BOUNDS[keyword]} {spelled(limit)}"
    if keyword[:3] in ("min", "max") and keyword[3:] in _COUNTED:
        side = "at least" if keyword[:3] == "min" else "at most"
        return f"{side} {plural(limit, _COUNTED[keyword[3:]])}"
    if keyword == "decimal_places":
        return f"at most {plural(limit, 'decimal place')}"
    return None


def spelled(value: Any) -> str:
    return value if isinstance(value, str) and value.strip() else to_text(value)


def example(schemas: Schemas, schema: Any, depth: int = _DEEPEST_EXAMPLE) -> Any:
    """A value of the right shape. It is only shown, so it need not keep every rule."""
    options = schemas.options(schema) or [{}]
    option = next((each for each in options if each.get("type") != "null"), options[0])
    kind = option.get("type")
    if given := option.get("examples") or choices(option):
        return given[0]
    if kind not in ("object", "array") and option.get("default") is not None:
        return option["default"]
    if spelling := _format(option):
        return spelling.example
    if kind in ("integer", "number"):
        lowest = option.get("minimum", option.get("exclusiveMinimum", 0) + 1)
        return min(lowest, option.get("maximum", lowest))
    if kind == "array":
        count = len(option.get("prefixItems", [None])) if depth else 0
        return [example(schemas, at_index(option, index), depth - 1) for index in range(count)]
    if kind == "object":
        names = option.get("properties", ["name"]) if depth else []
        if depth < _DEEPEST_EXAMPLE - 2:
            names = [name for name in names if name in option.get("required", ())]
        return {name: example(schemas, at_key(option, name), depth - 1) for name in names}
    return {"boolean": True, "null": None}.get(str(kind), "text")
