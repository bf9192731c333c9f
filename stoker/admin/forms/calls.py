"""The stored arguments of a call, made from what a server declared and without the task's code."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from stoker.admin.context import InvalidArguments
from stoker.admin.forms.parameters import Parameters
from stoker.admin.snapshot import Snapshot
from stoker.errors import ArgumentError, NotFound
from stoker.runtime.context import with_secrets_marked
from stoker.serialization import extras, payload
from stoker.serialization.inspection import MAX_PAYLOAD_BYTES, TooLarge
from stoker.serialization.job_spec import EncodedArguments
from stoker.storage.queue import tasks
from stoker.values.stored_json import COPIES, INSIDE, parse_with_details, to_text, with_details


class Merged(NamedTuple):
    encoded: EncodedArguments
    #: The arguments that were changed, added or removed.
    names: list[str]


class DeclaredTask:
    def __init__(self, snapshot: Snapshot, name: str) -> None:
        declared = tasks.declaration(snapshot.tx, name)
        if declared is None:
            raise NotFound(
                f"No server has declared the task {name}, so its parameters are not known."
            )
        self.spec = declared.spec
        self.parameters = Parameters(declared.parameters, snapshot.redactor)
        self.defaults = declared.defaults

    def encode(self, arguments: Mapping[str, Any], from_text: bool) -> EncodedArguments:
        return self._encoded(with_secrets_marked([self.text(arguments, from_text)])[0])

    def text(self, arguments: Mapping[str, Any], from_text: bool = False) -> str:
        return self._text(self._checked(arguments, from_text))

    def merge(
        self,
        stored: str,
        changes: Mapping[str, Any],
        from_text: bool,
        *,
        has_run: bool,
        dropped: Sequence[str] = (),
    ) -> Merged:
        """Change some of the stored arguments.

        A secret that is replaced must stay hidden wherever it was copied: in another argument or,
        if the call `has_run`, in its errors and logs. So it is kept as a detail, which no job gets.
        So are the secrets that are `dropped` along with the change.
        """
        new = self._checked(changes, from_text, stored)
        old, details = parse_with_details(stored)
        names = [name for name in old | new if _spelling(old, name) != _spelling(new, name)]
        if not names:
            return Merged(self._encoded(stored), [])
        text, secrets = self._text(new), self.parameters.redactor.secrets
        replaced = secrets(to_text(old)).distinct - secrets(text).distinct
        copies = sorted(replaced.union(dropped, details.get(COPIES, ())))
        details[COPIES] = [each for each in copies if has_run or to_text(each)[1:-1] in text]
        details[INSIDE] = extras.still_true(details.get(INSIDE), old, new)
        details = {key: detail for key, detail in details.items() if detail}
        return Merged(self._encoded(with_details(text, details) if details else text), names)

    def check_stored(self, stored: str) -> None:
        """Refuse arguments that were stored for another task, if they do not fit this one."""
        self._checked(payload.load(stored), from_text=False)

    def _checked(
        self, arguments: Mapping[str, Any], from_text: bool, stored: str | None = None
    ) -> dict[str, Any]:
        checked, problems = self.parameters.check(arguments, from_text, stored)
        if problems:
            raise InvalidArguments(self.spec.name, problems)
        return checked

    def _text(self, arguments: dict[str, Any]) -> str:
        text = to_text(arguments)
        if (size := len(text.encode())) > MAX_PAYLOAD_BYTES:
            raise ArgumentError(f"The call of {self.spec.name} {TooLarge(size).reason}")
        return text

    def _encoded(self, text: str) -> EncodedArguments:
        redactor = self.parameters.redactor
        return EncodedArguments.of(self.spec, [text], lambda: self.defaults, redactor)


def _spelling(arguments: dict[str, Any], name: str) -> str | None:
    # Comparing the values would take 1 for True.
    return to_text(arguments[name]) if name in arguments else None
