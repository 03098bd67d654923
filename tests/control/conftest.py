import pytest

from support.operated import Operated
from support.plant import GERMAN


@pytest.fixture
def empty(tmp_path):
    gateway = Operated(tmp_path / "gateway")
    yield gateway
    gateway.kill()


@pytest.fixture
def gateway(empty):
    """With two calibrated freezers, on 29 May 2026 at 00:16:40 CEST."""
    empty.run(["freezer-1", GERMAN], 110)
    return empty
