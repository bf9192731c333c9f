"""Turning a task's JSON Schema into form fields, and checking submitted values against it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

from stoker.admin.forms.formats import FORMATS, LONGEST_PROBLEM, broken_rule, format_checker
from stoker.admin.views.forms import FormField
from stoker.errors import ArgumentError
from stoker.redaction.redactor import Redactor
from stoker.serialization import payload
from stoker.serialization.json_schema import without_secret_defaults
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
_SYNONYMS = {
    **dict.fromkeys(["yes", "on", "1"], "true"),
    **dict.fromkeys(["no", "off", "0"], "false"),
    "none": "null",
}


class Parameters:
    def __init__(self, schema: dict[str, Any], redactor: Redactor) -> None:
        # The reader may have secret names that the server which stored the schema did not have.
        self.schema = without_secret_defaults(schema, redactor)
        self.redactor = redactor
        self._properties: Schema = self.schema.get("properties", {})

    def fields(self) -> list[FormField]:
        return [self._field(name, schema) for name, schema in self._properties.items()]

    def check(self, given: Mapping[str, Any], from_text: bool) -> tuple[Any, dict[str, str]]:
        """Return the arguments in their stored form, and an error for each bad one by name."""
        values: dict[str, Any] = {}
        problems = {}
        for name, value in given.items():
            schema = self._properties.get(name, self.schema.get("additionalProperties", True))
            typed = from_text and isinstance(value, str)
            if schema is False:
                problems[name] = (
                    f"There is no such parameter. It has: {', '.join(self._properties) or 'none'}."
                )
            elif not typed or value.strip():
                try:
                    plain = payload.load(payload.dump(value, "It"))
                    values[name] = self._parse_text(plain, schema) if typed else plain
                except ArgumentError as error:
                    problems[name] = str(error)
                    continue
                if problem := self._problem(values[name], schema):
                    problems[name] = problem
        for name in self.schema.get("required", ()):
            if name not in values:
                problems.setdefault(name, "A value is required.")
        return (None if problems else self._mark_secrets(values, [self.schema])), problems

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
        default = schema.get("default")
        return FormField(
            name=name,
            kind=kind,
            required=name in self.schema.get("required", ()),
            hint=self._hint(schema),
            default="" if default is None else _as_typed(default),
            choices=choices if kind == "choice" else [],
        )

    def _options(self, schema: Any) -> Iterator[Schema]:
        """The alternatives that a schema allows, with references followed."""
        if not isinstance(schema, Mapping):
            yield {}
        elif "$ref" in schema:
            yield from self._options(
                self.schema.get("$defs", {}).get(schema["$ref"].split("/")[-1])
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

    def _parse_text(self, text: str, schema: Any) -> Any:
        """List the values that the text could mean, and return the first that the schema allows."""
        options = list(self._options(schema))
        bare = text.strip()
        choices = [value for option in options for value in _choices(option)]
        candidates = [value for value in choices if _as_typed(value) == bare]
        candidates += [value for value in choices if _as_typed(value).lower() == bare.lower()]
        with suppress(ArgumentError):
            # If the parameter takes more than text, null means None and [1] means a list.
            literal = parse(bare)
            if _is_lossless(literal, bare, options) and not self._problem(literal, schema):
                candidates.append(literal)
        is_text = any(each.get("type") == "string" and "format" not in each for each in options)
        if is_text or any(_is_secret(each) and each.get("type") == "string" for each in options):
            candidates.append(text)
        word = bare.lower()
        # 1,000 is a thousand; 1,5 could be meant in two ways, and is refused.
        is_grouped = re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", word)
        number = word.replace(",", "") if is_grouped else word
        number = re.sub(r"^(-?)\+?0*(?=\d)", r"\1", re.sub(r"^(-?)\.", r"\g<1>0.", number))
        for spelling in (bare, word, number, _SYNONYMS.get(word, word)):
            with suppress(ArgumentError):
                candidates.append(parse(spelling))
        if day := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", bare):
            candidates.append("-".join(part.zfill(2) for part in day.groups()))
        candidates.append(bare)
        if any(each.get("format") in ("decimal", "fraction", "complex") for each in options):
            # A float would round the value.
            candidates = [each for each in (*candidates, number) if not isinstance(each, float)]
        if not choices and not any("type" in each for each in options):
            # The parameter has no type, so valid JSON is parsed and anything else is text.
            with suppress(ArgumentError):
                return parse(bare)
            return text
        return next((each for each in candidates if not self._problem(each, schema)), candidates[0])

    def _problem(self, value: Any, schema: Any) -> str | None:
        """Say what is wrong with the value, without quoting it, since it may be a secret."""
        from jsonschema import Draft202012Validator
        from jsonschema.exceptions import best_match

        root = {"$defs": self.schema.get("$defs", {}), "allOf": [schema]}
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

    def _mark_secrets(self, value: Any, schemas: list[Any]) -> Any:
        """Wrap each value whose type may be a secret one in the `$secret` marker."""
        options = [option for schema in schemas for option in self._options(schema)]
        looks_marked = any(is_marked(value, marker) for marker in MARKERS)
        if looks_marked or (value is not None and any(map(_is_secret, options))):
            return {SECRET: value}
        if isinstance(value, dict):
            return {key: self._mark_secrets(value[key], _at_key(options, key)) for key in value}
        if isinstance(value, list):
            return [self._mark_secrets(item, _at_index(options, n)) for n, item in enumerate(value)]
        return value


def _at_key(schemas: list[Schema], key: str) -> list[Any]:
    return [s.get("properties", {}).get(key, s.get("additionalProperties")) for s in schemas]


def _at_index(schemas: list[Schema], index: int) -> list[Any]:
    return [(s.get("prefixItems", [])[index:] or [s.get("items")])[0] for s in schemas]


def _is_lossless(literal: Any, typed: str, options: list[Schema]) -> bool:
    """Whether parsing as JSON lost nothing. It would spoil the version 1.10 or the hash 12e3."""
    if isinstance(literal, float):
        return to_text(literal) == typed and any(each.get("type") == "number" for each in options)
    return not isinstance(literal, str)


def _choices(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _is_secret(schema: Schema) -> bool:
    return bool(schema.get("writeOnly")) or schema.get("format") == "password"


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else to_text(value)
