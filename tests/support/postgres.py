"""A throwaway PostgreSQL server on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.machine import free_port, until

# PostgreSQL refuses to run as root.
OWNER = "postgres" if os.geteuid() == 0 else None


def programs():
    """The directory of initdb and pg_ctl, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, durable=False, standby_of=None, **settings):
        """Given the port of a primary, it is a streaming standby of that."""
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="stoker-pg-"))
        self._numbers = itertools.count(1)
        self._options = (
            f"-p {self.port} -c listen_addresses=127.0.0.1 -k {self.directory} "
            f"-c max_connections=200 -c fsync={'on' if durable else 'off'} "
            "-c max_prepared_transactions=5"
            + "".join(f" -c {name}={value}" for name, value in settings.items())
        )
        if OWNER:
            shutil.chown(self.directory, OWNER)
        if standby_of:
            source = f"host=127.0.0.1 port={standby_of} user=stoker"
            # It would warn that it skips the primary's socket.
            source += " options=--client_min_messages=error"
            self._run("pg_basebackup", "-d", source, "-R", "-c", "fast", "--no-sync")
        else:
            self._run("initdb", "-U", "stoker", "-A", "trust", "-E", "UTF8", "--locale=C", "-N")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if (self.directory / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.directory)

    @property
    def pid(self):
        return int((self.directory / "postmaster.pid").read_text().split()[0])

    @property
    def _by_copying_files(self):
        """Since version 15, the default is to log every page of a new database, which is slower."""
        version = int((self.directory / "PG_VERSION").read_text())
        return "STRATEGY FILE_COPY" if version >= 15 else ""

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", self.directory / "log", "-o", self._options)

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def kill(self):
        """SIGKILL all its processes, as if their machine had lost power."""
        postmaster, pid_file = psutil.Process(self.pid), self.directory / "postmaster.pid"
        postmaster.suspend()
        for process in (*postmaster.children(), postmaster):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        # A killed server leaves its shared memory segment behind.
        segment = pid_file.read_text().splitlines()[6].split()[1]
        subprocess.run(["ipcrm", "-m", segment], check=False)
        pid_file.unlink()

    def replicate_synchronously(self):
        """Once this returns, its standby has every commit that was or will be acknowledged."""
        until(lambda: self._execute("SELECT count(*) FROM pg_stat_replication"), 120)
        self._execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self._execute("SELECT pg_reload_conf()")
        until(lambda: self._execute("SHOW synchronous_standby_names"), 120)
        # It is the checkpointer that puts the setting into effect.
        self._execute("CHECKPOINT")
        self._execute("SELECT pg_logical_emit_message(true, 'test', 'waits for the standby')")

    def promote(self):
        self._execute("SELECT pg_promote()")

    def refuse_writes(self):
        """Make it read-only, as a switchover does, and leave its connections open."""
        self._execute("ALTER SYSTEM SET default_transaction_read_only = on")
        self._execute("SELECT pg_reload_conf()")
        until(lambda: self._execute("SHOW transaction_read_only") == "on")

    def catch_up_with(self, primary):
        position = primary._execute("SELECT pg_current_wal_flush_lsn()")
        until(lambda: self._execute(f"SELECT pg_last_wal_replay_lsn() >= '{position}'"))

    def url(self, name):
        return f"postgresql://stoker@127.0.0.1:{self.port}/{name}"

    def create_database(self, copy_of=None):
        """Give the URL of a new database, which is empty unless another's URL is given."""
        name = f"jobs_{next(self._numbers)}"
        template = f"TEMPLATE {copy_of.rpartition('/')[2]}" if copy_of else ""
        self._execute(f"CREATE DATABASE {name} {template} {self._by_copying_files}")
        return self.url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchone()[0] if cursor.description else None

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", self.directory, *arguments]
        subprocess.run(
            command, user=OWNER, cwd=self.directory, check=True, stdout=subprocess.DEVNULL
        )
