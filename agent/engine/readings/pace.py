"""Whether gaps between readings are of one length."""

from collections.abc import Sequence

ALIKE = 1.25
"""Two gaps within this ratio are of one length."""
STEADY_SHARE = 0.75
MIN_GAPS = 4


def alike(one_s: float, other_s: float) -> bool:
    return one_s < ALIKE * other_s and other_s < ALIKE * one_s


def steady_gap_s(gaps_s: Sequence[float]) -> float | None:
    """The length that most of these gaps have, if there is one."""
    if len(gaps_s) < MIN_GAPS:
        return None
    usual_s = sorted(gaps_s)[len(gaps_s) // 2]
    steady = sum(alike(gap_s, usual_s) for gap_s in gaps_s)
    return usual_s if steady >= STEADY_SHARE * len(gaps_s) else None
