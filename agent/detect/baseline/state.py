"""What anomaly detection has learned about a device. `agent.detect.baseline` works on these."""

from math import inf
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from agent.model.arrays import Floats

Singles = NDArray[np.float32]

Statistic = Literal[
    "quoted", "level", "jump", "mean", "noise", "relation",
    "hour", "hours", "on_for", "off_for", "starts", "no_peak",
    "day_mean", "day_low", "day_high", "day_duty", "day_running", "day_relation",
]  # fmt: skip
"""What a control chart watches. `agent.detect.baseline.charts.RULES` describes each."""


class Cusum(Struct, array_like=True, gc=False):
    """A statistic that is outside its usual range, or has been lately."""

    side: int
    """1 if it is too high, -1 if too low."""
    since_s: float
    value: float
    """The worst so far, with the usual range and the time that go with it."""
    low: float
    high: float
    at_s: float
    excess: float = 0.0
    """How far `value` is outside, in margins."""
    cusum: float = 0.0
    alarm: bool = False
    abrupt: bool = False
    """It began with a jump."""
    crept: bool = False
    """It took hours to reach its limit."""
    abnormal_s: float = 0.0
    """When it was last outside."""
    normal_count: int = 0
    grown_s: float = 0.0
    """When it last got clearly worse, and its excess then."""
    grown_to: float = 0.0
    predicted: float = 0.0
    """Of a relation: what the other fields suggested when `value` was measured."""


class Extremes(Struct, array_like=True, gc=False):
    """A statistic's lowest and highest value in each block of readings, and its limits."""

    blocks: bytes = b""
    """Pairs of little-endian singles."""
    block_low: float = inf
    block_high: float = -inf
    low: float = -inf
    high: float = inf
    below: float = inf
    """The margins under `low` and over `high`."""
    above: float = inf


class EqualRun(Struct, array_like=True, gc=False):
    """A field's current run of equal values, and the longest healthy one."""

    value: float = inf
    count: int = 0
    since_s: float = 0.0
    longest_s: float = 0.0
    stuck: bool = False
    may_rest: bool | None = None
    """Whether the value is an end of the scale. None until that is needed."""


class Readings(Struct, array_like=True, gc=False):
    """The baseline of single readings."""

    level: Extremes
    jump: Extremes
    mean: Extremes
    noise: Extremes
    relation: Extremes
    recent: list[float] = []
    median: float = inf
    """Of the last five values, and of the five that end one reading earlier."""
    earlier_median: float = inf
    block_count: int = 0
    block_size: int = 0
    block_age_s: float = 0.0
    finest_step: float = inf
    changes: int = 0
    """How often the value has changed, in health."""
    mean_step: float = 0.0
    moving_share: float = 0.0
    before_jump: float = inf
    """The level before the last jump, to which the field may return without a new incident."""


class Cycle(Struct, array_like=True, gc=False):
    """A field's two operating states: off and on, or low and high."""

    off_below: float
    on_above: float
    switched_s: float
    on: bool = False
    two_level: bool = False
    sample_every: int = 1
    """Readings. A field that clearly has no two levels is only spot-checked for them."""
    off_sum: float = 0.0
    off_weight: float = 0.0
    on_sum: float = 0.0
    on_weight: float = 0.0
    between_weight: float = 0.0
    start_weight: float = 0.0
    starts: int = 0
    earlier_starts: int = 0
    longest_on_s: float = 0.0
    """Among the runs that ended in this hour."""
    longest_off_s: float = 0.0
    peak_s: float = 0.0


class Hour(Struct, array_like=True, gc=False):
    """The sums of the unfinished hour."""

    count: int = 0
    total: float = 0.0
    low: float = inf
    high: float = -inf
    seconds: float = 0.0
    on_seconds: float = 0.0


class DayTable(Struct, array_like=True, gc=False):
    """The last healthy days. `agent.detect.baseline.days` names the columns."""

    rows: bytes
    today: Singles
    day: int = 0
    """Today, in local days since 1970."""
    last_hours: list[float] = []
    last_duties: bytes = b""
    """In percent."""
    last_running: float = 0.0
    """Yesterday's mean while on."""
    seconds: float = 0.0
    on_seconds: float = 0.0
    running_count: int = 0
    running_total: float = 0.0
    residual_count: int = 0
    residual_total: float = 0.0


class Excursion(Struct, array_like=True, gc=False):
    """How far an ended anomaly went, in one quantity and direction."""

    quantity: str
    side: int
    value: float
    time_s: float


class Alarm(Struct, array_like=True, gc=False):
    opened_s: float
    """When the first field of the same fault alarmed."""
    running: list[str] = []
    """The fields that showed the machine to be running then."""
    reach: dict[str, tuple[float, float]] = {}
    """The lowest and highest level so far, for each of `agent.detect.baseline.charts.LEVELS`."""
    is_wear: bool = False
    charted_s: float = 0.0
    """When one of the field's charts was last in alarm, or on its way there."""
    idle: bool = False
    """They are all off now, so normal values prove nothing."""
    unjudged: bool = False
    """A predictor has gone, so nothing can show whether the broken relation holds again."""
    abnormal_s: float = 0.0
    """When one of the field's charts was last outside its usual range."""


class FieldState(Struct, array_like=True, gc=False):
    readings: Readings | None
    """None for a state."""
    repeats: EqualRun
    cycle: Cycle
    hour: Hour
    days: DayTable
    time_s: float
    """Of its latest reading."""
    counted_s: float
    """Up to when `hour` and `age_s` are counted."""
    window_s: float
    """When the last window of readings ended."""
    hour_end_s: float = 0.0
    interval_s: float = 0.0
    longest_gap_s: float = 0.0
    """A longer one is an outage."""
    age_s: float = 0.0
    """The time that its readings cover, without outages."""
    count: int = 0
    charts: dict[Statistic, Cusum] = {}
    alarm: Alarm | None = None
    """While it has one, the field learns nothing."""
    ended: list[Excursion] = []
    """The alarms that have ended within the open anomaly."""
    past: list[Excursion] = []
    accepted: list[Excursion] = []
    """Those that count as normal. Their `time_s` is when that ends."""


class Regression(Struct, array_like=True, gc=False):
    intercept: float
    slopes: dict[str, float]


class Covariances(Struct, array_like=True, gc=False):
    """Weighted means and sums of products, of the fields that come together."""

    names: list[str]
    means: Floats
    products: Floats
    weight: float = 0.0


class RelationsState(Struct, array_like=True, gc=False):
    moments: Covariances
    fit_at: int
    """The count of readings at which the regressions are next fitted."""
    count: int = 0
    regressions: dict[str, Regression] = {}


class Baseline(Struct):
    fields: dict[str, FieldState] = {}
    relations: RelationsState | None = None
