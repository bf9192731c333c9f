"""The command `python -m benchmarks [SUITE]...`."""

import os
import shlex
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from benchmarks.harness import machine
from benchmarks.harness.backends import DATABASES, Backends
from benchmarks.harness.processes import LOCAL
from benchmarks.harness.report import Report
from benchmarks.harness.runner import QUICK, Runner, Sizes, matches, progress
from benchmarks.libraries.contenders import ALL, DBOS
from benchmarks.suites import features, pages, peers, production, scale, steps, upgrade, workers

SUITES = {
    "peers": peers,
    "scale": scale,
    "pages": pages,
    "features": features,
    "production": production,
    "workers": workers,
    "steps": steps,
    "upgrade": upgrade,
}
_COUNT = click.IntRange(1)
_CHOICES = {f"Scenarios of {name}": suite.SCENARIOS for name, suite in SUITES.items()} | {
    "Contenders": list(dict.fromkeys(each.name for each in (*ALL, DBOS)))
}


def _split(_context: object, _option: object, values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(part.strip().lower() for value in values for part in value.split(","))


def _numbers(context: object, option: object, values: tuple[str, ...]) -> tuple[float, ...]:
    return tuple(map(click.FloatRange(0), _split(context, option, values)))


def _list_option(*names: str, help: str, callback: Any = _split) -> Any:
    return click.option(*names, multiple=True, callback=callback, metavar="A,B", help=help)


@click.command(
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="\n\n".join(f"{title}: {', '.join(names)}" for title, names in _CHOICES.items()),
)
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES), case_sensitive=False))
@_list_option("-s", "--scenario", "scenarios", help="Names, their first words, or globs.")
@_list_option("-d", "--database", "databases", help="Stoker's: sqlite, postgres. Default: both.")
@_list_option("-c", "--contender", "contenders", help="Names, their first words, or globs.")
@_list_option("--path", "paths", help="Only the pages and lists whose paths match, as /api/*.")
@_list_option("--delay", "delays", callback=_numbers, help="To PostgreSQL, ms. Default: 0,2,20.")
@_list_option("--size", "scales", help="For production: small, large. Default: both.")
@click.option("--jobs", type=_COUNT, help="Jobs in a drain. Default: 50,000.")
@click.option("--backlog", type=click.IntRange(1_000), help="A full database. Default: 1,000,000.")
@click.option(
    "--rounds", type=_COUNT, help="For a median. Default: 3; production, workers, steps 1."
)
@click.option("--samples", type=_COUNT, help="Requests for each page. Default: 20.")
@click.option("--factor", type=click.FloatRange(0.01), help="Scales all other sizes. Default: 1.")
@click.option("--quick", is_flag=True, help="Tiny sizes, only to see that everything runs.")
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Default: a new directory in benchmarks/.local/results.",
)
def main(
    suites: tuple[str, ...],
    scenarios: tuple[str, ...],
    databases: tuple[str, ...],
    contenders: tuple[str, ...],
    paths: tuple[str, ...],
    quick: bool,
    output: Path | None,
    **given: Any,
) -> None:
    """Measure Stoker. Tables go to standard output, and progress to standard error."""
    chosen = [(name, SUITES[name]) for name in suites or SUITES]
    _check("scenario", scenarios, [name for _, suite in chosen for name in suite.SCENARIOS])
    _check("database", databases, list(DATABASES))
    _check("contender", contenders, _CHOICES["Contenders"])
    _check("size", given["scales"], list(Sizes().scales))
    # Drop the caller's settings, so that Stoker runs with its defaults and never on their database.
    for name in [name for name in os.environ if name.upper().startswith("STOKER_")]:
        del os.environ[name]
    # Exiting through Python stops the child processes and removes the temporary databases.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))

    given["production_rounds"] = given["rounds"]
    sizes = replace(QUICK if quick else Sizes(), **{k: v for k, v in given.items() if v})
    directory = output or LOCAL / "results" / time.strftime("%Y%m%d-%H%M%S")
    directory.mkdir(parents=True, exist_ok=True)
    report = Report(f"python -m benchmarks {shlex.join(sys.argv[1:])}".strip(), machine.describe())
    databases = tuple(name for name in DATABASES if matches(name, databases))
    started = time.monotonic()
    try:
        with Backends() as backends:
            runner = Runner(
                sizes, databases, scenarios, contenders, paths, backends, report, directory
            )
            for name, suite in chosen:
                if runner.chosen(suite.SCENARIOS):
                    with runner.reporting_failure(f"benchmarks.{name}"):
                        suite.run(runner)
    finally:
        report.conclude()
        report.save(directory)
        progress(f"Took {time.monotonic() - started:.0f} s. The results are in {directory}")
    sys.exit(1 if report.failures else 0)


def _check(what: str, patterns: tuple[str, ...], names: list[str]) -> None:
    for pattern in patterns:
        if not any(matches(name, (pattern,)) for name in names):
            raise click.UsageError(f"There is no {what} {pattern}. Choose from {', '.join(names)}.")


if __name__ == "__main__":
    main()
