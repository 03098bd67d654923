"""The parts of the daemon that commands and queries work on."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from agent.config.site import Site
from agent.engine.engine import Engine
from agent.model.clocks import GatewayTime
from agent.model.status import Status
from agent.storage.store import Store


class Context(Struct, kw_only=True):
    """What commands and queries work on: the running daemon's engine, store and settings.

    Only the main thread may use it.
    """

    site: Site
    """The site file in force. A reload replaces it."""
    now: GatewayTime
    """The time to give the engine. It lags while there is a backlog."""
    state_dir: Path
    engine: Engine
    store: Store
    status: Callable[[], Status]
    """Gives the daemon's status, which may be up to a second old."""
    commit: Callable[[], bool]
    """Commits what has changed, and drops the cached status. Returns False if the disk refused."""
