"""stoker servers"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker.cli import output
from stoker.cli.common import AdminGroup
from stoker.cli.output import duration, local_time, print_change, print_list
from stoker.values.servers import requested
from stoker.values.text import plural

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.views.servers import ServerInfo, WorkerInfo

group = AdminGroup("servers", help="List, inspect, resize, quiet, resume and stop servers.")

#: How many of a worker's jobs the table names.
_JOBS = 5


@group.command("list")
@click.option("--gone", default=20, help="How many stopped or dead servers to list.")
def list_servers(admin: Admin, gone: int) -> None:
    """List the servers. This is the default."""
    servers = admin.servers(gone=gone)
    facts = list(map(_facts, servers))
    headings, rows = list(facts[0] if facts else ()), [list(each.values()) for each in facts]
    print_list(servers, headings, rows, "No server has run on this database.")


@group.command()
@click.argument("server")
def show(admin: Admin, server: str) -> None:
    """Show a server, and each worker with its jobs, CPU and memory. SERVER is its name or id."""
    found = admin.server(server)
    if output.wants_json():
        output.print_json(found)
        return
    caps = ", ".join(f"{queue}={most}" for queue, most in found.queue_workers.items())
    more = {
        "Queue workers": caps or None,
        "Preload": "on (shared memory is divided among workers)" if found.preload else "off",
        "Worker start": duration(found.start_seconds),
    }
    output.print_facts(_facts(found) | more)
    output.print_heading("Workers, as of its last heartbeat")
    headings = ("Process", "Status", "Mode", "Queue", "CPU", "Memory", "Jobs")
    output.print_table(headings, map(_worker_row, found.pool), "It has reported none.")


@group.command()
@click.argument("server")
def quiet(admin: Admin, server: str) -> None:
    """Have a server finish its running jobs and claim no more. SERVER is its name or id."""
    done = requested(f"Server {server}", "take no more jobs")
    print_change(admin.quiet_server(server), done, "It is already quiet, stopping or gone.")


@group.command()
@click.argument("server")
def resume(admin: Admin, server: str) -> None:
    """Let a quiet server take jobs again."""
    done = requested(f"Server {server}", "take jobs again")
    print_change(admin.resume_server(server), done, "It is not quiet, or it is gone.")


@group.command()
@click.argument("server")
def stop(admin: Admin, server: str) -> None:
    """Shut a server down, as SIGTERM would."""
    done = requested(f"Server {server}", "stop")
    print_change(admin.stop_server(server), done, "It is already stopping or gone.")


@group.command()
@click.argument("server")
@click.argument("count", metavar="WORKERS", type=int, required=False)
@click.option("--workers", type=int, help="The same as WORKERS.")
def resize(admin: Admin, server: str, count: int | None, workers: int | None) -> None:
    """Change how many workers a server may run, until it restarts. No job is interrupted."""
    sizes = {count, workers} - {None}
    if len(sizes) != 1:
        raise click.UsageError("Give one number of workers, as in: stoker servers resize 3 8")
    size = sizes.pop() or 0
    done = requested(f"Server {server}", f"run up to {plural(size, 'worker')}")
    print_change(admin.resize_server(server, size), done, "It already has that size.")


@group.command("declare-dead")
@click.argument("server")
def declare_dead(admin: Admin, server: str) -> None:
    """End a server that is silent past its timeout, and rescue its jobs."""
    done = f"Server {server} is declared dead."
    print_change(admin.declare_server_dead(server), done, "It is already gone.")


def _facts(server: ServerInfo) -> dict[str, object]:
    return {
        "Id": server.id,
        "Name": server.name,
        "Status": _status(server),
        "Release": server.release,
        "Queues": ", ".join(server.queues or ["all"]),
        "Workers": f"{server.busy_workers}/{server.workers}",
        "Threads": f"{server.busy_threads}/{server.threads}" if server.threads else None,
        "Async": f"{server.busy_async}/{server.async_jobs}",
        "Started": local_time(server.started_at),
        "Heartbeat": f"{duration(server.heartbeat_age)} ago",
    }


def _status(server: ServerInfo) -> str:
    notes: list[str] = [server.status]
    if server.died:
        notes.append("presumed dead" if server.presumed_dead else "died")
    if server.command and server.status == "alive":
        notes.append("quiet" if server.command == "quiet" else "stopping")
    notes += [f"cannot {step.action}" for step in server.failing]
    if server.starting_workers and server.status == "alive":
        notes.append(f"starting {plural(server.starting_workers, 'worker')}")
    if server.locked_out:
        notes.append("waiting for the write lock")
    return ", ".join(notes)


def _worker_row(worker: WorkerInfo) -> tuple[object, ...]:
    jobs = [f"{job.id} {job.task or ''} ({duration(job.duration)})" for job in worker.jobs[:_JOBS]]
    if more := worker.running - len(jobs):
        jobs.append(f"and {more:,} more")
    return (
        worker.pid,
        worker.status,
        worker.mode if worker.running else None,
        worker.queue,
        None if worker.cpu is None else f"{worker.cpu:.0f}%",
        None if worker.memory is None else f"{worker.memory / 2**20:,.0f} MB",
        ", ".join(jobs),
    )
