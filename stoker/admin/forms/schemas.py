"""Finding one's way in the JSON Schema that a server stored for a task's parameters."""

from collections.abc import Mapping
from typing import Any

from stoker.values.stored_json import MARKERS, SECRET, is_marked

Schema = Mapping[str, Any]


class Schemas:
    def __init__(self, root: Schema) -> None:
        self.definitions: Schema = root.get("$defs", {})

    def options(self, schema: Any, followed: tuple[str, ...] = ()) -> list[Schema]:
        """The alternatives that a schema allows. Each gets the keywords that stand beside it."""
        if not isinstance(schema, Mapping):
            return [{}]
        shared = {key: schema[key] for key in schema if key not in ("$ref", "anyOf", "oneOf")}
        if reference := schema.get("$ref"):
            if reference in followed:
                return []
            followed += (reference,)
            inner = [self.definitions.get(reference.split("/")[-1])]
        elif not (inner := schema.get("anyOf") or schema.get("oneOf") or []):
            return [schema]
        return [{**shared, **option} for each in inner for option in self.options(each, followed)]

    def with_secrets_marked(self, value: Any, schemas: list[Any]) -> Any:
        """Wrap each value whose type may be a secret one in the `$secret` marker."""
        options = [option for schema in schemas for option in self.options(schema)]
        looks_marked = any(is_marked(value, marker) for marker in MARKERS)
        if looks_marked or (value is not None and any(map(is_secret, options))):
            return {SECRET: value}
        if isinstance(value, dict):
            return {
                key: self.with_secrets_marked(item, [at_key(each, key) for each in options])
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [
                self.with_secrets_marked(item, [at_index(each, index) for each in options])
                for index, item in enumerate(value)
            ]
        return value


def at_key(schema: Schema, key: str) -> Any:
    """The schema of an object's value, or False if the object has no such key."""
    if "properties" in schema:
        # A model that does not mention other keys would drop them.
        return schema["properties"].get(key, schema.get("additionalProperties", False))
    by_pattern = schema.get("patternProperties", {}).values()
    return next(iter(by_pattern), schema.get("additionalProperties", True))


def of_keys(schema: Schema) -> Schema:
    pattern = next(iter(schema.get("patternProperties", ())), None)
    return {"type": "string", "pattern": pattern, **schema.get("propertyNames", {})}


def at_index(schema: Schema, index: int) -> Any:
    return (schema.get("prefixItems", [])[index:] or [schema.get("items")])[0]


def choices(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def is_secret(schema: Schema) -> bool:
    return bool(schema.get("writeOnly")) or schema.get("format") == "password"


def is_untyped(schema: Schema) -> bool:
    return "type" not in schema and not choices(schema)


def is_free_text(schema: Schema) -> bool:
    """Whether it takes any text, rather than the spelling of a date or a choice."""
    is_text = schema.get("type") == "string" and not choices(schema)
    return is_untyped(schema) or (is_text and schema.get("format") in (None, "password"))


def is_exact_number(schema: Schema) -> bool:
    return schema.get("format") in ("decimal", "fraction", "complex")
