"""The calibrated Mahalanobis model: which readings it learns from, and how it scores one.

Memory: `calibration_readings` rows while calibrating; then 128 rows, and 2 × fields² floats for
each of at most 8 combinations of fields that readings come with.
"""

import math
from array import array

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from agent.detect.mahalanobis.moments import Moments, rearrange
from agent.detect.mahalanobis.scorer import Blame, Scorer, chi_square, whitener
from agent.model.arrays import Bools, Floats

_REFIT_READINGS = 128
"""After calibration, readings are learned in batches of at most this many: a refit is slow."""
_MEMORY_READINGS = 400
"""At a refit, all earlier readings together weigh at most this many, so the model follows drift. A
longer calibration, or more than 40 fields, raises it."""
_SCALE_STEP = 0.08
"""How fast the scale of d² adapts. Its logarithm rises by this × confidence after a reading above
the threshold, and falls by this × (1 - confidence) after any other. So the scale is steady when a
share 1 - confidence of the readings exceed."""
_GLITCH_READINGS = 3
"""Up to this many wild readings in a row are a glitch, and are not learned. Later ones are."""
_WILD_THRESHOLDS = 6.0
"""A reading is wild if its d² is more than this many times the threshold."""
_MAX_DISTANCE = 1e12
"""A larger d² is reported as this."""
_NO_ROWS = np.empty((0, 0))
_MAX_SCORERS = 8
"""How many combinations of present fields keep their scorer. The oldest makes room."""

_MAX_VALUE = 1e60
"""Values are cut to this size, so that no square or product of them overflows."""

_ROUNDING_SHARE = 0.02
"""A step of at most this share of a field's level can be put down to rounding."""
_ROUNDING_STEPS = {
    1,
    0.1,
    0.01,
    1e-3,
    1e-4,
    1e-5,
    1e-6,
    0.5,
    0.25,
    0.125,
    0.0625,
    0.03125,
    0.2,
    0.05,
}
"""Steps that sensors commonly round to. These count as rounding at any level."""


class MahalanobisState(Struct, gc=False):
    """All that a model has learned. It is stored on disk."""

    moments: Moments
    finest: Floats
    """Each field's smallest step between two values; infinite while it has not moved."""
    waiting: Floats
    """The readings that the next refit will learn, a row for each."""
    calibrated: bool = False
    scale: float = 1.0
    """The divisor of d² that keeps the share of alerts at 1 - confidence."""
    wild_run: int = 0
    """How many wild readings have come in a row."""


class Mahalanobis:
    """Learns the mean and covariance of its first readings, and gives each later one its d².

    With `adapt`, it follows slow change and rescales d² so that 1 - `confidence` of recent
    readings exceed the chi-square threshold. Without, it is the textbook model, frozen.
    NaN is a missing value: a reading is scored on the fields that it has.

    >>> model = Mahalanobis(adapt=False)
    >>> _ = model.push(np.random.default_rng(0).normal(size=(400, 2)))
    >>> (model.push([[0.5, 0.0], [0.5, 9.0]]) > model.threshold).tolist()
    [False, True]
    >>> model.blame()[0].column
    1
    """

    def __init__(
        self,
        *,
        calibration_readings: int = 400,
        confidence: float = 0.95,
        adapt: bool = True,
        state: MahalanobisState | None = None,
    ) -> None:
        if calibration_readings < 2 or not 0 < confidence < 1:
            raise ValueError("calibration_readings must be 2 or more, and confidence within (0, 1)")
        self._calibration_readings = calibration_readings
        self._confidence = confidence
        self._adapt = adapt
        self._rise = math.exp(_SCALE_STEP * confidence)
        self._fall = math.exp(-_SCALE_STEP * (1 - confidence))
        self.threshold = math.nan
        """The chi-square quantile for the last reading that was scored."""
        self._last: tuple[Scorer, list[float], list[float]] | None
        """For `blame`: the last reading's scorer, its values, and each value's distance in σ."""
        self._state: MahalanobisState
        self._restore(state or MahalanobisState(Moments.empty(0), np.empty(0), np.empty((0, 0))))

    @property
    def progress(self) -> float:
        """How far calibration has come, from 0 to 1."""
        return 1.0 if self._state.calibrated else self._count / self._calibration_readings

    def push(self, points: ArrayLike) -> Floats:
        """The d² of each row of an (m, d) array, in order; NaN while calibrating."""
        rows = np.asarray(points, float)
        if rows.ndim != 2 or rows.shape[1] < self._width:
            raise ValueError(f"points must have shape (m, {self._width or 'd'}), not {rows.shape}")
        return np.array([self.observe(row) for row in rows.tolist()], float)

    def observe(self, values: list[float], learn: bool = True) -> float | None:
        """One reading's d², or None if none of its fields is calibrated."""
        if len(values) != self._width:
            self.rearrange([*range(self._width), *[-1] * (len(values) - self._width)])
        s, scorer, known = self._state, self._full_scorer, values
        if scorer is None or not math.hypot(*values) < _MAX_VALUE:
            # The slow path: a value is missing or huge, or a field is still calibrating.
            values = _bounded(values)
            scorer = self._scorer_for(values)
            known = [values[column] for column in scorer.columns] if scorer else []
            if learn and not (scorer and self._adapt) and self._has_uncalibrated_field(values):
                self._learn(values)
            if scorer is None:
                self._last = None
                return None
        both, count = scorer.matrix.dot([*known, 1.0]).tolist(), len(known)
        sigmas, threshold = both[count:], scorer.threshold
        self._last, self.threshold = (scorer, known, sigmas), threshold
        scale = s.scale if s.scale > scorer.least_scale else scorer.least_scale
        length: float = math.hypot(*both[:count])
        distance = length * length / (scale * scorer.correction)
        if distance > _MAX_DISTANCE:
            distance = _MAX_DISTANCE
        elif scorer.alone_threshold < distance <= threshold:
            # One field that is far from what the others suggest is enough to exceed the threshold.
            worst = max(max(sigmas), -min(sigmas)) ** 2 / (scale * scorer.correction)
            distance = max(distance, worst * threshold / scorer.alone_threshold)
        if learn and self._adapt:
            s.wild_run = s.wild_run + 1 if distance > _WILD_THRESHOLDS * threshold else 0
            if not 0 < s.wild_run <= _GLITCH_READINGS:
                s.scale = scale * (self._rise if distance > threshold else self._fall)
                self._learn(values)
            elif s.wild_run == 1:
                self._learn_first_step(values)
        return distance

    def blame(self) -> list[Blame]:
        """Up to three fields of the last reading, by how far each is from what the rest suggest."""
        return Scorer.blame(*self._last) if self._last else []

    def adopt(self, rows: Floats) -> None:
        """Take these readings as the new normal of the fields that they have, unless frozen."""
        if self._adapt:
            s, moments = self._state, Moments.of(_without_glitches(rows))
            # A field that more than an eighth of the rows have forgets all that it knew before.
            s.moments = s.moments.plus(moments, np.where(moments.count > len(rows) / 8, 0, np.inf))
            self._waiting, self._count, s.scale = array("d"), 0, 1.0
            self._rebuild_scorers()

    def rearrange(self, columns: list[int]) -> None:
        """Keep only these columns, in this order. Column -1 is a new field."""
        s = self.state()
        s.moments = s.moments.rearranged(columns)
        s.finest = rearrange(s.finest, columns, np.inf)
        s.waiting = rearrange(s.waiting, columns, np.nan)
        self._restore(s)

    def state(self) -> MahalanobisState:
        s = self._state
        return MahalanobisState(
            s.moments, s.finest, self._waiting_rows(), s.calibrated, s.scale, s.wild_run
        )

    def _restore(self, state: MahalanobisState) -> None:
        self._count, self._width = state.waiting.shape
        self._waiting = array("d", state.waiting.tobytes())
        self._state = MahalanobisState(
            state.moments, state.finest, _NO_ROWS, state.calibrated, state.scale, state.wild_run
        )
        self._last = None
        self._rebuild_scorers()

    def _waiting_rows(self) -> Floats:
        return np.array(self._waiting).reshape(self._count, self._width)

    def _has_uncalibrated_field(self, values: list[float]) -> bool:
        """Whether the reading has a value for a field that cannot be scored yet."""
        return any(not (math.isnan(v) or r) for v, r in zip(values, self._ready, strict=True))

    def _learn_first_step(self, values: list[float]) -> None:
        """Learn the resolution of a field that has never moved, if this reading rounds differently.

        Such a step looks wild, so the reading would otherwise be left out as a glitch.
        """
        s = self._state
        if math.inf in s.finest.tolist():
            step = _resolution(np.abs(values - s.moments.mean), s.moments.mean)
            first = np.isinf(s.finest) & (step > 1e-9 * np.abs(s.moments.mean))
            if first.any():
                s.finest = np.where(first, step, s.finest)
                self._rebuild_scorers()

    def _learn(self, values: list[float]) -> None:
        """Add a reading to the batch, and refit the model once the batch is full."""
        self._waiting.fromlist(values)
        self._count += 1
        if self._count < self._refit_at:
            return
        s, rows = self._state, self._waiting_rows()
        self._waiting, self._count = array("d"), 0
        if not s.calibrated:
            rows = _without_glitches(rows)
        elif self._full_scorer is None:
            # A new field is calibrating: drop its glitches. If frozen, learn no other field.
            ready = np.array(self._ready)
            rows[_far_out(rows, 0.05, 1.5) & ~ready] = np.nan
            rows[:, ready & (not self._adapt)] = np.nan
        memory = max(_MEMORY_READINGS, self._calibration_readings, 10 * self._width)
        s.moments = s.moments.plus(Moments.of(rows), memory)
        s.finest = np.minimum(s.finest, _finest_steps(rows))
        s.calibrated = True
        self._rebuild_scorers()

    def _rebuild_scorers(self) -> None:
        """Work out which fields can be scored, and when to refit. Call it after any change."""
        moments = self._state.moments
        counts = moments.count.tolist()
        # Fields that come in separate readings each have only a part of the calibration's values.
        enough = min(self._calibration_readings / 2, 100, max(counts, default=0) / 4)
        self._ready = [count > max(enough, 1) for count in counts]
        self._scorers: dict[tuple[int, ...], Scorer] = {}
        whole = self._width and all(self._ready)
        self._full_scorer = self._scorer(list(range(self._width))) if whole else None
        self._refit_at = self._calibration_readings
        if self._state.calibrated:
            self._refit_at = min(_REFIT_READINGS, 1 + int(max(counts, default=0) / 3))

    def _scorer_for(self, values: list[float]) -> Scorer | None:
        """The scorer of the calibrated fields that this reading has, or None if it has none."""
        key = tuple(i for i, ready in enumerate(self._ready) if ready and values[i] == values[i])
        if key and key not in self._scorers:
            if len(self._scorers) >= _MAX_SCORERS:
                del self._scorers[next(iter(self._scorers))]
            self._scorers[key] = self._scorer(list(key))
        return self._scorers.get(key)

    def _scorer(self, columns: list[int]) -> Scorer:
        s = self._state
        step = _resolution(s.finest, s.moments.mean)
        return Scorer.of(s.moments, step, columns, 1 - self._confidence, self._adapt)


def _without_glitches(rows: Floats) -> Floats:
    """The rows without what is wild in one field, or wild for the fields together."""
    wild = _far_out(rows, 0.05, 1.25)
    # Dropping whole readings keeps the exact relation of fields such as °C and °F. With many
    # fields that would leave too few readings, and then only the wild values are dropped.
    spoiled = wild.any(1)
    rows = rows[~spoiled] if spoiled.mean() < 0.25 else np.where(wild, np.nan, rows)
    moments = Moments.of(rows)
    step = _resolution(_finest_steps(rows), moments.mean)
    whiten, rank = whitener(moments.covariance(), moments.mean, step)
    off = np.nan_to_num(rows - moments.mean)
    far = np.square(off.dot(whiten.T)).sum(1) > chi_square(rank, 1e-6)
    return rows[~far] if far.mean() < 0.05 else rows


def _bounded(values: list[float]) -> list[float]:
    """The values with NaN in place of infinities, and huge ones cut to `_MAX_VALUE`."""
    return [min(max(v, -_MAX_VALUE), _MAX_VALUE) if math.isfinite(v) else math.nan for v in values]


def _finest_steps(rows: Floats) -> Floats:
    """Each column's smallest difference between two values; infinite if it has only one value."""
    ordered = np.sort(rows, 0)
    steps = ordered[1:] - ordered[:-1]
    finest: Floats = np.minimum.reduce(steps, 0, initial=np.inf, where=steps > 0)
    return finest


def _resolution(finest: Floats, level: Floats) -> Floats:
    """The finest steps that can be put down to rounding, and 0 for the others.

    A constant 20 that once reads 20.1 has shown its resolution. One that reads 85 has not.
    """
    pairs = zip(finest.tolist(), level.tolist(), strict=True)
    return np.array([step if _is_rounding(step, size) else 0.0 for step, size in pairs])


def _is_rounding(step: float, level: float) -> bool:
    return step <= _ROUNDING_SHARE * abs(level) or float(f"{step:.4g}") in _ROUNDING_STEPS


def _far_out(rows: Floats, share: float, widths: float) -> Bools:
    """Marks the values that lie more than `widths` times their column's central range outside it.

    The central range leaves out `share` of the values at each end.
    """
    ordered = np.sort(rows, 0)
    last = np.maximum(np.count_nonzero(~np.isnan(rows), 0) - 1, 0)
    cut = np.ceil(share * last).astype(int).clip(0, last // 3)
    columns = np.arange(rows.shape[1])
    low, high = ordered[cut, columns], ordered[last - cut, columns]
    margin = widths * np.maximum(high - low, _resolution(_finest_steps(rows), high))
    far: Bools = (rows < low - margin) | (rows > high + margin)
    return far
