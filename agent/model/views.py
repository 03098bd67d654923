"""Read-only copies of what the engine knows, for pages, reports and traces."""

from copy import deepcopy
from datetime import datetime
from typing import Literal

from msgspec import Struct

from agent.model.events import Incident, Kind

DeviceState = Literal["calibrating", "ok", "incident", "muted", "unheard", "incomplete"]
"""`unheard`: it has never reported, or its broker or source is down. `incomplete`: a field that it
used to send, or that a limit names, is not being judged."""
Band = tuple[float, float]
"""A field's usual range: low, high."""


class Row(Struct, frozen=True, gc=False):
    """One joined reading and how it was judged."""

    device: str
    seq: int
    time_s: float
    values: dict[str, float]
    """Fresh values only. A state is 0 or 1. A counter is its rate, under a name that says so."""
    distance: float | None
    """None while calibrating, and so is `threshold`."""
    threshold: float | None
    exceeds: bool
    incidents: tuple[Kind, ...]
    """The kinds open once this reading was handled."""
    totals: dict[str, float] = {}
    """The counters as they were sent."""


class DeviceView(Struct, frozen=True):
    device: str
    state: DeviceState
    readings: int
    calibration: float
    """From 0 to 1."""
    last_time: datetime | None
    values: dict[str, float]
    distance: float | None
    threshold: float | None
    alerts: int
    muted_until: datetime | None
    heard: datetime | None = None
    """When its last message arrived. `last_time` is when its last reading was taken."""
    states: dict[str, bool] = {}
    stale: dict[str, datetime | None] = {}
    """The fields that are not being judged, each with when it last had a good value, if ever."""
    label: str | None = None
    asset: str | None = None
    units: dict[str, str] = {}
    mute_reason: str | None = None
    withheld: list[str] = []
    """A summary of each incident that the mute holds back."""
    learning: str = ""
    """What has been learned and what is still to come, such as `weekly pattern in 9 days`."""


class LimitView(Struct, frozen=True):
    min: float | None = None
    max: float | None = None
    must_be: bool | None = None
    above: float | None = None
    hold_s: float = 0
    average_s: float = 0
    during: str = ""
    """As it is written in the site file; "" is always."""


class DeviceDetail(Struct, frozen=True):
    view: DeviceView
    rows: list[Row]
    """Recent readings since the agent started, oldest first. Older ones may be thinned."""
    outliers: list[int]
    """The `seq` of each of those rows that entered STARE's top n."""
    bands: dict[str, Band]
    incidents: list[Incident]
    """The latest message of each open or recent incident, oldest first."""
    limits: dict[str, list[LimitView]] = {}
    """By field, with those of its alarms."""
    ordinary_silence_s: float | None = None
    """For a device that may send only changes: how long it can be quiet before it is `silent`."""


class Counts(Struct):
    """Totals since the agent started. Every key comes from a fixed set."""

    messages: int = 0
    readings: int = 0
    ignored: dict[str, int] = {}
    rejected: dict[str, int] = {}
    alerts: dict[str, int] = {}
    """By detector, those folded into a digest included."""
    folded: int = 0
    incidents: dict[str, int] = {}
    """Opened, by kind."""
    muted: int = 0
    """Alerts withheld because their device was muted."""
    faulty_values: int = 0
    """Null, not finite or outside `valid`."""
    refused_fields: int = 0
    """Values of fields past the limit for one device."""
    evicted: int = 0
    model_errors: int = 0

    def copy(self) -> "Counts":
        return deepcopy(self)


class EngineView(Struct, frozen=True):
    counts: Counts
    incidents: list[Incident]
    """The open ones, oldest first."""
    devices: list[DeviceView]
    problems: list[str] = []
    """Mistakes in the site file that only the traffic shows."""
