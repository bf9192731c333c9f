"""What the exception that ended a run says: that the job waits, or which step raised it."""

from collections.abc import Iterator
from typing import TypeVar

from stoker.errors import Snooze, Suspended
from stoker.values.steps import Kind, Wait
from stoker.values.times import seconds

Error = TypeVar("Error", bound=BaseException)

_STEP = "_stoker_step"


def is_wait(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_wait, error.exceptions))
    return isinstance(error, Suspended | Snooze)


def wait_of(error: BaseException) -> Wait:
    """For an error that `is_wait`. Raises `ArgumentError` if a snooze has no valid delay."""
    if isinstance(error, BaseExceptionGroup):
        return wait_of(error.exceptions[0])
    if isinstance(error, Snooze):
        return Wait(Kind.SNOOZE.value, seconds=seconds(error.after, "Snooze's delay", signed=True))
    assert isinstance(error, Suspended)
    wait: Wait = error.wait
    return wait


def note_step(error: Error, name: str) -> Error:
    vars(error).setdefault(_STEP, name)
    return error


def step_of(error: BaseException) -> str | None:
    return next(filter(None, (vars(each).get(_STEP) for each in errors_behind(error))), None)


def errors_behind(error: BaseException | None) -> Iterator[BaseException]:
    """The error, those of its group, and those during whose handling it was raised."""
    seen, left = set[int](), [error]
    while left:
        if (each := left.pop(0)) is not None and id(each) not in seen:
            seen.add(id(each))
            yield each
            left += [*(each.exceptions if isinstance(each, BaseExceptionGroup) else ())]
            left += [each.__cause__, each.__context__]
