"""What the status page and the control socket may ask of the running daemon."""

from typing import Protocol

from agent.model.status import Status
from agent.model.views import DeviceDetail


class DaemonQueries(Protocol):
    """Callable from any thread. The main thread answers between batches, and only when asked.

    Every method raises TimeoutError if the main loop does not answer.
    """

    def status(self) -> Status:
        """It may be up to a second old."""

    def detail(self, device: str) -> DeviceDetail | None:
        """None for an unknown device."""

    def mute(self, device: str, duration_s: float) -> None:
        """0 unmutes. Committed before it returns. Raises AgentError for an unknown device."""

    def relearn(self, device: str) -> None:
        """Committed before it returns. Raises AgentError for an unknown device."""
