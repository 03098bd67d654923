"""Says which fields make an outlier strange, or that nothing real does."""

import numpy as np

from agent.detect.stare.frame import Fields
from agent.model.arrays import Floats

_PEERS = 11
_ORDINARY = 5
"""A reading with this many others within one step of the sensor is only a rounding of them."""


def blame(fields: Fields, values: Floats, row: int) -> list[tuple[int, float]]:
    """The 1 to 3 worst fields of `values[row]` as (column, expected), or none if it is ordinary.

    `values` is the window, with NaN for what was not fresh. Only fresh fields are blamed. What is
    expected of a field is its median among the most similar readings.
    """
    fresh = ~np.isnan(values[row, fields.columns])
    if not fresh.any():
        return []
    fields = Fields(fields.columns[fresh], fields.table[:, fresh])
    window = values.T[fields.columns]
    with np.errstate(over="ignore"):
        gaps = np.abs(window - window[:, row, None]) / fields.spread[:, None]
    gaps[:, row] = np.nan
    step = 1.5 * fields.resolution / fields.spread
    if np.count_nonzero((gaps <= step[:, None]).all(0)) >= _ORDINARY:
        return []
    # fmin puts a missing value as far away as any.
    np.fmin(gaps, 1e6, out=gaps)
    count = min(_PEERS, len(values) - 1)
    peers = np.einsum("dp,dp->p", gaps, gaps).argpartition(count - 1)[:count]
    found = []
    for place, others in enumerate(window[:, peers].tolist()):
        known = sorted(other for other in others if other == other)
        expected = known[len(known) // 2] if known else float(fields.middle[place])
        error = abs(float(window[place, row]) - expected) / float(fields.spread[place])
        found.append((error, int(fields.columns[place]), expected))
    found.sort(key=lambda item: -item[0])
    return [(column, expected) for error, column, expected in found[:3] if error >= found[0][0] / 2]
