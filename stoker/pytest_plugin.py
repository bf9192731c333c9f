"""The `stoker_jobs` fixture. pytest loads this in every run, so it imports little."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pytest

if TYPE_CHECKING:
    from stoker.app import Stoker
    from stoker.testing import Sandbox

_DJANGO_APP = "stoker.django:app"


@pytest.fixture
def stoker_jobs(stoker_app: Stoker) -> Iterator[Sandbox]:
    """Put the app on a throwaway database. List its jobs with `enqueued()`, and `run()` them."""
    from stoker.testing import isolated

    with isolated(stoker_app) as jobs:
        yield jobs


@pytest.fixture
def stoker_app(request: pytest.FixtureRequest) -> Stoker:
    """The project's app. To choose another, define a fixture with this name in conftest.py."""
    from stoker.runtime.loading import load_app
    from stoker.runtime.project import EXAMPLE

    target = _target(request.path.parent, request.config.invocation_params.dir)
    if target in (None, _DJANGO_APP) and (used := _app_used_by(request.module)):
        return used
    if target is None:
        pytest.fail(
            "Stoker cannot tell which app to test. Return it from a fixture named stoker_app in "
            f"conftest.py, or name it in pyproject.toml:\n\n{EXAMPLE}",
            pytrace=False,
        )
    app = _configured_already(target) or cast("Stoker", load_app(target))
    # Even if the factory only adds hooks, the next test must not call it again.
    app.was_configured = True
    return app


def _target(tests: Path, working_directory: Path) -> str | None:
    from stoker.runtime.project import Project, find_project

    django = sys.modules.get("django.apps")
    if django and django.apps.ready and django.apps.is_installed("stoker.django"):
        return _DJANGO_APP
    named = os.environ.get("STOKER_APP")
    if project := Project(named, working_directory) if named else find_project(tests):
        if str(project.directory) not in sys.path:
            project.add_to_path()
        return project.target
    return None


def _app_used_by(module: object) -> Stoker | None:
    """The one app with tasks that a test's module names, directly or through a task."""
    from stoker import Stoker, Task

    values = getattr(module, "__dict__", {}).values()
    owners = (each.app if issubclass(type(each), Task) else each for each in values)
    apps = {each for each in owners if issubclass(type(each), Stoker) and each.registry.tasks}
    return apps.pop() if len(apps) == 1 else None


def _configured_already(target: str) -> Stoker | None:
    """Calling a factory again would replace the settings that the tests have given it."""
    from stoker.app import Stoker

    if "(" not in target:
        return None
    package = import_module(target.partition(":")[0].strip()).__name__.partition(".")[0]
    modules = [each for name, each in list(sys.modules.items()) if name.split(".")[0] == package]
    # Ask the type, because asking the value would evaluate a lazy proxy.
    values = (each for module in modules for each in vars(module).values())
    apps = {each for each in values if issubclass(type(each), Stoker) and each.was_configured}
    return apps.pop() if len(apps) == 1 else None
