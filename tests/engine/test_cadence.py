"""The one estimator of how often something reports."""

import random

import pytest

from agent.engine.cadence import RECENT_GAPS, Cadence, common_gap_s


def cadence_of(gaps_s):
    cadence = Cadence()
    for gap_s in gaps_s:
        cadence.add(gap_s)
    return cadence


def test_one_late_report_changes_only_the_longest_gap():
    cadence = cadence_of([60] * 20 + [900] + [60] * 5)
    assert (cadence.mean_s(), cadence.usual_s(), cadence.longest_s) == (60, 60, 900)
    assert cadence.is_steady()
    assert not cadence.is_irregular()


def test_topics_that_come_together_have_the_gap_of_their_timer():
    cadence = cadence_of([1, 1, 58] * 16)
    assert cadence.usual_s() == pytest.approx(58, rel=0.05)
    assert not cadence.is_irregular()
    assert not cadence.is_even()


@pytest.mark.parametrize("seed", range(5))
def test_random_times_are_told_from_a_timer_that_loses_messages(seed):
    draw = random.Random(seed)
    at_random = cadence_of(draw.expovariate(1 / 60) for _ in range(RECENT_GAPS))
    lossy = cadence_of(draw.choice([60] * 9 + [120]) for _ in range(RECENT_GAPS))
    assert (at_random.is_irregular(), at_random.is_even()) == (True, False)
    assert (lossy.is_irregular(), lossy.is_even()) == (False, True)


@pytest.mark.parametrize("seed", range(5))
def test_the_estimates_equal_those_of_a_plain_list(seed):
    draw = random.Random(seed)
    gaps_s = [draw.randrange(1, 500) for _ in range(draw.randrange(2, 200))]
    cadence, ordinary = cadence_of(gaps_s), sorted(gaps_s[-RECENT_GAPS:])[:-1]
    each_second = [gap_s for gap_s in ordinary for _ in range(gap_s)]
    assert cadence.mean_s() == pytest.approx(sum(ordinary) / len(ordinary))
    assert cadence.usual_s() == pytest.approx(sum(each_second) / len(each_second))
    assert (cadence.longest_s, cadence.last_s) == (max(gaps_s), gaps_s[-1])


def test_the_longest_gap_is_forgotten_at_the_second_ageing():
    cadence = cadence_of([900])
    for longest_s in (900, 60):
        cadence.age_longest()
        cadence.add(60)
        assert cadence.longest_s == longest_s


@pytest.mark.parametrize("gaps_s", [[], [0], [0, 0, 0]])
def test_no_gap_gives_no_estimate(gaps_s):
    cadence = cadence_of(gaps_s)
    assert (cadence.mean_s(), cadence.usual_s(), cadence.allowance_s()) == (0, 0, 120)
    assert not (cadence.is_irregular() or cadence.is_steady())


def test_a_batch_has_a_common_gap_if_three_quarters_share_it():
    assert common_gap_s([60, 61, 59, 7200]) == 61
    assert common_gap_s([60, 61, 300, 7200]) is None
