"""Quantiles of the chi-square and F laws. SciPy has them, but would cost the daemon 9 MB."""

from collections.abc import Callable
from functools import lru_cache
from math import erfc, exp, lgamma, log, sqrt


@lru_cache(256)
def chi_square(rank: int, tail: float) -> float:
    """The value that a share `tail` of chi-square lies above."""

    def share_above(value: float) -> float:
        x = value / 2
        powers = (twice / 2 for twice in range(rank % 2, rank, 2))
        return rank % 2 * erfc(sqrt(x)) + sum(exp(p * log(x) - x - lgamma(p + 1)) for p in powers)

    return _solve(share_above, tail, rank)


@lru_cache(256)
def hotelling(rank: int, readings: int, tail: float) -> float:
    """How far the quantile of d² lies above chi-square's when the model has seen few readings."""
    spare = max(readings - rank, 1)

    def share_above(value: float) -> float:
        """Of rank × F(rank, spare). The first form is quicker, but loses a very small tail."""
        if value < spare and tail > 1e-6:
            return 1 - _beta(rank / 2, spare / 2, value / (value + spare))
        return _beta(spare / 2, rank / 2, spare / (value + spare))

    limit = chi_square(rank, tail)
    return (readings + 1) / spare * _solve(share_above, tail, limit) / limit


def _beta(a: float, b: float, x: float) -> float:
    """The regularised incomplete beta function, by its hypergeometric series."""
    total = term = exp(a * log(x) + b * log(1 - x) + lgamma(a + b) - lgamma(a + 1) - lgamma(b))
    while term > 1e-17 * total:
        term *= x * (a + b) / (a + 1)
        total += term
        a += 1
    return total


def _solve(falling: Callable[[float], float], target: float, guess: float) -> float:
    """By bisection, to 11 digits."""
    low, high = 0.0, guess
    while falling(high) > target:
        low, high = high, 1.5 * high
    while high - low > 1e-11 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) > target else (low, middle)
    return high
