"""A user's project in a temporary directory, with real `stoker` processes."""

import importlib.util
import itertools
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing, suppress

from tests.support.machine import until
from tests.support.server_thread import ServerThread

#: Recovery in a few seconds, with room for a busy machine.
QUICK_RECOVERY = {"heartbeat_interval": 0.25, "aborted_after": 1.5, "server_timeout": 3}

_HEADER = """\
import asyncio, logging, os, signal, subprocess, sys, time
from datetime import date
from pathlib import Path
from stoker import Fail, Retry, Stoker, current_job

app = Stoker({url!r}, **{settings!r})
HERE = Path({directory!r})

def mark(name, text=""):
    with (HERE / f"{{name}}.marks").open("a") as file:
        file.write(f"{{text}}\\n")

def hold(name):
    while not (HERE / f"{{name}}.open").exists():
        time.sleep(0.02)

"""
_numbers = itertools.count(1)


class Process:
    def __init__(self, command, directory, log, environment):
        self._log = log
        with log.open("w") as output:
            self.popen = subprocess.Popen(
                command,
                cwd=directory,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=os.environ | {"PYTHONUNBUFFERED": "1"} | environment,
                start_new_session=True,
            )
        self.pid = self.popen.pid

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait_for(self, text, timeout=40):
        until(lambda: text in self.output or self.popen.poll() is not None, timeout, text)
        assert text in self.output, self.output

    def signal(self, number):
        self.popen.send_signal(number)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self, timeout=30):
        """Send SIGTERM and give the exit code."""
        self.popen.terminate()
        return self.popen.wait(timeout)


class Project:
    """Task code gets `app`, `mark(name, text)` to leave a trace, and `hold(name)` to block."""

    def __init__(self, directory, url):
        self.directory = directory
        self.url = url
        self.module = None
        self._processes = []
        self._modules = []
        self._threads = []

    def define(self, source, name=None, **settings):
        """Write a module of tasks, import it here as well, and give it."""
        name = name or f"tasks_{next(_numbers)}"
        header = _HEADER.format(url=self.url, settings=settings, directory=str(self.directory))
        path = self.directory / f"{name}.py"
        path.write_text(header + textwrap.dedent(source))
        self.module = sys.modules[name] = importlib.util.module_from_spec(
            importlib.util.spec_from_file_location(name, path)
        )
        self._modules.append(self.module)
        exec(compile(path.read_text(), path, "exec"), vars(self.module))
        return self.module

    def start(self, *arguments, **environment):
        """Start `stoker` with these arguments."""
        return self.spawn([sys.executable, "-m", "stoker", *map(str, arguments)], **environment)

    def spawn(self, command, **environment):
        log = self.directory / f"process-{len(self._processes) + 1}.log"
        environment = {"PYTHONDONTWRITEBYTECODE": "1"} | environment
        self._processes.append(Process(command, self.directory, log, environment))
        return self._processes[-1]

    def run(self, *arguments, **environment):
        """Run `stoker` to its end, and give its exit code and output."""
        process = self.start(*arguments, **environment)
        return process.popen.wait(60), process.output

    def server(self, *options, module=None, **environment):
        """Start a server for the module defined last, and wait until it is ready."""
        target = f"{(module or self.module).__name__}:app"
        server = self.start("server", target, *options, **environment)
        server.wait_for("is ready")
        return server

    def server_on_test_clock(self):
        """Run a server for the module defined last on a thread, and give its clock."""
        self._threads.append(ServerThread(self.module, self.directory))
        return self._threads[-1].clock

    def freeze(self, server):
        """SIGSTOP, but not in the middle of a write, which on SQLite would block every other."""
        if self.url.startswith("sqlite"):
            with self.module.app.database.write():
                server.signal(signal.SIGSTOP)
                # It may be waiting for the file lock, and must have stopped before that is free.
                os.waitid(os.P_PID, server.pid, os.WSTOPPED | os.WNOWAIT)
        else:
            server.signal(signal.SIGSTOP)

    def marks(self, name):
        path = self.directory / f"{name}.marks"
        return path.read_text().splitlines() if path.exists() else []

    def release(self, name):
        (self.directory / f"{name}.open").touch()

    def sqlite(self):
        return closing(sqlite3.connect(self.url.removeprefix("sqlite:///"), timeout=30))

    def close(self):
        for thread in self._threads:
            thread.close()
        for process in self._processes:
            if process.popen.poll() is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.popen.wait()
            print(f"--- {process.popen.args[2:]}\n{process.output[-6000:]}")
        for module in self._modules:
            module.app.close()
            sys.modules.pop(module.__name__, None)
