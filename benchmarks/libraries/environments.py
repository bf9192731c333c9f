"""Installs each of the other libraries in a virtual environment of its own."""

import re
import subprocess
import sys
import venv
from importlib.metadata import distributions, version
from pathlib import Path

from benchmarks.harness.processes import LOCAL

#: The `workers` suite compares memory, so every library gets the same versions of these.
_REAL_APP = [f"{name}=={version(name)}" for name in ("django", "numpy", "pandas")]
_PYDANTIC = f"pydantic=={version('pydantic')}"
REQUIREMENTS = {
    "pgqueuer": ["pgqueuer[asyncpg]~=1.6", "uvloop", _PYDANTIC],
    "awa": ["awa-pg~=0.6.9", "uvloop", _PYDANTIC],
    "oban": ["oban~=0.7.0", _PYDANTIC],
    "dbos": ["dbos~=3.9", _PYDANTIC],
    "procrastinate": ["procrastinate~=3.10", "psycopg[binary]", _PYDANTIC],
    "ardiq": ["ardiq~=1.2", "uvloop", "redis", _PYDANTIC],
    "dramatiq": ["dramatiq[redis]~=2.2", "hiredis", *_REAL_APP, _PYDANTIC],
    "huey": ["huey~=3.6", "redis[hiredis]", _PYDANTIC],
    "celery": ["celery[redis]~=5.7", "hiredis", *_REAL_APP, _PYDANTIC],
}
#: Every contender of a run uses the benchmark's own Python, which may be too old for these.
OLDEST_PYTHON = {"oban": (3, 12), "ardiq": (3, 12)}


def install(library: str) -> str:
    """Install the library in its own virtual environment if needed, and return its version."""
    home, wanted = environment_path(library), REQUIREMENTS[library]
    marker = home / "installed"
    if not marker.exists() or marker.read_text() != " ".join(wanted):
        venv.create(home, clear=True, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", str(home / "bin" / "python")]
        subprocess.run([*pip, "install", "--quiet", *wanted], check=True, stdout=sys.stderr)
        marker.write_text(" ".join(wanted))
    packages = [str(path) for path in home.glob("lib/*/site-packages")]
    name = re.split(r"[\[~]", wanted[0])[0]
    return next(iter(distributions(name=name, path=packages))).version


def environment_path(library: str) -> Path:
    return LOCAL / "envs" / "python{}.{}".format(*sys.version_info) / library
