"""What the pages may ask of the running daemon."""

from typing import Protocol

from agent.history.types import Action, Page, PastIncident, PastMute, Selection, Series
from agent.model.aggregates import QUARTER_S
from agent.model.status import Status
from agent.model.views import DeviceDetail


class DaemonQueries(Protocol):
    """Callable from any thread. The main thread answers between batches, and only when asked.

    Every method raises TimeoutError if the main loop does not answer.
    """

    def status(self) -> Status:
        """It may be up to a second old."""

    def detail(self, device: str) -> DeviceDetail | None:
        """None for an unknown device. A device that has been retired may still have a history."""

    def incidents(self, selection: Selection) -> Page[PastIncident]:
        """Open ones first. An open one has its peak and its latest value as they are now."""

    def incident(self, incident: str) -> PastIncident | None:
        """None for an unknown id."""

    def mutes(self, selection: Selection) -> Page[PastMute]:
        """Operators' mutes. Those of `mute_during` are in the site file, and not listed."""

    def actions(self, selection: Selection) -> Page[Action]:
        """Operators' commands."""

    def fields(self, device: str, start_s: float, end_s: float) -> list[str]:
        """The fields that have summaries on the UTC days of this range, by name."""

    def series(
        self, device: str, field: str, start_s: float, end_s: float, step_s: int = QUARTER_S
    ) -> Series:
        """The quarters of an hour that overlap the range, the unfinished one included.

        They are added up into steps of `step_s`, a multiple of QUARTER_S.
        """
