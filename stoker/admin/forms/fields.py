"""A task's parameters as form fields, and values for them checked against its JSON Schema."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

from stoker.admin.forms.formats import FORMATS, LONGEST_PROBLEM, broken_rule, format_checker
from stoker.admin.views.system import FormField
from stoker.errors import ArgumentError
from stoker.redaction.redactor import Redactor
from stoker.serialization import payload
from stoker.values.stored_json import MARKERS, SECRET, is_marked, parse, to_text
from stoker.values.text import trim

Schema = Mapping[str, Any]
Kind = Literal["text", "password", "integer", "number", "boolean", "choice", "json"]

_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a JSON list",
    "object": "a JSON object",
    "null": "null",
}
_SPELLINGS = {"yes": "true", "on": "true", "no": "false", "off": "false", "none": "null"}


class Parameters:
    def __init__(self, schema: Schema, redactor: Redactor) -> None:
        self._schema = schema
        self.redactor = redactor
        self._properties: Schema = schema.get("properties", {})

    def shown(self) -> dict[str, Any]:
        """The schema, without any default that holds a secret."""
        shown: dict[str, Any] = parse(to_text(self._schema))
        for described in (shown, *shown.get("$defs", {}).values()):
            for name, field in described.get("properties", {}).items():
                if isinstance(field, dict) and not self._has_plain_default(name, field):
                    field.pop("default", None)
        return shown

    def fields(self) -> list[FormField]:
        return [self._field(name, schema) for name, schema in self._properties.items()]

    def check(self, given: Mapping[str, Any], from_text: bool) -> tuple[Any, dict[str, str]]:
        """The arguments as they are stored, and what is wrong with them, by name."""
        values: dict[str, Any] = {}
        problems = {}
        for name, value in given.items():
            schema = self._properties.get(name, self._schema.get("additionalProperties", True))
            typed = from_text and isinstance(value, str)
            if schema is False:
                problems[name] = (
                    f"There is no such parameter. It has: {', '.join(self._properties) or 'none'}."
                )
            elif not typed or value.strip():
                try:
                    plain = payload.load(payload.dump(value, "It"))
                    values[name] = self._read(plain, schema) if typed else plain
                except ArgumentError as error:
                    problems[name] = str(error)
                    continue
                if problem := self._problem(values[name], schema):
                    problems[name] = problem
        for name in self._schema.get("required", ()):
            if name not in values:
                problems.setdefault(name, "A value is required.")
        return (None if problems else self._marked(values, [self._schema])), problems

    def _field(self, name: str, schema: Schema) -> FormField:
        options = [each for each in self._options(schema) if each.get("type") != "null"]
        choices = [_as_typed(value) for each in options for value in _choices(each)]
        kinds = {each.get("type") for each in options}
        kind: Kind = "json"
        if options and all(map(_choices, options)):
            kind = "choice"
        elif any(map(_is_secret, options)):
            kind = "password"
        elif kinds == {"string"}:
            kind = "password" if self.redactor.is_secret_name(name) else "text"
        elif kinds in ({"integer"}, {"number"}, {"boolean"}):
            kind = options[0]["type"]
        elif kinds == {"number", "string"}:
            kind = "text"
        default = schema["default"] if self._has_plain_default(name, schema) else None
        return FormField(
            name=name,
            kind=kind,
            required=name in self._schema.get("required", ()),
            hint=self._hint(schema),
            default="" if default is None else _as_typed(default),
            choices=choices if kind == "choice" else [],
        )

    def _has_plain_default(self, name: str, schema: Schema) -> bool:
        default = {name: schema.get("default")}
        return "default" in schema and self.redactor.redact(to_text(default)) == default

    def _options(self, schema: Any) -> Iterator[Schema]:
        """The alternatives that a schema allows, with references followed."""
        if not isinstance(schema, Mapping):
            yield {}
        elif "$ref" in schema:
            yield from self._options(
                self._schema.get("$defs", {}).get(schema["$ref"].split("/")[-1])
            )
        elif alternatives := schema.get("anyOf") or schema.get("oneOf"):
            inherited = {"writeOnly": True} if _is_secret(schema) else {}
            for alternative in alternatives:
                yield from ({**option, **inherited} for option in self._options(alternative))
        else:
            yield schema

    def _hint(self, schema: Any) -> str:
        hints = []
        for option in self._options(schema):
            if choices := _choices(option):
                hints.append(f"one of {', '.join(map(_as_typed, choices))}")
            elif option.get("format") in FORMATS:
                hints.append(FORMATS[option["format"]][1])
            else:
                hints.append(_TYPES.get(str(option.get("type")), "text or JSON"))
        return " or ".join(dict.fromkeys(hints))

    def _read(self, text: str, schema: Any) -> Any:
        """What was typed, as the first of its readings that the parameter accepts."""
        options = list(self._options(schema))
        bare = text.strip()
        choices = [value for option in options for value in _choices(option)]
        readings = [value for value in choices if _as_typed(value) == bare]
        readings += [value for value in choices if _as_typed(value).lower() == bare.lower()]
        with suppress(ArgumentError):
            # Where the hint offers more than text, null is null and [1] is a list.
            literal = parse(bare)
            if _stands_for_itself(literal, bare, options) and not self._problem(literal, schema):
                readings.append(literal)
        is_text = any(each.get("type") == "string" and "format" not in each for each in options)
        if is_text or any(_is_secret(each) and each.get("type") == "string" for each in options):
            readings.append(text)
        word = bare.lower()
        # 1,000 is a thousand; 1,5 could be meant in two ways, and is refused.
        is_grouped = re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", word)
        number = word.replace(",", "") if is_grouped else word
        number = re.sub(r"^(-?)\+?0*(?=\d)", r"\1", re.sub(r"^(-?)\.", r"\g<1>0.", number))
        spellings = [
            bare,
            word,
            number,
            _SPELLINGS.get(word, {"1": "true", "0": "false"}.get(word)),
        ]
        for spelling in filter(None, spellings):
            with suppress(ArgumentError):
                readings.append(parse(spelling))
        if day := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", bare):
            readings.append("-".join(part.zfill(2) for part in day.groups()))
        readings.append(bare)
        if any(each.get("format") in ("decimal", "fraction", "complex") for each in options):
            # A float would round it.
            readings = [each for each in (*readings, number) if not isinstance(each, float)]
        if not choices and not any("type" in each for each in options):
            # Anything will do, so only JSON as it stands is taken for more than text.
            with suppress(ArgumentError):
                return parse(bare)
            return text
        return next((each for each in readings if not self._problem(each, schema)), readings[0])

    def _problem(self, value: Any, schema: Any) -> str | None:
        """It never quotes the value, which may be a secret."""
        from jsonschema import Draft202012Validator
        from jsonschema.exceptions import best_match

        root = {"$defs": self._schema.get("$defs", {}), "allOf": [schema]}
        errors = Draft202012Validator(root, format_checker=format_checker()).iter_errors(value)
        if (error := best_match(errors)) is None:
            return broken_rule(value, root)
        where = ".".join(map(str, error.absolute_path))
        rule = str(error.validator)
        if rule in ("required", "additionalProperties"):
            problem = f"{where}: {error.message}" if where else error.message
        elif rule in ("type", "enum", "const", "format", "anyOf", "oneOf"):
            problem = f"{where or 'It'} must be {self._hint(error.schema if where else schema)}"
        else:
            problem = f"{where or 'It'} breaks the rule {rule}={to_text(error.validator_value)}"
        return f"{trim(problem, LONGEST_PROBLEM)}."

    def _marked(self, value: Any, schemas: list[Any]) -> Any:
        """With the marker around each value whose type may be a secret one."""
        options = [option for schema in schemas for option in self._options(schema)]
        looks_marked = any(is_marked(value, marker) for marker in MARKERS)
        if looks_marked or (value is not None and any(map(_is_secret, options))):
            return {SECRET: value}
        if isinstance(value, dict):
            return {
                key: self._marked(
                    item,
                    [
                        o.get("properties", {}).get(key, o.get("additionalProperties"))
                        for o in options
                    ],
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [
                self._marked(
                    item, [(o.get("prefixItems", [])[n:] or [o.get("items")])[0] for o in options]
                )
                for n, item in enumerate(value)
            ]
        return value


def _stands_for_itself(literal: Any, typed: str, options: list[Schema]) -> bool:
    """Whether JSON's reading loses nothing, as it would of the version 1.10 or the hash 12e3."""
    if isinstance(literal, float):
        return to_text(literal) == typed and any(each.get("type") == "number" for each in options)
    return not isinstance(literal, str)


def _choices(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _is_secret(schema: Schema) -> bool:
    return bool(schema.get("writeOnly")) or schema.get("format") == "password"


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else to_text(value)
