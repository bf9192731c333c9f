"""What kind of callable a task or a hook is, and whether calling it has run its code.

A decorator can hide the kind, and can change it too. Then only what a call returns tells.
"""

import functools
import gc
import inspect
from collections.abc import Callable, Coroutine
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from stoker.errors import ConfigurationError


def is_async(function: Callable[..., Any]) -> bool:
    return _is_kind(function, inspect.iscoroutinefunction)


def is_generator(function: Callable[..., Any]) -> bool:
    return _is_kind(function, inspect.isgeneratorfunction) or _is_kind(
        function, inspect.isasyncgenfunction
    )


def _is_kind(function: Callable[..., Any], test: Callable[[object], bool]) -> bool:
    if test(function):
        return True
    if isinstance(function, functools.partial):
        return _is_kind(function.func, test)
    return callable(function) and test(type(function).__call__)


def is_unfinished_generator(value: object) -> bool:
    if type(value) is GeneratorType:
        return value.gi_frame is not None
    return type(value) is AsyncGeneratorType and value.ag_frame is not None


def holds_unfinished_generator(value: object) -> bool:
    """As `map(str, generator)` does, or what a function under `@contextmanager` returns."""
    held = gc.get_referents(value)
    return any(map(is_unfinished_generator, held + gc.get_referents(*held)))


def check_hook(kind: str, hook: Callable[..., Any], *, may_be_async: bool = True) -> None:
    """Refuse a hook whose code would never run."""
    if is_generator(hook):
        raise hook_error(kind, hook, _NO_GENERATOR)
    if is_async(hook) and not may_be_async:
        raise hook_error(kind, hook, _NOT_ASYNC)


def check_hook_ran(kind: str, hook: Callable[..., Any], returned: object) -> None:
    """The same, for a hook whose decorator hid its kind."""
    if is_unfinished_generator(returned):
        raise hook_error(kind, hook, _NO_GENERATOR)
    if isinstance(returned, Coroutine):
        returned.close()
        raise hook_error(kind, hook, _NOT_ASYNC)


def hook_error(kind: str, hook: Callable[..., Any], problem: str) -> ConfigurationError:
    return ConfigurationError(f"The {kind} hook {getattr(hook, '__name__', hook)} {problem}")


_NO_GENERATOR = "cannot be a generator, as calling it runs none of its code. Remove the yield."
_NOT_ASYNC = "must be a plain function, not async."
