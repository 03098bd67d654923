"""What the pages may ask of the running daemon."""

from typing import Protocol

from agent.history.incident_sheet import IncidentSheet
from agent.history.types import Action, Page, PastIncident, PastLimits, PastMute, Selection, Series
from agent.model.status import Status
from agent.model.views import DeviceDetail


class DaemonQueries(Protocol):
    """The questions that the pages may ask of the running daemon.

    Callable from any thread. The main thread answers between batches, and only when asked.

    Every method raises TimeoutError if the main loop does not answer.
    """

    def status(self) -> Status:
        """The gateway's status, which may be up to a second old."""

    def answer(self, keys: dict[str, object]) -> IncidentSheet:
        """Take the keys of an answer to a notification. Raises AgentError if it is refused."""

    def detail(self, device: str) -> DeviceDetail | None:
        """What the engine knows of a device, or None if it does not know the device.

        A device that has been retired is unknown, but may still have a history.
        """

    def incidents(self, selection: Selection) -> Page[PastIncident]:
        """The selected incidents, open ones first and with their present peak and value."""

    def incident(self, incident: str) -> PastIncident | None:
        """The incident with this id, or None if there is none."""

    def mutes(self, selection: Selection) -> Page[PastMute]:
        """The mutes that operators set. Those of a `mute_during` schedule are not listed."""

    def limits(self, selection: Selection) -> Page[PastLimits]:
        """The times in which a device's limits stayed the same."""

    def actions(self, selection: Selection) -> Page[Action]:
        """The commands that operators gave."""

    def fields(self, device: str, start_s: float, end_s: float) -> list[str]:
        """The sorted names of the fields that have aggregates on the UTC days of this range."""

    def series(self, device: str, field: str, start_s: float, end_s: float) -> Series:
        """A field's aggregates that overlap the range, the unfinished one included."""
