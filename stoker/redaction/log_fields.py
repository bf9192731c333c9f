"""Hiding secrets in the fields and the exception of a log line, before any handler sees them."""

import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import repeat
from operator import is_
from typing import Any

from stoker.redaction.copies import distinctive_secrets
from stoker.redaction.known_secrets import KnownSecrets
from stoker.redaction.redactor import HIDDEN, Redactor

#: A field that is nested deeper is redacted as text. The bound also ends a cycle.
_DEEPEST_FIELD = 4


class Redacted(Exception):
    """Stands in for a logged exception that holds a secret. Its message is the whole traceback."""


class LineRedactor:
    """It hides a job's secrets, and the values of the fields that are named like one."""

    def __init__(self, redactor: Redactor, secrets: KnownSecrets) -> None:
        self._redactor = redactor
        self._secrets = secrets

    def text(self, text: str) -> str:
        return self._redactor.scrub(text, self._secrets)

    def fields(self, fields: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
        """The fields without their secrets, whose copies in the rest of the line are hidden too."""
        fields = list(fields)
        named = [v for k, v in fields if type(v) is str and self._redactor.is_secret_field(k, v)]
        if named:
            self._secrets = KnownSecrets((*self._secrets, *distinctive_secrets(named)))
        return {name: self._field(name, value, _DEEPEST_FIELD) for name, value in fields}

    def exception(self, exc_info: Any) -> tuple[Any, str]:
        """What handlers may have in place of `exc_info`, and its traceback as text."""
        text = "".join(traceback.format_exception(*exc_info)).removesuffix("\n")
        if (hidden := self.text(text)) == text:
            return exc_info, text
        # JSON formatters and error trackers read the exception itself, and not its text.
        return (Redacted, Redacted(hidden), None), hidden

    def value(self, value: Any, depth: int = _DEEPEST_FIELD) -> Any:
        """The value if it has no secret, or else a redacted copy, as the job may still use it."""
        if isinstance(value, str):
            return value if (hidden := self.text(value)) == value else hidden
        if depth and isinstance(value, Mapping):
            items = list(value.items())
            copy = {self.value(k, 0): self._field(k, v, depth - 1) for k, v in items}
            return value if all(copy.get(k, copy) is v for k, v in items) else copy
        if depth and (type(value) is list or type(value) is tuple):
            # A nested pair may be a header's name and its value.
            is_pair = depth < _DEEPEST_FIELD and len(value) == 2
            names = (None, value[0]) if is_pair else repeat(None)
            parts = [self._field(k, v, depth - 1) for k, v in zip(names, value, strict=False)]
            if not all(map(is_, parts, value)):
                value = type(value)(parts)
        # Printing can fail, as for a detached ORM row. The other fields must still be redacted.
        with suppress(Exception):
            if all(self.text(text) == text for text in (repr(value), str(value))):
                return value
        with suppress(Exception):
            return self.text(str(value))
        return object.__repr__(value)

    def _field(self, name: object, value: Any, depth: int) -> Any:
        return HIDDEN if self._redactor.is_secret_field(name, value) else self.value(value, depth)
