"""Reading a PostgreSQL URL, as libpq, SQLAlchemy, Prisma or Supabase writes it.

No error here quotes the URL: a password cannot be found and hidden in a malformed one.
"""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, unquote_plus

from psycopg.pq import Conninfo

from stoker.errors import ConfigurationError
from stoker.values.urls import POSTGRESQL

_DEFAULTS = {
    "application_name": "stoker",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_LIBPQ_OPTIONS = {each.keyword.decode() for each in Conninfo.get_defaults()}
#: They tune another program's driver or pool, and libpq would refuse them.
_FOREIGN_OPTIONS = {
    "async_fallback",
    "command_timeout",
    "connection_limit",
    "max_connection_lifetime",
    "max_idle_connection_lifetime",
    "pgbouncer",
    "pool_mode",
    "pool_timeout",
    "prepare_threshold",
    "prepared_statement_cache_size",
    "socket_timeout",
    "statement_cache_size",
    "supa",
    "timeout",
    "uselibpqcompat",
    "workaround",
}
#: SQLAlchemy writes a space as +, and libpq keeps a +. In these, a + is the likelier meaning.
_SECRET_OPTION = re.compile(r"password|secret|_key")
_SSL_MODES = {"true": "require", "1": "require", "no-verify": "require", "false": "disable"}

_HOST = r"(?:\[[^\]/?@]+\]|[^\[\]:,/?@]*)(?::\d*)?"
_PLACE = rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?:/(?P<dbname>[^?]*))?(?:\?(?P<query>.*))?"
_WITHOUT_USER = re.compile(_PLACE)
_WITH_USER = re.compile(rf"(?P<user>[^:/]*)(?::(?P<password>[^@]*))?@{_PLACE}")


@dataclass(frozen=True, slots=True)
class PostgresUrl:
    #: The keywords for libpq.
    options: dict[str, str] = field(repr=False)
    #: The database as a user would name it, without a password.
    location: str
    #: Prisma's `schema=`, which goes first on the search path.
    schema: str | None


def parse(url: str) -> PostgresUrl:
    parts = _split(url.removeprefix(POSTGRESQL))
    options = {name: unquote(parts.get(name, "")) for name in ("user", "password", "dbname")}
    options |= _hosts_and_ports(parts["hosts"].split(","))
    pairs = _pairs(parts["query"])
    options |= dict(pairs)
    # SQLAlchemy writes several hosts as host=a:1&host=b:2.
    hosts = [value for name, value in pairs if name == "host"]
    if len(hosts) > 1 or (hosts and re.fullmatch(r"[\w.-]*:\d*", hosts[0])):
        options |= {name: value for name, value in _hosts_and_ports(hosts).items() if value}
    if ports := [value for name, value in pairs if name == "port"]:
        options["port"] = ",".join(ports)
    options = {name: value for name, value in options.items() if value}
    if not re.fullmatch(r"[\d,]*", options.get("port", "")):
        raise _unreadable()
    schema = options.pop("schema", "public")
    _translate_tls(options)
    options = {name: value for name, value in options.items() if name not in _FOREIGN_OPTIONS}
    if unknown := sorted(options.keys() - _LIBPQ_OPTIONS):
        # After a password with an unescaped &, the name would be a part of that password.
        named = "" if _SECRET_OPTION.search(parts["query"]) else f": {unknown[0]}"
        raise ConfigurationError(
            f"The database URL has a parameter that PostgreSQL's driver does not know{named}."
        )
    return PostgresUrl(
        _DEFAULTS | options | {"client_encoding": "utf8"},
        _location(options),
        None if schema == "public" else schema,
    )


def _split(text: str) -> dict[str, str]:
    """An unescaped @ would put the rest of a password in a name that errors show."""
    for pattern in (_WITHOUT_USER, _WITH_USER):
        if match := pattern.fullmatch(text):
            parts = match.groupdict("")
            holders = {pair.partition("=")[0] for pair in parts["query"].split("&") if "@" in pair}
            may_have_password = ":" in text.partition("@")[0]
            if holders <= _LIBPQ_OPTIONS and not ("@" in parts["dbname"] and may_have_password):
                return parts
    raise _unreadable()


def _pairs(query: str) -> list[tuple[str, str]]:
    pairs = [pair.partition("=") for pair in query.split("&")]
    return [
        (unquote(name), unquote(value) if _SECRET_OPTION.search(name) else unquote_plus(value))
        for name, _, value in pairs
        if value
    ]


def _hosts_and_ports(addresses: list[str]) -> dict[str, str]:
    hosts, ports = [], []
    for address in addresses:
        match = re.fullmatch(r"(.*):(\d*)", address)
        host, port = match.groups() if match else (address, "")
        hosts.append(unquote(host.strip("[]")))
        ports.append(port)
    return {"host": ",".join(hosts), "port": ",".join(ports) if any(ports) else ""}


def _translate_tls(options: dict[str, str]) -> None:
    """Put other drivers' TLS options in libpq's words, never asking for less than they do."""
    if options.pop("requiressl", "") == "1":
        options.setdefault("sslmode", "require")
    if mode := options.pop("sslmode", options.pop("ssl", "")).lower():
        options["sslmode"] = _SSL_MODES.get(mode, mode)
    accept, identity = options.pop("sslaccept", ""), options.pop("sslidentity", "")
    if identity and "sslkey" not in options:
        raise ConfigurationError(
            "The database URL has sslidentity, but libpq cannot read a PKCS #12 file. Convert it "
            "with `openssl pkcs12 -in client.p12 -out client.pem -nodes`, and give sslcert="
            "client.pem&sslkey=client.pem instead. The server's CA then goes in sslrootcert."
        )
    if accept and "sslcert" in options and "sslkey" not in options:
        # To Prisma, `sslcert` is the certificate that signed the server's.
        options.setdefault("sslrootcert", options.pop("sslcert"))
    if accept == "strict" and mode != "disable":
        options["sslmode"] = "verify-full"
        options.setdefault("sslrootcert", "system")


def _location(options: dict[str, str]) -> str:
    hosts = options.get("host", options.get("hostaddr", "")).split(",")
    ports = options.get("port", "").split(",")
    if len(ports) == 1:
        ports *= len(hosts)
    if len(ports) != len(hosts):
        raise ConfigurationError("The database URL must have one port, or one for each host.")
    addresses = ",".join(
        (f"[{host}]" if ":" in host else quote(host, safe="")) + (port and f":{port}")
        for host, port in zip(hosts, ports, strict=True)
    )
    user = quote(options.get("user", "")) + (":***" if "password" in options else "")
    return f"{POSTGRESQL}{user and f'{user}@'}{addresses}/{quote(options.get('dbname', ''))}"


def _unreadable() -> ConfigurationError:
    return ConfigurationError(
        "The database URL cannot be read. Use postgresql://user:password@host:5432/name, "
        "with a numeric port and any @ in the password written as %40."
    )
