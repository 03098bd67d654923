"""The mean and covariance of readings that may have gaps, with a memory that fades.

Memory: fields² floats.
"""

import numpy as np
from msgspec import Struct

from agent.model.arrays import Floats


class Moments(Struct):
    """Each field's count of values and mean, and the sums of products of deviations (`scatter`).

    A gap counts as the mean in products, and not at all in a field's own variance. So gaps weaken
    correlations, but never make the covariance inconsistent. This is stored on disk.
    """

    count: Floats
    mean: Floats
    scatter: Floats

    @classmethod
    def empty(cls, width: int) -> "Moments":
        return cls(np.zeros(width), np.zeros(width), np.zeros((width, width)))

    @classmethod
    def of(cls, rows: Floats) -> "Moments":
        gaps = np.isnan(rows)
        if not np.count_nonzero(gaps):
            count = np.full(rows.shape[1], float(len(rows)))
            mean = rows.sum(0) / max(len(rows), 1)
            off = rows - mean
        else:
            count = len(rows) - gaps.sum(0, dtype=float)
            mean = np.where(gaps, 0, rows).sum(0) / np.maximum(count, 1)
            off = np.where(gaps, 0, rows - mean)
        return cls(count, mean, off.T.dot(off))

    def plus(self, newer: "Moments", memory: float | Floats) -> "Moments":
        """The moments of both sets of readings. The older weigh at most `memory` values a field."""
        kept = np.minimum(self.count, memory)
        fade = np.sqrt(kept / np.maximum(self.count, 1))
        count = kept + newer.count
        share = newer.count / np.maximum(count, 1)
        shift = newer.mean - self.mean
        between = shift * np.sqrt(kept * share)
        scatter = self.scatter * fade * fade[:, None] + newer.scatter + between * between[:, None]
        return Moments(count, self.mean + shift * share, scatter)

    def covariance(self) -> Floats:
        """The maximum-likelihood estimate, which divides by the count and not by one less."""
        root = np.sqrt(np.maximum(self.count, 1))
        covariance: Floats = self.scatter / (root * root[:, None])
        return covariance

    def rearranged(self, columns: list[int]) -> "Moments":
        scatter = rearrange(rearrange(self.scatter, columns, 0).T, columns, 0)
        return Moments(rearrange(self.count, columns, 0), rearrange(self.mean, columns, 0), scatter)


def rearrange(array: Floats, columns: list[int], fill: float) -> Floats:
    """The given columns of the last axis. Column -1 is a new one, full of `fill`."""
    new = np.full((*array.shape[:-1], 1), fill, float)
    return np.concatenate((array, new), -1).take(columns, -1)
