"""Hiding the secrets of one job in everything that is shown of it."""

from typing import Any

from stoker.error_info import ErrorInfo
from stoker.redaction.known_secrets import KnownSecrets
from stoker.redaction.redactor import HIDDEN, Redactor


class JobRedactor:
    """It hides the secrets in `args`, and those in `more`, such as the job's checkpoint."""

    def __init__(self, redactor: Redactor, args: str, *more: str | None) -> None:
        self._redactor = redactor
        self._args = args
        self._secrets = redactor.secrets(args)
        if more:
            self._secrets = KnownSecrets({*self._secrets, *redactor.likely_secrets(*more)})

    def args(self) -> Any:
        return self._redactor.redact(self._args, self._secrets)

    def value(self, stored: str | None) -> Any:
        """A result or checkpoint, which may hold secrets of its own and copies of them."""
        own = self._redactor.likely_secrets(stored)
        return self._redactor.redact(stored, own + self._secrets if own else self._secrets)

    def field(self, name: str, stored: str | None) -> Any:
        """The value of a step or a signal. Its name counts like that of an argument."""
        shown = self.value(stored)
        return HIDDEN if shown is not None and self._redactor.is_secret_name(name) else shown

    def text(self, text: str) -> str:
        return self._redactor.scrub(text, self._secrets)

    def error(
        self, kind: str | None, message: str | None, traceback: str | None = None
    ) -> ErrorInfo | None:
        if kind is None:
            return None
        return ErrorInfo(kind, self.text(message or ""), self.text(traceback or ""))
