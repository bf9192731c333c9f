import shutil
from pathlib import Path

import pytest

from stoker.storage.migrations import HEAD
from tests.server.test_outages import pooled_url  # noqa: F401
from tests.support.previous_release import ROOT, Release, unpack_previous_release


@pytest.fixture(scope="session")
def previous_release(tmp_path_factory):
    return unpack_previous_release(tmp_path_factory.mktemp("previous_release"))


@pytest.fixture(scope="session")
def next_release(tmp_path_factory):
    """Today's code with one more revision, added as docs/upgrading.md says."""
    directory = tmp_path_factory.mktemp("next_release")
    migrations = shutil.copytree(ROOT / "stoker", directory / "stoker") / "storage/migrations"
    revision = Path(__file__).with_name("next_revision.py")
    shutil.copy(revision, migrations / f"versions/{HEAD + 1:04}_trial.py")
    head = migrations / "__init__.py"
    head.write_text(head.read_text().replace(f"\nHEAD = {HEAD}\n", f"\nHEAD = {HEAD} + 1\n"))
    return Release(directory)
