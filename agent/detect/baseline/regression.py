"""Running means and covariances of a device's fields, and the linear regressions from them."""

import numpy as np

from agent.detect.baseline.state import Covariances, Regression
from agent.model.arrays import Floats

_EXPLAINED_TO_START, _EXPLAINED_TO_STAY = 0.9, 0.8
"""Shares of a field's variance."""
_SECOND_GAIN = 0.1
"""The share of what is left that a second predictor must explain."""
_COUPLED = 0.4
"""The correlation from which two fields are taken to suffer from the same faults."""


def new(names: list[str]) -> Covariances:
    return Covariances(names, np.zeros(len(names)), np.zeros((len(names), len(names))))


def add(moments: Covariances, row: list[float], weight: float) -> None:
    """Welford's update, with weights."""
    moments.weight += weight
    share = weight / moments.weight
    offset = np.array(row) - moments.means
    moments.means += share * offset
    moments.products += offset[:, None] * (offset * (weight * (1 - share)))


def fade(moments: Covariances, kept: float) -> None:
    moments.weight *= kept
    moments.products *= kept


def drop(moments: Covariances, name: str) -> None:
    kept = [column for column, other in enumerate(moments.names) if other != name]
    moments.names = [moments.names[column] for column in kept]
    moments.means, moments.products = moments.means[kept], moments.products[kept][:, kept]


def coupled(moments: Covariances, name: str) -> set[str]:
    """The fields that correlate with this one, or with one that does."""
    if name not in moments.names:
        return set()
    linked = np.abs(_correlations(moments)[0]) >= _COUPLED
    reached = linked[linked[moments.names.index(name)]].any(0)
    return {other for other, yes in zip(moments.names, reached, strict=True) if yes}


def fit(moments: Covariances, earlier: dict[str, Regression]) -> dict[str, Regression]:
    """Of each field that others predict well. It keeps its predictors for as long as they serve."""
    names, found = moments.names, {}
    r, spread = _correlations(moments)
    for y, name in enumerate(names):
        kept = [names.index(x) for x in earlier[name].slopes] if name in earlier else []
        if not (xs := kept or _select(r, y)):
            continue
        betas = np.linalg.solve(r[np.ix_(xs, xs)] + 1e-9 * np.eye(len(xs)), r[xs, y])
        if betas @ r[xs, y] >= (_EXPLAINED_TO_STAY if kept else _EXPLAINED_TO_START):
            slopes = betas * spread[y] / spread[xs]
            intercept = float(moments.means[y] - slopes @ moments.means[xs])
            by_name = {names[x]: slope for x, slope in zip(xs, slopes.tolist(), strict=True)}
            found[name] = Regression(intercept, by_name)
    return found


def _correlations(moments: Covariances) -> tuple[Floats, Floats]:
    spread = np.sqrt(np.maximum(moments.products.diagonal(), 1e-100))
    return moments.products / spread / spread[:, None], spread


def _select(r: Floats, y: int) -> list[int]:
    """Forward selection of up to two predictors."""
    explained = r[y] ** 2
    explained[y] = 0
    first = int(explained.argmax())
    if explained[first] < _EXPLAINED_TO_START / 3:
        return []
    gain = (r[y] - r[y, first] * r[first]) ** 2 / np.maximum(1 - r[first] ** 2, 1e-3)
    gain[[y, first]] = 0
    second = int(gain.argmax())
    helps = gain[second] > _SECOND_GAIN * (1 - explained[first]) + 1e-9
    return [first, second] if helps else [first]
