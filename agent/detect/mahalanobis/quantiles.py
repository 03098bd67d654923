"""The thresholds of d². They come from `scipy.special`, since `scipy.stats` takes more memory."""

from scipy.special import betaincinv, chdtri


def chi_square(rank: int, tail: float) -> float:
    """The value that a share `tail` of chi-square with `rank` degrees of freedom lies above."""
    return float(chdtri(rank, tail))


def hotelling(rank: int, readings: int, tail: float) -> float:
    """The factor by which the quantile of d² exceeds chi-square's, for a model of few readings.

    With an estimated mean and covariance, d² follows Hotelling's T², which is a scaled F law.
    """
    spare = max(readings - rank, 1)
    # The quantile of F(rank, spare) is spare / rank × (1 - beta) / beta. SciPy's `fdtri` is not
    # used, because in older versions it is wrong by a factor of 100 for some very small tails.
    beta = float(betaincinv(spare / 2, rank / 2, tail))
    return (readings + 1) * (1 - beta) / beta / chi_square(rank, tail)
