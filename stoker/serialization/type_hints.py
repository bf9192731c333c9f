"""From a function's annotations to pydantic adapters. What pydantic cannot use counts as Any."""

import functools
import inspect
import sys
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from inspect import Parameter
from types import GenericAlias, SimpleNamespace, UnionType
from typing import TYPE_CHECKING, Any, NotRequired, Required, Union, cast

if TYPE_CHECKING:
    from pydantic import TypeAdapter


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def arguments_adapter(
    function: Callable[..., Any], parameters: Mapping[str, Parameter]
) -> "TypeAdapter[Any]":
    """One adapter for a whole call, as a dict keyed by parameter name."""
    from pydantic import TypeAdapter
    from typing_extensions import TypedDict

    fields: dict[str, Any] = {}
    extras = {}
    for name, parameter in parameters.items():
        hint = hint_or_any(function, parameter.annotation)
        if parameter.kind is Parameter.VAR_KEYWORD:
            extras["extra_items"] = hint
        elif parameter.kind is Parameter.VAR_POSITIONAL:
            fields[name] = NotRequired[GenericAlias(list, hint)]
        elif parameter.default is Parameter.empty:
            fields[name] = hint
        else:
            fields[name] = NotRequired[_union(hint, None) if parameter.default is None else hint]
    arguments = cast(Any, TypedDict)("Arguments", fields, **extras)
    arguments.__pydantic_config__ = {} if extras else {"extra": "forbid"}
    return TypeAdapter(arguments)


def result_adapter(function: Callable[..., Any]) -> "TypeAdapter[Any]":
    return optional_adapter(hint_or_any(function, signature_of(function).return_annotation))


def why_ignored(function: Callable[..., Any], annotation: Any) -> str | None:
    """Why the annotation counts as Any, as the end of a sentence, if the user can fix that."""
    try:
        optional_adapter(_supported(_resolve(function, annotation), {}))
    except NameError as error:
        return (
            f"{error.name} is not defined in the task's module at run time: "
            "import it outside `if TYPE_CHECKING:`."
        )
    except Exception as error:
        if getattr(error, "code", "") == "typed-dict-version":
            return "it holds a TypedDict that Python 3.11 needs taken from typing_extensions."
    return None


def optional_adapter(hint: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(_union(hint, None), config={"extra": "forbid"})


def hint_or_any(function: Callable[..., Any], annotation: Any) -> Any:
    if annotation is Parameter.empty:
        return Any
    try:
        hint = _supported(_resolve(function, annotation), {})
        return hint if optional_adapter(hint).pydantic_complete else Any
    except Exception:
        return Any


def _resolve(function: Any, annotation: Any) -> Any:
    """Resolve one annotation, so that a name under TYPE_CHECKING does not spoil the others."""
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    namespace = getattr(function, "__globals__", None) or vars(sys.modules[function.__module__])
    generics = {each.__name__: each for each in getattr(function, "__type_params__", ())}
    holder = SimpleNamespace(__annotations__={"hint": annotation})
    return typing.get_type_hints(holder, namespace, generics, include_extras=True)["hint"]


def _supported(hint: Any, ported: dict[Any, Any]) -> Any:
    """Replace the parts of a hint that pydantic refuses, or would load as something else."""
    origin, given = typing.get_origin(hint) or hint, typing.get_args(hint)
    arguments = tuple(_supported(each, ported) for each in given)
    # pydantic would deliver an Iterable as a one-shot iterator, which equals no list.
    if origin in (Iterable, Collection):
        return GenericAlias(list, arguments or Any)
    if origin in (Union, UnionType):
        return _union(*arguments)
    if sys.version_info < (3, 12) and typing.is_typeddict(hint):
        if hint not in ported:
            # A recursive TypedDict finds this entry, which ends the recursion.
            ported[hint] = hint
            ported[hint] = _backported(hint, ported)
        return ported[hint]
    if all(new is old for new, old in zip(arguments, given, strict=True)):
        return hint
    return origin[arguments if len(arguments) > 1 else arguments[0]]


def _backported(shape: Any, ported: dict[Any, Any]) -> Any:
    """Before Python 3.12, pydantic takes only the TypedDict of typing_extensions."""
    from typing_extensions import TypedDict

    fields = {}
    for name, hint in typing.get_type_hints(shape, include_extras=True).items():
        keep = name in shape.__required_keys__ or typing.get_origin(hint) in (Required, NotRequired)
        fields[name] = _supported(hint if keep else NotRequired[hint], ported)
    copy = cast(Any, TypedDict)(shape.__name__, fields)
    if config := getattr(shape, "__pydantic_config__", None):
        copy.__pydantic_config__ = config
    return copy


def _union(*hints: Any) -> Any:
    return Any if Any in hints else cast(Any, Union)[hints]
