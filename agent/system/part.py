"""How a job, such as history or notifications, joins the daemon's main loop."""

from collections.abc import Iterable
from math import inf

from agent.config.site import Site
from agent.model.clocks import GatewayTime
from agent.model.events import Incident


class Part:
    """A job overrides the methods that it needs. The main thread calls them: none may block."""

    @property
    def due_s(self) -> float:
        """The monotonic time by which `turn` should next be called."""
        return inf

    def add_incident(self, incident: Incident) -> None:
        """An incident opened or resolved. What this writes commits together with that event."""

    def before_commit(self) -> None:
        """The engine's records are about to be committed. What this writes commits with them."""

    def turn(self, now: GatewayTime) -> None:
        """Called in each pass of the main loop, after its commit, up to 50 times a second."""

    def reload(self, site: Site) -> None:
        """The site file has changed, and the engine already runs on the new one."""

    def problems(self) -> Iterable[str]:
        """The job's faults, as sentences for the status. This is called in every turn."""
        return ()

    def close(self) -> None:
        """The daemon stops. What this writes is in the last commit."""
