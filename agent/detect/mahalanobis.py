"""The calibrated Mahalanobis model.

Memory: `calibration_readings` rows while calibrating; then 64 rows, and one matrix of fields²
floats for each of at most 8 combinations of fields that readings come with.
"""

import math
from array import array
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike
from scipy.special import chdtri

from agent.detect.ellipsoid import hotelling, invert
from agent.detect.findings import Blame
from agent.detect.moments import Moments, rearrange
from agent.detect.quirks import LARGEST, far_out, finest_steps, resolution, tame
from agent.model.arrays import Floats

_REFIT_READINGS = 64
_MEMORY_READINGS = 400
_SCALE_STEP = 0.08
_GLITCH_READINGS = 3
_WILD = 6.0
"""A reading this many thresholds out is not learned, unless it lasts."""
_ONE_FIELD_SHARE = 0.2
"""The share of the alerts on healthy readings that goes to judging each field alone."""
_FARTHEST = 1e12
_VIEWS = 8


class MahalanobisState(Struct):
    moments: Moments
    finest: Floats
    waiting: Floats
    calibrated: bool = False
    scale: float = 1.0
    wild_run: int = 0


class _View(NamedTuple):
    """The model of the fields that a reading has."""

    columns: list[int]
    mean: Floats
    precision: Floats
    alone: Floats
    """Turns precision × deviation into each field's deviation given the others, in σ."""
    threshold: float
    alone_threshold: float
    correction: float
    least_scale: float


class Mahalanobis:
    """Learns the mean and covariance of its first readings, and gives each later one its d².

    With `adapt`, it follows slow change and rescales d² so that 1 - `confidence` of recent
    readings exceed the chi-square threshold. Without, it is the textbook model, frozen.
    NaN is a missing value: a reading is judged on the fields that it has.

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
        """The chi-square quantile for the last reading that was judged."""
        self._restore(state or MahalanobisState(Moments.empty(0), np.empty(0), np.empty((0, 0))))

    @property
    def progress(self) -> float:
        """Of calibration, from 0 to 1."""
        return 1.0 if self._s.calibrated else self._count / self._calibration_readings

    def push(self, points: ArrayLike) -> Floats:
        """The d² of each row of an (m, d) array, in order; NaN while calibrating."""
        rows = np.asarray(points, float)
        if rows.ndim != 2 or rows.shape[1] < self._width:
            raise ValueError(f"points must have shape (m, {self._width or 'd'}), not {rows.shape}")
        return np.array([self.observe(row) for row in rows.tolist()], float)

    def observe(self, values: list[float], learn: bool = True) -> float | None:
        """One reading's d², or None if none of its fields is calibrated."""
        s = self._s
        if len(values) != self._width:
            self.rearrange([*range(self._width), *[-1] * (len(values) - self._width)])
            s = self._s
        view, known = self._whole, values
        if view is None or not math.hypot(*values) < LARGEST:
            values = tame(values)
            view = self._last_view = self._view_of(values)
            if view is None:
                if learn and not all(map(math.isnan, values)):
                    self._learn(values)
                return None
            known = [values[column] for column in view.columns]
        _, mean, precision, alone, threshold, alone_threshold, correction, least_scale = view
        off = np.array(known) - mean
        pull = precision.dot(off)
        distance = float(pull.dot(off))
        self._last_view, self._last_values, self.threshold = view, known, threshold
        scale = max(s.scale, least_scale)
        distance = min(max(distance, 0.0) / (scale * correction), _FARTHEST)
        if alone_threshold < distance <= threshold:
            worst = max(map(abs, (pull * alone).tolist())) ** 2 / (scale * correction)
            distance = max(distance, worst * threshold / alone_threshold)
        if not learn:
            return distance
        if self._adapt:
            s.wild_run = s.wild_run + 1 if distance > _WILD * threshold else 0
            if not 0 < s.wild_run <= _GLITCH_READINGS:
                s.scale = scale * (self._rise if distance > threshold else self._fall)
                self._learn(values)
        elif len(known) < len(values) and self._has_news(values):
            self._learn(values)
        return distance

    def blame(self) -> list[Blame]:
        """Up to three fields of the last reading, by how far each is from what the rest suggest."""
        view = self._last_view
        if view is None:
            return []
        values, alone = self._last_values, view.alone.tolist()
        sigmas = (view.precision.dot(values - view.mean) * view.alone).tolist()
        # Twins disagree by the same amount. The one that left its own range is to blame.
        means, spreads = view.mean.tolist(), [self._spreads[column] for column in view.columns]
        sizes = [
            abs(sigma) * (1 + 0.1 * abs(value - mean) / (abs(value - mean) + spread + 1e-300))
            for sigma, value, mean, spread in zip(sigmas, values, means, spreads, strict=True)
        ]
        order = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)[:3]
        return [
            Blame(
                view.columns[i],
                values[i],
                values[i] - sigmas[i] * alone[i],
                means[i] - 2 * spreads[i],
                means[i] + 2 * spreads[i],
            )
            for i in order
            if sizes[i] >= 0.7 * sizes[order[0]]
        ]

    def adopt(self, rows: Floats) -> None:
        """Take these readings as the new normal of the fields that they have, unless frozen."""
        if self._adapt:
            s, moments = self._s, Moments.of(_without_glitches(rows))
            s.moments = s.moments.plus(moments, np.where(moments.count > len(rows) / 8, 0, np.inf))
            self._waiting, self._count, s.scale = array("d"), 0, 1.0
            self._prepare()

    def rearrange(self, columns: list[int]) -> None:
        """Keep these columns. Column -1 is a new field."""
        s = self.state()
        s.moments = s.moments.rearranged(columns)
        s.finest = rearrange(s.finest, columns, np.inf)
        s.waiting = rearrange(s.waiting, columns, np.nan)
        self._restore(s)

    def state(self) -> MahalanobisState:
        s = self._s
        return MahalanobisState(
            s.moments, s.finest, self._waiting_rows(), s.calibrated, s.scale, s.wild_run
        )

    def _restore(self, state: MahalanobisState) -> None:
        self._count, self._width = state.waiting.shape
        self._waiting = array("d", state.waiting.tobytes())
        self._s = MahalanobisState(
            state.moments, state.finest, _NO_ROWS, state.calibrated, state.scale, state.wild_run
        )
        self._last_view: _View | None = None
        self._last_values: list[float] = []
        self._prepare()

    def _waiting_rows(self) -> Floats:
        return np.array(self._waiting).reshape(self._count, self._width)

    def _has_news(self, values: list[float]) -> bool:
        return any(not (math.isnan(v) or r) for v, r in zip(values, self._ready, strict=True))

    def _learn(self, values: list[float]) -> None:
        self._waiting.fromlist(values)
        self._count += 1
        s = self._s
        if self._count < (_REFIT_READINGS if s.calibrated else self._calibration_readings):
            return
        rows = self._waiting_rows()
        self._waiting, self._count = array("d"), 0
        if not s.calibrated:
            rows = _without_glitches(rows)
        elif self._whole is None:
            ready = np.array(self._ready)
            rows[far_out(rows, 0.05, 1.5) & ~ready] = np.nan
            rows[:, ready & (not self._adapt)] = np.nan
        memory = max(_MEMORY_READINGS, self._calibration_readings, 10 * self._width)
        s.moments = s.moments.plus(Moments.of(rows), memory)
        s.finest = np.minimum(s.finest, finest_steps(rows))
        s.calibrated = True
        self._prepare()

    def _prepare(self) -> None:
        moments = self._s.moments
        counts = moments.count.tolist()
        # Fields that take turns share the calibration's readings between them.
        enough = min(self._calibration_readings / 2, 100, max(counts, default=0) / 4)
        self._ready = [count > max(enough, 1) for count in counts]
        self._spreads: list[float] = np.sqrt(moments.covariance().diagonal()).tolist()
        self._views: dict[tuple[int, ...], _View] = {}
        whole = self._width and all(self._ready)
        self._whole = self._view(list(range(self._width))) if whole else None

    def _view_of(self, values: list[float]) -> _View | None:
        key = tuple(i for i, ready in enumerate(self._ready) if ready and values[i] == values[i])
        if key and key not in self._views:
            if len(self._views) >= _VIEWS:
                del self._views[next(iter(self._views))]
            self._views[key] = self._view(list(key))
        return self._views.get(key)

    def _view(self, columns: list[int]) -> _View:
        s, tail = self._s, 1 - self._confidence
        mean, covariance, count = s.moments.mean, s.moments.covariance(), s.moments.count
        step = resolution(s.finest, mean)
        if len(columns) < self._width:
            mean, step, count = mean[columns], step[columns], count[columns]
            covariance = covariance[np.ix_(columns, columns)]
        precision, rank = invert(covariance, mean, step)
        threshold = float(chdtri(rank, tail))
        alone = 1 / np.sqrt(precision.diagonal())
        each = self._adapt and rank > 2
        alone_threshold = float(chdtri(1, _ONE_FIELD_SHARE * tail / rank)) if each else math.inf
        one_step = 1.5 * max((step / alone).tolist()) ** 2 / min(threshold, alone_threshold)
        return _View(
            columns,
            mean,
            precision,
            alone,
            threshold,
            alone_threshold,
            hotelling(rank, min(count.tolist()), self._confidence),
            min(1.0, max(0.1, one_step)),
        )


_NO_ROWS = np.empty((0, 0))


def _without_glitches(rows: Floats) -> Floats:
    """Leaves out what is wild in one field, then what is wild for the fields together."""
    wild = far_out(rows, 0.05, 1.25)
    # Leaving out whole readings keeps twins exact, but many fields would leave too few readings.
    spoiled = wild.any(1)
    rows = rows[~spoiled] if spoiled.mean() < 0.25 else np.where(wild, np.nan, rows)
    moments = Moments.of(rows)
    step = resolution(finest_steps(rows), moments.mean)
    precision, rank = invert(moments.covariance(), moments.mean, step)
    off = np.nan_to_num(rows - moments.mean)
    far = (off.dot(precision) * off).sum(1) > chdtri(rank, 1e-6)
    return rows[~far] if far.mean() < 0.05 else rows
