"""Which kinds of day a field behaves alike on. No weekend is assumed.

A day's *kind* is its weekday from 0 to 6, or CLOSED, or HOLIDAY.
"""

import numpy as np

from agent.detect.baseline.parameters import Parameters
from agent.detect.baseline.reference import median
from agent.model.arrays import Bools, Floats, Ints

CLOSED, HOLIDAY = 7, 8
_WEEK = 7


def like_kinds(means: Floats, kinds: Ints, first_weekday: int, p: Parameters) -> Bools:
    """For each kind of day, the kinds whose past days it is compared with.

    `means` has a row of 24 hours for each day of some whole weeks, and `kinds` the kind of each.
    A weekday that has not been seen is like no day. A closed day is like the day off, which is the
    weekday that varies least. A holiday is like all days.
    """
    ordinary = np.where((kinds < CLOSED)[:, None], means, np.nan)
    weeks = np.roll(ordinary.reshape(-1, _WEEK, 24), first_weekday, axis=1)
    profiles = median(weeks.transpose(1, 2, 0))
    distances = _distances(profiles)
    is_seen = np.isfinite(distances.diagonal())
    nearest = np.fmin.reduce(distances + np.diag([np.nan] * _WEEK), axis=1)
    by_chance = _mean(np.abs(weeks - profiles).transpose(1, 0, 2).reshape(_WEEK, -1))
    within = np.fmax(p.like_nearest * median(nearest), p.like_chance * median(by_chance))

    like = np.zeros((HOLIDAY + 1, HOLIDAY + 1), bool)
    like[:_WEEK, :_WEEK] = distances <= within
    swings = np.fmax.reduce(profiles, axis=1) - np.fmin.reduce(profiles, axis=1)
    day_off = np.where(is_seen, swings, np.inf).argmin()
    like[CLOSED] = like[day_off] & is_seen.all()
    like[:, CLOSED] = like[:, day_off]
    like[HOLIDAY] = is_seen.all()
    return like


def _distances(profiles: Floats) -> Floats:
    """The mean distance between each two profiles, or NaN if they share too few hours."""
    gaps = np.abs(profiles[:, None] - profiles)
    shared = np.isfinite(gaps).sum(axis=2)
    return np.where(shared > shared.max() / 2, _mean(gaps), np.nan)


def _mean(values: Floats) -> Floats:
    """The mean along the last axis, without the NaNs. It is NaN if there is nothing else."""
    counts = np.isfinite(values).sum(axis=-1)
    found: Floats = np.nansum(values, axis=-1) / np.where(counts, counts, np.nan)
    return found
