"""The gaps in a field's history: where no value stood, or a steady sender missed readings."""

from statistics import median_low

import numpy as np

from agent.history.types import Series
from agent.model.aggregates import QUARTER_S
from agent.model.clocks import DAY_S
from agent.web.charts.curves import Span, overlap, union

SHORTEST_GAP_S = 60.0
"""A shorter time without a value, such as a restart of the agent, is no gap."""
MISSED_AFTER_INTERVALS = 1.5
"""A steady sender has missed a reading if this many of its intervals have passed without one."""
PACE_QUARTERS = 12
"""The usual interval is taken from this many quarters with readings, before or after a pause."""
UNRECORDED_QUIET_S = 4 * DAY_S
"""Release 0.2.0 stored nothing while a device was quiet. Its last value is taken to have stood,
unless the pause was longer than this, a long weekend."""


def history_gaps(series: Series, sent_on_change: bool, shown: Span) -> list[Span]:
    """The gaps within `shown`, in order. Their times are true to a quarter of an hour."""
    gaps = _without_value(series, *shown)
    if not sent_on_change:
        missed, awaited_s = _missed_readings(series, *shown)
        # A counter's rate is known only up to its last total, so the wait for the next is no gap.
        gaps = [*missed, *(gap for gap in gaps if gap[1] < shown[1] or gap[0] < awaited_s)]
    return [(a, b) for a, b in overlap(union(gaps), [shown]) if b - a >= SHORTEST_GAP_S]


def _without_value(series: Series, start_s: float, end_s: float) -> list[Span]:
    """The time that a quarter lacks is put at its start if a gap ends there, or else at its end."""
    if not len(series.start_s):
        return [(start_s, end_s)]
    starts_s, is_old = series.start_s.astype(float), np.isnan(series.seconds)
    ends_s = np.minimum(starts_s + QUARTER_S, end_s)
    lacking_s = ends_s - starts_s - np.where(is_old, QUARTER_S, series.seconds.clip(min=1))
    froms_s, tos_s = np.append(start_s, ends_s), np.append(starts_s, end_s)
    was_quiet = np.append(is_old[0], is_old) & (tos_s - froms_s < UNRECORDED_QUIET_S)
    empty = (froms_s < tos_s) & ~was_quiet
    gaps = list(zip(froms_s[empty].tolist(), tos_s[empty].tolist(), strict=True))
    gap_ends_s = {end_s for _, end_s in gaps}
    if not empty[1]:
        gap_ends_s.add(float(starts_s[0]))  # what came before the first quarter is not known
    for first_s, last_s, lack_s in np.transpose([starts_s, ends_s, lacking_s])[
        lacking_s > 1
    ].tolist():
        gaps.append(
            (first_s, first_s + lack_s) if first_s in gap_ends_s else (last_s - lack_s, last_s)
        )
        gap_ends_s.add(gaps[-1][1])
    return union(gaps)


def _missed_readings(series: Series, start_s: float, end_s: float) -> tuple[list[Span], float]:
    """The pauses that are too long for the pace around them, and how late the last reading may be
    for the next not to be overdue at `end_s`."""
    heard_s, counts = series.start_s[series.count > 0], series.count[series.count > 0]
    steps_s = np.diff(heard_s)
    intervals_s = np.where(steps_s > QUARTER_S, steps_s, QUARTER_S / counts[:-1]).tolist()

    def allowance_s(pause: int) -> float:
        """The slower of the paces before and after a pause counts, since the pace may change."""
        before = intervals_s[max(pause - 1 - PACE_QUARTERS, 0) : max(pause - 1, 0)]
        after = intervals_s[pause : pause + PACE_QUARTERS]
        paces_s = [median_low(side) for side in (before, after) if side]
        return MISSED_AFTER_INTERVALS * float(max(paces_s, default=np.inf))

    froms_s, tos_s = np.append(start_s, heard_s + QUARTER_S), np.append(heard_s, end_s)
    missed = [
        (float(froms_s[n]), float(tos_s[n]))
        for n in np.flatnonzero(froms_s < tos_s).tolist()
        if tos_s[n] - froms_s[n] >= allowance_s(n)
    ]
    return missed, end_s - allowance_s(len(heard_s)) if intervals_s else end_s
