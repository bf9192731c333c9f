"""A task as its code defines it: the function, its checked options, and its retry rule."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, TypedDict, cast, get_origin

from stoker.errors import ArgumentError, ConfigurationError, Fail, Retry, StokerError, find_raised
from stoker.runtime.callables import is_async, is_generator
from stoker.serialization.job_spec import DEFAULT_QUEUE, checked_priority
from stoker.serialization.limit_keys import KeyOption, template_fields
from stoker.serialization.signature import Signature
from stoker.serialization.type_hints import signature_of
from stoker.settings import Settings
from stoker.values import task_spec
from stoker.values.states import parse_enum
from stoker.values.task_spec import (
    Backoff,
    Limit,
    OnExhausted,
    Rate,
    RetryOn,
    TaskSpec,
    whole_number,
)
from stoker.values.text import checked_name, queue_name
from stoker.values.times import Duration, seconds

#: The settings that are the defaults of task options.
DEFAULTED = ("retries", "rescues", "timeout")


class Named(Protocol):
    """A task, with or without its code."""

    @property
    def name(self) -> str: ...


class RunOptions(TypedDict, total=False):
    """How a task's jobs are run."""

    threaded: bool | None
    retries: int | None
    backoff: Backoff | None
    retry_on: RetryOn | None
    on_exhausted: Literal["fail", "delete"] | None
    timeout: Duration | None
    rescues: int | None
    concurrency: int | None
    rate: str | None
    limit_key: str | None
    limits: Sequence[Limit] | None
    fair_key: str | None
    on_failure: Named | str | None
    retention: Duration | None
    failed_retention: Duration | None


class TaskOptions(RunOptions, total=False):
    name: str | None
    queue: str | None
    priority: int | None


@dataclass(slots=True)
class Definition:
    function: Callable[..., Any]
    options: TaskOptions
    #: Its options together with the defaults from the app's settings, which may change.
    spec: TaskSpec
    signature: Signature
    backoff: Callable[[int], Duration] | None
    retry_on: Callable[[BaseException], bool] | None
    #: Whether there is a generator function under its decorators.
    wraps_generator: bool

    def limit_key_defaults(self) -> dict[str, Any]:
        """Only the defaults that the limit key and fair key need, since others may be secrets."""
        templates = filter(None, (self.spec.limit_key, self.spec.fair_key))
        fields = {field for template in templates for field in template_fields(template)}
        return {name: value for name, value in self.signature.defaults().items() if name in fields}

    def delay_before_retry(
        self, error: BaseException | None, attempt: int
    ) -> tuple[float | None, str]:
        """The delay, or None for no retry, and a note if `backoff` or `retry_on` raised.

        `error` is None if `retry_on` does not apply, as after a timeout.
        """
        try:
            if find_raised(error, Fail):
                return None, ""
            if retry := find_raised(error, Retry):
                if retry.after is not None:
                    return max(seconds(retry.after, "Retry(after=...)", signed=True), 0), ""
            elif error is not None and self.retry_on and not self.retry_on(error):
                return None, ""
            if self.backoff:
                return seconds(self.backoff(attempt), "The delay from backoff"), ""
            return self.spec.delay_after(attempt), ""
        except BaseException as broken:
            problem = broken if isinstance(broken, ArgumentError) else repr(broken)
            note = f"Its backoff or retry_on rule failed ({problem}), so the default applies."
            return self.spec.delay_after(attempt), note


def define(function: Callable[..., Any], options: TaskOptions, settings: Settings) -> Definition:
    if not callable(function):
        raise ConfigurationError(f"@app.task takes its options by keyword, not {function!r}.")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    name = given.get("name") or default_name(function)
    try:
        task_spec.refuse_unknown(options, TaskOptions, "It")
        if _is_method(function):
            raise ArgumentError(
                "A method cannot be a task, as its object is not stored. "
                "Make it a function that takes the object's id."
            )
        if is_generator(function):
            raise ArgumentError(
                "A generator cannot be a task, as calling it runs none of its code."
            )
        spec = _spec(checked_name(name, "name"), function, given, settings)
        for option in ("backoff", "retry_on"):
            if (rule := given.get(option)) and (is_async(rule) or is_generator(rule)):
                raise ArgumentError(f"{option} must be a plain function that returns its answer.")
        backoff = given.get("backoff")
        return Definition(
            function,
            options,
            spec,
            Signature(function, spec.name),
            backoff if callable(backoff) else None,
            _retry_predicate(given["retry_on"]) if "retry_on" in given else None,
            is_generator(inspect.unwrap(function)),
        )
    except StokerError as error:
        raise ConfigurationError(f"Task {name}: {error}") from None


def importable_name(module_name: str) -> str:
    """The name by which a server imports this module, even when it runs as a script."""
    module = sys.modules.get(module_name)
    if module_name not in ("__main__", "__mp_main__") or module is None:
        return module_name
    if module.__spec__ is not None:
        return module.__spec__.name
    return Path(getattr(module, "__file__", module_name)).stem


def default_name(function: Callable[..., Any]) -> str:
    if not getattr(function, "__name__", "").isidentifier():
        raise ConfigurationError(f"{function!r} has no name of its own. Give the task name=.")
    return f"{importable_name(function.__module__)}.{function.__name__}"


def _is_method(function: Callable[..., Any]) -> bool:
    if not inspect.isfunction(function):
        return False
    owner = function.__qualname__.rpartition(".")[0]
    first = next(iter(signature_of(function).parameters), "")
    return first in ("self", "cls") and bool(owner) and not owner.endswith("<locals>")


def _spec(
    name: str, function: Callable[..., Any], given: dict[str, Any], settings: Settings
) -> TaskSpec:
    rescues = whole_number(given.get("rescues", settings.rescues), "rescues")
    if rescues == 0 and given.get("retries"):
        raise ArgumentError("rescues=0 means at most once, so it cannot have retries.")
    timeout = given.get("timeout", settings.timeout)
    concurrency = given.get("concurrency")
    spec = TaskSpec(
        name=name,
        queue=queue_name(given.get("queue", DEFAULT_QUEUE)),
        priority=checked_priority(given.get("priority", 0)),
        is_async=is_async(function),
        retries=whole_number(given.get("retries", settings.retries), "retries") if rescues else 0,
        delays=_delays(given.get("backoff")),
        timeout=None if timeout is None else task_spec.time_limit(timeout),
        rescues=rescues,
        on_exhausted=parse_enum(OnExhausted, given.get("on_exhausted", "fail"), "on_exhausted"),
        concurrency=None if concurrency is None else whole_number(concurrency, "concurrency", 1),
        rate=Rate.parse(given["rate"]) if "rate" in given else None,
        limit_key=given.get("limit_key"),
        threaded=given.get("threaded", False),
        limits=_shared_limits(given.get("limits", ())),
        fair_key=given.get("fair_key"),
        on_failure=_handler_name(given["on_failure"]) if "on_failure" in given else None,
        retention=_optional_seconds(given, "retention"),
        failed_retention=_optional_seconds(given, "failed_retention"),
    )
    if not isinstance(spec.threaded, bool):
        raise ArgumentError(f"threaded must be True or False, not {spec.threaded!r}.")
    if spec.threaded and spec.is_async:
        raise ArgumentError("An async task already shares a worker. Leave out threaded=True.")
    if spec.limit_key is not None and not (spec.concurrency or spec.rate):
        shared = " It does not apply to a shared limit." if spec.limits else ""
        raise ArgumentError(f"limit_key scopes a limit: give concurrency or rate as well.{shared}")
    for option in ("limit_key", "fair_key"):
        if option in given:
            _check_template(option, given[option], function)
    return spec


def _shared_limits(given: object) -> tuple[Limit, ...]:
    by_name: dict[str, Limit] = {}
    for limit in given if isinstance(given, list | tuple | set | frozenset) else [given]:
        if not isinstance(limit, Limit):
            raise ArgumentError(
                f"limits takes a list of what app.limit(...) returns, not {limit!r}."
            )
        limit.add_to(by_name)
    return tuple(by_name[name] for name in sorted(by_name))


def _optional_seconds(given: dict[str, Any], option: str) -> float | None:
    return seconds(given[option], option) if option in given else None


def _handler_name(handler: object) -> str:
    # The `name` of a Django task lacks its module.
    name = getattr(handler, "module_path", None) or getattr(handler, "name", handler)
    if not isinstance(name, str):
        raise ArgumentError(
            "on_failure takes a function with @app.task on it, or a task's name, "
            f"not {getattr(handler, '__name__', handler)!r}."
        )
    return checked_name(name, "on_failure")


def _delays(backoff: object) -> tuple[float, ...]:
    if backoff is None or callable(backoff):
        return ()
    listed = (
        backoff if isinstance(backoff, Sequence) and not isinstance(backoff, str) else [backoff]
    )
    if not listed:
        raise ArgumentError("backoff is an empty list. Give at least one delay.")
    return tuple(seconds(delay, "backoff") for delay in listed)


def _retry_predicate(retry_on: Any) -> Callable[[BaseException], bool]:
    if callable(retry_on) and not isinstance(retry_on, type) and not get_origin(retry_on):
        return cast(Callable[[BaseException], bool], retry_on)
    classes = tuple(retry_on) if isinstance(retry_on, list | tuple | set) else (retry_on,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
        raise ArgumentError(f"retry_on takes exception classes or a function, not {retry_on!r}.")
    return lambda error: find_raised(error, *classes) is not None


def _check_template(option: KeyOption, template: str, function: Callable[..., Any]) -> None:
    parameters = signature_of(function).parameters
    fields = template_fields(template, option)
    if not fields and template.strip().partition(".")[0] in parameters:
        raise ArgumentError(
            f"{option} {template!r} would be the same for every job. "
            f'Put the parameter in braces: "{{{template.strip()}}}".'
        )
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        for field in fields:
            if field not in parameters:
                raise ArgumentError(f"{option} names {field}, which is not a parameter.")
