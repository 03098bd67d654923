import pytest

from support.operated import Operated
from support.plant import GERMAN


@pytest.fixture
def empty(tmp_path):
    with Operated(tmp_path / "gateway") as gateway:
        yield gateway


@pytest.fixture
def gateway(empty):
    """With two calibrated freezers, on 29 May 2026 at 00:16:40 CEST."""
    empty.run(["freezer-1", GERMAN], 110)
    return empty
