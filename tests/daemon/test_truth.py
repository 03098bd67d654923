"""The engine and its store, against a plain model of the truth. benchmarks/truth.py runs more."""

import pytest

from support.comparison import differences
from support.random_day import Day


@pytest.mark.parametrize("seed", [0, 5, 8, 13])
def test_the_record_of_a_troubled_day_is_what_happened(tmp_path, seed):
    with Day(seed, tmp_path) as day:
        assert differences(day) == []
    assert day.counts["incidents"] > 5 and day.counts["quarters"] > 100 and day.counts["kills"]
