"""What happens when Django starts, and after it has migrated."""

import sys
from importlib import import_module
from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate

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
        modules = discovery.import_task_modules() + list(map(import_module, app.settings.include))
        app.adopt(discovery.apps_in(modules))
        for name in app.settings.include:
            import_module(name)
        join_transactions(app, self.alias)
        note_source(app.settings.url, program=PROGRAM)
        app.registry.on_worker_start.insert(0, lambda: look_after_connections(app))
        post_migrate.connect(self._migrate, sender=self)

    def _migrate(self, using: str, **_: Any) -> None:
        from stoker.storage.database import Database

        if is_testing():
            # Django also sends this signal when it has emptied the tables after a test.
            app.outbox.empty()
        elif using == self.alias and app.names_database:
            opened = Database(app.settings.url, migrate=True, patient=True)
            try:
                opened.prepare()
                opened.build_indexes()
            finally:
                opened.close()
