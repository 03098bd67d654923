"""A mute leaves leak, smoke, gas and CO alarms on, unless it names exactly their device."""

import pytest
from msgspec import UNSET

from support.rig import Rig

SOURCES = [{"preset": "zigbee2mqtt"}]
WARM = {"limits": {"temperature": {"max": 25}}}
TODAY = "2026-05-28"


def cellar(**devices):
    rig = Rig(sources=SOURCES, timezone="UTC", devices={"*": WARM} | devices)
    report(rig, temperature=12)
    return rig


def report(rig, **values):
    rig.publish("zigbee2mqtt/cellar", values)
    rig.wait(60)


def mute(rig, silences_alarms, duration_s=7200):
    rig.engine.mute("cellar", duration_s, rig.now, "works", silences_alarms=silences_alarms)
    rig.collect()


def told(rig):
    return [(each.fields[0].name, each.resolution or each.state) for each in rig.incidents()]


@pytest.mark.parametrize("limits", [{}, {"water_leak": {"must_be": False, "for": "30s"}}])
@pytest.mark.parametrize("killed", [False, True])
def test_an_alarm_that_first_comes_during_a_wide_mute_is_told(limits, killed):
    rig = cellar(cellar={"limits": limits})
    mute(rig, silences_alarms=False)
    if killed:
        rig.restart(killed=True)
    report(rig, temperature=30, water_leak=True)
    assert told(rig) == [("water_leak", "open")]
    view = rig.devices()["cellar"]
    assert (view.state, view.is_muted, view.alarms_on) == ("incident", True, ["water_leak"])
    assert [each.incident.fields[0].name for each in rig.engine.pop_withheld()] == ["temperature"]
    report(rig, temperature=30, water_leak=False)
    assert told(rig)[1:] == [("water_leak", "recovered")]
    assert rig.devices()["cellar"].state == "muted"


def test_each_open_incident_says_whether_a_mute_covers_it():
    rig = cellar()
    report(rig, temperature=30, water_leak=True)

    def muted():
        rig.restart(killed=True)
        return {each.fields[0].name: each.muted for each in rig.engine.view().incidents}

    assert muted() == {"water_leak": False, "temperature": False}
    mute(rig, silences_alarms=False)
    assert muted() == {"water_leak": False, "temperature": True}
    mute(rig, silences_alarms=True)
    assert muted() == {"water_leak": True, "temperature": True}
    report(rig, temperature=12, water_leak=False)
    assert [each.muted for each in rig.incidents()] == [UNSET] * 4


def test_an_alarm_that_its_own_mute_withheld_opens_when_a_wide_mute_replaces_that():
    rig = cellar()
    mute(rig, silences_alarms=False)
    mute(rig, silences_alarms=True)
    rig.restart(killed=True)
    report(rig, temperature=30, water_leak=True)
    rig.restart()
    view = rig.devices()["cellar"]
    assert (told(rig), view.state, view.alarms_on, len(view.withheld)) == ([], "muted", [], 2)
    mute(rig, silences_alarms=False)
    assert told(rig) == [("water_leak", "open")]


@pytest.mark.parametrize(
    ("devices", "is_told"),
    [
        ({"cell*": {"mute_during": TODAY}}, True),
        ({"cell*": {"mute_during": TODAY}, "cellar": {"label": "Cellar"}}, True),
        ({"cellar": {"mute_during": TODAY}}, False),
    ],
)
def test_mute_during_under_a_glob_is_a_wide_mute(devices, is_told):
    rig = cellar(**devices)
    report(rig, temperature=30, water_leak=True)
    assert told(rig) == [("water_leak", "open")] * is_told


def test_a_devices_own_schedule_silences_its_alarm_only_for_its_time_within_a_wide_mute():
    rig = cellar(cellar={"mute_during": "20:00-21:00"})
    mute(rig, silences_alarms=False)
    report(rig, temperature=30, water_leak=True)
    reasons = {w.incident.fields[0].name: w.mute_reason for w in rig.engine.pop_withheld()}
    assert reasons == {"temperature": "works", "water_leak": "mute_during in the site file"}
    rig.wait(3600)
    assert told(rig) == [("water_leak", "open")]
    assert f"{rig.incidents()[0].time:%H:%M}" == "21:00"
