"""The table of features, and every other number that the baseline detector depends on.

The *excess* of a value is its distance beyond its usual range, in *widths*. A width is the margin
that the range's own uncertainty calls for, so an excess has no unit.
"""

from typing import Literal

from msgspec import Struct

from agent.model.clocks import DAY_S, HOUR_S

MEAN, LOWEST, HIGHEST, MOVEMENT = range(4)
"""The columns that are kept of each hour. `Aggregate` explains them."""

Side = Literal[-1, 1]
BOTH_SIDES: tuple[Side, ...] = (-1, 1)


class Feature(Struct, frozen=True):
    """One quantity that is compared with its usual range, and the CUSUM chart that follows it."""

    name: str
    span_h: float
    """The hours that one value covers. It is 0 for a feature of single readings."""
    column: int = MEAN
    reduce: Literal["mean", "min", "max"] = "mean"
    """How the hours of the span are combined."""
    sides: tuple[Side, ...] = BOTH_SIDES
    every_h: int = 1
    """A feature that spans hours is measured this often."""
    lag_days: int = 1
    """Its reference leaves out the days that are more recent than this, up to a third of all."""
    allowance: float = 0.3
    """The excess up to which a value adds nothing to the chart."""
    threshold: float = 1.2
    """The sum of the excess beyond the allowance at which the chart signals."""
    periods: int = 2
    """The fewest values with which it can signal, however large they are."""
    calm: int = 2
    """The fewest normal values that end a signal."""

    @property
    def is_of_level(self) -> bool:
        """Whether its values are levels of the field, which a chart of the field can show."""
        return self.name != "noise" and self.reduce == "mean"


LEVEL = Feature("level", 0, allowance=0.5, threshold=2, periods=1, calm=10)
"""The median of the last five readings, which a glitch of one or two does not move."""
JUMP = Feature("jump", 0, allowance=0.5, threshold=2, periods=1, calm=10)
"""That median, against where it stood before it last jumped."""
NOISE = Feature("noise", 0, sides=(1,), allowance=0.25, threshold=2, periods=6, calm=10)
"""The smallest of the last three steps, which neither a step nor a glitch makes large."""
QUOTED = Feature("quoted", 0, allowance=0.5, calm=10)
"""The median, against the range that an incident quotes whose own chart has been lost."""
PEERS_NOW = Feature("peers now", 0.25, periods=4)
PEERS = Feature("peers", 24, every_h=12, periods=3)

SEASONAL = (
    # A whole quarter of an hour that lies beyond the extremes which are usual in that hour.
    Feature("quarter", 0.25, LOWEST, sides=(-1,), allowance=0.5),
    Feature("quarter", 0.25, HIGHEST, sides=(1,), allowance=0.5),
    Feature("hour", 1),
    # Three hours average out a thermostat's cycle.
    Feature("hours", 3),
    Feature("day", 24, every_h=6, periods=3),
    # Wear would become its own reference, if recent days were part of that.
    Feature("wear", 24, every_h=12, lag_days=11, allowance=0.5, periods=3),
    # The day's quietest hour shows a leak, and its busiest a machine that has lost power.
    Feature("base load", 24, MEAN, "min", (1,), every_h=6, periods=3),
    Feature("full load", 24, MEAN, "max", (-1,), every_h=6, periods=3),
    # A peak or a trough that is missing for a whole day is a defrost that no longer comes, or a
    # coil that is slowly losing its cold.
    Feature("peak", 12, HIGHEST, "max", (-1,), every_h=4, lag_days=7, periods=6),
    Feature("trough", 12, LOWEST, "min", (1,), every_h=4, lag_days=7, periods=6),
    # A compressor that cycles fast moves more than usual in each of three hours.
    Feature("movement", 3, MOVEMENT, "min", (1,), allowance=0.6),
)
"""The features that are compared with the same hour of like days."""

FEATURES = {each.name: each for each in (LEVEL, JUMP, NOISE, QUOTED, PEERS_NOW, PEERS, *SEASONAL)}


class Parameters(Struct, frozen=True):
    """The first two follow the site file. The others were chosen with `benchmarks.experiment`."""

    calibration: int = 400
    """The readings that a number must have had before anything is reported of it."""
    margin: float = 1.0
    """What `sensitivity` multiplies every width by."""
    seasonal: tuple[Feature, ...] = SEASONAL

    # The reference from like days

    tail: float = 0.05
    """The share of the samples that a usual range leaves out at each end."""
    robust_days: int = 8
    """From this many like days on, a range leaves out at least one whole day at each end."""
    range_share: float = 1.1
    """A width is this many times the usual range, before anything is added."""
    typical_share: float = 0.7
    """That range counts as at least this share of the feature's median range over all hours, since
    one hour's few samples may lie close together by chance."""
    scale_share: float = 0.04
    """A width gains this share of the field's range over all hours, so that a change which is
    trivial for the field is no fault in an hour in which it never varies. So does the noise's."""
    day_scale_share: float = 0.02
    """The same for the mean of a day, in which a machine may run for a few hours only."""
    movement_share: float = 0.12
    """The same for too much movement, since a machine that starts at an odd hour moves a lot."""
    resolutions: float = 2
    """A width gains this many of the sensor's smallest steps, so that rounding is no fault."""
    swing_share: float = 0.5
    """A quarter's width gains this share of the usual distance from an hour's lowest reading to
    its highest."""
    few_days: float = 10
    """The part of a width that varies from day to day grows by this, over the number of like days
    that are independent of each other. So a young field, or one that wanders, gets a wide one."""
    least_independent: float = 1.5
    """The fewest independent days, or blocks, that any series counts as."""
    day_ranges: float = 2
    """The part of a width that varies from day to day is at most this many ranges of a day's mean.
    The rest is noise within the day, of which even a young field has had many samples."""
    like_nearest: float = 3
    """Two weekdays are alike within this many times the usual distance to the nearest weekday."""
    like_chance: float = 2
    """They are also alike within this many times a weekday's distance from itself in other weeks,
    so that the weather does not tell weekdays apart."""

    # Predictors

    helps: float = 0.65
    """A context field, or the peers' median, is used if it narrows a range to this share."""
    follows: float = 0.3
    """Another field of the machine is used if it narrows a range to this share. Two fields that
    merely wander together for some weeks seldom do."""
    blame_excess: float = 0.05
    """Of two fields that disagree, the one that has left its own range by this is to blame."""
    blame_s: float = 6 * HOUR_S
    """If neither has after this long, both are named, and the noisier first."""
    extrapolation: float = 0.5
    """A width gains this share of what a predictor adds from beyond its own usual range."""
    tight: float = 0.4
    """A predictor that narrows a width to this share leaves no room for a routine."""
    together: float = 0.1
    """Peers move together if their spread is under this share of the field's range."""
    wait_s: float = 1800
    """How long a quarter of an hour waits for its predictors and peers."""

    # The reference from recent blocks of readings

    spread_share: float = 1.5
    """A width is this many times the spread of the blocks' extremes, before anything is added."""
    level_share: float = 0.3
    """The level's width gains this share of its usual range."""
    jump_share: float = 3
    """A jump's width gains this many times the usual largest jump."""
    noise_share: float = 0.8
    """The noise's width gains this many times the usual largest noise."""
    few_blocks: float = 16
    """The level's spread grows by this, over the number of independent blocks, as far as the
    blocks depend on each other. So a level that wanders gets a wide range."""
    young_s: float = 3 * DAY_S
    """The widths of jumps and noise grow by this, over the field's age, since a machine may not
    yet have started or stopped."""
    stuck_changes: float = 36
    """A value is stuck only after as many readings as usually hold this many changes, unless it
    has stood for this many readings, and a day longer than ever."""
    stuck_times: float = 4
    """It must also have stood this many times as long as ever before."""
    stuck_s: float = 600
    """It must also have stood for this long, since a fast sensor may pause."""

    # Experience

    memory_s: float = 60 * DAY_S
    """How long an excursion is remembered."""
    tail_tolerance: float = 1.6
    """A chart's allowance is at least this many times the second-largest excess of its past
    excursions. That keeps false alarms rare where the field has a heavy tail."""
    tail_cap: float = 2.8
    """A past excursion counts for that as this excess at most, so that two faults blind nothing."""
    budget_step: float = 0.5
    """Each day on which a device has had a fault in the last five weeks, but for the first, adds
    this to the allowance of its features that span time. It is the device's budget for alarms."""
    budget_cap: float = 1.5
    """They add no more than this, so that a plain fault is still found."""
    routine_tolerance: float = 1.25
    """An excursion that has become routine is tolerated up to this many times its size."""
    routine_days: int = 4
    """An excursion is routine if it came on this many of the last `routine_within_s`."""
    routine_within_s: float = 14 * DAY_S
    weekly_slack_s: float = HOUR_S
    """It is also routine within this of a time of the week at which it has come twice."""

    # The end of a signal

    holding_share: float = 0.33
    """A chart that signals keeps this share of its allowance, so that a value which hovers near
    the edge does not recover."""
    showing_share: float = 0.33
    """A value shows that a fault is over only within this share of the field's range from what was
    usual while the fault showed. A machine that has merely stopped lies further off."""
    recurs_s: float = DAY_S
    """A value that would be usual at another hour may come from a wrong timetable, which shows
    again after this long."""
    calm_share: float = 0.25
    """A fault must be over for this share of the time that it lasted, up to `calm_s`."""
    calm_s: float = 4 * HOUR_S
    unjudged_s: float = 8 * DAY_S
    """A signal is given up when nothing has been able to show its fault for over a week."""
    growth: float = 1.1
    """A fault has grown when it reaches this many times the size that it last grew to."""
    lasting_s: float = 3 * DAY_S
    """A change has settled when it has not grown for this long, nor for half as long as it grew."""
    jump_readings: int = 60
    """A jump to a usual level has settled after this many readings, or after `jump_s`."""
    jump_s: float = 2 * HOUR_S
    adopted_s: float = 14 * DAY_S
    """An adopted change is tolerated for this long, by when each kind of day has learned it."""
