"""Totals that only grow, for counters."""

from sqlalchemy import select

from stoker.storage.maintenance.rollups import ALL_TIME, tally_of
from stoker.storage.schema.queue import stats
from stoker.storage.transaction import Transaction
from stoker.values.run_stats import Tallies


def all_time(tx: Transaction) -> Tallies:
    rows = tx.execute(select(stats).where(stats.c.resolution == ALL_TIME))
    return {(row.queue, row.task): tally_of(row) for row in rows}
