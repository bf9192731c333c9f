"""The benchmarks use Stoker's internals, so a rename there should fail a test here."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.harness import job_times, sample_data
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.job_times import JobTimes
from benchmarks.harness.routes import all_routes
from benchmarks.libraries.environments import REQUIREMENTS

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def test_every_benchmark_module_that_needs_no_other_queue_library_imports(tmp_path, monkeypatch):
    needs_a_library = tuple(f"with_{library}" for library in REQUIREMENTS)
    paths = [path.relative_to(ROOT) for path in ROOT.glob("benchmarks/**/*.py")]
    modules = [
        ".".join(path.with_suffix("").parts).removesuffix(".__init__")
        for path in paths
        if ".local" not in path.parts and not path.stem.startswith(needs_a_library)
    ]
    assert "benchmarks.suites.peers" in modules
    # Some modules create an app when they are imported, so they get a process of their own.
    for name in ("STOKER_DATABASE_URL", "BENCHMARK_STORE"):
        monkeypatch.setenv(name, f"sqlite:///{tmp_path / 'jobs.db'}")
    monkeypatch.setenv(job_times.PATH_VARIABLE, str(JobTimes.create(tmp_path / "times", 1).path))
    command = [sys.executable, "-c", f"import {', '.join(modules)}"]
    imported = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert imported.returncode == 0, imported.stderr


def test_the_sample_data_and_its_cursors_fit_the_schema(app, tmp_path):
    deployment = Deployment(app, JobTimes.create(tmp_path / "times", 1))
    sample_data.shop(deployment, 1_000)
    assert (deployment.count("succeeded"), deployment.count("failed")) == (400, 100)
    assert "/jobs/failed (last page)" in [route.name for route in all_routes(deployment)]


def test_the_production_scenarios_that_depend_on_the_schema_run(postgres, tmp_path):
    scenarios = {"everyday", "heavy-logs", "open-batches", "fresh-key"}
    choices = [
        "--quick",
        "-d",
        "postgres",
        "-c",
        "stoker-postgres-plain",
        "-s",
        ",".join(scenarios),
    ]
    command = [sys.executable, "-m", "benchmarks", "production", *choices, "--output", tmp_path]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    samples = json.loads((tmp_path / "results.json").read_text())["samples"]
    assert {label.split()[0] for label in samples} == scenarios
