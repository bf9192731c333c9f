import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_dashboard_in_a_django_project(tmp_path):
    cases = Path(__file__).with_name("dashboard_cases.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases]
    command += ["--noconftest", "--disable-plugin-autoload"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
