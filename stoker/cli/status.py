"""stoker status and doctor: how the system is doing."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from stoker.cli import output
from stoker.cli.common import AdminCommand, period_option
from stoker.cli.job_detail import link_as_command
from stoker.cli.output import duration, echo
from stoker.errors import StorageError

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.facade.words import PeriodName

_BARS = " ▁▂▃▄▅▆▇█"
_MAX_BARS = 60
_COLOURS = {"error": "red", "warning": "yellow", "hint": "cyan"}


@click.command(cls=AdminCommand)
@period_option("hour")
def status(admin: Admin, period: PeriodName) -> None:
    """Show job counts, servers and recent throughput."""
    headline, chart = admin.headline(), admin.chart(period)
    if output.wants_json():
        output.print_json({"overview": headline, "chart": chart})
        return
    counts = (f"{n:,} {name}" for name, n in headline.counts.items() if n and name != "all")
    starting = f", {headline.starting_workers} starting" if headline.starting_workers else ""
    output.print_facts(
        {
            "Database": admin.database.location,
            "Jobs": ", ".join(counts) or "none",
            "Oldest waiting": duration(headline.oldest_wait),
            "Servers": f"{headline.live_servers} alive, {headline.silent_servers} silent",
            "Workers": f"{headline.busy_workers} of {headline.workers} busy{starting}",
            "Threads": f"{headline.busy_threads:,} of {headline.threads:,} busy",
            "Rate": f"{headline.rate:,.1f} attempts a second",
        }
    )
    output.print_heading(f"The last {duration(chart.step * len(chart.times))}")
    output.print_facts(
        {"Succeeded": _sparkline(chart.succeeded), "Failed": _sparkline(chart.failed)}
    )


@click.command(cls=AdminCommand)
def doctor(admin: Admin) -> None:
    """List everything that is wrong now, and exit with 1 if anything is."""
    from stoker.admin.views.problems import Problem, Trouble

    try:
        problems = admin.attention()
    except StorageError as error:
        kind = Trouble.NO_DATABASE
        problems = [Problem(kind, f"{kind}:", "error", str(error), "", (), 0, None)]
    is_ok = all(problem.severity == "hint" for problem in problems)
    if output.wants_json():
        output.print_json({"database": admin.database.location, "ok": is_ok, "problems": problems})
    else:
        if is_ok:
            echo(f"Nothing is wrong on {admin.database.location}.", fg="green")
        for problem in problems:
            colour = _COLOURS[problem.severity]
            echo(f"{problem.severity.upper()} {problem.kind}: {problem.sentence}", fg=colour)
            for line in filter(None, [problem.remedy, *map(link_as_command, problem.links)]):
                echo(f"    {line}")
    sys.exit(0 if is_ok else 1)


def _sparkline(series: list[int]) -> str:
    per_bar = -(-len(series) // _MAX_BARS)
    sums = [sum(series[start : start + per_bar]) for start in range(0, len(series), per_bar)]
    bars = "".join(_BARS[-(-each * (len(_BARS) - 1) // (max(sums) or 1))] for each in sums)
    return f"{bars} {sum(series):,}"
