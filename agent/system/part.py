"""How a job, such as history or notifications, joins the daemon's main loop."""

from collections.abc import Iterable
from math import inf

from agent.config.site import Site
from agent.model.events import Incident
from agent.model.readings import GatewayTime


class Part:
    """Override what is needed. Every call comes from the main thread, and must not block."""

    @property
    def due_s(self) -> float:
        """The monotonic time by which it wants a turn."""
        return inf

    def add_incident(self, incident: Incident) -> None:
        """An incident opened or resolved. What this writes commits together with that event."""

    def turn(self, now: GatewayTime) -> None:
        """Called after each commit or chance of one, up to 50 times a second."""

    def reload(self, site: Site) -> None:
        """The site file has changed, and the engine already follows it."""

    def problems(self) -> Iterable[str]:
        """Sentences for the status. They are asked for at every turn."""
        return ()

    def close(self) -> None:
        """The daemon stops. What this writes is in the last commit."""
