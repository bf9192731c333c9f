"""Web addresses in settings."""

import re

from stoker.errors import ConfigurationError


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


def split(typed: object) -> object:
    """Addresses of any scheme, in one text. A comma within an address stays in it."""
    if not isinstance(typed, str):
        return typed
    parts = re.split(r"[\s,]+(?=[a-zA-Z][a-zA-Z0-9]*://)", typed.strip(", \t\r\n"))
    return [part for part in parts if part]
