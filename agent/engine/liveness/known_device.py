"""What admission and silence need to know of a device."""

from typing import Protocol

from agent.config.detection import DeviceSettings
from agent.engine.incidents.limits import Limits
from agent.engine.incidents.tracker import IncidentTracker
from agent.engine.liveness.interval import ReportingInterval
from agent.engine.readings.clock import ReadingClock
from agent.engine.readings.fields import Fields


class KnownDevice(Protocol):
    name: str
    source: str
    settings: DeviceSettings
    named: bool
    """It has its exact name under `devices`."""
    established: bool
    """It is known to belong here, so it keeps its place and its silence matters."""
    changed: bool
    interval: ReportingInterval
    clock: ReadingClock
    fields: Fields
    incidents: IncidentTracker
    limits: Limits

    @property
    def calibrated(self) -> bool: ...

    @property
    def is_limited(self) -> bool:
        """A limit or an alarm depends on it."""

    @property
    def may_send_only_changes(self) -> bool:
        """It has only states, or sends tags."""
