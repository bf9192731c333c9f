"""Services that page people: each alert is an incident of its own, and its clearing resolves it.

Left to itself, Apprise matches a clearing to an incident by its title, by one id for the whole
URL, or by what the sending process remembers. None of these works for Stoker.
"""

from importlib import import_module
from typing import Any

from stoker.admin.alerts.messages import Message
from stoker.values.alerts import Alert, AlertKind

#: By Apprise's name for a service, the attribute of its plugin that holds the incident's id.
_ID_ATTRIBUTES = {
    "amonit": "alias",
    "firehydrant": "dedup",
    "goalert": "dedup",
    "ilert": "dedup",
    "incidentio": "dedup",
    "jira": "alias",
    "opsgenie": "alias",
    "opsimate": "dedup",
    "pagerduty": "dedup",
    "pagertree": "thirdparty",
    "signl4": "external_id",
    "splunk": "entity_id",
    "squadcast": "dedup",
    "teampager": "dedup",
}
#: These two share an API. Their plugins can close only what the same process has opened.
_CLOSED_BY_ALIAS = ("jira", "opsgenie")


def has_incidents(service: Any) -> bool:
    return _name(service) in _ID_ATTRIBUTES


def only_opens_incidents(service: Any) -> bool:
    """Apprise cannot resolve an incident there, so a clearing would page someone with a new one."""
    name = _name(service)
    return name in ("spike", "xmatters") or (name == "betterstack" and service.mode == "incident")


def is_resolved_by(cleared: Alert) -> bool:
    """A server that stays dead is left to the person on call, as no later alert tells of it.

    Other trouble that outlasts its alert opens a new one, as a run that ends by failing does.
    """
    return not (cleared.kind == AlertKind.SERVER_DIED and cleared.ended_unfixed)


def prepare(service: Any, message: Message) -> None:
    name = _name(service)
    setattr(service, _ID_ATTRIBUTES[name], message.incident)
    if name in _CLOSED_BY_ALIAS:
        # A request for each responder would reach only the first: the others repeat its alias.
        service.batch_size = service.default_batch_size
    if message.clears:
        # With this action, a message of the type "success" resolves its incident.
        service.action = "map"


def closes_by_alias(service: Any) -> bool:
    return _name(service) in _CLOSED_BY_ALIAS


def close_by_alias(service: Any, message: Message) -> bool:
    import requests

    plugin = import_module(type(service).__module__)
    address = getattr(plugin, f"{_name(service).upper()}_API_LOOKUP")[service.region_name]
    closing = {"source": "Stoker", "note": message.body}
    if service.user:
        closing["user"] = service.user
    url = f"{address}/{message.incident}/close"
    accepted, _ = service._fetch(requests.post, url, closing, {"identifierType": "alias"})
    return bool(accepted)


def _name(service: Any) -> str:
    """The plugin tells this and the scheme does not, since Apprise reads https URLs too."""
    return type(service).__name__.removeprefix("Notify").lower()
