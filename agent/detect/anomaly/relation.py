"""What is left of each field once the other fields have explained what they can of it.

Memory: 3 × fields² floats, and up to 32 rows.
"""

import numpy as np
from msgspec import Struct

from agent.detect.cleaning import finest_steps, resolution
from agent.detect.mahalanobis.moments import Moments, rearrange
from agent.model.arrays import Bools, Floats

_RIDGE = 0.005
_RELATED = 0.33
"""A field has a relation if the others leave less than this share of its variance."""
_MEMORY_ROWS = 5000
_FOLDS = 4
_ENOUGH_ROWS = 8


class Relation(Struct):
    """A remainder is `weights` @ (values - `anchor`) + `bias`: a linear regression's residual."""

    moments: Moments
    finest: Floats
    weights: Floats
    anchor: Floats
    bias: Floats
    unexplained: Floats
    """The share of each field's variance."""

    @classmethod
    def empty(cls) -> "Relation":
        none = np.empty(0)
        return cls(Moments.empty(0), none, np.empty((0, 0)), none, none, none)

    def rearranged(self, columns: list[int]) -> "Relation":
        weights = rearrange(rearrange(self.weights, columns, 0).T, columns, 0).T.copy()
        np.fill_diagonal(weights, 1)
        return Relation(
            self.moments.rearranged(columns),
            rearrange(self.finest, columns, np.inf),
            weights,
            rearrange(self.anchor, columns, 0),
            rearrange(self.bias, columns, 0),
            rearrange(self.unexplained, columns, np.nan),
        )

    def calibrate(self, rows: Floats) -> Floats:
        """Returns the rows' remainders, each from a model that was not fitted to it."""
        self.finest = finest_steps(rows)
        folds = np.arange(len(rows)) * _FOLDS // len(rows)
        remainders = np.empty_like(rows)
        for fold in range(_FOLDS):
            self._fit(Moments.of(rows[folds != fold]))
            remainders[folds == fold] = self.remainders(rows[folds == fold])
        self._fit(Moments.of(rows))
        return remainders

    def learn(self, rows: Floats) -> None:
        self.finest = np.minimum(self.finest, finest_steps(rows))
        # A gap weakens correlations, so a long absence would unlearn a relation.
        rows = rows[~np.isnan(rows[:, self.unexplained < _RELATED]).any(1)]
        self.moments = self.moments.plus(Moments.of(rows), _MEMORY_ROWS)

    def refit(self) -> None:
        """Remainders keep their level, so that refitting neither fakes a shift nor hides one."""
        known = ~np.isnan(self.unexplained)
        self.bias = (self.bias + self.weights.dot(self.moments.mean - self.anchor)) * known
        self._fit(self.moments)

    def remainders(self, rows: Floats) -> Floats:
        """NaN where a field is missing, or one that it leans on."""
        gaps = np.isnan(rows)
        remainders = np.where(gaps, 0, rows - self.anchor).dot(self.weights.T) + self.bias
        return np.where(gaps | self.leaning_on(gaps), np.nan, remainders)

    def leaning_on(self, fields: Bools) -> Bools:
        """Whose remainder would be noticeably wrong without these fields, or is not known yet."""
        variance = self.moments.scatter.diagonal() / np.maximum(self.moments.count, 1)
        lost = (fields * variance).dot((self.weights * self.weights).T)
        leaning: Bools = ~(lost <= 0.25 * self.unexplained * variance)
        return leaning

    def as_affine(self) -> tuple[Floats, Floats]:
        """rows @ the first + the second gives full readings' values, and then their remainders."""
        width = len(self.bias)
        offset = np.concatenate((np.zeros(width), self.bias - self.weights.dot(self.anchor)))
        return np.concatenate((np.eye(width), self.weights.T), 1), offset

    def judged(self) -> Bools:
        """Of the channels: every value, and the remainders that say more than their value."""
        return np.concatenate((np.ones(len(self.bias), bool), self.unexplained < _RELATED))

    def looseness(self) -> Floats:
        """0 for a field that the others explain wholly, and 1 for one that has no relation."""
        return np.fmin(self.unexplained / _RELATED, 1)

    def resolution(self) -> Floats:
        """Of the channels."""
        step = resolution(self.finest, self.anchor)
        return np.concatenate((step, np.abs(self.weights * step).max(1, initial=0)))

    def _fit(self, moments: Moments) -> None:
        self.moments, self.anchor = moments, moments.mean
        covariance = moments.covariance()
        step = resolution(self.finest, moments.mean)
        spread = np.sqrt(np.maximum(covariance.diagonal(), 0.5 * step * step))
        known = moments.count >= _ENOUGH_ROWS
        moves = known & (spread > 1e-12 * np.abs(moments.mean))
        spread = np.where(moves, spread, 1)
        scale = moves / spread
        correlation = covariance * scale * scale[:, None]
        np.fill_diagonal(correlation, 1 + _RIDGE)
        precision = np.linalg.inv(correlation)
        unexplained = 1 / precision.diagonal()
        self.weights = precision * (unexplained * spread)[:, None] / spread
        self.unexplained = np.where(known, unexplained, np.nan)
