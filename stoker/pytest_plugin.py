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

    target = _target(request.path.parent, request.config.invocation_params.dir)
    app = _configured_already(target) or cast("Stoker", load_app(target))
    # Even if the factory only adds hooks, the next test must not call it again.
    app.was_configured = True
    return app


def _target(tests: Path, working_directory: Path) -> str:
    from stoker.runtime.project import EXAMPLE, Project, find_project

    django = sys.modules.get("django.apps")
    if django and django.apps.ready and django.apps.is_installed("stoker.django"):
        return "stoker.django:app"
    named = os.environ.get("STOKER_APP")
    if project := Project(named, working_directory) if named else find_project(tests):
        if str(project.directory) not in sys.path:
            project.add_to_path()
        return project.target
    pytest.fail(
        "Stoker cannot tell which app to test. Return it from a fixture named stoker_app in "
        f"conftest.py, or name it in pyproject.toml:\n\n{EXAMPLE}",
        pytrace=False,
    )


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
