"""Finding an app by its name, as each of a server's processes does."""

import ast
import importlib.util
import inspect
import os
import re
import sys
import time
from contextlib import suppress
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeGuard

from stoker.errors import ConfigurationError
from stoker.runtime import context
from stoker.runtime.registry import App
from stoker.settings import Settings

_FACTORY_NAME = re.compile("(create|make)_(app|jobs|stoker)")


def load_app(target: str, **overrides: Any) -> App:
    """Load "module:attribute" or "module:factory()", and the modules that the app includes."""
    module_name, _, attribute = (part.strip() for part in target.partition(":"))
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    if not all(re.fullmatch(r"[\w-]+", part) for part in module_name.split(".")):
        raise ConfigurationError(
            "Name the app as module:attribute or module:factory(), such as shop:app; "
            f"not {target!r}."
        )
    context.process.loading_app, began = True, time.monotonic()
    directory = _working_directory()
    try:
        app = _find_with_django(module_name, attribute or "app")
        app.override(**overrides)
        import_included(app.settings)
        context.process.import_seconds = time.monotonic() - began
        if _working_directory() != directory:
            context.process.directory_before_import = directory
        return app
    finally:
        context.process.loading_app = False


def note_directory_of(target: str) -> None:
    """uvicorn imports from the working directory, which that import may since have changed."""
    package = sys.modules.get(re.split("[.:]", target)[0])
    if "" in sys.path and package and (file := getattr(package, "__file__", None)):
        root = str(Path(file).parents[hasattr(package, "__path__")])
        if root in sys.path_importer_cache and root not in map(os.path.abspath, sys.path):
            context.process.directory_before_import = root


def _working_directory() -> str | None:
    try:
        return str(Path.cwd())
    except FileNotFoundError:
        return None


def _find_with_django(module_name: str, attribute: str) -> App:
    """The module goes first, since it may prepare the path or the variables that Django needs."""
    try:
        app = _find_app(module_name, attribute)
    except Exception as error:
        if type(error).__module__ != "django.core.exceptions" or not _set_up_django(None):
            raise
        app = _find_app(module_name, attribute)
    if not module_name.startswith("stoker.demo"):
        _set_up_django(app)
    return app


def _set_up_django(app: App | None) -> bool:
    """Whether this is a project that has "stoker.django" installed."""
    is_named = "DJANGO_SETTINGS_MODULE" in os.environ or Path("manage.py").exists()
    if sys.modules.get("django") or (is_named and importlib.util.find_spec("django")):
        return bool(importlib.import_module("stoker.django.startup").set_up_django(app))
    return False


def _find_app(module_name: str, attribute: str) -> App:
    module, name = _import(module_name), attribute.partition("(")[0].strip()
    value, shown = getattr(module, name, None), f"{module_name}:{name}"
    if name != attribute and callable(value) and not _app_in(value):
        return _call_factory(value, attribute, f"{shown}()")
    if name == attribute and (app := _app_in(value)):
        return app
    if inspect.isroutine(value):
        raise ConfigurationError(
            f'{shown} is a function, not a Stoker. If it makes the app, write "{shown}()".'
        )
    if _app_in(value):
        raise ConfigurationError(f"{shown} is the app itself, so leave out the parentheses.")
    # A factory comes first, because the Stoker beside it has no settings until it is called.
    names = [f"{each}()" for each in vars(module) if _FACTORY_NAME.fullmatch(each)]
    names += [each for each, found in vars(module).items() if _is_app(found)]
    hint = " or ".join(f"{module_name}:{each}" for each in names[:2])
    problem = "does not exist." if value is None else f"is {_describe(value)}"
    raise ConfigurationError(f"{shown} {problem}" + (hint and f" Did you mean {hint}?"))


def _call_factory(factory: Any, call: str, shown: str) -> App:
    args, kwargs = _literal_arguments(call, shown)
    try:
        inspect.signature(factory, follow_wrapped=False).bind(*args, **kwargs)
    except TypeError as error:
        raise ConfigurationError(f"{shown} cannot be called like that: {error}.") from None
    except ValueError:
        pass  # A function written in C may have no signature.
    made = factory(*args, **kwargs)
    if inspect.iscoroutine(made):
        made.close()
        raise ConfigurationError(f"{shown} is async, but a factory must be a plain function.")
    if app := _app_in(made):
        return app
    raise ConfigurationError(f"{shown} returned {_describe(made)}")


def _literal_arguments(call: str, shown: str) -> tuple[list[Any], dict[str, Any]]:
    with suppress(SyntaxError, ValueError, TypeError):
        match ast.parse(call, mode="eval").body:
            case ast.Call(ast.Name(), args, keywords) if all(each.arg for each in keywords):
                named = {str(each.arg): ast.literal_eval(each.value) for each in keywords}
                return list(map(ast.literal_eval, args)), named
    raise ConfigurationError(
        f"{shown} takes only literal arguments, as in \"{shown[:-1]}'dev', debug=True)\"."
    )


def _app_in(value: object) -> App | None:
    """The value if it is an app, or the app of a Flask app."""
    if isinstance(extensions := getattr(value, "extensions", None), dict):
        value = extensions.get("stoker", value)
    return value if _is_app(value) else None


def _describe(value: object) -> str:
    kind = "None" if value is None else f"a {type(value).__name__}"
    if hasattr(value, "wsgi_app"):
        return f"{kind} without a Stoker. Call stoker.flask.init_app() on it."
    return f"{kind}, not a Stoker."


def import_included(settings: Settings) -> None:
    for name in settings.include:
        _call_once(name) if name.endswith("()") else _import(name)


@cache
def _call_once(factory: str) -> None:
    """A web app's factory, for what it declares."""
    module, _, name = factory.removesuffix("()").partition(":")
    attrgetter(name)(_import(module))()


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
