"""The settings that apply to one device: `detect`, `alerts`, `limits` and `valid`."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, field

from agent.config.section import Duration, Problem, Section


class Calibration(Section, frozen=True):
    readings: Annotated[int, Meta(ge=10, le=100_000)] = 400
    """How many of a device's first readings it is calibrated on."""


class MahalanobisSettings(Section, frozen=True):
    confidence: Annotated[float, Meta(ge=0.5, lt=1)] = 0.95
    """The share of healthy readings that stay below the chi-square threshold."""
    adapt: bool = True
    """Follow slow change. Off, it is the textbook model, frozen after calibration."""


class StareSettings(Section, frozen=True):
    window: Annotated[int, Meta(ge=10, le=100_000)] = 1000
    """How many recent readings are compared."""
    slide: Annotated[int, Meta(ge=1)] = 50
    """The window moves after this many readings."""
    top_n: Annotated[int, Meta(ge=0, le=1000)] = 5
    """A reading alerts when it enters the window's n strangest. 0 turns these alerts off."""
    skip_threshold: Annotated[float, Meta(ge=0, le=10)] = 0.1
    """How much change a region may gather before it is scored again. 0 is exact."""
    neighbours: Annotated[int, Meta(ge=2, le=200)] | None = None
    """How many cells a density is estimated from. Below 10, a spike may be missed."""
    cell_size: Annotated[float, Meta(gt=0, le=100)] | None = None
    """A cell's width, in units of each field's spread. Left out, it is chosen from the data."""
    score: Literal["log", "paper"] = "log"
    """Compare the logarithms of densities or, as the paper does, the densities themselves."""
    slide_within: Duration = Duration(60)
    """The window also moves after this time, if readings are slow to come."""

    def problems(self) -> Iterator[Problem]:
        for key, value in (("slide", self.slide), ("top_n", self.top_n)):
            if value > self.window:
                yield key, f"{value} is more than the window of {self.window}; lower it"


class Detect(Section, frozen=True):
    sensitivity: Literal["low", "normal", "high"] = "normal"
    """How readily an anomaly becomes an incident."""
    calibration: Calibration = Calibration()
    mahalanobis: MahalanobisSettings = MahalanobisSettings()
    stare: StareSettings = StareSettings()


class Alerts(Section, frozen=True):
    max_per_minute: Annotated[int, Meta(ge=0)] = 10
    """For each device. Further alerts are counted in a digest."""
    digest_every: Duration | None = None
    """Left out, a minute, or an hour on a metered link."""


class Bounds(Section, frozen=True):
    min: float | None = None
    max: float | None = None

    def holds(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def problems(self) -> Iterator[Problem]:
        if self.min is None and self.max is None:
            yield "max", "there is no bound; give min, max or both"
        elif self.min is not None and self.max is not None and self.min > self.max:
            yield "min", f"{self.min:g} is above max, {self.max:g}; swap them"


class Limit(Bounds, frozen=True):
    hold: Duration = field(name="for", default=Duration(0))
    """How long the value must stay outside before the incident opens."""


class DeviceSettings(Section, frozen=True):
    detect: Detect = Detect()
    alerts: Alerts = Alerts()
    label: str | None = None
    """What people call it."""
    asset: str | None = None
    """The equipment that it belongs to. Its devices' incidents are notified together."""
    units: dict[str, str] = {}
    """By field: the unit that is written after its values."""
    limits: dict[str, Limit] = {}
    """By field: the bounds outside which a `limit` incident opens."""
    valid: dict[str, Bounds] = {}
    """By field: the bounds outside which a value is the sensor's fault, and is not used."""
    silent_after: Duration | None = None
    """Left out, it is learned from the device's rhythm. 0 turns `silent` off."""
