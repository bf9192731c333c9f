"""A task's parameters: an argument arrives equal to what was given, or is refused by name."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from inspect import Parameter
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from stoker.errors import ArgumentError
from stoker.serialization import results, type_hints
from stoker.serialization.codec import Codec, Missing, Unknown
from stoker.serialization.inspection import Refused, TooLarge, describe_type
from stoker.serialization.json_schema import form_schema
from stoker.values.stored_json import BY_POSITION, MARKERS, parse, split_details
from stoker.values.text import plural, trim

if TYPE_CHECKING:
    from pydantic import TypeAdapter


class Signature:
    """The annotations are read on first use, by when forward references can be resolved."""

    def __init__(self, function: Callable[..., Any], task_name: str) -> None:
        self._function = function
        self._task_name = task_name
        self._is_wrapped = hasattr(function, "__wrapped__")

    def encode(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
        """A call as one JSON object keyed by parameter name. Defaults are not stored."""
        names = self._positional
        values = dict(zip(names, args)) if args else {}  # noqa: B905 (the keyword is slow)
        if len(args) > len(names):
            values[self._rest_name(len(args))] = list(args[len(names) :])
        if kwargs:
            expected = len(values) + len(kwargs)
            values.update(kwargs)
            if len(values) != expected or not self._reserved_names.isdisjoint(kwargs):
                raise self._keyword_error(names[: len(args)], kwargs)
        # A decorator's wrapper may accept only positional arguments, so record how many were.
        details = {BY_POSITION: len(args)} if self._is_wrapped and args else None
        try:
            return self._arguments.dump_exactly(values, details)
        except Refused as refusal:
            raise ArgumentError(self._explain(refusal, values)) from None

    def encode_many(self, calls: Iterable[Mapping[str, Any]]) -> list[str]:
        """Encode dicts keyed by parameter name, positional-only parameters included."""
        dump = self._arguments.dump_exactly
        texts = []
        for index, call in enumerate(calls):
            if type(call) is not dict:
                if not isinstance(call, Mapping):
                    raise ArgumentError(
                        f"The call at index {index} is {describe_type(call)}; "
                        f"{self._task_name} needs a dict of arguments for each job."
                    )
                call = dict(call)
            try:
                texts.append(dump(call))
            except Refused as refusal:
                message = f"The call at index {index}: {self._explain(refusal, call)}"
                raise ArgumentError(message) from None
        return texts

    def decode(self, text: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The args and kwargs to call the function with."""
        try:
            values = self._arguments.load(text)
        except Refused as refusal:
            raise ArgumentError(
                f"{self._sentence(refusal)} Has the task changed since this job was enqueued?"
            ) from None
        rest = values.pop(self._rest, ()) if self._rest else ()
        names = self._positional if rest else self._positional_only
        if self._is_wrapped and not rest:
            count = split_details(text)[1].get(BY_POSITION, 0)
            given = tuple(takewhile(values.__contains__, self._positional[:count]))
            names = max(names, given, key=len)
        if not names and not rest:
            return (), values
        leading = [values.pop(name, self._parameters[name].default) for name in names]
        return (*leading, *rest), values

    def decode_named(self, text: str) -> dict[str, Any]:
        """The typed arguments, keyed as they are stored."""
        named: dict[str, Any] = self._arguments.load(text)
        return named

    def encode_result(self, value: Any, hide: Callable[[str], str] = str) -> str | None:
        """This never raises. A value that cannot be stored is replaced by the reason.

        The reason may name keys of the value, so `hide` takes the job's secrets out of it.
        """
        return None if value is None else results.encode(self._result, value, self._task_name, hide)

    def decode_result(self, text: str | None) -> Any:
        return None if text is None else results.decode(self._result, text)

    def json_schema(self) -> dict[str, Any]:
        """The parameters as JSON Schema, without the default of any secret."""
        try:
            return form_schema(self._adapter, self.defaults())
        except Exception:
            # A type's own schema hook can raise anything. Then describe the call without types.
            bare = {name: p.replace(annotation=p.empty) for name, p in self._parameters.items()}
            return form_schema(type_hints.arguments_adapter(self._function, bare), self.defaults())

    def defaults(self) -> dict[str, Any]:
        """The defaults that JSON can hold, as they would be stored. They may include secrets."""
        return dict(self._defaults)

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        stored: dict[str, Any] = {}
        for name, parameter in self._parameters.items():
            if parameter.default is not Parameter.empty:
                with suppress(Refused):
                    stored |= parse(self._arguments.dump({name: parameter.default}))
        return stored

    @cached_property
    def _parameters(self) -> Mapping[str, Parameter]:
        return type_hints.signature_of(self._function).parameters

    @cached_property
    def _adapter(self) -> "TypeAdapter[Any]":
        return type_hints.arguments_adapter(self._function, self._parameters)

    @cached_property
    def _arguments(self) -> Codec:
        # A parameter with no usable annotation may need the array itself, and not a list.
        return Codec(self._adapter.core_schema, takes_list=lambda path: path[0] in self._typed)

    @cached_property
    def _typed(self) -> set[str]:
        hint = partial(type_hints.hint_or_any, self._function)
        return {name for name, each in self._parameters.items() if hint(each.annotation) is not Any}

    @cached_property
    def _result(self) -> Codec:
        return Codec(type_hints.result_adapter(self._function).core_schema, or_any=True)

    @cached_property
    def _positional_only(self) -> tuple[str, ...]:
        return self._names_of(Parameter.POSITIONAL_ONLY)

    @cached_property
    def _positional(self) -> tuple[str, ...]:
        return self._names_of(Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)

    @cached_property
    def _rest(self) -> str | None:
        return next(iter(self._names_of(Parameter.VAR_POSITIONAL)), None)

    @cached_property
    def _reserved_names(self) -> frozenset[str]:
        """Names that even `**kwargs` cannot take, because the stored object uses them already."""
        return frozenset(
            MARKERS + self._names_of(Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL)
        )

    def _names_of(self, *kinds: object) -> tuple[str, ...]:
        return tuple(name for name, each in self._parameters.items() if each.kind in kinds)

    def _rest_name(self, given: int) -> str:
        if self._rest is None:
            most = plural(len(self._positional), "positional argument")
            raise ArgumentError(f"{self._task_name}() takes at most {most}, but got {given}.")
        return self._rest

    def _keyword_error(self, filled: tuple[str, ...], kwargs: Mapping[str, Any]) -> ArgumentError:
        name = next(name for name in kwargs if name in filled or name in self._reserved_names)
        problem = "was given twice" if name in filled else "cannot be passed by keyword"
        return ArgumentError(f"{self._task_name}({name}=...) {problem}.")

    def _explain(self, refusal: Refused, values: dict[str, Any]) -> str:
        takes_any_name = self._names_of(Parameter.VAR_KEYWORD)
        for name in values:
            # Report a misspelt name first, because it is also why another one is missing.
            if not isinstance(name, str) or not (takes_any_name or name in self._parameters):
                return self._sentence(Unknown("", (str(name),)))
        refusal = refusal if refusal.path else self._find_argument(refusal, values)
        parameter = self._parameters.get(str(refusal.path[0])) if refusal.path else None
        advice = ""
        if isinstance(refusal, Missing):
            if self._is_wrapped:
                advice = " If a decorator supplies an argument, give its wrapper a __signature__."
        elif parameter and (why := type_hints.why_ignored(self._function, parameter.annotation)):
            advice = f" Its annotation is ignored, as {why}"
        return self._sentence(refusal) + advice

    def _find_argument(self, refusal: Refused, values: dict[str, Any]) -> Refused:
        """Find which argument caused the whole call to be refused, by trying each alone."""
        sizes = {}
        for name, value in values.items():
            try:
                self._arguments.load(text := self._arguments.dump({name: value}))
            except TooLarge as alone:
                sizes[name] = alone.size
                continue
            except Missing:
                pass
            except Refused as alone:
                return Refused(alone.reason, alone.path or (name,))
            sizes[name] = len(text.encode())
        if not isinstance(refusal, TooLarge):
            return refusal
        largest = max(sizes, key=sizes.__getitem__)
        reason = TooLarge(max(refusal.size, sum(sizes.values()))).reason
        return Refused(f"is the largest argument of a call that {reason}", (largest,))

    def _sentence(self, refusal: Refused) -> str:
        if not refusal.path:
            return f"The call of {self._task_name} {refusal.reason}"
        name, *inside = (trim(str(step), 80) for step in refusal.path)
        if isinstance(refusal, Missing):
            return f"{self._task_name}() is missing the argument {name!r}."
        if isinstance(refusal, Unknown):
            known = ", ".join(self._parameters) or "none"
            return f"{self._task_name}() has no parameter {name!r}. Its parameters: {known}."
        place = f", at {'.'.join([name, *inside])}," if inside else ""
        return f"{self._task_name}({name}=...){place} {refusal.reason}"
