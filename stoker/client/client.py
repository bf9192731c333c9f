"""The part of an app that its tasks, jobs and batches use: its settings and its database."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakSet

from stoker.client.producer import Producer
from stoker.errors import ConfigurationError
from stoker.runtime.registry import Registry
from stoker.settings import (
    DEFAULT_DATABASE,
    LogFormat,
    LogLevel,
    Settings,
)
from stoker.values import urls

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.storage.database import Database


class Follower(Protocol):
    def follow(self, app: Client) -> None: ...


class Client:
    """The base class of `Stoker`."""

    #: A framework's own way for a test to run an async job, if the test has no event loop.
    async_to_sync: Callable[[Callable[[], Any]], Callable[[], Any]] | None = None

    def __init__(self, settings: Settings) -> None:
        self.registry = Registry()
        #: The app's dashboards, which are told whenever its settings may have changed.
        self.followers: WeakSet[Follower] = WeakSet()
        self.was_configured = False
        self._own_settings = settings
        self._overrides: dict[str, Any] = {}
        # Resolved now, because the program may change its directory before the first job.
        self._default_url = settings.database_url or urls.database_url(DEFAULT_DATABASE)
        self.settings = self._combined(settings)
        self.producer = Producer(self.settings, is_default=not self.names_database)

    @property
    def admin(self) -> Admin:
        from stoker.admin import Admin

        return Admin(self.database, self.settings)

    @property
    def database(self) -> Database:
        return self.producer.database

    @property
    def names_database(self) -> bool:
        """Whether a keyword, a variable or a flag has said where the jobs are kept."""
        return bool(self._own_settings.database_url or self._overrides.get("database_url"))

    def configure(
        self,
        database_url: object = None,
        *,
        log_level: LogLevel | None = None,
        log_format: LogFormat | None = None,
        **settings: Any,
    ) -> None:
        """Change settings before the first use, as an app factory does. Tasks follow them."""
        if database_url is not None and self.producer.is_isolated:
            try:
                urls.database_url(database_url)
            except ConfigurationError:
                # A test's factory often gives an in-memory database, and its jobs need none.
                database_url = None
        own = self._own_settings.changed(
            database_url=database_url, log_level=log_level, log_format=log_format, **settings
        )
        if self.producer.is_in_use and self._combined(own).url != self.settings.url:
            raise ConfigurationError(
                f"This app has already used {self.database.location}, and jobs that it stored "
                "there would be left behind. Call configure() before the first use, or call "
                "close() first to change the database on purpose."
            )
        self._apply(own)
        self.was_configured = True

    def override(self, **settings: Any) -> None:
        """Set what wins over the app's own settings, even later ones, as a command's flags do."""
        self._overrides = self._overrides | {k: v for k, v in settings.items() if v is not None}
        self._apply(self._own_settings)

    @contextmanager
    def redirected(self, producer_type: type[Producer], **overrides: Any) -> Iterator[None]:
        """Use another producer and database for the length of the block."""
        before = self._overrides, self.producer
        self.producer = producer_type(self.settings)
        try:
            self.override(**overrides)
            yield
        finally:
            self.close()
            self._overrides, self.producer = before
            self._apply(self._own_settings)

    def _combined(self, own: Settings) -> Settings:
        settings = own.changed(**self._overrides) if self._overrides else own
        return settings.model_copy(
            update={"database_url": settings.database_url or self._default_url}
        )

    def _apply(self, own: Settings) -> None:
        settings = self._combined(own)
        if settings != self.settings:
            self.registry.follow(self.settings, settings)
            self.settings = settings
        self._own_settings = own
        self.producer.follow(self.settings, is_default=not self.names_database)
        for follower in list(self.followers):
            follower.follow(self)

    def close(self) -> None:
        """Close idle connections. The app opens new ones if it is used again."""
        self.producer.close()

    def shares_database_with(self, other: Client) -> bool:
        return self.settings.database_url == other.settings.database_url

    def read_parent_results(self, job_id: int) -> list[tuple[str, str | None]]:
        """The task name and the stored result of each of the job's parents."""
        from stoker.storage.queue import continuations

        return self.database.read_with_retry(lambda tx: continuations.parent_results(tx, job_id))
