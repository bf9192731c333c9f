"""The one app of a Django project, of which a `Stoker()` that the project makes becomes a part."""

import atexit
import sys
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import fields
from typing import Any

from stoker.app import Stoker
from stoker.client.producer import Producer
from stoker.errors import ConfigurationError
from stoker.settings import Settings

TARGET = "stoker.django:app"


def is_testing() -> bool:
    """Whether a test runner has set up Django's test environment. No signal announces that."""
    utils = sys.modules.get("django.test.utils")
    return utils is not None and hasattr(getattr(utils, "_TestState", None), "saved_data")


class _NeverInTests:
    """An attribute that leads to the database. A test that reads it gets a throwaway one."""

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, app: "Member", _owner: type) -> Any:
        if is_testing():
            app.test_database.use(app)
        return app.__dict__[self._name]

    def __set__(self, app: "Member", value: Any) -> None:
        app.__dict__[self._name] = value


class _TestDatabase:
    """Where jobs go in a test that is not inside `isolated`, as Django's mail goes to an outbox."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._is_changing = False
        self._stack = ExitStack()
        self._producer: Producer | None = None
        atexit.register(self._stack.close)

    def use(self, app: Stoker) -> None:
        from stoker.testing import isolated

        with self._lock:
            if vars(app)["producer"].wants_server and not self._is_changing:
                self._is_changing = True
                try:
                    self._stack.enter_context(isolated(app))
                    self._producer = app.producer
                finally:
                    self._is_changing = False

    def empty(self, app: Stoker) -> None:
        with self._lock:
            if vars(app)["producer"] is self._producer:
                self._is_changing = True
                try:
                    self._stack.close()
                finally:
                    self._is_changing = False


class _ProjectProducer(Producer):
    """It refuses where another app would fall back on a file in the working directory."""

    why_no_database = (
        'Stoker has no database yet. Add "stoker.django" to INSTALLED_APPS, and use it only once '
        "django.setup() has run."
    )

    def warn_if_default(self) -> None:
        if self._is_default:
            raise ConfigurationError(self.why_no_database)


class Member(Stoker):
    """The project's app under one of its names."""

    producer: Any = _NeverInTests()
    settings: Any = _NeverInTests()
    test_database: _TestDatabase

    def _import_path(self) -> str:
        return TARGET


class ProjectApp(Member):
    def __init__(self) -> None:
        self.test_database = _TestDatabase()
        # Django's test environment may be set up already, and there is nothing to redirect yet.
        vars(self).update(vars(Stoker()))
        self.producer = self._project_producer = _ProjectProducer(
            vars(self)["settings"], is_default=not self.names_database
        )

    def refuse_without_database(self, reason: str) -> None:
        self._project_producer.why_no_database = reason

    def adopt(self, others: Iterable[Stoker]) -> None:
        """Take over the settings, tasks and hooks of these, and make them other names for this."""
        defaults, chosen = dict(Settings.load()), dict[str, Any]()
        for other in others:
            for name, value in other._own_settings:
                if name == "include":
                    chosen[name] = (*chosen.get(name, self.settings.include), *value)
                elif value != defaults[name] and chosen.setdefault(name, value) != value:
                    raise ConfigurationError(
                        f"A Django project has one Stoker app, but this one makes several that "
                        f"differ in {name}. Use `from stoker.django import app` for all tasks."
                    )
        self.configure(**chosen)
        for other in others:
            other.registry.follow(other.settings, self.settings)
            self._take_registry(other)
            other.close()
            other.__class__ = type(type(other).__name__, (Member, type(other)), {})
            other.__dict__ = _updated(vars(self), vars(other))

    def _take_registry(self, other: Stoker) -> None:
        for definition in other.registry.tasks.values():
            self.registry.add_task(definition)
        for schedule in other.registry.schedules.values():
            self.registry.add_schedule(schedule)
        for each in fields(self.registry):
            if isinstance(hooks := getattr(self.registry, each.name), list):
                hooks.extend(getattr(other.registry, each.name))


def _updated(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """The shared attributes, with those that only a subclass has."""
    shared.update(own | shared)
    return shared
