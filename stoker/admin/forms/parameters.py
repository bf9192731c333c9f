"""Checking a call's arguments against a task's parameters, and merging them into stored ones."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from stoker.admin.forms import schemas
from stoker.admin.forms.checking import Checker, Misfit, suggestion
from stoker.admin.forms.hidden import Edited, Original
from stoker.admin.forms.typed_text import TypedText
from stoker.errors import ArgumentError
from stoker.redaction.job_redactor import JobRedactor
from stoker.redaction.redactor import HIDDEN, Redactor
from stoker.serialization.json_schema import without_secret_defaults
from stoker.values.stored_json import MARKERS, parse, to_text, unwrap
from stoker.values.text import clean

NO_LONGER_TAKEN = "The task no longer has this parameter. Give it no value, to remove it."
_SIMPLE_TYPES = {int: "integer", str: "string", bool: "boolean", type(None): "null"}
_WITHOUT_RULES = {"type", "title", "description", "default"}


class Checked(NamedTuple):
    #: In their stored form.
    arguments: dict[str, Any]
    #: What is wrong with each bad argument, by name.
    problems: dict[str, str]


class Parameters:
    def __init__(self, schema: dict[str, Any], redactor: Redactor) -> None:
        # The reader may have secret names that the server which stored the schema did not have.
        self.schema = without_secret_defaults({"properties": {}, **schema}, redactor)
        self.redactor = redactor
        self.checker = Checker(self.schema)
        self.names: list[str] = list(self.schema["properties"])
        self.required: list[str] = self.schema.get("required", [])
        #: Each name with the types that fit it as they are. The checker costs ten times as much.
        self._simple = {(name, kind) for name in self.names for kind in self._simple_types(name)}

    def schema_of(self, name: str) -> Any:
        """False if the task has no such parameter."""
        return name not in MARKERS and schemas.at_key(self.schema, name)

    def positional_names(self) -> list[str]:
        """They end at `*args`, which the schema shows as an optional list without a default."""
        for index, (name, schema) in enumerate(self.schema["properties"].items()):
            if schema.get("type") == "array" and not ("default" in schema or name in self.required):
                return self.names[:index]
        return self.names

    def typed_text(self, name: str) -> TypedText:
        return TypedText(self.checker, self.schema_of(name))

    def originals(self, stored: str) -> dict[str, Original]:
        shown = JobRedactor(self.redactor, stored).args()
        if not isinstance(shown, dict):
            raise ArgumentError("The stored arguments cannot be read, so they cannot be changed.")
        return {
            name: Original(unwrap(value), seen, self.redactor)
            for (name, value), seen in zip(parse(stored).items(), shown.values(), strict=True)
        }

    def check(
        self, given: Mapping[str, Any], from_text: bool, stored: str | None = None
    ) -> Checked:
        """With `stored`, each of those arguments that is not given stays exactly as it is."""
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise ArgumentError('Give the arguments by name, such as {"order_id": 42}.')
        originals = self.originals(stored) if stored else {}
        arguments: dict[str, Any] = parse(stored) if stored else {}
        problems = {}
        for name, value in given.items():
            if not (from_text or stored) and self._is_simple(name, value):
                arguments[name] = value
                continue
            schema, is_typed = self.schema_of(name), from_text and isinstance(value, str)
            if schema is False and name not in originals:
                problems[name] = f"There is no such parameter. {suggestion(name, self.names)}."
            elif is_typed and self.typed_text(name).is_blank(value):
                arguments.pop(name, None)
            elif schema is not False and not self._is_as_shown(name, value, is_typed, originals):
                absent = Original(None, None, self.redactor) if stored else None
                try:
                    plain = self._value(name, value, is_typed, originals.get(name, absent))
                except Misfit as misfit:
                    problems[name] = self._message(misfit, stored)
                else:
                    arguments[name] = self.checker.with_secrets_marked(plain, [schema])
        kept = (name for name in originals if name in arguments)
        problems |= {name: NO_LONGER_TAKEN for name in kept if self.schema_of(name) is False}
        for name in self.required:
            if name not in arguments:
                can_be_empty = from_text and self.typed_text(name).takes("")
                advice = ' Type "" for empty text.' if can_be_empty else ""
                problems.setdefault(name, f"A value is required.{advice}")
        return Checked(arguments, problems)

    def _simple_types(self, name: str) -> list[type]:
        options = self.checker.options(self.schema_of(name))
        if not all(each.keys() <= _WITHOUT_RULES for each in options):
            return []
        taken = [each.get("type") for each in options]
        return [kind for kind, word in _SIMPLE_TYPES.items() if word in taken or taken == [None]]

    def _is_simple(self, name: str, value: Any) -> bool:
        kind = type(value)
        return (name, kind) in self._simple and (kind is not str or clean(value) == value)

    def _message(self, misfit: Misfit, stored: str | None) -> str:
        """It names keys, and a secret in one of them has been put back by now."""
        hide = JobRedactor(self.redactor, stored or "{}").text
        path = tuple(hide(step) if isinstance(step, str) else step for step in misfit.path)
        return str(Misfit(misfit.reason, path))

    def _is_as_shown(
        self, name: str, value: Any, is_typed: bool, originals: dict[str, Original]
    ) -> bool:
        if name not in originals or not isinstance(value, str):
            return False
        shown = originals[name].shown
        return value == (self.typed_text(name).write(shown) if is_typed else shown)

    def _value(self, name: str, value: Any, is_typed: bool, original: Original | None) -> Any:
        def read(keep_omitted: bool) -> Any:
            prepare = (
                partial(original.restore, keep_omitted=keep_omitted) if original else _as_it_is
            )
            if is_typed:
                return self.typed_text(name).read(str(value), prepare)
            plain = self.checker.fit(prepare(value), self.schema_of(name))
            if original and HIDDEN in to_text(plain):
                # It was inside a Python object, such as a model or a tuple.
                return self.checker.fit(prepare(plain), self.schema_of(name))
            return plain

        if original and original.has_secret and not isinstance(value, Edited):
            # The new value may be another model, which has no place for the old one's secrets.
            with suppress(Misfit):
                return read(keep_omitted=True)
        return read(keep_omitted=False)


def _as_it_is(value: Any) -> Any:
    return value
