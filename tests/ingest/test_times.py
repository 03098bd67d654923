import pytest

from support.decoding import ARRIVAL_S, decode

SOURCE = {"topic": "s/{device}"}
QUARTER_PAST_S = ARRIVAL_S - 30


def time_of(value, **keys):
    (reading,) = decode(SOURCE | keys, "s/d", {"time": value, "t": 1}).readings
    assert reading.values == {"t": 1}
    return reading.time_s


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-10T08:15:00Z",
        "2026-03-10t08:15:00z",
        "2026-03-10T09:15:00+01:00",
        "2026-03-10 03:15:00-0500",
        "2026-03-10 09:15:00 +0100",
        "2026-03-10 08:15:00 UTC",
        "2026/03/10 08:15:00Z",
        "20260310T081500Z",
        "2026-03-10T08:15:00.000000000Z",
        "Tue, 10 Mar 2026 08:15:00 GMT",
        "Tue, 10 Mar 2026 09:15:00 +0100",
        *(1773130500 * unit for unit in (1, 1.0, 10**3, 10**6, 10**9)),
        *("1773130500", "1773130500.000", "1773130500000"),
    ],
)
def test_spellings_of_one_moment(value):
    assert time_of(value) == QUARTER_PAST_S


@pytest.mark.parametrize(
    "value",
    [
        *("2026-03-10T09:15:00", "2026-03-10", "10/03/2026 08:15:00Z", "08:15", "soon", ""),
        *("1970-01-01T00:00:12Z", "2000-01-01T00:04:00Z", "2036-02-07T06:28:16Z"),
        *(0, -1, 2.31, 904211, 946684800, 946684800000, 4294967295, 20260310081500, 10**30),
        *(None, True, [], float("nan")),
    ],
)
def test_ambiguous_and_implausible_times_give_way_to_arrival(value):
    assert time_of(value) is None


def test_a_recording_keeps_its_old_times():
    assert time_of("2004-03-10T18:00:00Z") == 1078941600
    assert time_of(1452531600) == 1452531600


def test_a_zone_settles_local_times_but_for_the_hours_when_clocks_change():
    assert time_of("2026-03-10T09:15:00", timezone="Europe/Berlin") == QUARTER_PAST_S
    assert time_of("2026-03-10T08:15:00Z", timezone="Europe/Berlin") == QUARTER_PAST_S
    for text in ("2025-10-26T02:30:00", "2025-03-30T02:30:00", "2026-03-10"):
        assert time_of(text, timezone="Europe/Berlin") is None


def test_a_named_time_field_is_no_measurement():
    payload = {"meta": {"at": QUARTER_PAST_S}, "t": 1}
    (reading,) = decode(SOURCE | {"time": "meta.at"}, "s/d", payload).readings
    assert (reading.values, reading.time_s) == ({"t": 1}, QUARTER_PAST_S)


def test_arrival_can_be_asked_for():
    assert time_of(QUARTER_PAST_S, time="arrival") is None


def test_the_first_usable_key_wins():
    payload = {"Time": "2026-03-10T09:15:00", "Epoch": QUARTER_PAST_S, "t": 1}
    assert decode(SOURCE, "s/d", payload).readings[0].time_s == QUARTER_PAST_S


def test_a_batch_is_in_time_order_and_inherits_the_time_around_it():
    rows = [{"ts": ARRIVAL_S - 1, "t": 3}, {"t": 2}, {"ts": ARRIVAL_S - 99, "t": 1}]
    outcome = decode(SOURCE | {"values": "rows"}, "s/d", {"ts": QUARTER_PAST_S, "rows": rows})
    assert [reading.values["t"] for reading in outcome.readings] == [1, 2, 3]
    assert outcome.readings[1].time_s == QUARTER_PAST_S


@pytest.mark.parametrize(
    ("payload", "values", "time_s"),
    [
        ({"t": QUARTER_PAST_S, "v": 1}, {"v": 1}, QUARTER_PAST_S),
        ({"t": "2026-03-10T08:15:00Z", "v": 1}, {"v": 1}, QUARTER_PAST_S),
        ({"t": 21.5, "v": 1}, {"t": 21.5, "v": 1}, None),
        ({"meta": {"ts": QUARTER_PAST_S}, "t": 1}, {"t": 1}, QUARTER_PAST_S),
        ({"data": {"ts": QUARTER_PAST_S, "t": 1}}, {"data.t": 1}, QUARTER_PAST_S),
        ({"last_alarm": {"ts": QUARTER_PAST_S}, "t": 1}, {"t": 1}, None),
    ],
)
def test_a_time_under_t_or_in_an_envelope(payload, values, time_s):
    (reading,) = decode(SOURCE, "s/d", payload).readings
    assert (reading.values, reading.time_s) == (values, time_s)


@pytest.mark.parametrize("form", ["2026-03-10 09:0{}:00", "2036-03-10T09:0{}:00Z"])
def test_times_that_give_way_to_arrival_still_order_a_batch(form):
    outcome = decode(SOURCE, "s/d", [{"time": form.format(n), "v": n} for n in (3, 1, 2)])
    found = [(reading.values["v"], reading.time_s) for reading in outcome.readings]
    assert found == [(1, None), (2, None), (3, None)]
    assert [r.clock_s - outcome.readings[0].clock_s for r in outcome.readings] == [0, 60, 120]


@pytest.mark.parametrize(
    ("value", "clock_s"),
    [
        ("2026-03-10T08:15:00", QUARTER_PAST_S),
        ("1970-01-01T00:00:12Z", 12),
        (2.5, 2.5),
        ((QUARTER_PAST_S + 10**8) * 1000, QUARTER_PAST_S + 10**8),
        *((value, None) for value in (0, "2026-03-10", "soon")),
    ],
)
def test_the_sensors_clock_is_kept_however_wrong(value, clock_s):
    (reading,) = decode(SOURCE, "s/d", {"time": value, "v": 1}).readings
    assert (reading.clock_s, reading.time_s) == (clock_s, None)
