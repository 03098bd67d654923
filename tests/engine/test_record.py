"""An incident's `since`, `until`, length and peak, and the faults that it must not swallow."""

import pytest

from agent.model.clocks import DAY_S
from support.rig import EPOCH_S, Rig


def limited(limit, **more):
    return {"devices": {"a": {"limits": {"t": limit}} | more}, "timezone": "UTC"}


def play(rig, *spells, every_s=60):
    """Each spell is a value, and how many readings have it."""
    for value, readings in spells:
        for _ in range(readings):
            rig.send("a", t=value)
            rig.wait(every_s)


def minute(time):
    return round((time.timestamp() - EPOCH_S) / 60, 3)


def endings(rig, kind="limit"):
    return [how for _, how in rig.story(kind)]


def test_a_limit_incident_has_the_peak_from_before_it_opened_and_ends_when_the_value_is_back():
    rig = Rig(**limited({"max": -15, "for": "30m"}))
    play(rig, (-20, 10), (5.3, 10), (-11, 50), (-20, 3), (-12, 2), (-20, 60))
    opened, resolved = rig.incidents("limit")
    assert (opened.peak, resolved.peak) == (5.3, 5.3)
    assert (minute(resolved.since), minute(resolved.until), resolved.lasted_s) == (10, 75, 3900)
    assert minute(resolved.time) > 85 and resolved.summary.endswith("after 1 h 5 min")


def test_an_incident_that_must_settle_ends_when_the_value_last_came_back():
    rig = Rig(**limited({"max": 8}))
    play(rig, *[(12, 2), (4, 2)] * 5, (4, 60))
    last = rig.incidents("limit")[-1]
    assert (minute(last.since), minute(last.until), minute(last.time)) == (8, 18, 28)


def test_a_sensor_fault_has_its_worst_value_and_ends_at_its_first_good_one():
    rig = Rig(devices={"a": {"valid": {"t": {"min": -50, "max": 50}}}})
    play(rig, (4, 10), (85, 1), (327, 1), (85, 10), (400, 1), (4, 30))
    opened, resolved = rig.incidents("sensor_fault")
    assert (opened.peak, resolved.peak) == (327, 400)
    assert (minute(resolved.since), minute(resolved.until)) == (10, 23)


@pytest.mark.parametrize("killed", [False, True])
def test_a_silence_includes_the_time_in_which_the_agent_was_stopped(killed):
    rig = Rig(devices={"a": {"silent_after": "5m"}})
    play(rig, (4, 3))
    rig.wait(600)
    rig.restart(down_s=3600, killed=killed)
    play(rig, (4, 1))
    resolved = rig.incidents("silent")[-1]
    assert (minute(resolved.since), minute(resolved.until), resolved.lasted_s) == (2, 73, 71 * 60)


@pytest.mark.parametrize("every_s", [1, 300])
@pytest.mark.parametrize("side", [1, -1])
def test_an_anomaly_runs_from_its_first_reading_to_the_one_after_its_last(every_s, side):
    rig = Rig(readings=400)
    rig.feed("a", times=700, every_s=every_s)
    start_s = rig.utc_s + every_s
    rig.feed("a", times=1, every_s=every_s, level=20 + 19 * side)
    rig.feed("a", times=7, every_s=every_s, level=20 + 8 * side)
    rig.feed("a", times=100, every_s=every_s)
    opened, resolved = rig.incidents("anomaly")
    assert opened.peak == resolved.peak == pytest.approx(20 + 19 * side, abs=0.5)
    times_s = resolved.since.timestamp(), resolved.until.timestamp()
    assert times_s == pytest.approx((start_s, start_s + 8 * every_s), abs=0.01)
    quoted = next(row for row in rig.rows if row.time_s == opened.time.timestamp())
    assert opened.fields[0].value == quoted.values["temperature"]


@pytest.mark.parametrize("step_s", [3000, -3000])
@pytest.mark.parametrize("before_opening", [False, True])
def test_a_step_of_the_clock_is_no_part_of_a_fault(step_s, before_opening):
    rig = Rig(**limited({"max": 8, "for": "10m"}))
    play(rig, (12, 5 if before_opening else 15))
    rig.utc_s += step_s
    play(rig, (12, 15 if before_opening else 5), (4, 10))
    opened, resolved = rig.incidents("limit")
    assert resolved.lasted_s == 1200 and resolved.summary.endswith("after 20 min")
    assert minute(opened.time) - minute(opened.since) == 10
    assert resolved.since <= resolved.until <= resolved.time


@pytest.mark.parametrize("hold", [0, "5m"])
def test_a_value_that_crosses_to_the_other_bound_is_a_new_incident(hold):
    rig = Rig(**limited({"min": 2, "max": 8, "for": hold}))
    play(rig, (8.5, 10))
    rig.acknowledge("a")
    play(rig, (-6, 10))
    [cold] = rig.engine.open_incidents()
    assert (cold.peak, minute(cold.since), cold.acknowledged) == (-6, 10, False)
    warm = rig.incidents("limit")[1]
    assert (warm.resolution, warm.peak, minute(warm.until)) == ("retired", 8.5, 10)
    assert "went past the other end of its limit" in warm.summary


def test_a_value_that_swings_from_bound_to_bound_is_no_storm_of_incidents():
    rig = Rig(**limited({"min": 2, "max": 8}))
    play(rig, *[(12, 1), (-6, 1)] * 50)
    assert endings(rig).count("open") == 4


def test_a_fault_that_has_recurred_does_not_cover_the_other_bound():
    rig = Rig(**limited({"min": 2, "max": 8}))
    play(rig, *[(12, 1), (5, 1)] * 6, (-6, 1))
    assert "below its limit of 2" in rig.incidents("limit")[-1].summary


@pytest.mark.parametrize("restart", [False, True])
def test_a_scheduled_limit_that_is_broken_in_a_new_period_is_a_new_incident(restart):
    rig = Rig(**limited({"min": 500, "for": "20m", "during": "06:00-14:00"}))
    rig.wait(DAY_S - rig.utc_s % DAY_S + 13 * 3600)
    play(rig, (0, 120), every_s=300)
    rig.acknowledge("a")
    if restart:
        rig.restart()
    play(rig, (0, 120), every_s=300)
    _, ended, second = rig.incidents("limit")
    assert (ended.resolution, f"{ended.until:%H:%M}", ended.lasted_s) == ("retired", "14:00", 3600)
    assert f"{second.since:%H:%M} {second.time:%H:%M}" == "06:00 06:20"
    assert [each.acknowledged for each in rig.engine.open_incidents()] == [False]


@pytest.mark.parametrize("how", ["reload", "restart"])
@pytest.mark.parametrize(
    ("before", "after", "story"),
    [
        ({"max": 8}, [{"min": 2}, {"max": 8}], ["open"]),
        ({"min": 2, "max": 8}, [{"min": 2}, {"max": 8}], ["open"]),
        ([{"min": 2}, {"max": 8}], {"min": 2, "max": 8}, ["open"]),
        ([{"max": 8}, {"max": 40}], [{"max": 40}, {"max": 8}], ["open"]),
        ({"max": 8}, {"max": 9, "for": "1h", "during": ["mon-fri", "sat,sun"]}, ["open"]),
        ({"max": 8, "average": "5m"}, [{"max": 90}, {"max": 8, "average": "300s"}], ["open"]),
        ({"max": 8}, [{"max": 11}, {"max": 8}], ["open", "open"]),
        ([{"max": 8}, {"max": 40}], {"max": 40}, ["open", "reconfigured"]),
        ({"max": 8}, {"max": 20}, ["open", "reconfigured"]),
        ({"max": 8}, {"min": 2}, ["open", "reconfigured"]),
        ({"max": 8}, {"max": 8, "during": "mon 01:00-02:00"}, ["open", "reconfigured"]),
    ],
)
def test_an_incident_outlasts_an_edit_that_keeps_its_limit_broken(how, before, after, story):
    rig = Rig(**limited(before))
    play(rig, (12, 10))
    if how == "reload":
        rig.reconfigure(**limited(after))
    else:
        rig.site = Rig(**limited(after)).site
        rig.restart()
    rig.wait(60)
    assert endings(rig) == story


@pytest.mark.parametrize("step_s", [9 * 3600, -9 * 3600])
def test_a_mute_is_over_when_either_clock_says_so(step_s):
    rig = Rig(**limited({"max": 8}))
    play(rig, (4, 1))
    rig.engine.mute("a", 8 * 3600, rig.now)
    rig.restart()
    rig.utc_s += step_s
    play(rig, (12, 1))
    if step_s < 0:
        assert rig.devices()["a"].muted_until.timestamp() == rig.utc_s + 8 * 3600 - 60
        play(rig, (12, 8 * 12), every_s=300)
    assert endings(rig) == ["open"]


def test_a_fault_under_a_mute_is_for_the_history_alone_unless_it_outlasts_the_mute():
    rig = Rig(**limited({"max": 8}))
    play(rig, (4, 1))
    rig.engine.mute("a", 3600, rig.now, "cleaning")
    play(rig, (12, 5), (41.5, 1), (4, 20), (12, 10))
    assert rig.engine.view().counts.withheld == 1 and not rig.incidents()
    _, over, going_on = rig.engine.pop_withheld()
    assert (over.mute_reason, over.incident.peak, over.incident.lasted_s) == ("cleaning", 41.5, 360)
    play(rig, (12, 30))
    assert [each.incident for each in rig.incidents("limit")] == [going_on.incident.incident]


def test_a_value_outside_its_limit_shows_while_for_counts():
    rig = Rig(**limited({"max": 8, "for": "30m"}))
    play(rig, (12, 5))
    assert rig.devices()["a"].outside == ["t"]
    play(rig, (4, 1))
    assert rig.devices()["a"].outside == []


@pytest.mark.parametrize("limit", [{"max": 8}, {"above": 8, "max": 0.5}])
def test_a_broken_average_runs_from_the_step_up_to_the_step_down(limit):
    rig = Rig(**limited(limit | {"average": "1h"}))
    play(rig, (4, 120), (20, 60), (4, 120))
    opened, resolved = rig.incidents("limit")
    assert minute(opened.time) > 130 and minute(resolved.time) > 200
    assert (minute(resolved.since), minute(resolved.until)) == pytest.approx((120, 180), abs=1.5)


@pytest.mark.parametrize("kind", ["sensor_fault", "silent"])
def test_a_step_of_the_clock_is_no_part_of_a_missing_field_or_an_outage(kind):
    rig = Rig(devices={"*": {"limits": {"t": {"max": 8}}}})
    for number in range(100):
        rig.utc_s += 3 * 3600 * (number == 62)
        if number == 80:
            rig.restart()
        for device in "ab":
            if not 60 <= number < 90:
                rig.send(device, t=4, h=50)
            elif kind == "sensor_fault":
                rig.send(device, h=50)
        rig.wait(60)
    assert rig.incidents(kind)[-1].lasted_s == 31 * 60


def test_a_backlog_that_comes_after_a_newer_reading_does_not_lengthen_a_fault():
    rig = Rig(**limited({"max": 8}))
    for _ in range(20):
        rig.send("a", t=4, time=rig.utc_s)
        rig.wait(60)
    rig.wait(3600)
    rig.send("a", t=12, time=rig.utc_s)
    for age_s in range(3600, 0, -60):
        rig.send("a", t=4, time=rig.utc_s - age_s)
    rig.wait(60)
    rig.send("a", t=4, time=rig.utc_s)
    assert rig.incidents("limit")[-1].lasted_s == 60


def test_an_acknowledgement_does_not_cover_a_probe_that_recovered_and_fails_again():
    rig = Rig()
    for temperature, humidity in [(4, 50), (None, None), (4, None), (None, None)]:
        for _ in range(20):
            rig.send("a", t=temperature, h=humidity)
            rig.wait(60)
        rig.acknowledge("a")
    assert [len(each.fields) for each in rig.incidents("sensor_fault")] == [2, 1]


def test_a_count_does_not_outlast_a_limit_that_takes_in_its_values():
    rig = Rig(**limited({"max": 25, "for": "30m"}))
    play(rig, (27, 25), (30, 1))
    rig.reconfigure(**limited({"max": 28, "for": "30m"}))
    play(rig, (30, 10), (20, 1))
    assert not rig.incidents("limit")


def test_an_anomaly_that_ends_under_a_mute_ends_when_it_did():
    rig = Rig(readings=400)
    rig.feed("a", times=600)
    rig.feed("a", times=10, level=30)
    rig.engine.mute("a", 3 * 3600, rig.now)
    rig.feed("a", times=110, level=30)
    rig.feed("a", times=200)
    assert rig.incidents("anomaly")[-1].lasted_s == 2 * 3600


def test_the_latest_value_of_a_broken_average_is_the_latest_reading():
    rig = Rig(**limited({"max": 8, "average": "1h"}))
    play(rig, (12, 90), (3, 1))
    (incident,) = rig.engine.open_incidents()
    assert (incident.latest, incident.peak) == (3, 12)


def test_a_named_device_that_was_never_heard_has_its_limits_on_record():
    rig = Rig(**limited({"max": 8}))
    assert list(rig.engine.limits_in_force("a").limits) == ["t"]
