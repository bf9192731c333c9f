"""Finding an app by its name, as each of a server's processes does."""

import importlib
import re
import sys
import time
from pathlib import Path
from typing import Any, TypeGuard

from stoker.errors import ConfigurationError
from stoker.runtime import context
from stoker.runtime.registry import App
from stoker.settings import Settings


def load_app(target: str) -> App:
    """Import "module:attribute", and the modules that the app includes."""
    module_name, _, attribute = (part.strip() for part in target.partition(":"))
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    if not all(re.fullmatch(r"[\w-]+", part) for part in module_name.split(".")):
        raise ConfigurationError(
            f"Name the app as module:attribute, such as shop:app; not {target!r}."
        )
    context.process.loading_app, began = True, time.monotonic()
    directory = _working_directory()
    try:
        app = _find_app(module_name, attribute or "app")
        import_included(app.settings)
        context.process.import_seconds = time.monotonic() - began
        if _working_directory() != directory:
            context.process.directory_before_import = directory
        return app
    finally:
        context.process.loading_app = False


def _working_directory() -> str | None:
    try:
        return str(Path.cwd())
    except FileNotFoundError:
        return None


def _find_app(module_name: str, attribute: str) -> App:
    module = _import(module_name)
    if _is_app(app := getattr(module, attribute, None)):
        return app
    apps = [name for name, value in vars(module).items() if _is_app(value)]
    problem = "does not exist" if app is None else f"is a {type(app).__name__}, not a Stoker"
    hint = f" Did you mean {module_name}:{apps[0]}?" if apps else ""
    raise ConfigurationError(f"{module_name}:{attribute} {problem}.{hint}")


def import_included(settings: Settings) -> None:
    for name in settings.include:
        _import(name)


def _is_app(value: object) -> TypeGuard[App]:
    # Ask the type, because asking the value would evaluate a lazy proxy in the user's module.
    return hasattr(type(value), "around_run")


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        # A missing import inside the module is the user's bug, and keeps its traceback.
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise ConfigurationError(
            f"There is no module {name} in {Path(sys.path[0]).resolve()} or on the Python path."
        ) from None
