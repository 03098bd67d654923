import random
import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.history.types import Series
from agent.model.views import Row
from agent.status.fields import FieldFacts
from agent.web.charts.curves import aggregate_gaps, bucket_width_s, extremes
from agent.web.charts.geometry import TimeAxis, distance_chart, field_chart, time_ticks, value_ticks
from agent.web.charts.timeline import DeviceTimeline, ThinnedPoints

FLOATS = st.floats(allow_nan=False, allow_infinity=False)
TIMES = st.floats(0, 4e9)


def drawn(rows, bands=None):
    timeline = DeviceTimeline(64)
    for seq, (time_s, value, distance) in enumerate(rows):
        timeline.add(Row("d", seq, time_s, {"x": value}, distance, 3.0, False, ()))
        timeline.add_bands(time_s, bands or {})
    span = timeline.first_s, timeline.last_s
    axis, distance = TimeAxis(*span, UTC, 64), timeline.distance.curve(*span)
    charts = [field_chart(FieldFacts("x"), timeline.fields["x"].curve(*span), [], axis)]
    if len(distance.line.times_s):
        charts.append(distance_chart(distance, timeline.outliers(*span), [], axis))
    return charts


def labels(ticks):
    return [text for _, text in ticks]


@pytest.mark.parametrize("shuffled", [False, True])
def test_thinning_on_the_way_keeps_the_same_extremes_as_looking_at_everything(shuffled):
    noise = random.Random(3)
    points = [(1e9 + 7.0 * n, noise.gauss(0, 1)) for n in range(20_000)]
    if shuffled:
        noise.shuffle(points)
    series = ThinnedPoints(50)
    for point in points:
        series.add(*point)
        assert len(series._values) <= 150

    width_s = bucket_width_s(7.0 * 19_999, 50)
    buckets = {}
    for time_s, value in points:
        buckets.setdefault(time_s // width_s, []).append((value, time_s))
    expected = {pick(each)[::-1] for each in buckets.values() for pick in (min, max)}
    assert list(zip(*extremes(series.points(), width_s), strict=True)) == sorted(expected)
    assert set(points[-25:]) <= set(zip(*series.points(), strict=True))


@settings(max_examples=200)
@given(
    st.lists(st.tuples(TIMES, FLOATS, st.none() | st.floats(0)), min_size=1, max_size=6),
    st.none() | st.tuples(FLOATS, FLOATS),
)
def test_any_readings_are_drawn_inside_the_chart(rows, band):
    with np.errstate(all="raise", under="ignore"):
        charts = drawn(rows, band and {"x": tuple(sorted(band))})
    for chart in charts:
        paths = "".join(chart.paths.values())
        assert chart.paths["line"]
        assert re.fullmatch(r"[MlHVhvz\d. -]*", paths)
        assert all(float(number) <= 1000 for number in re.findall(r"[\d.]+", paths))
        assert all(-0.01 <= place <= 100.01 for place, _ in chart.value_ticks)
        assert len({text for _, text in chart.value_ticks}) == len(chart.value_ticks) > 0


@pytest.mark.parametrize(
    ("times_s", "pieces"),
    [
        ([*range(100), *range(500, 600)], 2),
        ([0, *range(5000, 5500)], 2),
        ([*range(3000), *range(3020, 9000)], 2),
        ([*range(100), *range(500, 600), *range(100, 500)], 1),
        ([n + 0.4 * (n % 3) for n in range(3000)], 1),
    ],
    ids=["pause", "after the first", "shorter than a bucket", "filled later", "uneven"],
)
def test_no_line_is_drawn_across_a_gap(times_s, pieces):
    (chart,) = drawn([(time_s, time_s % 3, None) for time_s in times_s])
    assert chart.paths["line"].count("M") == pieces


@pytest.mark.parametrize(
    ("quarters", "count", "gaps"),
    [
        ([0, 1, 3, 4], 15, [(2, 3), (5, 24)]),
        ([0, 4, 8, 12, 16, 20], 1, []),
        ([0, 4, 8, 20], 1, [(9, 20)]),
        ([10], 1, [(0, 10), (11, 24)]),
        ([], 1, [(0, 24)]),
    ],
    ids=["fast", "hourly", "hourly with a gap", "one reading", "none"],
)
def test_an_empty_quarter_is_a_gap_unless_the_device_is_slower(quarters, count, gaps):
    zeros, starts_s = np.zeros(len(quarters)), 900 * np.array(quarters, dtype=int)
    series = Series("x", starts_s, zeros, zeros, zeros, zeros + count, *[zeros] * 8)
    assert aggregate_gaps(series, 0, 24 * 900) == [(900 * a, 900 * b) for a, b in gaps]


def test_ticks_are_round():
    assert labels(value_ticks(-20.3, -8.7)) == ["-20", "-16", "-12"]
    assert labels(value_ticks(0.0251, 0.0268))[:2] == ["0.0252", "0.0256"]
    assert labels(time_ticks(80_000, 98_000, UTC)) == ["23:00", "2 Jan", "01:00", "02:00", "03:00"]
    assert labels(time_ticks(1, 3.3e7, UTC)) == ["Mar", "May", "Jul", "Sep", "Nov", "1971"]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kathmandu"])
@pytest.mark.parametrize("day", [(3, 29), (10, 25)], ids=["clocks forward", "clocks back"])
def test_time_ticks_follow_the_local_clock(zone, day):
    start = datetime(2026, *day, tzinfo=ZoneInfo(zone))
    ticks = time_ticks(start.timestamp(), start.replace(hour=23).timestamp(), start.tzinfo)
    assert ticks[1:] == [(start.replace(hour=h).timestamp(), f"{h:02}:00") for h in range(3, 24, 3)]
