"""Problems of servers, and of Stoker's own background work."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from stoker.admin.diagnosis import jobs as diagnosis
from stoker.admin.diagnosis import links, vacuum
from stoker.admin.problems.common import problem_of
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.jobs import Listing
from stoker.admin.views.problems import Problem, Trouble
from stoker.storage.queries import upkeep
from stoker.values.servers import STORE_RESULTS, FailingStep, ServerRecord
from stoker.values.text import plural
from stoker.values.times import humanise

#: Vacuum that is held back is a problem after this long, or sooner once many rows have died.
_VACUUM_BLOCKED_AFTER = 3600
_MANY_DEAD_ROWS, _WITH_MANY_DEAD_ROWS_AFTER = 100_000, 30
#: It is urgent after this long, which a nightly backup does not take.
_VACUUM_URGENT_AFTER = 6 * 3600
_MANY_UNSUMMED_CHANGES = 50_000


def silent_servers(snapshot: Snapshot) -> Iterator[Problem]:
    held = Counter[int | None]({server.id: 0 for server in snapshot.active})
    held.update(snapshot.processing_by_server)
    snapshot.load_servers(set(held))
    for server_id, jobs in held.items():
        server = snapshot.server(server_id)
        if snapshot.is_alive(server):
            continue
        sentence = f"Server {server.name if server else server_id} "
        sentence += diagnosis.silent_or_gone(snapshot, server)
        related = [links.server(server)] if server else []
        kind, outlook = Trouble.SILENT_SERVER, "It will be declared dead"
        if jobs:
            kind, outlook = Trouble.POSSIBLY_ABORTED, "Its jobs will be rescued"
            sentence += f", leaving {plural(jobs, 'job')} possibly aborted"
            related.insert(0, links.search("Its jobs", Listing.PROCESSING, server=server_id))
        at = diagnosis.rescue_at(snapshot, server)
        when = "after a live server is started" if at is None else diagnosis.from_now(snapshot, at)
        since = server.heartbeat_at if server else None
        yield problem_of(
            kind, server_id, f"{sentence}.", f"{outlook} {when}.", *related, jobs=jobs, since=since
        )


def write_lock(snapshot: Snapshot) -> Iterator[Problem]:
    if waiting := [server for server in snapshot.alive if server.is_locked_out(snapshot.now)]:
        since = max(server.heartbeat_at for server in waiting)
        yield problem_of(
            Trouble.WRITE_LOCK,
            "",
            f"{_named(waiting)} could not get the database's write lock for "
            f"{humanise(snapshot.now - since)}. Running jobs go on, but no new ones start.",
            "Wait for a large batch or an upgrade to end. Otherwise, look for a frozen process "
            "or a transaction that was left open.",
            since=since,
        )


def failing_steps(snapshot: Snapshot) -> Iterator[Problem]:
    """One problem for each action, wherever it fails. Its earliest report gives the error."""
    reports = [step for server in snapshot.alive for step in server.failing]
    earliest: dict[str, FailingStep] = {}
    for step in sorted(reports + snapshot.failing_in_dashboards, key=lambda step: step.since):
        earliest.setdefault(step.action, step)
    for action, step in earliest.items():
        servers = [s for s in snapshot.alive if any(each.action == action for each in s.failing)]
        remedy = "It is tried again by itself once the cause is fixed."
        if action == STORE_RESULTS:
            remedy = "Such a server claims no jobs, and goes on once the cause is fixed."
        yield problem_of(
            Trouble.FAILING_STEP,
            action,
            f"{_named(servers) if servers else 'A dashboard'} cannot {action}. {step.error}",
            remedy,
            *map(links.server, servers[:3]),
            since=step.since,
        )


def _named(servers: list[ServerRecord]) -> str:
    return f"Server {servers[0].name}" if len(servers) == 1 else plural(len(servers), "server")


def unsummed_changes(snapshot: Snapshot) -> Iterator[Problem]:
    """A server that cannot roll up says so itself, unless it is release 0.1.0."""
    if any(server.revision for server in snapshot.alive):
        return
    if upkeep.has_unsummed_changes(snapshot.tx, _MANY_UNSUMMED_CHANGES):
        yield problem_of(
            Trouble.FAILING_STEP,
            "statistics",
            f"Statistics are far behind: {_MANY_UNSUMMED_CHANGES:,} changes or more are waiting.",
            "A server or a dashboard adds them up. If one is running, its log says why it cannot.",
        )


def blocked_vacuum(snapshot: Snapshot) -> Iterator[Problem]:
    if (blocker := snapshot.vacuum_blocker) is None:
        return
    does_harm = blocker.dead_rows >= _MANY_DEAD_ROWS
    if blocker.age >= (_WITH_MANY_DEAD_ROWS_AFTER if does_harm else _VACUUM_BLOCKED_AFTER):
        problem = problem_of(
            Trouble.VACUUM_BLOCKED,
            "",
            vacuum.sentence(blocker),
            vacuum.remedy(blocker),
            since=snapshot.now - blocker.age if blocker.is_exact else None,
        )
        yield replace(problem, severity="error") if blocker.age >= _VACUUM_URGENT_AFTER else problem
