"""Read-only copies of what the engine knows, for pages, reports and traces."""

from copy import deepcopy
from datetime import datetime
from typing import Literal

from msgspec import Struct

from agent.model.events import Incident, Kind, Severity

DeviceState = Literal["calibrating", "ok", "incident", "muted", "unheard", "incomplete"]
"""`unheard`: it has never reported, or its broker or source is down. `incomplete`: a field that it
used to send, that a limit names or that found no room is not being checked. A muted device is
in the state `incident` while an alarm is raised that its mute leaves on."""
Band = tuple[float, float]
"""A field's usual range: low, high."""


class Row(Struct, frozen=True, gc=False):
    """One joined reading and how the Mahalanobis model scored it."""

    device: str
    seq: int
    time_s: float
    values: dict[str, float]
    """The fields that this reading had. A state is 0 or 1, and a counter is its `NAME per hour`."""
    distance: float | None
    """The squared Mahalanobis distance. It and `threshold` are None while the device calibrates."""
    threshold: float | None
    exceeds: bool
    incidents: tuple[Kind, ...]
    """The kinds of incident that were open once this reading had been handled."""
    totals: dict[str, float] = {}
    """Each counter's total, as it was sent."""


class DeviceView(Struct, frozen=True):
    device: str
    state: DeviceState
    readings: int
    calibration: float
    """How far calibration has come, from 0 to 1."""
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
    """The fields that are not being checked, each with when it last had a good value, if ever."""
    label: str | None = None
    asset: str | None = None
    units: dict[str, str] = {}
    mute_reason: str | None = None
    withheld: list[str] = []
    """A summary of each incident that the mute holds back."""
    learning: str = ""
    """What has been learned and what is still to come, such as `weekly pattern in 9 days`."""
    compared_with: str = ""
    """What it is compared with besides its own past, such as `the 11 other freezer-plugs`."""
    outside: list[str] = []
    """The fields that are outside a limit now, even if its `for` has not yet opened an incident."""
    changed: dict[str, datetime] = {}
    """When each state last changed, if it has been seen to."""
    alarms_on: list[str] = []
    """The leak, smoke, gas and CO alarms that stay on although the device is muted."""
    texts: dict[str, str] = {}
    """The fields that have a limit on their text. They are not among the `states`."""

    @property
    def is_muted(self) -> bool:
        return self.state == "muted" or bool(self.muted_until or self.mute_reason)


class LimitView(Struct, frozen=True):
    min: float | None = None
    max: float | None = None
    must_be: bool | None = None
    above: float | None = None
    hold_s: float = 0
    average_s: float = 0
    during: str = ""
    """The limit's schedule as the site file has it, or "" if the limit always applies."""
    severity: Severity = "critical"
    allowed: tuple[str, ...] = ()
    """The texts of `must_be`, and below those of `must_not_be`."""
    forbidden: tuple[str, ...] = ()

    @property
    def is_on_text(self) -> bool:
        return bool(self.allowed or self.forbidden)

    def bound(self, side: int) -> float | None:
        """The upper bound if `side` is positive, and else the lower. A state counts as 0 or 1."""
        if self.is_on_text:
            return 0.0 if side > 0 else None
        if self.must_be is None:
            return self.max if side > 0 else self.min
        return float(self.must_be) if self.must_be == (side < 0) else None


class DeviceLimits(Struct, frozen=True):
    """The limits that are in force on the fields that a device sends."""

    device: str
    label: str | None = None
    limits: dict[str, list[LimitView]] = {}
    units: dict[str, str] = {}
    states: list[str] = []
    """Which of those fields are states."""
    alarms: list[str] = []
    """Which of those states are alarms."""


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
    """Each field's limits. An alarm has one even if the site file gives it none."""
    sent_on_change: list[str] = []
    """The fields that come when they change, and at no steady pace."""


class Counts(Struct, gc=False):
    """Totals since the agent started. Every key comes from a fixed set."""

    messages: int = 0
    readings: int = 0
    ignored: dict[str, int] = {}
    rejected: dict[str, int] = {}
    alerts: dict[str, int] = {}
    """The alerts of each detector, whether they were sent or counted in a digest."""
    folded: int = 0
    """The alerts that were counted in a digest, and not sent by themselves."""
    incidents: dict[str, int] = {}
    """How many incidents of each kind have opened."""
    muted: int = 0
    """Alerts withheld because their device was muted."""
    withheld: int = 0
    """The faults that mutes are holding back now. Unlike the others, this is no total."""
    faulty_values: int = 0
    """The values that were null, not finite or outside `valid`."""
    refused_fields: int = 0
    """The values that were dropped because their device had no room for another field."""
    evicted: int = 0
    model_errors: int = 0

    def copy(self) -> "Counts":
        return deepcopy(self)


class EngineView(Struct, frozen=True):
    counts: Counts
    incidents: list[Incident]
    """The open incidents, oldest first."""
    devices: list[DeviceView]
    problems: list[str] = []
    """Mistakes in the site file that only the traffic shows, and what has found no room."""
