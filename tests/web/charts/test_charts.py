import random
import re
from datetime import UTC, datetime
from math import nan
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.history.types import PastIncident, Series
from agent.model.events import utc
from agent.model.views import Row
from agent.status.fields import FieldFacts
from agent.web.charts.curves import aggregate_curve, bucket_width_s, extremes, lowest_and_highest
from agent.web.charts.gaps import history_gaps
from agent.web.charts.geometry import TimeAxis, distance_chart, field_chart, time_ticks, value_ticks
from agent.web.charts.incident_spans import IncidentSpan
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
    expected.add(max(points))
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


def series_of(quarters, **columns):
    columns = {"count": 1, "seconds": 900} | columns
    names = list(Series.__annotations__)[2:]
    zeros = np.zeros(len(quarters))
    return Series("x", 900 * np.array(quarters, int), *(zeros + columns.get(n, 0) for n in names))


def heard_in(quarters, count=1):
    """A value stands throughout 48 quarters, and these have readings."""
    return series_of(range(48), count=[count * (n in quarters) for n in range(48)])


@pytest.mark.parametrize(
    ("series", "sent_on_change", "gaps"),
    [
        (heard_in({*range(48)} - {2}, 15), False, [(2, 3)]),
        (heard_in(range(0, 48, 4)), False, []),
        (heard_in({*range(0, 48, 4)} - {20}), False, [(17, 24)]),
        (heard_in({*range(0, 48, 4)} - {20}), True, []),
        (heard_in({*range(12), *range(12, 48, 4)}), False, []),
        (heard_in({n * 20 // 15 for n in range(36)}), False, []),
        (series_of(range(48), seconds=895), True, []),
        (series_of([*range(9), 47], seconds=[900] * 8 + [450, 225]), True, [(8.5, 47.75)]),
        (series_of(range(0, 48, 4), seconds=nan), False, []),
        (series_of([0, 4, 8, 12, 32, 36, 40, 44], seconds=nan), False, [(13, 32)]),
        (series_of([]), False, [(0, 48)]),
    ],
    ids=[
        *("fast", "hourly", "one missed", "only changes", "slowed down", "every 20 minutes"),
        *("restarts", "no value", "hourly in 0.2.0", "missed in 0.2.0", "none"),
    ],
)
def test_a_gap_is_a_time_without_a_value_or_a_missed_reading(series, sent_on_change, gaps):
    found = history_gaps(series, sent_on_change, (0, 48 * 900))
    assert found == [(900 * a, 900 * b) for a, b in gaps]


def test_a_value_that_stands_into_a_quarter_is_among_its_extremes():
    own = [8, nan, -20]
    series = series_of(range(3), min=own, max=own, mean=[8, 8, -6], count=[1, 0, 1])
    assert np.array(lowest_and_highest(series)).tolist() == [[8, 8, -20], [8, 8, 8]]


def test_a_states_steps_keep_its_time_and_end_on_the_right_side():
    """It is true for 90 s of one quarter, and again from 90 s before the end of the next."""
    columns = {"min": [0, 0, 1], "max": [0, 1, 1], "count": [1, 2, 1], "mean": [0, 0.1, 0.1]}
    series = series_of(range(3), movement=[0, 1, 1], starts=[0, 1, 1], **columns)
    times_s, values = aggregate_curve(series, True, [], (0, 2700)).line
    assert np.diff(times_s, append=2700) @ values == pytest.approx(180)
    assert (times_s[-1], values[-1]) == (2610, 1)


def test_thinning_keeps_the_value_that_stands_through_a_quiet_time():
    points = ThinnedPoints(4)
    for point in [(n, n % 2) for n in range(99)] + [(10_000 + n, 0) for n in range(99)]:
        points.add(*point)
    assert extremes(points.points(end_s=9000), 1024).values[-1] == 0


@pytest.mark.parametrize(("lasted_s", "start_s"), [(7200, 0), (600, 6600)])
def test_an_incident_is_shaded_to_its_end_and_not_across_a_step_of_the_clock(lasted_s, start_s):
    times = {"since": utc(0), "opened": utc(60), "until": utc(7200), "resolved": utc(9000)}
    words = {"incident": "i", "device": "d", "kind": "limit", "severity": "warning", "summary": ""}
    incident = PastIncident(lasted_s=lasted_s, **times, **words)
    assert IncidentSpan.of(incident, 99_000)[:2] == (start_s, 7200)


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
