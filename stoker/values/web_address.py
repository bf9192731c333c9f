"""Web addresses in settings."""

import re
from importlib.util import find_spec

from stoker.errors import ConfigurationError

_SCHEME = "[a-zA-Z0-9]+://"


def checked(typed: str) -> str:
    match = re.fullmatch(r"(https?)(://[^\s/?#]+\S*)", typed.strip(), re.IGNORECASE)
    if not match:
        raise ConfigurationError("It must be an address that starts with http:// or https://.")
    return match[1].lower() + match[2]


def base(typed: str) -> str:
    """An address to which paths are added."""
    address = checked(typed).rstrip("/")
    if re.search("[?#]", address):
        raise ConfigurationError("It must end with its path, without ? or #.")
    return address


def prefix(typed: str) -> str:
    """A path with one slash before each part and none after, or "" for the root."""
    parts = [part for part in typed.strip().split("/") if part]
    if "://" in typed or any(part in (".", "..") or re.search(r"[?#\\]", part) for part in parts):
        raise ConfigurationError(f"It must be a path such as /ops/jobs, not {typed!r}.")
    return "".join(f"/{part}" for part in parts)


def alert_urls(typed: object) -> object:
    """Apprise URLs, as a list or in one text. A comma inside a URL does not split it."""
    if isinstance(typed, str):
        typed = re.split(rf"[\s,]+(?={_SCHEME})", typed.strip(", \t\r\n"))
    if not isinstance(typed, list | tuple):
        return typed
    urls = [url for each in typed if (url := str(each).strip())]
    for position, url in enumerate(urls, 1):
        if not re.match(_SCHEME, url):
            raise ConfigurationError(f"URL number {position} does not start with service://.")
    if urls and find_spec("apprise") is None:
        raise ConfigurationError("Alerts need Apprise. Install Stoker with its alerts extra.")
    return urls
