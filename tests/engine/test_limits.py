import pytest
from msgspec import UNSET

from agent.engine.views import miscased_names
from support.rig import EPOCH_S, Rig


def freezer(hold="10m", **keys):
    return Rig(devices={"freezer*": {"limits": {"temperature": {"max": -12, "for": hold}}}}, **keys)


def report(rig, *values, every_s=60):
    for value in values:
        rig.send("freezer-3", temperature=value)
        rig.wait(every_s)


def test_with_no_hold_the_first_reading_opens_it():
    rig = freezer(hold=0)
    report(rig, -9.1)
    [incident] = rig.incidents()
    assert (incident.kind, incident.state, incident.severity) == ("limit", "open", "critical")
    assert incident.summary == (
        "freezer-3: temperature is -9.1, above its limit of -12, since 20:26 UTC"
    )


def test_it_opens_exactly_when_the_hold_is_over_and_resolves_once():
    rig = freezer()
    report(rig, -18, -9, -9, -9, every_s=240)
    report(rig, *[-18] * 6)
    opened, resolved = rig.incidents()
    assert opened.since.timestamp() == EPOCH_S + 240
    assert opened.time.timestamp() == EPOCH_S + 240 + 600
    assert (resolved.state, resolved.incident) == ("resolved", opened.incident)
    assert resolved.id != opened.id


def test_the_hold_is_the_time_outside_less_the_time_inside():
    rig = freezer()
    report(rig, *([-9] * 9 + [-18]) * 6)
    [opened] = rig.incidents("limit")
    assert (opened.since.timestamp(), opened.time.timestamp()) == (EPOCH_S, EPOCH_S + 12 * 60)


def test_excursions_with_as_much_time_between_them_do_not_add_up():
    rig = freezer()
    report(rig, *([-9] * 9 + [-18] * 9) * 6)
    assert rig.incidents("limit") == []


def test_other_devices_have_no_limit():
    rig = freezer(hold=0)
    rig.send("office", temperature=21)
    assert rig.incidents() == []


@pytest.mark.parametrize(("inside", "most"), [(-12.1, 1), (-18, 3)])
def test_a_value_that_hovers_does_not_flap(inside, most):
    rig = freezer(hold=0)
    report(rig, *[-11.9, inside] * 25)
    assert [how for _, how in rig.story("limit")].count("open") == most
    report(rig, *[inside] * 12)
    assert rig.story("limit")[-1] == ("freezer-3", "recovered")


def test_a_buffered_batch_is_held_by_its_own_times():
    rig = freezer()
    batch = [{"temperature": -9, "time": EPOCH_S - 60 * age} for age in range(15)]
    rig.publish("s/freezer-3", batch)
    assert rig.story() == [("freezer-3", "open")]


@pytest.mark.parametrize("jump_s", [86400, -86400])
def test_a_clock_step_neither_shortens_nor_lengthens_the_hold(jump_s):
    rig = freezer()
    report(rig, -9, -9)
    rig.utc_s += jump_s
    report(rig, *[-9] * 7)
    assert rig.incidents() == []
    report(rig, -9)
    [incident] = rig.incidents()
    assert (incident.time - incident.since).total_seconds() >= 0


@pytest.mark.parametrize("killed", [False, True])
def test_an_open_incident_survives_a_restart(killed):
    rig = freezer(hold=0)
    report(rig, -9)
    rig.restart(down_s=30, killed=killed)
    report(rig, -9, -9, -18)
    assert rig.story() == [("freezer-3", "open"), ("freezer-3", "recovered")]
    assert len({incident.incident for incident in rig.incidents()}) == 1


def test_removing_the_limit_ends_its_incident():
    rig = freezer(hold=0)
    report(rig, -9)
    rig.reconfigure()
    assert rig.story() == [("freezer-3", "open"), ("freezer-3", "reconfigured")]


def test_a_limit_on_a_field_that_never_comes_is_pointed_out():
    rig = Rig(devices={"freezer*": {"limits": {"temp": {"max": -12}}}})
    rig.feed("freezer-3", times=5)
    assert rig.engine.view().problems == []
    rig.feed("freezer-3", times=30)
    [problem] = rig.engine.view().problems
    assert "'temp' protects nothing: 'freezer-3' sends only 'temperature'" in problem
    rig.send("freezer-4", temp=-18)
    assert rig.engine.view().problems == []


def test_an_invalid_value_breaks_no_limit():
    rules = {"limits": {"temperature": {"max": -12}}, "valid": {"temperature": {"max": 60}}}
    rig = Rig(devices={"freezer-3": rules})
    report(rig, -18, 85, -18)
    assert rig.incidents() == []


def test_a_backlog_of_older_readings_is_no_all_clear():
    rig = Rig(devices={"a": {"limits": {"temperature": {"max": -12}}}})
    rig.send("a", temperature=-5, time=rig.utc_s)
    for age_s in (900, 800):
        rig.send("a", temperature=-19, time=rig.utc_s - age_s)
    assert rig.story() == [("a", "open")]
    rig.wait(60)
    rig.send("a", temperature=-19, time=rig.utc_s)
    assert rig.story() == [("a", "open"), ("a", "recovered")]


def test_a_small_step_of_the_clock_neither_holds_a_limit_nor_delays_its_end():
    rig = Rig(devices={"a": {"limits": {"temperature": {"max": -12, "for": "10m"}}}})
    rig.feed("a", times=2, level=-5)
    rig.utc_s += 1800
    rig.feed("a", times=2, level=-5)
    assert rig.story() == []
    rig.feed("a", times=10, level=-5)
    rig.utc_s -= 1800
    rig.feed("a", times=6, level=-19)
    assert rig.story() == [("a", "open"), ("a", "recovered")]


def test_a_name_that_is_wrong_only_in_its_case_is_pointed_out():
    found = miscased_names(["Fridge*", "freezer*", "oven*"], ["fridge-1", "freezer-1", "Freezer-2"])
    assert found == ["'Fridge*' under devices matches nothing: case counts, as in 'fridge-1'"]


def test_a_glob_in_the_wrong_case_reaches_the_status():
    rig = freezer()
    rig.send("Freezer-3", temperature=-18)
    assert "'freezer*' under devices matches nothing" in rig.engine.view().problems[0]


def test_a_brief_return_inside_does_not_end_an_open_incident():
    rig = freezer(hold="30m")
    report(rig, *([-5] * 25 + [-20] * 10) * 8)
    assert rig.story("limit") == [("freezer-3", "open")]


def test_breaches_during_a_mute_do_not_delay_a_later_all_clear():
    rig = freezer(hold=0)
    report(rig, -18)
    rig.engine.mute("freezer-3", 500, rig.now, "descaling")
    report(rig, *[-9, -18] * 4)
    report(rig, -18, -9, -18)
    assert rig.story() == [("freezer-3", "open"), ("freezer-3", "recovered")]


def test_widening_a_limit_is_no_recovery():
    rig = freezer(hold=0)
    report(rig, -9)
    rig.reconfigure(devices={"freezer*": {"limits": {"temperature": {"max": -5}}}})
    assert rig.story() == [("freezer-3", "open"), ("freezer-3", "reconfigured")]


@pytest.mark.parametrize("back", [-18, -12.1])
def test_a_breach_that_ends_just_before_its_mute_does_not_open(back):
    rig = freezer(hold="30m")
    report(rig, -18)
    rig.engine.mute("freezer-3", 3600, rig.now)
    report(rig, *[-4] * 55, *[back] * 30)
    assert rig.story("limit") == []


@pytest.mark.parametrize("then", ["silence", "null"])
def test_one_value_inside_from_a_sensor_that_then_fails_is_no_recovery(then):
    rig = freezer(hold="30m")
    report(rig, *[-4] * 40, -18)
    report(rig, *[None] * 30 * (then == "null"))
    rig.wait(600)
    rig.restart()
    rig.wait(7200)
    assert rig.story("limit") == [("freezer-3", "open")]
    report(rig, *[-18] * 17)
    assert rig.story("limit")[1:] == [("freezer-3", "recovered")]


DUTY = {"a": {"limits": {"running": {"average": "6h", "max": 0.8}}}}


def test_time_without_the_broker_is_no_duty():
    rig = Rig(devices=DUTY)
    for minute in range(500):
        rig.send("a", running=minute % 60 < 25)
        rig.wait(60)
    rig.engine.set_link(False, rig.now)
    rig.wait(6 * 3600)
    rig.engine.set_link(True, rig.now)
    rig.send("a", running=False)
    assert rig.story("limit") == []


def test_a_compressor_that_reports_on_change_and_never_rests_breaks_its_duty():
    rig = Rig(devices=DUTY)
    for step in range(21):
        rig.send("a", running=not step % 2)
        rig.wait(1800)
    rig.wait(5 * 3600)
    assert rig.story("limit") == [("a", "open")]


def test_a_new_limit_judges_a_door_that_is_open_already():
    rig = Rig()
    rig.send("door", open=True)
    rig.reconfigure(devices={"door": {"limits": {"open": {"must_be": False, "for": "5m"}}}})
    rig.wait(301)
    assert rig.story() == [("door", "open")]
    assert rig.incidents()[0].peak is UNSET


def test_strangers_do_not_take_the_place_of_a_new_device_with_a_limit():
    rig = freezer(max_devices=1)
    rig.send("freezer-3", temperature=-5)
    rig.feed("phone", times=11)
    assert rig.story() == [("freezer-3", "open")]


def test_a_replacement_with_the_old_sensors_name_has_its_limits():
    rig = Rig(sources=[{"preset": "chirpstack"}], devices={"f": {"limits": {"t": {"max": -12}}}})
    for eui, value in (("0200000000000a01", -18), ("0200000000000a02", -5)):
        uplink = {"deviceInfo": {"deviceName": "f"}, "object": {"t": value}}
        rig.publish(f"application/1/device/{eui}/event/up", uplink)
    assert rig.story() == [("f/0200000000000a02", "open")]
    assert rig.engine.view().problems == []


def test_an_average_is_stored_after_a_gap_longer_than_its_span():
    rig = Rig(devices={"a": {"limits": {"temperature": {"max": 8, "average": "10m"}}}})
    rig.feed("a", times=2, every_s=3600, level=4)
    rig.restart()
    rig.feed("a", times=11, level=12)
    assert rig.story() == [("a", "open")]


def test_a_meter_that_says_zero_once_breaks_no_limit_on_its_rate():
    rig = Rig(readings=500, devices={"a": {"limits": {"litres per hour": {"max": 100}}}})
    for total in (5000, 5001, 0, 5003, 5004, 5014):
        assert rig.story() == []
        rig.send("a", litres=total)
        rig.wait(60)
    assert rig.incidents()[0].peak == 600


@pytest.mark.parametrize("limit", [{"max": 20, "average": "1h"}, {"min": 5, "max": 20}])
@pytest.mark.parametrize(
    ("first", "restart"),
    [
        (0, [0, 0]),
        *((100, x) for x in ([0, 0], [0] * 9, range(8), [0, 51_000], [7, 7], [52_050] * 2)),
    ],
    ids=str,
)
def test_a_meter_that_restarts_has_used_nothing(limit, restart, first):
    rig = Rig(devices={"a": {"limits": {"litres per hour": limit}}})
    totals = [52_000 + n for n in range(200)]
    totals[first : first + len(restart)] = restart
    for total in totals:
        rig.send("a", litres=total)
        rig.wait(300)
    assert rig.story("limit") == []


def test_a_meter_that_was_reset_is_checked_again():
    rig = Rig(devices={"a": {"limits": {"litres per hour": {"max": 20}}}})
    for total in [*range(52_000, 52_010), 0, 1, 2, 30]:
        rig.send("a", litres=total)
        rig.wait(300)
    assert rig.story("limit") == [("a", "open")]


def test_a_power_cut_that_the_gateways_clock_has_missed_is_no_high_rate():
    rig = Rig(devices={"a": {"limits": {"litres per hour": {"max": 20}}}})
    for total in [*range(100, 110), None, *range(150, 160)]:
        if total is None:
            rig.restart(down_s=30)
        else:
            rig.send("a", litres=total)
            rig.wait(300)
    assert rig.story("limit") == []
