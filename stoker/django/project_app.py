"""The one app of a Django project, of which a `Stoker()` that the project makes becomes a part."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Unpack

from asgiref.sync import async_to_sync

from stoker.app import Stoker
from stoker.client.producer import Producer
from stoker.django.testing import Outbox, is_testing
from stoker.errors import ConfigurationError
from stoker.runtime.context import process
from stoker.scheduling.schedule import ScheduleOptions
from stoker.settings import Settings

TARGET = "stoker.django:app"
PROGRAM = "python manage.py stoker"


class _LeadsToDatabase:
    """An attribute that, once Django runs tests, leads to the outbox instead."""

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, app: "Member", _owner: type) -> Any:
        app.use_outbox_in_tests()
        return app.__dict__[self._name]

    def __set__(self, app: "Member", value: Any) -> None:
        app.__dict__[self._name] = value


class _ProjectProducer(Producer):
    """It refuses where another app would fall back on a file in the working directory."""

    why_no_database = (
        'Stoker has no database yet. Add "stoker.django" to INSTALLED_APPS, and use manage.py or '
        "set DJANGO_SETTINGS_MODULE. In a script, call django.setup() first."
    )

    def warn_if_default(self) -> None:
        if self._is_default:
            raise ConfigurationError(self.why_no_database)


class Member(Stoker):
    """The project's app under any of its names."""

    producer: Any = _LeadsToDatabase()
    settings: Any = _LeadsToDatabase()
    outbox: Outbox

    def recurring(
        self,
        name: str,
        task: Any,
        *,
        kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[ScheduleOptions],
    ) -> None:
        super().recurring(name, process.task_of(task), kwargs=kwargs, **options)

    def use_outbox_in_tests(self) -> None:
        if is_testing() and "outbox" in vars(self):
            self.outbox.use()

    # In these two the switch would otherwise come halfway through, and be undone.

    def override(self, **settings: Any) -> None:
        self.use_outbox_in_tests()
        super().override(**settings)

    def _apply(self, own: Settings) -> None:
        self.use_outbox_in_tests()
        super()._apply(own)

    def _import_path(self) -> str:
        return TARGET


class ProjectApp(Member):
    def __init__(self) -> None:
        super().__init__()
        self._own_producer = _ProjectProducer(self.settings, is_default=not self.names_database)
        self.producer = self._own_producer
        self.outbox = Outbox(self)
        # The job's queries then run on the test's thread, and so in the test's transaction.
        self.async_to_sync = async_to_sync

    def refuse_without_database(self, reason: str) -> None:
        self._own_producer.why_no_database = reason

    def adopt_all_without_url(self) -> None:
        """Wherever and whenever such an app is made, it must not fall back on stoker.db."""

        def offer(other: Stoker) -> None:
            if other._own_settings.database_url in (None, Settings.load().database_url):
                self.adopt([other])

        for other in list(self._instances):
            offer(other)
        self._on_created.append(offer)

    def adopt(self, used: Sequence[Stoker]) -> None:
        """Take over the settings, tasks and hooks of these, and make them other names for this."""
        others = [each for each in used if not isinstance(each, Member)]
        # No task may silently move to another database than the one that its app would use.
        stays = any(each.registry.tasks for each in used if each is self or not each.names_database)
        if others:
            self.configure(**self._chosen_by(others, stays))
        for other in others:
            other.registry.follow(other.settings, self.settings)
            self._take_registry(other)
            self.followers |= other.followers
            other.close()
            # Their tasks, and the project's modules, keep pointing at these objects.
            vars(self).update(vars(other) | vars(self))
            other.__dict__ = vars(self)
            other.__class__ = type(type(other).__name__, (Member, type(other)), {})

    def _chosen_by(self, others: Sequence[Stoker], stays: bool) -> dict[str, Any]:
        defaults = dict(Settings.load())
        chosen: dict[str, Any] = {"include": self.settings.include}
        if stays and self.names_database:
            chosen["database_url"] = self._own_settings.database_url
        for other in others:
            for name, value in other._own_settings:
                if name == "include":
                    chosen[name] += value
                elif value != defaults[name] and chosen.setdefault(name, value) != value:
                    raise ConfigurationError(
                        f"A Django project has one Stoker app, but the one in {other._module_name} "
                        f"has another {name} than the rest. Put the setting in STOKER instead. "
                        "To enqueue for another service, use task_named() rather than @task."
                    )
        return chosen

    def _take_registry(self, other: Stoker) -> None:
        for definition in other.registry.tasks.values():
            self.registry.add_task(definition)
        for schedule in other.registry.schedules.values():
            self.registry.add_schedule(schedule)
        self.registry.tracker = self.registry.tracker or other.registry.tracker
        for each in fields(self.registry):
            if isinstance(hooks := getattr(self.registry, each.name), list):
                hooks.extend(getattr(other.registry, each.name))


#: The project's app. It gets its settings from Django's.
app = ProjectApp()
