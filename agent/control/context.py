"""What the main loop lends to its parts."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from agent.config.site import Site
from agent.engine.engine import Engine
from agent.model.readings import GatewayTime
from agent.model.status import Status
from agent.storage.store import Store


class Context(Struct, kw_only=True):
    """Only the main thread may use it."""

    site: Site
    """Replaced at a reload."""
    now: GatewayTime
    """The time to give the engine. It lags while there is a backlog."""
    state_dir: Path
    engine: Engine
    store: Store
    status: Callable[[], Status]
    """It may be up to a second old."""
    commit: Callable[[], bool]
    """Commit what has changed, and make the next status a fresh one. False if the disk refused."""
