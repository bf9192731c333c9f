"""Turning values of one type into stored JSON and back."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pydantic_core
from pydantic_core import CoreConfig, ValidationError, core_schema, from_json, to_json

from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.serialization import extras, inspection, numeric, zones
from stoker.serialization.inspection import (
    MAX_PAYLOAD_BYTES,
    NeedsConversion,
    Path,
    Refused,
    TooLarge,
    describe_type,
)
from stoker.values import stored_json
from stoker.values.stored_json import INSIDE, MARKERS, SECRET, is_marked, may_have_marker, unwrap
from stoker.values.text import trim

#: A detail like INSIDE, with the folds that release 0.1.0 must not find there.
_FOLDS = "folds"
_LOSSLESS = CoreConfig(
    ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
)


class Codec:
    def __init__(
        self,
        schema: core_schema.CoreSchema,
        *,
        or_any: bool = False,
        takes_list: Callable[[Path], bool] = lambda _path: True,
    ) -> None:
        """With `or_any`, a value that does not fit the schema is dumped whole, as if untyped.

        `takes_list` says where in a value an array may become a list.
        """
        self._takes_list = takes_list
        kinds: set[object] = set()
        schema = _lossless(schema, kinds)
        self._may_have_details = not kinds.isdisjoint(("model", "datetime", "time"))
        dumped = core_schema.union_schema([schema, core_schema.any_schema()]) if or_any else schema
        # By default pydantic reuses each model's own serializer and validator, which ignore
        # _LOSSLESS. Only a private option turns that off: see test_pydantic_internals.py.
        self._serialize = pydantic_core.SchemaSerializer(
            dumped, _LOSSLESS, _use_prebuilt=False
        ).to_json
        self._validate = pydantic_core.SchemaValidator(
            schema, _LOSSLESS, _use_prebuilt=False
        ).validate_json

    def dump(self, value: Any, details: dict[str, Any] | None = None) -> str:
        """The value and its `details` as one line of JSON within the size limit, or Refused."""
        try:
            return self._dump(value, details, False)
        except NeedsConversion:
            return self._dump(self._converted(value), details, True)

    def _converted(self, value: Any) -> Any:
        try:
            value = numeric.convert(value, lambda _path: False)
            # A serializer of the user's own may expect the array itself.
            with suppress(Exception):
                self._serialize(value, by_alias=False, round_trip=True, warnings=False)
                return value
            return numeric.convert(value, self._takes_list)
        except Refused:
            raise
        except Exception:
            raise _unstorable(value) from None

    def _dump(self, value: Any, details: dict[str, Any] | None, converted: bool) -> str:
        try:
            needs_markers = inspection.precheck(value, converted)
            data = self._serialize(value, by_alias=False, round_trip=True, warnings=False)
            text = data.decode()
            if needs_markers or may_have_marker(text):
                data = to_json(_marked(value, from_json(data)))
                text = data.decode()
        except (Refused, NeedsConversion):
            raise
        except Exception:
            raise _unstorable(value) from None
        if len(data) > MAX_PAYLOAD_BYTES:
            raise TooLarge(len(data))
        if self._may_have_details and (inside := extras.collect(value)):
            inside, folds = zones.take_folds(inside)
            details = (details or {}) | {INSIDE: inside} | ({_FOLDS: folds} if folds else {})
        return stored_json.with_details(text, details) if details else text

    def load(self, text: str, strict: bool = False) -> Any:
        """The typed value, or Refused. When `strict`, nothing is converted or left out."""
        try:
            inside = folds = None
            if may_have_marker(text):
                text, details = stored_json.split_details(text)
                inside, folds = details.get(INSIDE), details.get(_FOLDS)
                if SECRET in text:
                    text = stored_json.to_text(unwrap(from_json(text)))
            if strict:
                value = self._validate(
                    text, strict=True, extra="forbid", by_alias=False, by_name=True
                )
            else:
                value = self._validate(text, by_alias=False, by_name=True)
            value = extras.restore(value, inside) if inside else value
            return extras.restore(value, folds) if folds else value
        except ValidationError as error:
            refusal = _invalid(error)
        except Exception as error:
            refusal = Refused(f"cannot be read back: validating it raised {describe_type(error)}.")
        # Raise outside the handlers, or the chained error would reveal the input.
        raise refusal

    def dump_exactly(self, value: Any, details: dict[str, Any] | None = None) -> str:
        """Like `dump`, but only if the text loads as an equal value."""
        try:
            text = self._dump(value, details, False)
        except NeedsConversion:
            # Compare Python's values, since numpy rounds before it compares.
            text = self._dump(value := self._converted(value), details, True)
        arrived = self.load(text)
        try:
            if arrived == value:
                return text
        except Exception:
            pass  # Some types, arrays for one, cannot answer; the check below names them.
        inspection.check_equal(value, arrived)
        return text


class BrokenText(Refused):
    """Some text in the value cannot be encoded."""


class Missing(Refused):
    """A top-level key that the type requires is absent."""


class Unknown(Refused):
    """The type has no such top-level key."""


def _lossless(node: Any, kinds: set[object]) -> Any:
    """Copy a core schema with _LOSSLESS on each nested class, and add its types to `kinds`."""
    if type(node) in (list, tuple):
        return type(node)(_lossless(item, kinds) for item in node)
    if type(node) is not dict:
        return node
    copy = {key: _lossless(item, kinds) for key, item in node.items()}
    if isinstance(kind := node.get("type"), str):
        kinds.add(kind)
    # pydantic writes a dataclass's field(init=False), but would not read it.
    if kind == "dataclass-field" and node.get("init") is False:
        copy["init"] = True
        if copy["schema"]["type"] != "default":
            copy["schema"] = core_schema.with_default_schema(copy["schema"], default=None)
    # A model with its own __init__ always validates by its own settings.
    if isinstance(node.get("cls"), type) and "config" in node and not node.get("custom_init"):
        copy["config"] |= _LOSSLESS
    return copy


def _marked(value: Any, plain: Any) -> Any:
    """Walk a value beside its JSON form, and put back what pydantic masked or dropped."""
    if inspection.is_secret(value):
        return {SECRET: unwrap(stored_json.parse(UNTYPED.dump(value.get_secret_value())))}
    if isinstance(value, float) and plain is None:
        return value
    if getattr(type(value), "__pydantic_root_model__", False):
        return _marked(value.root, plain)
    if isinstance(plain, list):
        aligned = isinstance(value, inspection.SEQUENCES) and len(value) == len(plain)
        return list(map(_marked, value if aligned else plain, plain))
    if not isinstance(plain, dict):
        return plain
    if isinstance(value, Mapping) and len(value) == len(plain):
        named = dict(zip(plain, value.values(), strict=True))
    else:
        named = inspection.fields(value) or {}
    marked = {key: _marked(named.get(key), item) for key, item in plain.items()}
    if any(is_marked(marked, marker) for marker in MARKERS):
        # The user's data looks like a marker. Inside a secret marker it is read literally.
        return {SECRET: {key: unwrap(item) for key, item in marked.items()}}
    return marked


def _unstorable(value: Any) -> Refused:
    for leaf in inspection.leaves(value):
        try:
            to_json(leaf, bytes_mode="base64")
        except Exception:
            if isinstance(leaf, str):
                return BrokenText("got text with a lone surrogate, which is not valid Unicode.")
            advice = conversion_advice(leaf) or (
                "Pass its id and load it inside the task, or convert it to plain data."
            )
            return Refused(f"got {describe_type(leaf)}, which cannot be stored as JSON. {advice}")
    return Refused("got a value of another type than its annotation, or its serializer failed.")


def conversion_advice(value: Any) -> str:
    """For what has more than one plain form, such as a Series with its labels."""
    if hasattr(type(value), "values_list"):
        return 'Convert it with list(), as in list(rows.values_list("pk", flat=True)).'
    methods = [f".{name}()" for name in ("tolist", "to_dict") if hasattr(type(value), name)]
    return f"Convert it with {' or '.join(methods)}." if methods else ""


def _invalid(error: ValidationError) -> Refused:
    problems = error.errors(include_url=False, include_context=False)
    for kind, refusal in (("extra_forbidden", Unknown), ("missing", Missing)):
        for problem in problems:
            if problem["type"] == kind and len(problem["loc"]) == 1:
                return refusal("does not fit its annotation.", problem["loc"])
    first = problems[0]
    if first["type"] == "json_invalid" and not first["loc"]:
        return Refused(f"cannot be read back. {first['msg']}.")
    message = first["msg"]
    if first["type"] in ("value_error", "assertion_error", "union_tag_invalid"):
        # These messages may quote the input, which may be a secret.
        quoted = [text for leaf in inspection.leaves(first["input"]) if len(text := str(leaf)) > 2]
        message = DEFAULT_REDACTOR.scrub(message, quoted + [repr(text)[1:-1] for text in quoted])
    if first["loc"][-1:] == ("[key]",):
        message += ". JSON's keys are text, so pass keys such as tuples in a list of pairs"
    return Refused(f"does not fit its annotation: {trim(message, 300)}.", first["loc"])


UNTYPED = Codec(core_schema.any_schema())
