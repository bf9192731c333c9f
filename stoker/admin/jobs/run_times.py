"""How long runs took. Time in which a run's server was silent is never counted."""

from collections.abc import Sequence

from stoker.admin.snapshot import Snapshot
from stoker.storage.queries import job_rows
from stoker.storage.queries.job_rows import JobRow
from stoker.values.states import State


def run_times(snapshot: Snapshot, rows: Sequence[JobRow]) -> dict[int, float]:
    """The seconds that the latest run of each started job took, or has taken so far."""
    snapshot.load_servers({row.server_id for row in rows})
    # The finishing time of these jobs may be long after their runs ended. Their histories know.
    late = {
        row.id
        for row in rows
        if row.started_at and (row.state == State.DELETED or row.error_type == "ServerLost")
    }
    ends = job_rows.run_ends(snapshot.tx, list(late)) if late else {}
    seconds = {}
    for row in rows:
        if row.started_at:
            end = ends.get(row.id) or row.finished_at or snapshot.now
            if row.id in late or row.state == State.PROCESSING:
                end = silent_since(snapshot, row.server_id, end) or end
            seconds[row.id] = max(end - row.started_at, 0)
    return seconds


def silent_since(snapshot: Snapshot, server_id: int | None, at: float) -> float | None:
    """The server's last sign of life, if it was silent at that time and has not been back since.

    This covers runs that have not ended yet, and those that release 0.1.0 ended.
    """
    server = snapshot.server(server_id)
    return server.seen_at if server and at - server.seen_at > server.aborted_after else None
