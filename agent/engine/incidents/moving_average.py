"""A moving average, weighted by time, kept as a short list of parts: seconds, and their mean."""

PARTS = 48
"""Values are merged into parts of up to this share of the span, which bounds the error."""


def with_part(
    parts: list[tuple[float, float]], seconds: float, value: float, span_s: float
) -> list[tuple[float, float]]:
    """A new list, with this much more time at this value, and without what is too old."""
    parts, span_s = list(parts), float(span_s)  # a Duration cannot be stored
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


def mean_of(parts: list[tuple[float, float]], span_s: float) -> float | None:
    """None until the parts cover the span."""
    total_s = sum(part_s for part_s, _ in parts)
    if total_s < span_s * 0.9999:
        return None
    return float(f"{sum(part_s / total_s * mean for part_s, mean in parts):.12g}")
