"""When a reading happened, whatever its sensor's clock and ours do."""

from datetime import UTC, datetime

import pytest

from support.rig import EPOCH_S, Rig

HOUR_S, DAY_S = 3600, 86_400


def chiller(hold="10m", **keys):
    return Rig(devices={"a": {"limits": {"temperature": {"max": 8, "for": hold}}}}, **keys)


def written(time_s, zone="Z"):
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%dT%H:%M:%S}{zone}"


CLOCKS = {
    "is right": lambda minute: minute,
    "steps forward": lambda minute: minute + 45 * (minute >= 22),
    "is put right": lambda minute: minute - 45 * (minute < 22),
    "steps back": lambda minute: minute - 180 * (minute >= 22),
    "is once hours ahead": lambda minute: minute + 300 * (minute == 23),
    "is once a year behind": lambda minute: minute - 365 * 1440 * (minute == 20),
    "has stopped": lambda minute: 0,
    "shows only the hour": lambda minute: minute // 60 * 60,
}


@pytest.mark.parametrize("zone", ["Z", ""])
@pytest.mark.parametrize("clock", CLOCKS)
def test_a_wrong_clock_neither_opens_a_limit_nor_hides_a_breach(clock, zone):
    rig = chiller()
    for minute in range(110):
        value = 12 if 20 <= minute < 24 else 15 if 60 <= minute < 90 else 4
        time = written(EPOCH_S + 60 * CLOCKS[clock](minute), zone)
        rig.send("a", temperature=value + minute / 1000, time=time)
        rig.wait(60)
    opened, resolved = rig.incidents("limit")
    assert int(opened.fields[0].value) == 15
    assert (opened.time - opened.since).total_seconds() == pytest.approx(600, abs=1)
    assert (resolved.resolution, resolved.time > opened.time) == ("recovered", True)


def upload(rig, warm, *, ahead_s=0, zone="Z", apart=False, after_s=2 * HOUR_S):
    """Two hours of five-minute readings. `warm` says which of the 24 are too warm."""
    rig.wait(after_s)
    batch = [
        {
            "time": written(rig.utc_s + ahead_s - 300 * (23 - place), zone),
            "temperature": 12 if place in warm else rig.noisy(4),
        }
        for place in range(24)
    ]
    for payload in batch if apart else [batch]:
        rig.publish("s/a", payload)
    return batch


@pytest.mark.parametrize("apart", [False, True], ids=["one message", "a message each"])
@pytest.mark.parametrize(
    ("ahead_s", "zone"), [(0, "Z"), (0, ""), (3 * HOUR_S, "Z"), (3 * DAY_S, "Z")]
)
def test_a_breach_inside_a_backlog_is_found_and_dated(ahead_s, zone, apart):
    rig = chiller("30m")
    for warm in ((), range(3, 6), range(8, 17), ()):
        upload(rig, warm, ahead_s=ahead_s, zone=zone, apart=apart)
    assert rig.story("limit") == [("a", "open"), ("a", "recovered")]
    assert rig.incidents("limit")[0].since.timestamp() == EPOCH_S + 6 * HOUR_S - 15 * 300


def test_a_loggers_last_value_does_not_stand_until_its_next_batch():
    rig = chiller("30m")
    for warm in ((), (23,), (), ()):
        upload(rig, warm)
    assert rig.incidents() == []


@pytest.mark.parametrize("killed", [None, False, True])
@pytest.mark.parametrize("part", [slice(None), slice(5, 20)], ids=["whole", "in part"])
def test_a_batch_that_is_sent_again_raises_nothing_again(part, killed):
    rig = chiller("30m")
    upload(rig, ())
    batch = upload(rig, range(8, 17))
    if killed is not None:
        rig.restart(killed=killed)
    rig.publish("s/a", batch[part])
    assert rig.story() == [("a", "open"), ("a", "recovered")]


def test_an_alert_that_is_raised_again_after_a_kill_keeps_its_id():
    rig = Rig(alerts={"max_per_minute": 1000})
    for _ in range(3):
        upload(rig, ())
    rig.restart()
    batch = upload(rig, (10,))
    first = {alert.id for alert in rig.alerts() if alert.values["temperature"] == 12}
    rig.restart(killed=True)
    rig.publish("s/a", batch)
    spikes = [alert.id for alert in rig.alerts() if alert.values["temperature"] == 12]
    assert len(spikes) == 2 * len(first) == 4
    assert set(spikes) == first


def test_equal_readings_at_different_times_have_different_ids():
    rig = Rig(alerts={"max_per_minute": 1000})
    rig.feed("a", times=100)
    for _ in range(2):
        rig.send("a", temperature=30)
    rig.wait(100)
    ids = [alert.id for alert in rig.alerts()]
    assert len(ids) == len(set(ids)) > 2


def test_a_breach_in_a_late_backlog_opens_and_the_newer_value_ends_it():
    rig = chiller()
    for _ in range(5):
        rig.wait(60)
        rig.send("a", temperature=rig.noisy(4), time=rig.utc_s)
    rig.publish("s/a", [{"temperature": 12, "time": EPOCH_S - 60 * age} for age in range(20)])
    assert rig.story() == [("a", "open")]
    rig.wait(6)
    rig.wait(300)
    assert rig.story("limit") == [("a", "open"), ("a", "recovered")]


def test_an_uptime_in_milliseconds_is_no_time():
    rig = chiller()
    for step in range(5):
        rig.send("a", temperature=12 + step, ts=5_000_000 + 60_000 * step)
    assert rig.incidents() == []


@pytest.mark.parametrize("whose", ["the sensor's", "ours"])
def test_a_clock_step_does_not_spoil_a_counters_rate(whose):
    rig = Rig()
    for minute in range(120):
        rig.wait(60)
        rig.utc_s += HOUR_S * (whose == "ours" and minute == 100)
        time = {} if whose == "ours" else {"time": rig.utc_s + HOUR_S * (minute >= 100)}
        rig.send("meter", litres=1000 + 2 * minute, **time)
    rates = [row.values["litres per hour"] for row in rig.rows[70:] if row.values]
    assert len(rates) >= 48
    assert rates == pytest.approx([120] * len(rates))


@pytest.mark.parametrize("killed", [False, True])
def test_an_old_value_that_is_sent_late_does_not_become_the_value_now(killed):
    rig = chiller(hold=0)
    for _ in range(5):
        rig.wait(60)
        rig.send("a", temperature=4, time=rig.utc_s)
    newest_s = rig.utc_s
    rig.send("a", temperature=12, time=rig.utc_s - HOUR_S)
    view = rig.devices()["a"]
    assert (view.values, view.last_time.timestamp()) == ({"temperature": 4}, newest_s)
    if killed:
        rig.restart(killed=True)
    rig.wait(6)
    assert rig.story() == [("a", "open"), ("a", "recovered")]


@pytest.mark.parametrize("apart", [False, True], ids=["one message", "a message each"])
@pytest.mark.parametrize("between", [{"volts": 3.3}, {"status": "fine"}], ids=["values", "none"])
def test_live_messages_between_a_loggers_batches_hide_nothing_and_raise_nothing(between, apart):
    rig = chiller("30m", readings=1000)
    for warm in ((), (23,), (), range(8, 17), ()):
        for _ in range(11):
            rig.wait(600)
            rig.send("a", **between)
        upload(rig, warm, apart=apart, after_s=600)
    assert [(each.kind, each.state) for each in rig.incidents()] == [
        ("limit", "open"),
        ("limit", "resolved"),
    ]


def test_a_door_with_its_own_clock_that_is_left_open_is_reported():
    rig = Rig(devices={"a": {"limits": {"open": {"must_be": False, "for": "5m"}}}})
    for gap_s in (4000, 5, 9000, 3, 2, 4, 7000):
        rig.wait(gap_s)
        rig.send("a", open=len(rig.rows) % 2 == 0, time=rig.utc_s)
    rig.wait(301)
    assert rig.story() == [("a", "open")]


def test_a_value_may_return_while_the_sensors_clock_stands_still():
    rig = Rig(devices={"door": {"limits": {"open": {"must_be": False}}}})
    stopped_s = rig.utc_s
    for is_open in (False, True, False, True):
        rig.send("door", open=is_open, time=stopped_s)
        rig.wait(20)
    assert [how for _, how in rig.story()] == ["open", "recovered", "open"]


LOGGER_CLOCKS = {
    "right": lambda m: m,
    "steps forward in a batch": lambda m: m + 60 * (m >= 400),
    "steps forward after one": lambda m: m + 180 * (m > 120),
    "steps a little after one": lambda m: m + 45 * (m > 120),
    "steps back after one": lambda m: m - 180 * (m > 120),
    "once a year ago": lambda m: m - 365 * 1440 * (m == 400),
    "once a day ahead": lambda m: m + 1440 * (m == 700),
}


@pytest.mark.parametrize("key", ["Z", ""], ids=["UTC", "no zone"])
@pytest.mark.parametrize("clock", LOGGER_CLOCKS)
def test_a_loggers_clock_turns_no_door_opening_into_a_breach(clock, key):
    """The first batch ends with the door open. Only the 15 degrees last."""
    rig = Rig(readings=500, devices={"a": {"limits": {"t": {"max": 8, "for": "30m"}}}})
    start_s = rig.utc_s

    def reading(m):
        time = datetime.fromtimestamp(start_s + 60 * LOGGER_CLOCKS[clock](m), UTC)
        value = 12 if m in (120, 395, 400) else 15 if 620 <= m <= 680 else 4 + m % 7 / 10
        return {"time": f"{time:%Y-%m-%dT%H:%M:%S}{key}", "t": value}

    for sent in range(120, 1000, 120):
        rig.wait(7200)
        rig.publish("s/a", [reading(m) for m in range(sent - 115, sent + 1, 5)])
    assert rig.story() == [("a", "open"), ("a", "recovered")]
    assert rig.incidents()[0].fields[0].value == 15
    if clock != "steps back after one":  # a logger may be hours behind with its uploads
        assert abs(rig.incidents()[0].since.timestamp() - (start_s + 620 * 60)) <= 300


def test_the_hour_that_comes_twice_in_autumn_is_no_silence():
    rig = Rig(devices={"a": {}})
    for minute in range(0, 400, 5):
        rig.wait(300)
        time = datetime.fromtimestamp(rig.utc_s - HOUR_S * (minute >= 200), UTC)
        rig.send("a", open=False, time=f"{time:%Y-%m-%dT%H:%M:%S}")
    assert rig.story() == []


@pytest.mark.parametrize("behind_s", [5, 50, 200])
def test_a_field_whose_time_is_behind_anothers_is_no_backlog(behind_s):
    rig = Rig(readings=500, devices={"a": {"limits": {"t": {"max": 8, "for": "30m"}}}})
    for minute in range(200):
        rig.wait(60)
        rig.publish("f/a/h", {"value": rig.noisy(), "time": rig.utc_s})
        rig.wait(0.2)
        value = rig.noisy(12 if 50 < minute < 100 else 4)
        rig.publish("f/a/t", {"value": value, "time": rig.utc_s - behind_s})
        if minute in (70, 120):
            rig.restart()
    assert rig.story("limit") == [("a", "open"), ("a", "recovered")]
    assert rig.devices()["a"].values["t"] == value


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("shut", "story"), [(125, []), (170, ["open", "recovered"])])
def test_a_logger_of_changes_is_judged_as_it_would_have_been_live(shut, story, restart):
    rig = Rig(devices={"a": {"limits": {"open": {"must_be": False, "for": "30m"}}}})
    start_s = rig.utc_s
    for changes in ([(10, True), (12, False), (110, True)], [(shut, False), (230, False)]):
        rig.wait(7200)
        rig.publish("s/a", [{"time": start_s + 60 * m, "open": state} for m, state in changes])
        if restart:
            rig.restart()
    assert [how for _, how in rig.story()] == story
    assert all(each.time.timestamp() == start_s + 140 * 60 for each in rig.incidents()[:1])


def test_the_last_of_a_few_scans_that_are_sent_together_stands():
    rig = Rig(devices={"a": {"limits": {"t": {"max": 8, "for": "30m"}}}})
    for last in (4, 4, 4, 12):
        rig.wait(60)
        rig.publish("s/a", [{"time": rig.utc_s - 1, "t": 5}, {"time": rig.utc_s, "t": last}])
    rig.wait(1801)
    assert rig.story("limit") == [("a", "open")]


def test_live_readings_from_a_clock_that_is_far_behind_are_dated_by_their_arrival():
    rig = Rig()
    for _ in range(5):
        rig.wait(60)
        rig.send("a", temperature=rig.noisy(), time=rig.utc_s - 400 * DAY_S)
    assert [row.time_s for row in rig.rows[1:]] == [EPOCH_S + 60 * n for n in range(2, 6)]
