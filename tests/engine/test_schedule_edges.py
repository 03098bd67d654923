"""What was measured before `during` began, or `mute_during` ended, is not held against a field."""

import pytest

from support.rig import Rig

DAY_S = 86_400


def night_story(limit, value_at, *, field="flow", offset_minutes=0):
    """Three days of a reading each quarter of an hour. `value_at` takes the hour since day 0."""
    rig = Rig(timezone="UTC", devices={"a": {"limits": {field: limit | {"during": "00:00-05:00"}}}})
    rig.wait(DAY_S - rig.utc_s % DAY_S + 12 * 3600 + 60 * offset_minutes)
    for quarter in range(48, 48 + 3 * 96):
        rig.send("a", flow=value_at(quarter / 4 + offset_minutes / 60))
        rig.wait(900)
    return [how for _, how in rig.story("limit")]


@pytest.mark.parametrize("offset_minutes", [0, 14])
@pytest.mark.parametrize("limit", [{"max": 20}, {"max": 20, "average": "1h"}])
@pytest.mark.parametrize(("leak", "story"), [(0, []), (40, ["open", "recovered"])])
def test_the_evenings_last_value_is_no_flow_at_night(limit, offset_minutes, leak, story):
    def flow(hour):
        return 200 if hour % 24 >= 5 else leak * (hour // 24 == 2)

    assert night_story(limit, flow, offset_minutes=offset_minutes) == story


@pytest.mark.parametrize("offset_minutes", [0, 7])
@pytest.mark.parametrize("limit", [{"max": 20}, {"max": 20, "average": "1h"}])
@pytest.mark.parametrize(("leak", "story"), [(0, []), (40, ["open", "recovered"])])
def test_a_meters_rate_counts_only_if_all_of_it_was_at_night(limit, offset_minutes, leak, story):
    def total(hour):
        days, of_day = divmod(hour, 24)
        return 200 * (19 * days + max(of_day - 5, 0)) + leak * min(max(hour - 48, 0), 5)

    found = night_story(limit, total, field="flow per hour", offset_minutes=offset_minutes)
    assert found == story


@pytest.mark.parametrize("batch", [1, 18], ids=["live", "a logger"])
@pytest.mark.parametrize(("ends", "story"), [(240, []), (260, ["open", "recovered"])])
def test_a_defrost_may_last_to_the_very_end_of_mute_during(batch, ends, story):
    settings = {"mute_during": "02:00-04:00", "limits": {"t": {"max": 8}}}
    rig = Rig(readings=500, timezone="UTC", devices={"a": settings})
    rig.utc_s += DAY_S - rig.utc_s % DAY_S - 9 * 3600
    readings = []
    for minute in range(-530, 550, 10):
        rig.wait(600)
        readings.append({"t": 12 if 120 <= minute < ends else 4, "time": rig.utc_s})
        if len(readings) == batch:
            rig.publish("s/a", readings)
            readings = []
    assert [how for _, how in rig.story()] == story


@pytest.mark.parametrize(("minutes", "story"), [(125, []), (150, ["open", "recovered"])])
def test_a_machine_that_is_off_for_all_of_mute_during_has_time_to_report(minutes, story):
    rig = Rig(readings=500, timezone="UTC", devices={"a": {"mute_during": "02:00-04:00"}})
    rig.wait(DAY_S - rig.utc_s % DAY_S)
    rig.feed("a", times=24, every_s=300)
    rig.feed("a", times=1, every_s=60 * minutes)
    assert [how for _, how in rig.story()] == story


def test_a_reading_that_a_deadline_completes_does_not_lift_a_mute_that_has_just_begun():
    settings = {"mute_during": "22:00-23:00", "limits": {"t": {"max": 8, "for": "20s"}}}
    rig = Rig(timezone="UTC", devices={"a": settings})
    rig.wait((22 * 3600 - 610 - rig.utc_s) % 86_400)
    for _ in range(10):
        rig.publish("f/a/t", 4)
        rig.publish("f/a/h", 50)
        rig.wait(60)
    rig.publish("f/a/t", 9)
    rig.wait(50)
    assert rig.incidents() == []
    assert len(rig.devices()["a"].withheld) == 1
