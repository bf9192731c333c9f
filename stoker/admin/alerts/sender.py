"""Sending to one alert URL through Apprise, without letting the URL into any log or record."""

import hashlib
import logging
import re
from collections.abc import Sequence
from contextvars import ContextVar
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from stoker.admin.alerts import messages
from stoker.errors import StokerError
from stoker.redaction.redactor import Redactor
from stoker.values.alerts import AlertEvent
from stoker.values.text import trim

#: The services that need no escaping: they show text as it is, or Apprise escapes it for them.
_PLAIN_TEXT_SCHEMES = re.compile(r"(json|xml|form|mailto)s?|pagerduty|r?syslog")
#: While a message is being sent, this collects what Apprise and urllib3 would have logged.
_warnings: ContextVar[list[str] | None] = ContextVar("stoker_warnings", default=None)


class DeliveryFailed(StokerError):
    """Its message holds no part of the URL."""


class ChannelSender:
    def __init__(self, url: str) -> None:
        self._url = url
        self._scheme = url.partition("://")[0].lower()

    @cached_property
    def digest(self) -> str:
        """The hash is a slow one, or a password in the URL could be guessed from it."""
        return hashlib.pbkdf2_hmac("sha256", self._url.encode(), b"stoker", 100_000).hex()

    @property
    def name(self) -> str:
        """The name leaves out the host, which in many of these URLs is a token."""
        return f"{self._scheme} {self.digest[:6]}"

    @property
    def has_incidents(self) -> bool:
        """If so, alerts never share a message, since each clearing must resolve one incident."""
        return self._scheme == "pagerduty"

    def send(self, events: Sequence[AlertEvent], environment: str, address: str) -> None:
        quote = (
            messages.one_line
            if _PLAIN_TEXT_SCHEMES.fullmatch(self._scheme)
            else messages.escape_markup
        )
        warnings: list[str] = []
        token = _warnings.set(warnings)
        try:
            if self._notify(messages.compose(events, environment, address, quote)):
                return
        except DeliveryFailed:
            raise
        except Exception as error:
            warnings.append(f"{type(error).__name__}: {error}")
        finally:
            _warnings.reset(token)
        reason = warnings[-1] if warnings else "The service did not accept the message."
        raise DeliveryFailed(self._without_url(reason))

    def _notify(self, message: messages.Message) -> bool:
        import apprise

        for noisy in ("apprise", "urllib3.connectionpool"):
            logging.getLogger(noisy).addFilter(_keep_from_logs)
        service: Any = apprise.Apprise.instantiate(self._url)
        if service is None:
            raise DeliveryFailed(
                "Apprise cannot read this URL. Check it against its service's form."
            )
        if self.has_incidents:
            service.action, service.dedup = "map", message.incident
        kind = apprise.NotifyType.SUCCESS if message.clears else apprise.NotifyType.FAILURE
        sent = service.notify(
            message.body,
            title=message.title,
            notify_type=kind,
            body_format=apprise.NotifyFormat.TEXT,
            overflow="truncate",
        )
        return bool(sent)

    def _without_url(self, text: str) -> str:
        parts = re.split(r"[/:@?&=,#]", self._url.partition("://")[2])
        secrets = [each for part in parts if len(part) > 3 for each in (part, unquote(part))]
        return trim(messages.one_line(Redactor().scrub(text, secrets)), 300)


def _keep_from_logs(record: logging.LogRecord) -> bool:
    """Drop records only while Stoker sends, since the host app may use the same libraries."""
    warnings = _warnings.get()
    if warnings is not None and record.levelno >= logging.WARNING:
        warnings.append(record.getMessage())
    return warnings is None
