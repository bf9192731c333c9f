"""Sending to one alert URL through Apprise, without letting the URL into any log or record."""

import hashlib
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import unquote

from stoker.admin.alerts import incidents, messages
from stoker.admin.alerts.names import channel_name
from stoker.errors import StokerError
from stoker.redaction.redactor import Redactor
from stoker.settings import Settings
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
        self.name = channel_name(url)

    @property
    def digest(self) -> str:
        return _digest(self._url)

    @cached_property
    def has_incidents(self) -> bool:
        """If so, alerts never share a message, since each clearing must resolve one incident."""
        return self._service_is(incidents.has_incidents)

    def takes(self, event: AlertEvent) -> bool:
        if not event.clears:
            return True
        if self.has_incidents:
            return incidents.is_resolved_by(event.alert)
        return not self._service_is(incidents.only_opens_incidents)

    def send(self, events: Sequence[AlertEvent], environment: str, address: str) -> None:
        quote = (
            messages.one_line
            if _PLAIN_TEXT_SCHEMES.fullmatch(self._scheme)
            else messages.escape_markup
        )
        with _captured_warnings() as warnings:
            try:
                if self._notify(messages.compose(events, environment, address, quote)):
                    return
            except DeliveryFailed:
                raise
            except Exception as error:
                warnings.append(f"{type(error).__name__}: {error}")
        reason = warnings[-1] if warnings else "The service did not accept the message."
        raise DeliveryFailed(self._without_url(reason))

    def _service(self) -> Any:
        import apprise

        if (service := apprise.Apprise.instantiate(self._url)) is None:
            raise DeliveryFailed(
                "Apprise cannot read this URL. Check it against its service's form."
            )
        return service

    def _service_is(self, test: Callable[[Any], bool]) -> bool:
        # If the URL cannot be read, sending to it fails too, and that says why.
        with _captured_warnings(), suppress(Exception):
            return test(self._service())
        return False

    def _notify(self, message: messages.Message) -> bool:
        import apprise

        service = self._service()
        kind = apprise.NotifyType.SUCCESS if message.clears else apprise.NotifyType.FAILURE
        if incidents.has_incidents(service):
            incidents.prepare(service, message)
            if message.clears and incidents.closes_by_alias(service):
                return incidents.close_by_alias(service, message)
        elif message.unfixed:
            kind = apprise.NotifyType.WARNING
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


def senders_for(settings: Settings) -> list[ChannelSender]:
    return [ChannelSender(url) for url in dict.fromkeys(settings.alert_urls)]


@lru_cache(maxsize=256)
def _digest(url: str) -> str:
    """The hash is a slow one, or a password in the URL could be guessed from it."""
    return hashlib.pbkdf2_hmac("sha256", url.encode(), b"stoker", 100_000).hex()


@contextmanager
def _captured_warnings() -> Iterator[list[str]]:
    for noisy in ("apprise", "urllib3.connectionpool"):
        logging.getLogger(noisy).addFilter(_keep_from_logs)
    warnings: list[str] = []
    token = _warnings.set(warnings)
    try:
        yield warnings
    finally:
        _warnings.reset(token)


def _keep_from_logs(record: logging.LogRecord) -> bool:
    """Drop records only while Stoker sends, since the host app may use the same libraries."""
    warnings = _warnings.get()
    if warnings is not None and record.levelno >= logging.WARNING:
        warnings.append(record.getMessage())
    return warnings is None
