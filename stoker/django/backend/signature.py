"""Arguments and results by Django's rules: plain JSON, whatever the annotations say."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from stoker.errors import ArgumentError
from stoker.serialization.codec import UNTYPED
from stoker.serialization.signature import Signature
from stoker.serialization.type_hints import signature_of

try:
    from django.utils.json import normalize_json
except ImportError:
    from django_tasks.utils import normalize_json

_UNCHANGED = frozenset([type(None), bool, int, float, str])


def as_json(value: Any) -> Any:
    """What Django lets through, as it comes back from JSON. It raises as Django does."""
    return value if type(value) in _UNCHANGED else json.loads(json.dumps(normalize_json(value)))


class JsonSignature(Signature):
    def __init__(self, function: Callable[..., Any], task_name: str) -> None:
        """`function` wraps the task's own function."""
        super().__init__(function, task_name)
        self._result = UNTYPED
        if hasattr(vars(function)["__wrapped__"], "__wrapped__"):
            # A decorator may supply arguments or take its own, so any call may be right.
            self._arguments = UNTYPED
            self._rest = self._rest or "*args"

    def encode(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
        args = tuple(self._as_json(f"argument {at}", each) for at, each in enumerate(args, 1))
        return super().encode(args, self._each_as_json(kwargs))

    def encode_many(self, calls: Iterable[Mapping[str, Any]]) -> list[str]:
        return super().encode_many(
            self._each_as_json(call) if isinstance(call, Mapping) else call for call in calls
        )

    def json_schema(self) -> dict[str, Any]:
        """The annotations still choose the fields of the Run form."""
        return Signature(self._function, self._task_name).json_schema()

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        parameters = signature_of(self._function).parameters
        return {name: each.replace(annotation=each.empty) for name, each in parameters.items()}

    def _each_as_json(self, named: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._as_json(name, value) for name, value in named.items()}

    def _as_json(self, name: str, value: Any) -> Any:
        try:
            return as_json(value)
        except (TypeError, ValueError, RecursionError) as error:
            raise ArgumentError(
                f"{self._task_name}() cannot take {name}, as a Django task takes only plain JSON. "
                f"{error}"
            ) from None
