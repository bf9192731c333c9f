"""Giving a web app's job server what the web app has declared.

An app factory may import tasks, or add schedules and hooks, which importing the app alone misses.
"""

import inspect
import logging
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from stoker.errors import ConfigurationError
from stoker.runtime.definition import importable_name
from stoker.runtime.loading import load_app
from stoker.runtime.registry import App

log = logging.getLogger("stoker")


class Declarations(NamedTuple):
    names: list[str]
    #: The modules that may have declared them, the likeliest first, and then the web app's factory.
    modules: list[str]

    @classmethod
    def of(cls, app: App, web_app: object) -> Self:
        modules = [getattr(each.function, "__module__", "") for each in app.registry.tasks.values()]
        for value in filter(None, [web_app, app]):
            modules += [module for module, _ in globals_holding(value)]
        known = (importable_name(module) for module in modules if module in sys.modules)
        return cls(sorted(_declared(app)), [*dict.fromkeys(known), *_uvicorn_factory()])

    def complete(self, app: App, target: str) -> None:
        """Add to the app's `include` the modules that declare what it lacks."""
        missing, lost = set(self.names) - _declared(app), set[str]()
        for module in self.modules:
            if missing and module not in sys.modules:
                include = app.settings.include
                try:
                    load_app(target, include=(*include, module))
                except (Exception, SystemExit) as error:
                    log.error("The job server cannot load %s: %r", module, error)
                    # Its workers will not have what this declared before it failed.
                    lost |= missing & _declared(app)
                    app.override(include=include)
                if missing.isdisjoint(declared := _declared(app)):
                    app.override(include=include)
                missing -= declared
        if missing := missing | lost:
            message = (
                f"The job server lacks the {', the '.join(sorted(missing))}. Declare that at the "
                "top level of a module, or call your factory there, as in `web = create_app()`."
            )
            # The jobs of an unknown task wait and say why, and another server may run them.
            if not all(name.startswith("task ") for name in missing):
                raise ConfigurationError(message)
            log.error("%s", message)


def _uvicorn_factory() -> list[str]:
    """ASGI does not tell an app how it was made, but uvicorn's settings are up the stack."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "uvicorn.lifespan.on":
            made_by: Any = getattr(getattr(frame.f_locals.get("self"), "config", None), "app", None)
            if isinstance(made_by, str):
                made_by = pkgutil.resolve_name(made_by)
            if inspect.isfunction(made_by) and not inspect.iscoroutinefunction(made_by):
                return [f"{importable_name(made_by.__module__)}:{made_by.__qualname__}()"]
    return []


def globals_holding(value: object, first: str = "") -> Iterator[tuple[str, str]]:
    """The module and name of each global that is this object."""
    for module in dict.fromkeys([first, *sys.modules]):
        for name, each in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
            if each is value:
                yield importable_name(module), name


def _declared(app: App) -> set[str]:
    registry = app.registry
    names = {f"task {name}" for name in registry.tasks}
    names |= {f"schedule {name}" for name in registry.schedules}
    for kind in ("around_run", "on_worker_start", "on_worker_stop"):
        for hook in getattr(registry, kind):
            named = hook if hasattr(hook, "__name__") else type(hook)
            module = importable_name(getattr(named, "__module__", ""))
            names.add(f"{kind} hook {module}.{named.__name__}")
    return names
