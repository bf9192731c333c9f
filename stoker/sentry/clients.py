"""Putting the scrubber between each of Sentry's clients and the network, whenever it is made."""

import functools
import os
from collections.abc import Callable
from typing import Any

import sentry_sdk
from sentry_sdk.client import BaseClient
from sentry_sdk.envelope import Envelope, PayloadRef
from sentry_sdk.utils import capture_internal_exceptions

from stoker.runtime import context
from stoker.runtime.registry import App
from stoker.sentry import events, scrubber
from stoker.sentry.scrubber import Scrubber

#: In a worker's environment: the DSN to which its supervisor sends.
SERVER_DSN = "_STOKER_SENTRY_DSN"
#: These wait in batches until their job may be forgotten, so they are scrubbed when they are made.
_BATCHED = {"log": "before_send_log", "span": "before_send_span"}
_BATCHED["trace_metric"] = "before_send_metric"

Callback = Callable[[Any, Any], Any]


def protect(app: App) -> None:
    scrubber.apps.append(app)
    if len(scrubber.apps) == 1:
        context.process.on_arguments = scrubber.remember_arguments
        # It must come before Sentry's own search for duplicates.
        sentry_sdk.scope.global_event_processors.insert(0, events.process)
        _patch_set_client()
        _protect(sentry_sdk.get_client())
    init_from_environment()


def init_from_environment() -> None:
    if not sentry_sdk.is_initialized() and (dsn := os.environ.get("SENTRY_DSN", "").strip()):
        sentry_sdk.init(dsn)


def send_as_is(envelope: Envelope) -> None:
    if transport := sentry_sdk.get_client().transport:
        type(transport).capture_envelope(transport, envelope)


def _patch_set_client() -> None:
    """Sentry has no hook for a later `init`, which replaces the client and all its options."""
    original = sentry_sdk.Scope.set_client

    @functools.wraps(original)
    def set_client(scope: sentry_sdk.Scope, client: BaseClient | None = None) -> None:
        if client:
            _protect(client)
        original(scope, client)

    sentry_sdk.Scope.set_client = set_client  # type: ignore[method-assign,assignment]


def _protect(client: BaseClient) -> None:
    transport, options = client.transport, client.options
    if transport is None or hasattr(client, "stoker_protects"):
        return
    vars(client)["stoker_protects"] = True
    for name in _BATCHED.values():
        own = options.get(name) or options["_experiments"].get(name)
        options[name] = _after(own, _scrub_batched)
    options["before_breadcrumb"] = _after(options["before_breadcrumb"], _unless_stokers_own)
    vars(transport)["capture_envelope"] = functools.partial(
        _capture, transport.capture_envelope, client.dsn
    )


def _after(own: Callback | None, then: Callable[[Any], Any]) -> Callback:
    def callback(item: Any, hint: Any) -> Any:
        item = own(item, hint) if own else item
        return item and then(item)

    return callback


def _unless_stokers_own(item: dict[str, Any]) -> dict[str, Any] | None:
    """Stoker's SQL and its lines about outcomes quote jobs whose secrets are unknown here."""
    is_statement = item.get("category") == "query" and "stoker_" in str(item.get("message"))
    is_outcome = "stoker_job_id" in (item.get("data") or item.get("attributes") or ())
    return None if is_statement or is_outcome else item


def _scrub_batched(item: dict[str, Any]) -> Any:
    return Scrubber().payload(_unless_stokers_own(item))


def _capture(send: Callable[[Envelope], None], dsn: str | None, envelope: Envelope) -> None:
    # If scrubbing fails, nothing is sent.
    with capture_internal_exceptions():
        _scrub(envelope)
        # A worker may crash or be killed at any time, so its supervisor sends its errors.
        job = context.running_job()
        is_relayed = envelope.get_event() is not None and dsn == os.environ.get(SERVER_DSN, "")
        if not (job and is_relayed and job.runtime.relay(job, envelope.serialize())):
            send(envelope)


def _scrub(envelope: Envelope) -> None:
    hide = Scrubber()
    envelope.headers = hide.payload(envelope.headers)
    for item in envelope.items:
        if item.type == "attachment":
            text = hide.text(item.get_bytes().decode(errors="surrogateescape"))
            item.payload = PayloadRef(bytes=text.encode(errors="surrogateescape"))
        elif item.payload.json is not None and item.type not in _BATCHED:
            item.payload = PayloadRef(json=hide.payload(item.payload.json))
