"""What is stored of the engine. A change here, or in a part's state, needs a new format version."""

from msgspec import Struct, field

from agent.core.alerts import AlertsState
from agent.core.incidents.limits import Breach
from agent.core.incidents.sensor_faults import Trouble
from agent.core.incidents.tracker import OpenIncident
from agent.core.liveness.interval import ReportingInterval
from agent.core.readings.fields import Fields
from agent.model.readings import Stamp

SITE_KEY = "site"
DEVICE_PREFIX = "device:"


class DeviceRecord(Struct):
    saved: Stamp
    """Monotonic times in a record count from here, so time with the agent stopped is left out."""
    source: str
    rhythm: ReportingInterval
    established: bool = False
    readings: int = 0
    alerts: int = 0
    muted_until: Stamp | None = None
    slide_due: Stamp | None = None
    fields: Fields = field(default_factory=Fields)
    gate: AlertsState = field(default_factory=AlertsState)
    cases: list[OpenIncident] = []
    breaches: dict[str, Breach] = {}
    troubles: dict[str, Trouble] = {}
    models: bytes | None = None
    """Packed apart, so that models that fail to load do not take open incidents with them."""


class SiteRecord(Struct):
    cases: dict[str, list[OpenIncident]] = {}
    """The open incidents of the broker and of whole sources, by the name that they go under."""
