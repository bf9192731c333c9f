"""Naming an alert URL for people. Most parts of one may be secret, so only known ones are shown."""

import re
from urllib.parse import parse_qs, unquote

from stoker.admin.alerts.messages import one_line
from stoker.values.text import trim

#: Apprise knows these names too, but it is too large to load in every process that has a URL.
_SERVICES = {
    **{kind: f"{kind} webhook" for kind in ("json", "xml", "form")},
    **dict.fromkeys(("splunk", "victorops"), "Splunk On-Call"),
    **dict.fromkeys(("msteams", "workflow"), "Microsoft Teams"),
    "betterstack": "Better Stack",
    "gchat": "Google Chat",
    "goalert": "GoAlert",
    "http": "Webhook",
    "incidentio": "incident.io",
    "jira": "Jira Service Management",
    "mailto": "Email",
    "mmost": "Mattermost",
    "ntfy": "ntfy",
    "pagerduty": "PagerDuty",
    "pagertree": "PagerTree",
    "pover": "Pushover",
    "rocket": "Rocket.Chat",
    "tgram": "Telegram",
}
#: In other services' URLs, what stands in the host's place is often a token.
_HAS_A_HOST = re.compile(r"(json|xml|form|http|mmost|rocket|gotify|goalert|opsimate)s?")
_ADDRESS = re.compile(r"(?:[^/?#]*@)?([\w.-]+)(:\d{1,5})?(?:[/?#][^@]*)?", re.I)
#: Short words, as in "ops-alerts2". Anything else in a host or an email address may be a token.
_WORDS = re.compile(r"([a-z]{1,12}\d{0,3}|\d{1,3})([-_.+]([a-z]{1,12}\d{0,3}|\d{1,3}))*", re.I)


def channel_name(url: str) -> str:
    """Such as "Email to ops@example.com" or "Slack #ops", or the URL's own `label`."""
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    options = parse_qs(rest.partition("?")[2])
    service = _SERVICES.get(scheme) or _SERVICES.get(scheme.removesuffix("s"), scheme.capitalize())
    name = service
    if "label" in options:
        name = f"{options['label'][0]} ({service})"
    elif service == "Email" and "to" in options:
        name = f"Email to {', '.join(map(_email, options['to'][0].split(',')))}"
    elif service == "Slack":
        name = " ".join([service, *re.findall(r"[/,=](#[\w-]+)", unquote(rest))])
    elif _HAS_A_HOST.fullmatch(scheme) and (address := _ADDRESS.fullmatch(rest)):
        name = f"{service} at {_host(address[1])}{address[2] or ''}"
    return trim(one_line(name), 100)


def _email(address: str) -> str:
    person, at, domain = address.strip().rpartition("@")
    return f"{_unless_token(person)}@{_host(domain)}" if at else "…"


def _host(host: str) -> str:
    labels = host.lower().split(".")
    domain = labels[-2:] if len(labels) > 1 else []
    return ".".join([*map(_unless_token, labels[: len(labels) - len(domain)]), *domain])


def _unless_token(text: str) -> str:
    return text if _WORDS.fullmatch(text) else "…"
