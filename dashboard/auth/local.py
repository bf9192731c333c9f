"""`--auth local`: every direct request from this machine is from an operator."""

import re
from ipaddress import IPv6Address, ip_address

from fastapi import Request

from stoker.values.users import User

from .backend import AuthBackend

_FORWARDING = re.compile(r"forwarded|^via$|(real|client|connecting)-ip$|^x-original-|^x-envoy-")
_HOST = re.compile(r"\[(.+)\](?::\d+)?|([^:]+)(?::\d+)?")


class LocalBackend(AuthBackend):
    kind = "local"
    template = "auth/local.html"

    def api_message(self, request: Request) -> str:
        return (
            "This dashboard was started with --auth local, so it answers only direct requests "
            "to localhost from its own machine."
        )

    def takes_enqueuer_token(self, request: Request) -> bool:
        return is_local(request)

    async def identify(self, request: Request) -> User | None:
        return User("local", "operator") if is_local(request) else None


def is_local(request: Request) -> bool:
    # Checking Host stops DNS rebinding, where another site's name is pointed at 127.0.0.1.
    host = _HOST.fullmatch(request.headers.get("host", "").lower())
    return bool(
        request.client
        and _is_loopback(request.client.host)
        and host
        and (host[2] == "localhost" or _is_loopback(host[1] or host[2]))
        and not any(map(_FORWARDING.search, request.headers))
        # No browser uses HTTP/1.0, but a bare nginx proxy_pass may, and it adds no header.
        and request.scope.get("http_version") != "1.0"
    )


def _is_loopback(text: str) -> bool:
    try:
        address = ip_address(text)
    except ValueError:
        return False
    return ((isinstance(address, IPv6Address) and address.ipv4_mapped) or address).is_loopback
