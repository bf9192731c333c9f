"""Every setting. Each is a keyword of `Stoker` and a STOKER_* environment variable."""

import difflib
import math
import os
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote, unquote, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from stoker.errors import ConfigurationError
from stoker.redaction.redactor import DEFAULT_SECRET_NAMES, Redactor, redactor_for
from stoker.values import urls
from stoker.values.servers import MAX_WORKERS
from stoker.values.task_spec import MAX_COUNT
from stoker.values.text import checked_name, queue_name
from stoker.values.times import seconds
from stoker.values.users import allow_list_entries

DAY = 86400.0
DEFAULT_DATABASE = Path("stoker.db")

_Level = Literal["debug", "info", "warning", "error", "critical"]
#: Python's own names for the levels are in capitals.
LogLevel = _Level | Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"]
LogFormat = Literal["text", "json"]


def usable_cores() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cgroup = Path("/sys/fs/cgroup")
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
            if quota > 0:
                return min(cores or 1, math.ceil(quota / period))
    return cores or 1


def warn_of_default_database(url: str) -> None:
    warnings.warn(
        f"No database URL is set, so Stoker uses {url.removeprefix(urls.SQLITE)}. "
        "Pass one to Stoker() or configure(), or set STOKER_DATABASE_URL.",
        stacklevel=2,
    )


def _split(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _queues(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(queue_name, names)))


def _by_queue(value: object) -> object:
    """A mapping, or its text: "ocr=2, video=1" or JSON."""
    if isinstance(value, str):
        pairs = [re.split("[=:](?=[^=:]*$)", part) for part in value.strip("{} ").split(",")]
        given = [[side.strip("\"' ") for side in pair] for pair in pairs if "".join(pair).strip()]
        if any(len(pair) != 2 for pair in given):
            raise ValueError(f'It must look like "ocr=2,video=1", not {value!r}')
    elif isinstance(value, Mapping):
        given = list(map(list, value.items()))
    else:
        return value
    counts: dict[str, object] = {}
    for name, count in given:
        if counts.setdefault(queue_name(name), count) != count:
            raise ValueError(f"It gives two numbers for the queue {queue_name(name)}")
    return counts


def _lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _release(value: object) -> str | None:
    """A build number will do. A blank value, as from an unset variable, means no release."""
    text = str(value) if type(value) is int else value
    if text is None or (isinstance(text, str) and not text.strip()):
        return None
    return checked_name(text, "It")


Seconds = Annotated[float, BeforeValidator(lambda value: seconds(value, "It"))]
PositiveSeconds = Annotated[Seconds, Field(gt=0)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Count = Annotated[int, Field(ge=0, le=MAX_COUNT)]
QueueWorkers = Annotated[
    Mapping[str, Annotated[int, Field(ge=1, le=MAX_WORKERS)]], BeforeValidator(_by_queue)
]
AnyCase = BeforeValidator(_lowered)
AllowList = Annotated[Names, AfterValidator(allow_list_entries)]
AlertUrls = Annotated[tuple[str, ...], BeforeValidator(urls.alert_urls)]
WebAddress = Annotated[str, AfterValidator(urls.web_address)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, validate_default=True
    )

    database_url: Annotated[str, BeforeValidator(urls.database_url)] | None = Field(
        default=None, repr=False
    )
    auto_migrate: bool = True
    name: Annotated[str, AfterValidator(lambda name: checked_name(name, "It"))] = "default"
    shares_tasks_with: Names = ()
    include: Names = ()
    release: Annotated[str | None, BeforeValidator(_release)] = None

    queues: Annotated[Names, AfterValidator(_queues)] = ()
    workers: int = Field(default_factory=lambda: min(5 * usable_cores(), 20), ge=1, le=MAX_WORKERS)
    async_jobs: int = Field(default=100, ge=1, le=10_000)
    threads: int = Field(default=50, ge=1, le=5_000)
    queue_workers: QueueWorkers = {}
    preload: bool = False
    worker_max_jobs: int | None = Field(default=None, ge=1)
    worker_idle_timeout: PositiveSeconds = 60.0
    worker_memory_mb: int | None = Field(default=None, ge=1)

    retries: Count = 10
    rescues: Count = 3
    timeout: PositiveSeconds | None = None
    overdue_after: PositiveSeconds = 10.0

    heartbeat_interval: PositiveSeconds = 2.0
    aborted_after: PositiveSeconds = 6.0
    server_timeout: PositiveSeconds = 12.0
    shutdown_timeout: Seconds = 5.0
    stop_grace: Seconds = 3.0

    retention: Seconds = 7 * DAY
    failed_retention: Seconds | None = None
    audit_retention: Seconds = 90 * DAY

    secret_names: Names = tuple(DEFAULT_SECRET_NAMES)
    environment: str = ""
    log_level: Annotated[_Level, AnyCase] = "info"
    log_format: Annotated[LogFormat, AnyCase] = "text"

    dashboard_url: Annotated[str, AfterValidator(urls.base_address)] | None = None
    root_path: Annotated[str, AfterValidator(urls.path_prefix)] = ""
    session_lifetime: PositiveSeconds = DAY / 2
    first_user: str | None = None
    first_password: str | None = Field(default=None, repr=False)
    oidc_issuer: WebAddress | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = Field(default=None, repr=False)
    oidc_viewers: AllowList = ()
    oidc_operators: AllowList = ()
    oidc_roles_claim: Names = ("roles",)
    oidc_groups_claim: Names = ("groups",)

    alert_urls: AlertUrls = Field(default=(), repr=False)
    alert_ping_url: WebAddress | None = Field(default=None, repr=False)
    alert_queue_age: PositiveSeconds = 600.0
    alert_retention: Seconds = 30 * DAY

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Settings from keywords, then the environment, with errors that name the setting."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            raise ConfigurationError(" ".join(map(cls._explain, error.errors()))) from None

    def changed(self, **given: Any) -> Self:
        """A copy with the given settings replaced; None leaves one as it is."""
        changes = {name: value for name, value in given.items() if value is not None}
        return self.load(**dict(self) | changes)

    @property
    def url(self) -> str:
        if self.database_url is not None:
            return self.database_url
        warn_of_default_database(url := urls.database_url(DEFAULT_DATABASE))
        return url

    @property
    def redactor(self) -> Redactor:
        return redactor_for(self.secret_names)

    @property
    def public_path(self) -> str:
        """The prefix under which browsers reach the dashboard, if the settings give one."""
        return self.root_path or unquote(urlsplit(self.dashboard_url or "").path)

    @property
    def public_url(self) -> str | None:
        """The dashboard's address for links, with that prefix and no slash at its end."""
        if self.dashboard_url is None:
            return None
        return urlsplit(self.dashboard_url)._replace(path=quote(self.public_path)).geturl()

    @classmethod
    def _explain(cls, problem: Any) -> str:
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if not problem["loc"]:
            return f"{reason}."
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, cls.model_fields, 1)
            return f"There is no setting {name}." + "".join(f" Did you mean {c}?" for c in close)
        return f"Setting {name} (STOKER_{name.upper()}): {reason}."

    @model_validator(mode="before")
    @classmethod
    def _add_variables(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Names may be in any letter case. An empty variable counts as unset."""
        variables = {name.lower(): value for name, value in os.environ.items() if value}
        found = {name: variables.get(f"stoker_{name}") for name in cls.model_fields}
        return {name: value for name, value in found.items() if value} | given

    @model_validator(mode="after")
    def _check_timeout_order(self) -> Self:
        for shorter, longer in (
            ("heartbeat_interval", "aborted_after"),
            ("aborted_after", "server_timeout"),
        ):
            if getattr(self, shorter) >= getattr(self, longer):
                raise ValueError(
                    f"{longer} ({getattr(self, longer):g} s) must be longer than "
                    f"{shorter} ({getattr(self, shorter):g} s)"
                )
        return self

    @model_validator(mode="after")
    def _refuse_incomplete_sign_in(self) -> Self:
        for group in (
            ("first_user", "first_password"),
            ("oidc_issuer", "oidc_client_id", "oidc_client_secret"),
        ):
            missing = [name for name in group if not getattr(self, name)]
            if missing and len(missing) < len(group):
                raise ValueError(f"{', '.join(group)} go together, but {missing[0]} is not set")
        if bool(self.oidc_issuer) != bool(self.oidc_viewers or self.oidc_operators):
            raise ValueError(
                "Single sign-on needs both oidc_issuer and a list of who may enter, "
                "in oidc_viewers or oidc_operators"
            )
        return self
