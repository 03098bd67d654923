"""The settings that apply to one device: `detect`, `alerts`, `limits` and `valid`."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, field

from agent.config.calendar import DatesText, closed_problems
from agent.config.schedule import ScheduleText, schedule_problems
from agent.config.section import Duration, Problem, Section
from agent.model.events import Severity
from agent.model.words import MAX_WORD_CHARS, is_among

MAX_LIMITS = 32
"""The most limits that one field may have."""
MAX_WORDS = 64
"""The most texts under one `must_be` or `must_not_be`."""

Word = Annotated[
    str,
    Meta(max_length=MAX_WORD_CHARS, extra_json_schema={"type": ["string", "number", "boolean"]}),
]
Words = Annotated[list[Word], Meta(min_length=1)]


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
    """The time outside, less the time inside since it began, at which the incident opens."""
    must_be: bool | Word | Words | None = None
    """In place of min and max: a state, or the texts that are allowed. Case is ignored."""
    must_not_be: Word | Words | None = None
    """In place of min and max: the texts that are a fault. Case is ignored."""
    average: Duration | None = None
    """Judge the mean over this time. For a state, that is the share of time that it was on."""
    above: float | None = None
    """With `average`: judge the share of time that the value was above this."""
    during: ScheduleText | None = None
    """The days and times at which it holds, such as `workdays 06:30-14:00`."""
    severity: Severity = "critical"
    """The severity of its incident."""

    @property
    def state(self) -> bool | None:
        """The state that `must_be` asks for, if it names no text."""
        return self.must_be if isinstance(self.must_be, bool) else None

    @property
    def allowed(self) -> tuple[str, ...]:
        return _texts(self.must_be)

    @property
    def forbidden(self) -> tuple[str, ...]:
        return _texts(self.must_not_be)

    @property
    def is_on_text(self) -> bool:
        return bool(self.allowed or self.forbidden)

    def forbids(self, text: str) -> bool:
        is_allowed = not self.allowed or is_among(text, self.allowed)
        return not is_allowed or is_among(text, self.forbidden)

    @property
    def bounds(self) -> Bounds:
        """The limit as bounds on a number. A true state counts as 1, and so does a wrong text."""
        if self.state is None and not self.is_on_text:
            return Bounds(self.min, self.max)
        return Bounds(min=1.0) if self.state else Bounds(max=0.0)

    @property
    def times(self) -> list[str]:
        """The entries of `during`, always as a list."""
        return [self.during] if isinstance(self.during, str) else self.during or []

    def problems(self) -> Iterator[Problem]:
        edges = [edge for edge in (self.min, self.max) if edge is not None]
        key = "must_be" if self.must_not_be is None else "must_not_be"
        if self.must_be is None and self.must_not_be is None:
            if edges:
                yield from Bounds.problems(self)
            else:
                yield "max", "there is no bound; give min, max, must_be or must_not_be"
        elif edges or self.average or self.above is not None:
            yield key, "this takes only for, during and severity; make the rest a new limit"
        elif self.must_be is not None and self.must_not_be is not None:
            yield key, "must_be already forbids all else; keep one of the two"
        elif len(self.allowed or self.forbidden) > MAX_WORDS:
            yield key, f"this has over {MAX_WORDS} texts; use fewer"
        if self.above is not None and not self.average:
            yield "above", "this judges a share of time, so it needs a span, such as `average: 6h`"
        elif self.above is not None and not all(0 <= edge <= 1 for edge in edges):
            yield "above", "with this, min and max are shares of time; write 0.8 for 80%"
        yield from schedule_problems("during", self.during)


def _texts(setting: bool | str | list[str] | None) -> tuple[str, ...]:
    if isinstance(setting, list):
        return tuple(setting)
    return (setting,) if isinstance(setting, str) else ()


class DeviceSettings(Section, frozen=True):
    detect: Detect = Detect()
    alerts: Alerts = Alerts()
    label: str | None = None
    """What people call it."""
    asset: str | None = None
    """The equipment that it belongs to. Its devices are compared and notified together."""
    peers: str | None = None
    """The name of a group of four or more like machines, whose fields of one name are compared."""
    context: list[str] = []
    """Globs of the fields that explain others, such as the weather. They open no `anomaly`."""
    closed: DatesText | None = None
    """Dates on which it should behave as on its day off, besides those of the whole site."""
    units: dict[str, str] = {}
    """By field: the unit that is written after its values."""
    limits: dict[str, Limit | Annotated[list[Limit], Meta(min_length=1)]] = {}
    """By field: the bounds outside which a `limit` incident opens. A field may have several."""
    valid: dict[str, Bounds] = {}
    """By field: the bounds outside which a value is the sensor's fault, and is not used."""
    silent_after: Duration | None = None
    """Left out, it is learned from the device's usual gaps. 0 turns `silent` off."""
    mute_during: ScheduleText | None = None
    """The days and times at which it is muted, such as `sun 02:00-04:00` or `2026-03-04`. Under
    a glob, leak, smoke, gas and CO alarms stay on."""

    @property
    def silence_is_off(self) -> bool:
        return self.silent_after is not None and not self.silent_after

    def limits_of(self, name: str) -> list[Limit]:
        limits = self.limits.get(name, [])
        return limits if isinstance(limits, list) else [limits]

    def problems(self) -> Iterator[Problem]:
        yield from schedule_problems("mute_during", self.mute_during)
        yield from closed_problems(self.closed)
        if any(len(self.limits_of(name)) > MAX_LIMITS for name in self.limits):
            yield "limits", f"a field has over {MAX_LIMITS} limits here; use fewer"
        for name in self.limits:
            if len({limit.is_on_text for limit in self.limits_of(name)}) > 1:
                advice = "write each as text, in a list such as `must_be: [ON]`"
                yield "limits", f"{name!r} has limits on its text and on its value; {advice}"
