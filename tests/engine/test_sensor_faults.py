import math

import pytest

from support.rig import Rig

VALID = {"*": {"valid": {"temperature": {"min": -60, "max": 60}}}}


def report(rig, *values, **others):
    for value in values:
        rig.wait(10)
        rig.send("probe", temperature=value, **others)


@pytest.mark.parametrize("bad", [None, math.nan, math.inf, 85, -127])
@pytest.mark.parametrize("others", [{}, {"humidity": 40}])
def test_values_that_keep_being_bad_are_one_incident(bad, others):
    rig = Rig(devices=VALID)
    report(rig, 20, 21, 20, *[bad] * 30, **others)
    assert rig.story() == [("probe", "open")]
    report(rig, *[20, 21] * 5, **others)
    assert rig.story("sensor_fault") == [("probe", "open"), ("probe", "recovered")]
    assert rig.incidents()[0].fields[0].name == "temperature"


def test_a_bad_value_now_and_then_is_counted_and_never_reaches_a_model():
    rig = Rig(devices=VALID)
    report(rig, *[85 if number % 20 == 7 else rig.noisy() for number in range(200)])
    assert rig.incidents() == []
    assert rig.engine.counts.faulty_values == 10
    assert max(row.values["temperature"] for row in rig.rows) < 21


def test_two_fields_of_a_dead_probe_are_one_incident():
    rig = Rig()
    for values in [(20, 40)] * 3 + [(None, None)] * 20:
        report(rig, values[0], humidity=values[1], volts=3)
    [incident] = rig.incidents()
    assert "temperature and humidity keep giving no valid value" in incident.summary


def test_a_field_that_was_never_a_number_is_no_fault():
    rig = Rig()
    report(rig, *[20, 21] * 20, action=None)
    assert rig.incidents() == []


def test_a_loose_contact_is_one_incident():
    rig = Rig(readings=2000)
    rig.feed("a", times=5)
    for _ in range(1000):
        rig.wait(60)
        rig.send("a", temperature=None if rig.random.random() < 0.3 else rig.noisy())
    assert rig.story() == [("a", "open")]
    rig.feed("a", times=50)
    assert rig.story() == [("a", "open"), ("a", "recovered")]


def test_a_probe_that_says_nan_from_the_start_is_a_fault():
    rig = Rig()
    report(rig, *[math.nan] * 20, humidity=40)
    assert rig.story("sensor_fault") == [("probe", "open")]


def test_widening_valid_is_no_recovery():
    rig = Rig(devices={"a": {"valid": {"temperature": {"max": 60}}}})
    rig.feed("a", times=12, level=70)
    rig.restart()
    assert rig.story() == [("a", "open")]
    rig.reconfigure(devices={"a": {"valid": {"temperature": {"max": 90}}}})
    assert rig.story() == [("a", "open"), ("a", "reconfigured")]
