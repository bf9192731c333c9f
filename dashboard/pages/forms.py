"""What the forms that hold a task's arguments share: reading them, and marking what is wrong."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Self

from fastapi import Depends, Request

from stoker.admin.context import InvalidArguments
from stoker.admin.forms.hidden import Edited
from stoker.admin.views.forms import FormField, TaskForm
from stoker.errors import ArgumentError, StokerError

from ..common.rendering import is_partial

_ARGUMENT = "arg."
#: The box that gives a secret its default, since an empty field keeps the secret as it is.
_CLEAR = "clear."
#: It marks a secret that was typed into a refused form, and that the browser no longer has.
_RETYPE = "retype."
#: The arguments of a task with `**kwargs` that have no field, one to a line.
_OTHERS = "other_arguments"
_TYPE_AGAIN = "Type it again. A secret is never sent back to the browser."

#: By the name of a form's control, a function that raises if the text in it is wrong.
Checks = Mapping[str, Callable[[str], object]]


@dataclass(frozen=True, slots=True)
class Submitted:
    """A form as it was sent. Values and errors are by the name of their control."""

    values: dict[str, str] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    #: What is wrong that no marked control explains.
    error: str = ""
    #: The secrets that must be typed again.
    lost: frozenset[str] = frozenset()
    #: Whether a script sent it, and will put the typed secrets back into the new form.
    keeps_secrets: bool = False

    def text(self, name: str) -> str | None:
        return self.values.get(name, "").strip() or None

    def arguments(self, form: TaskForm | None) -> dict[str, str]:
        """For `from_text`. It raises rather than let a lost secret fall back to its default."""
        given: dict[str, str] = {
            name.removeprefix(_ARGUMENT): Edited(text)
            for name, text in self.values.items()
            if name.startswith(_ARGUMENT)
        }
        given |= _other_arguments(self.values.get(_OTHERS, ""), form)
        problems = {}
        for name in (each.name for each in _secrets(form)):
            if _CLEAR + name in self.values:
                if given.get(name):
                    problems[name] = "Type a value or tick the box, but not both."
                given[name] = ""
            elif not given.get(name):
                given.pop(name, None)
                if _RETYPE + name in self.values:
                    problems[name] = _TYPE_AGAIN
        if form and problems:
            raise InvalidArguments(form.task, problems)
        return given

    def shown_again(self, form: TaskForm | None) -> Self:
        """A page never holds a secret, so mark those that will be missing from it."""
        lost = {
            each.name
            for each in _secrets(form)
            if (self.values.get(_ARGUMENT + each.name) and not self.keeps_secrets)
            or (_RETYPE + each.name in self.values and _CLEAR + each.name not in self.values)
        }
        marks = {_ARGUMENT + name: _TYPE_AGAIN for name in lost}
        return replace(self, errors=marks | self.errors, lost=frozenset(lost))

    def refused(
        self, error: StokerError, form: TaskForm | None, checks: Checks | None = None
    ) -> Self:
        """Mark the bad arguments, and every other control that fails its check."""
        errors = {}
        checks = {_OTHERS: partial(_other_arguments, form=form), **(checks or {})}
        for name, check in checks.items():
            try:
                check(self.values.get(name, "").strip())
            except StokerError as problem:
                errors[name] = str(problem)
        is_explained = bool(errors)
        if form and isinstance(error, InvalidArguments):
            errors |= {_ARGUMENT + name: problem for name, problem in error.fields.items()}
            is_explained = error.fields.keys() <= {each.name for each in form.fields}
        message = "" if is_explained else str(error)
        return replace(self, errors=errors, error=message).shown_again(form)


def optional(check: Callable[[str], object]) -> Callable[[str], object]:
    return lambda text: text and check(text)


def as_number(text: str) -> Any:
    """Text that is no number stays text, for the option's own check to refuse."""
    return int(text) if re.fullmatch(r"[-+]?\d{1,20}", text) else text


def _other_arguments(text: str, form: TaskForm | None) -> dict[str, str]:
    taken = {each.name for each in form.fields} if form else set()
    pairs = [line.partition("=") for line in text.split("\n") if line.strip()]
    named = {
        name.strip(): value for name, sign, value in pairs if sign and name.strip() not in taken
    }
    if len(named) < len(pairs) or not all(named):
        raise ArgumentError("Write each argument once, as name=value on a line of its own.")
    return named


def _secrets(form: TaskForm | None) -> list[FormField]:
    return [each for each in form.fields if each.kind == "password"] if form else []


async def _submitted(request: Request) -> Submitted:
    sent = await request.form()
    # Browsers send a line break as CRLF, which is not what was typed.
    values = {name: str(value).replace("\r\n", "\n") for name, value in sent.items()}
    return Submitted(values, keeps_secrets=is_partial(request))


SubmittedDep = Annotated[Submitted, Depends(_submitted)]
