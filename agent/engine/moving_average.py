"""A moving average, weighted by time, kept as a short list of parts."""

PARTS = 48
"""Consecutive values are merged into one part until it covers 1/PARTS of the average's span. That
bounds both the memory and the error at the span's old end."""

Parts = list[tuple[float, float]]
"""Oldest first: each part's length in seconds, and the mean value over it."""


def with_part(parts: Parts, seconds: float, value: float, span_s: float) -> Parts:
    """A new list, with this much more time at this value, and without what is too old."""
    # The site file's Duration is a subclass of float, which msgspec cannot store.
    parts, span_s = list(parts), float(span_s)
    if parts and parts[-1][0] + seconds <= span_s / PARTS * 1.001:
        last_s, mean = parts.pop()
        share = seconds / (last_s + seconds)
        seconds, value = last_s + seconds, mean * (1 - share) + value * share
    parts.append((min(seconds, span_s), value))
    excess_s = sum(part_s for part_s, _ in parts) - span_s
    while excess_s >= parts[0][0]:
        excess_s -= parts.pop(0)[0]
    if excess_s > 0:
        parts[0] = parts[0][0] - excess_s, parts[0][1]
    return parts


def mean_of(parts: Parts, span_s: float) -> float | None:
    """The average, or None until the parts cover the whole span."""
    total_s = sum(part_s for part_s, _ in parts)
    if total_s < span_s * 0.9999:
        return None
    # Rounding keeps a value that rests exactly on its bound from averaging just outside it.
    return float(f"{sum(part_s / total_s * mean for part_s, mean in parts):.12g}")


def since_change_s(parts: Parts, bound: float, way: int) -> float:
    """For how long the values have lain above the bound, or with a negative `way` below it.

    This is the CUSUM estimate of a change point: the latest stretch whose excess adds up to most.
    """
    best, best_s, excess, seconds = 0.0, 0.0, 0.0, 0.0
    for part_s, mean in reversed(parts):
        excess, seconds = excess + way * (mean - bound) * part_s, seconds + part_s
        if excess > best:
            best, best_s = excess, seconds
    return best_s
