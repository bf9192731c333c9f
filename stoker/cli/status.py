"""stoker status"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker.cli import output
from stoker.cli.common import with_admin

if TYPE_CHECKING:
    from stoker.admin import Admin

_BARS = " ▁▂▃▄▅▆▇█"
_WIDEST = 60


@click.command("status")
@output.period_option("hour")
@output.json_option
@with_admin
def command(admin: Admin, period: str, as_json: bool) -> None:
    """Show the headline numbers and the trend."""
    now, chart = admin.headline(), admin.chart(period)
    if as_json:
        output.print_json({"overview": now, "chart": chart})
        return
    counts = (f"{jobs:,} {name}" for name, jobs in now.counts.items() if jobs and name != "all")
    output.print_facts(
        {
            "Database": admin.database.location,
            "Jobs": ", ".join(counts) or "none",
            "Oldest waiting": output.duration(now.oldest_wait),
            "Servers": f"{now.live_servers} alive, {now.silent_servers} silent",
            "Workers": f"{now.busy_workers} of {now.workers} busy",
            "Rate": f"{now.rate:,.1f} attempts a second",
        }
    )
    output.print_heading(f"The last {output.duration(chart.step * len(chart.times))}")
    output.print_facts({"Succeeded": _trend(chart.succeeded), "Failed": _trend(chart.failed)})


def _trend(series: list[int]) -> str:
    per_bar = -(-len(series) // _WIDEST)
    sums = [sum(series[start : start + per_bar]) for start in range(0, len(series), per_bar)]
    bars = "".join(_BARS[-(-each * (len(_BARS) - 1) // (max(sums) or 1))] for each in sums)
    return f"{bars} {sum(series):,}"
