"""Other releases of Stoker, which a test's processes can run in place of today's code."""

import compileall
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support.machine import program

ROOT = Path(__file__).parents[2]
#: Release 0.1.0.
PREVIOUS_COMMIT = "eb3b92f"

#: Add this to a module of tasks. `release()` names the folder of the Stoker that is running.
RELEASE_PROBE = """
def release():
    files = [
        module.__file__ for name, module in list(sys.modules.items())
        if name.partition(".")[0] == "stoker" and getattr(module, "__file__", None)
    ]
    package = Path(sys.modules["stoker"].__file__).parent
    assert all(Path(file).is_relative_to(package) for file in files), "Two releases are mixed."
    return str(package.parent)
"""


class Release:
    """A `stoker` package in a folder of its own. Workers inherit it from their server."""

    def __init__(self, directory):
        self.path = str(directory)
        self.environment = {"PYTHONPATH": self.path}
        if directory != ROOT:
            # The tests' processes write no bytecode, so each would compile the package again.
            compileall.compile_dir(directory, quiet=1)

    def server(self, project, *options):
        return project.server(*options, **self.environment)

    def start(self, project, *arguments):
        """Start this release's `stoker` command."""
        return project.start(*arguments, **self.environment)

    def spawn(self, project, script):
        """Start a script that has all the names of the project's module of tasks."""
        source = f"from {project.module.__name__} import *\n{textwrap.dedent(script)}"
        return project.spawn([sys.executable, "-c", source], **self.environment)

    def run(self, project, script):
        """Run such a script to its end, and return what it printed."""
        process = self.spawn(project, script)
        assert process.popen.wait(60) == 0, process.output
        return process.output.strip()


TODAY = Release(ROOT)


def unpack(directory, *paths):
    """Write these files and folders as the previous release had them."""
    command = [program("git", "git"), "archive", PREVIOUS_COMMIT, *paths]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=False).stdout
    if not archive:
        pytest.skip(f"This needs a clone whose history has commit {PREVIOUS_COMMIT}.")
    subprocess.run(["tar", "-x"], cwd=directory, input=archive, check=True)
    return directory


def unpack_previous_release(directory):
    folders = ["dashboard", "static", "templates"]
    unpack(directory, "stoker", *folders)
    for folder in folders:
        (directory / folder).rename(directory / "stoker" / folder)
    return Release(directory)
