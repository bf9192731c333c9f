"""Checking a value against its schema, and giving it the JSON form in which it arrives whole.

This module walks through unions, objects and lists itself, because the alternative that fits
decides how a number is stored. Messages never quote a value, since it may be a secret.
"""

import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING, Any

from stoker.admin.forms import formats, schemas, wording
from stoker.admin.forms.schemas import Schema, Schemas
from stoker.serialization import payload
from stoker.serialization.codec import UNTYPED
from stoker.serialization.exact_json import Number
from stoker.serialization.inspection import MAX_DEPTH, Path, Refused, fields
from stoker.serialization.json_schema import RULES
from stoker.values.text import trim

if TYPE_CHECKING:
    from jsonschema import Draft202012Validator

#: A value of exactly the type that is asked for needs no validator, which is slow to load and run.
_TYPE_NAMES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
_JSON_TYPES = (dict, list, str, int, float, Number, bool, type(None))
#: The keywords that are checked here or state no rule, and so are kept from the library.
_OWN_KEYWORDS = {
    *("properties", "additionalProperties", "patternProperties", "propertyNames", "required"),
    *("items", "prefixItems", "pattern", "multipleOf", "title", "description", "default"),
}
_SURROGATE = re.compile("[\ud800-\udfff]")


class Misfit(Refused):
    def __str__(self) -> str:
        steps = (
            f"[{each}]" if isinstance(each, int) else f".{trim(each, 40)}" for each in self.path
        )
        return f"{trim(''.join(steps).removeprefix('.') or 'It', 120)} {trim(self.reason, 300)}."


class WrongType(Misfit):
    """The value is not even of the right kind, so another reading of it may be the one meant."""


class Checker(Schemas):
    @cached_property
    def _validator(self) -> "Draft202012Validator":
        from jsonschema import Draft202012Validator

        return Draft202012Validator({"$defs": self.definitions})

    def fit(self, value: Any, schema: Any, path: Path = ()) -> Any:
        """The value as plain JSON that the schema allows, or Misfit."""
        if len(path) >= MAX_DEPTH:
            raise Misfit(f"is nested more than {MAX_DEPTH} levels deep")
        options = self.options(schema)
        if type(value) not in _JSON_TYPES:
            value = _from_python(value, options, path)
        if isinstance(value, str) and _SURROGATE.search(value):
            raise Misfit("has a lone surrogate, which is not valid Unicode", path)
        if options == [{}] and not isinstance(value, dict | list):
            # Most values of a large document have no schema, and so need no validator.
            return _number(value, {}, path) if isinstance(value, float) else value
        misfits = []
        takes_text = any(map(schemas.is_free_text, options))
        for option in _likeliest_first(value, options):
            try:
                return self._fit_option(value, option, path, takes_text)
            except Misfit as misfit:
                if not isinstance(misfit, WrongType) or misfit.path != path:
                    misfits.append(misfit)
        if not misfits:
            raise WrongType(f"must be {wording.hint(options)}", path)
        raise _most_telling(misfits)

    def _fit_option(self, value: Any, option: Schema, path: Path, takes_text: bool) -> Any:
        # A Decimal is stored as text, unless that would go to the `str` of `str | Decimal`.
        if isinstance(value, float) and schemas.is_exact_number(option) and not takes_text:
            value, option = _digits(value), {**option, "type": "string"}
        elif isinstance(value, float):
            value = _number(value, option, path)
        own = {key: rule for key, rule in option.items() if key not in _OWN_KEYWORDS}
        is_settled = own in ({}, {"type": _TYPE_NAMES.get(type(value))})
        errors = [] if is_settled else list(self._validator.descend(value, own))
        if any(error.validator in ("type", "enum", "const") for error in errors) or (
            isinstance(value, str) and not formats.has_format(value, option.get("format", ""))
        ):
            raise WrongType("", path)
        if isinstance(value, dict):
            value = self._fit_object(value, option, path)
        elif isinstance(value, list):
            value = [
                self.fit(item, schemas.at_index(option, index), (*path, index))
                for index, item in enumerate(value)
            ]
        for error in errors:
            raise Misfit(wording.requirement(str(error.validator), error.validator_value), path)
        for reason in _broken_rules(value, option):
            raise Misfit(reason, path)
        return value

    def _fit_object(self, value: dict[Any, Any], option: Schema, path: Path) -> dict[str, Any]:
        of_keys = schemas.of_keys(option)
        takes_any_text = of_keys == schemas.of_keys({})
        if not takes_any_text:
            value = _with_text_keys(value, path)
        for key in value:
            try:
                self.fit(key, {} if takes_any_text and type(key) is str else of_keys)
            except Misfit as misfit:
                raise Misfit(f"has a key that {misfit.reason}", path) from None
            if schemas.at_key(option, key) is False:
                known = list(option.get("properties", ()))
                raise Misfit(f"has no field {trim(key, 40)!r}. {suggestion(key, known)}", path)
        fitted = {
            key: self.fit(item, schemas.at_key(option, key), (*path, key))
            for key, item in value.items()
        }
        # pydantic needs the field that tells a union's models apart, even if it has a default.
        tag = option.get("discriminator", {}).get("propertyName")
        for name in (*option.get("required", ()), *filter(None, [tag])):
            if name not in value:
                raise Misfit("is required", (*path, name))
        return fitted


def suggestion(misspelt: str, known: Sequence[str]) -> str:
    by_spelling = {name.lower(): name for name in known}
    if close := get_close_matches(misspelt.lower(), by_spelling, n=1):
        return f"The nearest is {by_spelling[close[0]]!r}"
    return f"It has: {', '.join(known) or 'none'}"


def _with_text_keys(value: dict[Any, Any], path: Path) -> dict[Any, Any]:
    """Keys such as numbers, as JSON spells them. Their declared type turns them back."""
    try:
        keys = payload.load(UNTYPED.dump(dict.fromkeys(value)))
    except Refused as refusal:
        raise Misfit(refusal.reason.rstrip("."), path) from None
    if len(keys) < len(value):
        raise Misfit("has two keys that are the same as text", path)
    return dict(zip(keys, value.values(), strict=True))


def _most_telling(misfits: list[Misfit]) -> Misfit:
    """If every model of a union refuses one field, such as its tag, name all that they take."""
    path = misfits[0].path
    if not all(isinstance(each, WrongType) and each.path == path for each in misfits):
        return misfits[0]
    taken = dict.fromkeys(each.reason.removeprefix("must be ") for each in misfits)
    return WrongType(f"must be {' or '.join(taken)}", path)


def _broken_rules(value: Any, option: Schema) -> Iterator[str]:
    # pydantic has its own kind of regular expression, and allows for rounding in a multiple.
    pattern, step = option.get("pattern"), option.get("multipleOf")
    if pattern and isinstance(value, str):
        if formats.broken_rule(value, {"type": "str", "pattern": pattern}):
            yield wording.requirement("pattern", pattern)
    elif step and type(value) in (int, float):
        kind = "int" if type(value) is type(step) is int else "float"
        if formats.broken_rule(value, {"type": kind, "multiple_of": step}):
            yield wording.requirement("multipleOf", step)
    if RULES in option and value is not None:
        yield from filter(None, [formats.broken_rule(value, option[RULES])])


def _likeliest_first(value: Any, options: list[Schema]) -> list[Schema]:
    """The first that fits is used. If none does, the first explains why."""
    if isinstance(value, dict):

        def likeness(option: Schema) -> tuple[int, int]:
            known = {
                key: each for key, each in option.get("properties", {}).items() if key in value
            }
            tags = [each.get("const", ...) == value[key] for key, each in known.items()]
            return sum(tags), len(known)

        return sorted(options, key=likeness, reverse=True)
    if isinstance(value, float):
        # Of `float | Decimal`, the float is used unless it would lose digits. 1.0 is no `int`
        # where it can be either of them.
        exact = not _fits_a_float(value)
        return sorted(
            options,
            key=lambda each: (
                each.get("type") == "integer",
                schemas.is_exact_number(each) != exact,
            ),
        )
    return options


def _number(value: float, option: Schema, path: Path) -> Any:
    if option.get("type") == "integer" and math.isfinite(value):
        exact = Decimal(_digits(value))
        if exact != exact.to_integral_value():
            raise WrongType("", path)
        return int(exact)
    if isinstance(value, Number) and (option.get("type") == "number" or schemas.is_untyped(option)):
        if math.isinf(value):
            raise Misfit("is too large a number", path)
        is_float = "type" in option and not schemas.is_exact_number(option)
        if not (is_float or _fits_a_float(value)):
            raise Misfit("has more digits than a float holds. Put it in quotes to send text", path)
    return float(value)


def _digits(value: float) -> str:
    return value.text if isinstance(value, Number) else repr(value)


def _fits_a_float(value: float) -> bool:
    return not isinstance(value, Number) or Decimal(value.text) == Decimal(repr(float(value)))


def _from_python(value: Any, options: list[Schema], path: Path) -> Any:
    """A date, a model or the like as JSON, if the parameter's type will turn it back."""
    is_model = fields(value) is not None
    is_restored = any(
        "properties" in each
        if is_model
        else each.keys() & {"format", "enum", "const", "items", "prefixItems"}
        for each in options
    )
    try:
        return payload.load(UNTYPED.dump(value) if is_restored else UNTYPED.dump_exactly(value))
    except Refused as refusal:
        raise Misfit(refusal.reason.rstrip("."), path) from None
