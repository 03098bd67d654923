"""The one estimator: quantiles of comparable samples, after a robust regression on a predictor.

Each function works on many rows of samples at once. A sample that is missing is NaN.
"""

import numpy as np
from msgspec import Struct

from agent.model.arrays import Floats, Ints

_TRIMMED_SHARE = 0.1
"""A regression leaves out this share of its residuals at each end."""
_TRIMMING_ROUNDS = 2


class Range(Struct, frozen=True, gc=False):
    """What is usual for one feature at one time."""

    low: float
    centre: float
    high: float
    width: float
    scale: float = float("inf")
    """The size of the feature's range over all hours and days."""

    def excess(self, value: float, side: int) -> float:
        """How many widths the value lies beyond this side. It is negative short of it."""
        return (value - self.high if side > 0 else self.low - value) / self.width


def quantiles(samples: Floats, tail: float | Floats, least: int | Ints = 0) -> Floats:
    """The low end, the median and the high end along the last axis. They are NaN with no sample.

    The ends are samples, not interpolated, so that no outlier pulls them. Beyond each lies the
    share `tail` of the samples, or `least` of them if that is more. Both may differ by row.
    """
    ordered, starts, last = _ordered(samples)
    low = np.maximum((tail * last).astype(int), least)
    ends = ordered[starts + low], _middle(ordered, starts, last), ordered[starts + last - low]
    return np.array(ends).reshape(3, *samples.shape[:-1])


def median(samples: Floats) -> Floats:
    return _middle(*_ordered(samples)).reshape(samples.shape[:-1])


def slopes(samples: Floats, predictor: Floats) -> Floats:
    """Each row's slope by least trimmed squares: fit, leave out the largest residuals, fit again.

    A predictor that does not vary has the slope 0.
    """
    slope = np.zeros((len(samples), 1))
    for _ in range(_TRIMMING_ROUNDS):
        residuals = samples - slope * predictor
        low, _, high = quantiles(residuals, _TRIMMED_SHARE)[:, :, None]
        kept = (residuals >= low) & (residuals <= high)
        x, y = _centred(np.where(kept, predictor, np.nan)), np.where(kept, samples, 0)
        squares = (x * x).sum(1, keepdims=True)
        slope = (x * y).sum(1, keepdims=True) / np.where(squares > 0, squares, np.inf)
    return slope[:, 0]


def variances(series: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Each row's variance as its successive differences estimate it, and its plain variance.

    Values are first cut to the row's `low` and `high`.
    """
    clipped = np.minimum(np.maximum(series, low[:, None]), high[:, None])
    steps = clipped[:, 1:] - clipped[:, :-1]
    successive = _sums(steps * steps) / np.maximum(2 * _counts(steps), 1)
    return successive, (_centred(clipped) ** 2).sum(1) / np.maximum(_counts(clipped) - 1, 1)


def independent_share(successive: Floats, plain: Floats) -> Floats:
    """The effective sample size over the real one, from the two `variances`.

    Their ratio is von Neumann's, which is 1 less the autocorrelation r. The share is then
    (1 - r) / (1 + r).
    """
    ratio = np.minimum(np.divide(successive, plain, out=np.ones(len(plain)), where=plain > 0), 1)
    share: Floats = ratio / (2 - ratio)
    return share


def correlations(rows: Floats) -> Floats:
    """The size of the correlation of each row with each, over the samples that both have."""
    known, centred = np.isfinite(rows).astype(float), _centred(rows)
    counts, sums = known @ known.T, centred @ known.T
    products = counts * (centred @ centred.T) - sums * sums.T
    spreads = np.sqrt(np.maximum(counts * (centred**2 @ known.T) - sums**2, 0))
    both = spreads * spreads.T
    found: Floats = np.abs(products) / np.where(both > 0, both, np.inf)
    return found


def _ordered(samples: Floats) -> tuple[Floats, Ints, Ints]:
    """The sorted rows end to end, where each starts, and how far into it its last sample lies."""
    rows = samples.reshape(-1, samples.shape[-1]).copy()
    rows.sort()
    return rows.ravel(), np.arange(0, rows.size, rows.shape[1]), np.maximum(_counts(rows) - 1, 0)


def _middle(ordered: Floats, starts: Ints, last: Ints) -> Floats:
    lower = last // 2
    found: Floats = (ordered[starts + lower] + ordered[starts + last - lower]) / 2
    return found


def _counts(rows: Floats) -> Ints:
    found: Ints = np.add.reduce(rows == rows, 1)
    return found


def _sums(rows: Floats) -> Floats:
    found: Floats = np.add.reduce(rows, 1, where=rows == rows)
    return found


def _centred(rows: Floats) -> Floats:
    """Each row less its mean, with 0 in place of NaN."""
    means = _sums(rows) / np.maximum(_counts(rows), 1)
    return np.where(rows == rows, rows - means[:, None], 0)
