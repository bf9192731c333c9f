"""What happens when Django starts, and when it migrates."""

import logging
import sys
from importlib import import_module
from typing import Any

from django.apps import AppConfig, apps
from django.core import checks
from django.db.models.signals import post_migrate, pre_migrate

from stoker.django import database, discovery
from stoker.django.connections import look_after_connections
from stoker.django.project_app import PROGRAM, app
from stoker.django.testing import is_testing
from stoker.django.transactions import join_transactions
from stoker.values.command_hints import note_source


class StokerConfig(AppConfig):
    name = "stoker.django"
    label = "stoker"
    verbose_name = "Stoker"
    #: The entry of DATABASES that holds the jobs, unless a URL is given.
    alias: str

    def import_models(self) -> None:
        """The settings are read here, as the `ready` of an earlier app may declare schedules."""
        super().import_models()
        self.alias = database.configure(app)

    def ready(self) -> None:
        if sys.argv[1:2] == ["stoker"] and "--reload" in sys.argv:
            # This process only watches, and must outlive a mistake in a tasks.py.
            return
        self._find_tasks()
        join_transactions(app, self.alias)
        note_source(app.settings.url, program=PROGRAM)
        look_after_connections(app)
        # Stoker's tables come first, since a data migration may enqueue.
        pre_migrate.connect(self._migrate, sender=self)
        # Django also sends this signal when it has emptied the tables after a test.
        post_migrate.connect(lambda **_: app.outbox.empty(), sender=self, weak=False)
        checks.register(_check_database)
        # Under a root logger at INFO, it would add nine lines to `migrate` and two to each test.
        alembic = logging.getLogger("alembic")
        alembic.setLevel(alembic.level or logging.WARNING)

    def _find_tasks(self) -> None:
        # A module that is written for workers may call django.setup(), which would raise here.
        vars(apps)["populate"] = lambda _installed: None
        try:
            modules = discovery.import_task_modules()
            app.adopt(discovery.apps_in([*modules, *map(import_module, app.settings.include)]))
            app.adopt_all_without_url()
            for name in app.settings.include:
                import_module(name)
        finally:
            del vars(apps)["populate"]

    def _migrate(self, using: str, **_: Any) -> None:
        from stoker.storage.database import Database

        if using == self.alias and app.names_database and not is_testing():
            opened = Database(app.settings.url, migrate=True, patient=True)
            try:
                opened.prepare()
                opened.build_indexes()
            finally:
                opened.close()


def _check_database(**_: Any) -> list[checks.Warning]:
    if app.names_database or is_testing():
        return []
    return [checks.Warning(app.producer.why_no_database, id="stoker.W001")]
