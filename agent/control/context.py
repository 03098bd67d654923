"""What the main loop lends to its parts."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from agent.config.site import Site
from agent.engine.engine import Engine
from agent.model.readings import GatewayTime
from agent.model.status import Status
from agent.mqtt.link import Link
from agent.storage.store import Store
from agent.system.waker import Waker
from agent.upstream.send_queue import SendQueue


class Context(Struct, kw_only=True):
    """For the main thread alone, but for `waker`."""

    site: Site
    """Replaced at a reload."""
    now: GatewayTime
    """The time to give the engine. It lags while there is a backlog."""
    state_dir: Path
    engine: Engine
    store: Store
    upstream: Link
    send_queue: SendQueue
    waker: Waker
    status: Callable[[], Status]
    """It may be up to a second old."""
    commit: Callable[[], bool]
    """Commit what has changed, and make the next status a fresh one. False if the disk refused."""
