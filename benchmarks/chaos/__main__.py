import shutil
import signal
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.chaos.runner import run_chaos

_SHOWN = 5


@click.command(context_settings={"show_default": True})
@click.option("--database", type=click.Choice(["sqlite", "postgres"]), default="sqlite")
@click.option("--jobs", type=click.IntRange(1), default=100_000)
@click.option("--faults", type=click.IntRange(1), default=200)
@click.option("--seed", default=1)
def main(database: str, jobs: int, faults: int, seed: int) -> None:
    """Run mixed jobs on three servers under faults. Exits with 1 if any guarantee was broken."""
    # Exiting through Python stops the servers and the database.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    directory = Path(tempfile.mkdtemp(prefix="stoker-chaos-"))
    click.echo(f"The logs and the ledger are in {directory}, and stay there if a check fails.")
    result = run_chaos(database, jobs, faults, seed, directory)
    for check, violations in result.violations.items():
        click.echo(f"{f'{len(violations):,} FAILED' if violations else 'ok':>9}  {check}")
        for violation in violations[:_SHOWN]:
            click.echo(f"{'':13}{violation}")
    rows = {
        "faults": result.faults.total(),
        **{f"faults: {kind}": count for kind, count in result.faults.items()},
        **result.figures,
        "violations": sum(map(len, result.violations.values())),
    }
    click.echo(f"\n| Seed {seed} | {database} |\n|---|--:|")
    for name, count in rows.items():
        click.echo(f"| {name.capitalize()} | {count:,} |")
    if not result.passed:
        sys.exit(1)
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
