from contextlib import closing

import pytest

from agent.storage.store import Store


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield store
