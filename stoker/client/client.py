"""The base class of `Stoker`: the part of an app that its tasks, jobs and batches use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stoker.client.producer import Producer
from stoker.runtime.registry import Registry
from stoker.settings import Settings

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.storage.database import Database


class Client:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.registry = Registry()
        self.producer = Producer(settings.url, migrate=settings.auto_migrate)

    @property
    def admin(self) -> Admin:
        from stoker.admin import Admin

        return Admin(self.database, self.settings)

    @property
    def database(self) -> Database:
        return self.producer.database

    def configure(self, settings: Settings) -> None:
        """Switch to the settings of the command that loaded this app."""
        self.close()
        self.settings = settings
        self.producer = Producer(settings.url, migrate=settings.auto_migrate)

    def close(self) -> None:
        """Close idle connections. The app opens new ones if it is used again."""
        self.producer.close()

    def shares_database_with(self, other: Client) -> bool:
        return self.settings.database_url == other.settings.database_url

    def read_parent_results(self, job_id: int) -> list[tuple[str, str | None]]:
        """The task name and the stored result of each of the job's parents."""
        from stoker.storage.queue import continuations

        with self.database.read() as tx:
            return continuations.parent_results(tx, job_id)
