import pytest
from scipy import stats

from agent.detect.mahalanobis.quantiles import chi_square, hotelling


@pytest.mark.parametrize("tail", [0.999, 0.5, 0.05, 1e-3, 1e-9])
@pytest.mark.parametrize("rank", [1, 2, 3, 10, 128, 600])
def test_they_equal_scipys(rank, tail):
    limit = stats.chi2.isf(tail, rank)
    assert chi_square(rank, tail) == pytest.approx(limit, rel=1e-6)
    for spare in (1, 2, 7, 400, 10_000):
        readings = rank + spare
        quantile = (readings + 1) * rank / spare * stats.f.isf(tail, rank, spare)
        assert hotelling(rank, readings, tail) == pytest.approx(quantile / limit, rel=1e-4)
