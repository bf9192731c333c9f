"""What the tests need from the machine that runs them."""

import os
import shutil
import socket
import time

import pytest


def require(found, package):
    """Give `found`. Without it, skip and say what to install; in CI, fail instead."""
    if not found:
        report = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        report(f"This test needs {package}. On Debian: apt-get install {package}")
    return found


def program(name, package):
    return require(shutil.which(name) or shutil.which(name, path="/usr/sbin"), package)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def until(check, timeout=30, what=None):
    """Wait for `check()` to give something true, and give that."""
    deadline = time.monotonic() + timeout
    while not (found := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s in vain for {what or check}")
        time.sleep(0.02)
    return found
