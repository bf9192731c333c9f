"""Reading an OpenAPI document into the routes and types that the API reference shows."""

import json
import re
import shlex
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

Schema = dict[str, Any]

_BOUNDS = {"minimum": "At least", "maximum": "At most", "exclusiveMinimum": "More than"}
_SAMPLES: dict[str, object] = {"integer": 12, "number": 1.5, "boolean": True, "object": {}}


@dataclass(frozen=True, slots=True)
class Word:
    """A part of a type's description, such as "list of" or the name of a model."""

    text: str
    is_model: bool = False


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: list[Word]
    required: bool
    description: str


@dataclass(frozen=True, slots=True)
class Model:
    name: str
    description: str
    fields: list[Field]
    #: For a type without fields, such as an enum.
    type: list[Word]


@dataclass(frozen=True, slots=True)
class Route:
    id: str
    method: str
    path: str
    summary: str
    description: str
    parameters: list[Field]
    body: list[Field]
    returns: list[Word]
    #: With a placeholder for each parameter of the path.
    sample_path: str
    sample_body: str | None

    def curl(self, address: str, *, with_token: bool) -> str:
        method = "" if self.method == "GET" else f"-X {self.method} "
        parts = [f"curl {method}{shlex.quote(address + self.sample_path)}"]
        if with_token:
            parts.append('-H "Authorization: Bearer $TOKEN"')
        if self.sample_body is not None:
            parts.append(f"-H 'Content-Type: application/json' -d {shlex.quote(self.sample_body)}")
        return " \\\n  ".join(parts)


class Reference:
    def __init__(self, document: Schema) -> None:
        self._schemas: dict[str, Schema] = document["components"]["schemas"]
        self.routes_by_tag: dict[str, list[Route]] = {}
        #: The meaning of each error status.
        self.errors: dict[str, str] = {}
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                routes = self.routes_by_tag.setdefault(operation.get("tags", ["other"])[0], [])
                routes.append(self._route(method.upper(), path, operation))
                for status, response in operation["responses"].items():
                    if status >= "400":
                        self.errors.setdefault(status, response["description"])
        self.models = [
            Model(name, each.get("description", ""), self._fields(each), _words(each))
            for name, each in sorted(self._schemas.items())
        ]

    def _route(self, method: str, path: str, operation: Schema) -> Route:
        parameters = operation.get("parameters", [])
        content = operation.get("requestBody", {}).get("content", {})
        body = self._resolved(content["application/json"]["schema"]) if content else None
        query = {
            each["name"]: self._sample(each["schema"], each["name"])
            for each in parameters
            if each["in"] == "query" and (each.get("required") or "examples" in each["schema"])
        }
        sample_path = re.sub(r"\{(\w+)\}", lambda name: name[1].upper(), path)
        return Route(
            id=operation["operationId"],
            method=method,
            path=path,
            summary=operation["summary"].capitalize(),
            description=operation.get("description", ""),
            parameters=[_field(p["name"], p["schema"], p.get("required")) for p in parameters],
            body=self._fields(body or {}),
            returns=_returned(operation["responses"]),
            sample_path=f"{sample_path}?{urlencode(query, safe=':')}".removesuffix("?"),
            sample_body=None if body is None else json.dumps(self._sample(body, "")),
        )

    def _fields(self, model: Schema) -> list[Field]:
        required = model.get("required", ())
        properties = model.get("properties", {})
        return [_field(name, each, name in required) for name, each in properties.items()]

    def _resolved(self, schema: Schema) -> Schema:
        """The model that a schema refers to, or the first of its alternatives."""
        if "$ref" in schema:
            return self._resolved(self._schemas[_model_name(schema)])
        return self._resolved(schema["anyOf"][0]) if "anyOf" in schema else schema

    def _sample(self, schema: Schema, name: str) -> object:
        """The least that the schema accepts."""
        resolved = self._resolved(schema)
        if given := schema.get("examples") or resolved.get("examples") or resolved.get("enum"):
            return given[0]
        if resolved.get("type") == "array":
            return [self._sample(resolved.get("items", {}), name)]
        if required := resolved.get("required"):
            return {each: self._sample(resolved["properties"][each], each) for each in required}
        return _SAMPLES.get(resolved.get("type", ""), name.upper())


def _field(name: str, schema: Schema, required: bool | None) -> Field:
    notes = [schema.get("description", "")]
    for each in (schema, *schema.get("anyOf", ())):
        notes += [f"{words} {each[key]:g}." for key, words in _BOUNDS.items() if key in each]
    if schema.get("default") not in (None, "", [], {}):
        notes.append(f"Default: `{json.dumps(schema['default'])}`.")
    return Field(name, _words(schema), bool(required), " ".join(notes).strip())


def _returned(responses: Schema) -> list[Word]:
    content = responses[min(responses)].get("content", {})
    if schema := content.get("application/json", {}).get("schema"):
        return _words(schema)
    return [Word(", ".join(content) or "nothing")]


def _words(schema: Schema) -> list[Word]:
    if "$ref" in schema:
        return [Word(_model_name(schema), is_model=True)]
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        return _joined(alternatives, "or")
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return [Word(", ".join(map(json.dumps, values)))]
    if items := schema.get("prefixItems"):
        return [Word("["), *_joined(items, "then"), Word("]")]
    for key, words in (("items", "list of"), ("additionalProperties", "object of")):
        if isinstance(inner := schema.get(key), dict) and inner:
            return [Word(words), *_words(inner)]
    return [Word(schema.get("format") or schema.get("type", "any"))]


def _joined(schemas: list[Schema], conjunction: str) -> list[Word]:
    return [word for each in schemas for word in (Word(conjunction), *_words(each))][1:]


def _model_name(reference: Schema) -> str:
    return str(reference["$ref"]).rpartition("/")[2]
