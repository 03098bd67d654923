import math
import random
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.model.text import duration
from agent.model.views import Row
from agent.render import wording
from agent.render.axes import time_ticks, value_ticks
from agent.render.charts import panel
from agent.render.days import day_bars
from agent.render.marks import Marks
from agent.render.timeline import Series, Timeline, bucket_width_s, extremes

FLOATS = st.floats(allow_nan=False, allow_infinity=False)
TIMES = st.floats(0, 4e9)


def drawn(rows, bands=None):
    timeline = Timeline(64)
    for seq, (time_s, value, distance) in enumerate(rows):
        timeline.add(Row("d", seq, time_s, {"x": value}, distance, 3.0, False, ()))
        timeline.add_bands(time_s, bands or {})
    return panel(timeline, Marks(), ["x"], 64, 0)


@pytest.mark.parametrize("shuffled", [False, True])
def test_thinning_on_the_way_keeps_the_same_extremes_as_looking_at_everything(shuffled):
    noise = random.Random(3)
    points = [(1e9 + 7.0 * n, noise.gauss(0, 1)) for n in range(20_000)]
    if shuffled:
        noise.shuffle(points)
    series = Series(50)
    for point in points:
        series.add(*point)
        assert len(series._values) <= 150

    width_s = bucket_width_s(7.0 * 19_999, 50)
    buckets = {}
    for time_s, value in points:
        buckets.setdefault(time_s // width_s, []).append((value, time_s))
    expected = {pick(each)[::-1] for each in buckets.values() for pick in (min, max)}
    assert list(zip(*extremes(*series.points(), width_s), strict=True)) == sorted(expected)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(TIMES, FLOATS, st.none() | st.floats(0)), min_size=1, max_size=6),
    st.none() | st.tuples(FLOATS, FLOATS),
)
def test_any_readings_are_drawn_inside_the_chart(rows, band):
    with np.errstate(all="raise", under="ignore"):
        charts = drawn(rows, band and {"x": tuple(sorted(band))}).charts
    for chart in charts:
        assert chart.line
        assert re.fullmatch(r"[MlHVhvz\d -]*", chart.line + chart.band)
        assert all(int(number) <= 1000 for number in re.findall(r"\d+", chart.line + chart.band))
        assert all(-0.01 <= place <= 100.01 for place, _ in chart.value_ticks)
        assert len({text for _, text in chart.value_ticks}) == len(chart.value_ticks) > 0


def test_no_line_is_drawn_across_a_long_pause():
    times_s = [*range(100), *range(500, 600)]
    assert drawn([(time_s, time_s % 3, None) for time_s in times_s]).charts[0].line.count("M") == 2


def test_ticks_are_round():
    assert [text for _, text in value_ticks(-20.3, -8.7)] == ["-20", "-16", "-12"]
    assert [text for _, text in value_ticks(0.0251, 0.0268)][:2] == ["0.0252", "0.0256"]
    assert [text for _, text in time_ticks(80_000, 95_000)] == ["23:00", "2 Jan", "01:00", "02:00"]
    assert [text for _, text in time_ticks(1, 3.3e7)] == ["Apr", "Jul", "Oct", "1971"]
    assert [text for _, text in time_ticks(1, 3.3e7 * 3)] == ["1971", "1972", "1973"]


def test_long_recordings_share_bars_and_lose_no_count():
    counts = Counter({day: day % 5 for day in range(20_000, 21_000)})
    days = day_bars(counts, list(counts))
    assert len(days.bars) <= 120
    assert sum(bar.count for bar in days.bars) == counts.total()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (wording.number(101_325.2), "101325"),
        (wording.number(-19.25), "-19.25"),
        (wording.number(-0.0), "0"),
        (wording.band((-19.8312, -18.5871)), "-19.8 to -18.6"),
        (wording.band((5.0, 5.0)), "5"),
        (duration(59.4), "59 s"),
        (duration(7200), "2 h"),
        (duration(90_000), "1 d 1 h"),
        (wording.multiple(math.inf), "over a million times"),
    ],
)
def test_wording(text, expected):
    assert text == expected
