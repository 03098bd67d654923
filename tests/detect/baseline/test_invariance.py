"""Nothing is assumed about the week, the unit, the zero or the pace."""

import numpy as np
import pytest

from support.signals import noise
from support.watch import hours, watch


def press(works, days, every_s=1200):
    hour = hours(days, every_s)
    on = np.vectorize(works)(hour // 24) & (hour % 24 >= 7) & (hour % 24 < 17)
    return np.where(on, 5000, 200) * (1 + 0.03 * noise(len(hour)))


def misses_day_23(day):
    return day % 7 < 5 and day != 23


@pytest.mark.parametrize("off", [(4, 5), (6,), (0,), (2, 5, 6)], ids=str)
def test_a_machine_left_on_is_found_whichever_days_are_off(off):
    fault = 21 + off[0]
    run = watch(press(lambda day: day % 7 not in off or day == fault, 28), 1200)
    assert run.openings == [("unit", fault)]


def test_the_unit_and_the_zero_change_no_event():
    power = press(misses_day_23, 25)
    runs = [watch(each, 1200) for each in (power, power / 1e6, power + 20_000, 7 - power)]
    assert runs[0].story == ["anomaly open", "anomaly recovered"]
    for run in runs[1:]:
        assert (run.story, run.at) == (runs[0].story, runs[0].at)
        assert [each.since for each in run.events] == [each.since for each in runs[0].events]


@pytest.mark.parametrize("every_s", [180, 900, 3600])
def test_a_failure_to_start_is_found_within_hours_at_any_pace(every_s):
    run = watch(press(misses_day_23, 24, every_s), every_s, readings=200)
    (opened,) = [each for each in run.events if run.day(each.time) > 1]
    assert 7 < (run.day(opened.time) - 23) * 24 <= 10.01


def test_a_fault_in_the_first_days_hides_no_later_one():
    run = watch(press(lambda day: day % 7 < 5 and day not in (1, 16), 17), 1200)
    assert run.openings[-1] == ("unit", 16)
