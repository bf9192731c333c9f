import pytest

from stoker import Stoker
from stoker.testing import isolated


@pytest.fixture
def app(tmp_path):
    return Stoker(f"sqlite:///{tmp_path / 'unused.db'}", retries=2)


@pytest.fixture
def jobs(app):
    with isolated(app) as jobs:
        yield jobs
