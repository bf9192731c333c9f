"""`manage.py stoker`, which passes its arguments on to the `stoker` command."""

import argparse
import os
from collections.abc import Sequence
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from stoker.cli import main
from stoker.django.project_app import TARGET


class Command(BaseCommand):
    help = "Run any stoker command on this project's app."
    requires_system_checks = ()

    def run_from_argv(self, argv: list[str]) -> None:
        # Django has applied these already.
        own = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        own.add_argument("--settings")
        own.add_argument("--pythonpath")
        _run(own.parse_known_args(argv[2:])[1], argv[0])

    def print_help(self, prog_name: str, subcommand: str) -> None:
        _run(["--help"], prog_name)

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER)

    def handle(self, *args: str, **_: Any) -> None:
        """For `call_command`, which must not end the process."""
        try:
            _run(args, "manage.py")
        except SystemExit as ended:
            if ended.code:
                raise CommandError(f"stoker {' '.join(args[:1])} failed.") from None


def _run(args: Sequence[str], script: str) -> None:
    os.environ["STOKER_APP"] = TARGET
    main(list(args), prog_name=f"{os.path.basename(script)} stoker")  # noqa: PTH119
