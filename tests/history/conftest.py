from contextlib import closing

import pytest

from agent.upgrade.formats import open_store


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path)) as store:
        yield store
