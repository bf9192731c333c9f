"""`manage.py stoker`, which passes its arguments on to the `stoker` command."""

import argparse
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser

from stoker.cli import main
from stoker.django.project_app import PROGRAM, TARGET
from stoker.runtime.project import Project


class Command(BaseCommand):
    help = "Run any stoker command on this project's app."
    requires_system_checks = ()

    def run_from_argv(self, argv: list[str]) -> None:
        # Django has applied these already, but a command that a message advises needs them too.
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--settings")
        parser.add_argument("--pythonpath")
        known, args = parser.parse_known_args(argv[2:])
        options = [f"--{name}={value}" for name, value in vars(known).items() if value]
        _run(args, shlex.join([*_typed(argv[0]), "stoker", *options]), _target(argv[0]))

    def print_help(self, prog_name: str, subcommand: str) -> None:
        _run(["--help"], PROGRAM)

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER)

    def handle(self, *args: str, **_: Any) -> None:
        """For `call_command`, which must not end the process."""
        try:
            _run(args, PROGRAM)
        except SystemExit as ended:
            if ended.code:
                raise CommandError(f"stoker {' '.join(args[:1])} failed.") from None


def _typed(script: str) -> list[str]:
    if script.endswith("__main__.py"):
        return ["python", "-m", "django"]
    return ["python", script] if script.endswith(".py") else [Path(script).name]


def _target(script: str) -> str:
    if settings.configured and not settings.SETTINGS_MODULE and Path(script).suffix == ".py":
        return f"stoker.django.startup:app_of_script({Path(script).stem!r})"
    return TARGET


def _run(args: Sequence[str], program: str, target: str = TARGET) -> None:
    # It may name the app of another project.
    os.environ.pop("STOKER_APP", None)
    main(list(args), prog_name=program, obj=Project(target, Path.cwd(), program))
