"""Acknowledging, renaming, and teaching from another engine's models."""

import pytest

from agent.model.errors import AgentError
from support.rig import Rig

FREEZER = {
    "label": "Walk-in freezer",
    "asset": "cold-room-1",
    "units": {"temperature": "°C"},
    "limits": {"temperature": {"max": -12}},
}


def warm_freezer():
    rig = Rig(timezone="Europe/Berlin", devices={"0x01": FREEZER})
    for value in (-9, -4.5, -7):
        rig.send("0x01", temperature=value)
    return rig


def test_an_open_incident_takes_the_wording_that_a_reload_adds():
    rig = Rig(devices={"0x01": {"limits": FREEZER["limits"]}})
    rig.send("0x01", temperature=-9)
    rig.reconfigure(devices={"0x01": FREEZER})
    [now] = rig.engine.open_incidents()
    assert (now.label, now.asset, now.unit) == ("Walk-in freezer", "cold-room-1", "°C")


def test_an_incident_is_worded_for_people_and_keeps_its_peak():
    rig = warm_freezer()
    [now] = rig.engine.open_incidents()
    assert now.summary == (
        "Walk-in freezer: temperature is -9 °C, above its limit of -12 °C, since 22:26 CEST"
    )
    assert (now.latest, now.peak, now.unit) == (-7, -4.5, "°C")
    rig.restart()
    rig.send("0x01", temperature=-19)
    assert [(each.asset, each.peak) for each in rig.incidents()] == [
        ("cold-room-1", -9),
        ("cold-room-1", -4.5),
    ]


def test_an_acknowledgement_outlasts_a_kill():
    rig = warm_freezer()
    rig.acknowledge("0x01")
    rig.restart(killed=True)
    assert [each.acknowledged for each in rig.engine.open_incidents()] == [True]


def test_a_limit_cannot_be_called_normal():
    rig = warm_freezer()
    assert rig.engine.call_normal({rig.incidents()[0].incident}, rig.now) == set()
    assert len(rig.engine.open_incidents()) == 1


def test_an_anomaly_that_is_called_normal_is_adopted_and_stops_alerting():
    rig = Rig()
    rig.feed("a", times=200)
    rig.feed("a", times=40, level=30)
    rig.acknowledge("a", normal=True)
    resolved = rig.incidents()[-1]
    assert resolved.resolution == "adopted"
    assert "nothing recovered" in resolved.summary
    rig.feed("a", times=60, level=30)
    assert rig.story() == [("a", "open"), ("a", "adopted")]
    assert sum(row.exceeds for row in rig.rows[-60:]) < 15


def test_a_replacement_takes_over_the_models():
    rig = Rig()
    rig.feed("old", "other", times=100)
    rig.feed("new", "other", times=10)
    rig.engine.rename("old", "new", rig.now)
    rig.collect()
    rig.restart(killed=True)
    rig.feed("new", times=1, level=30)
    assert (list(rig.devices()), rig.rows[-1].exceeds) == (["new", "other"], True)
    assert rig.story() == [("old", "open"), ("old", "retired")]


def test_imported_models_end_a_calibration_unless_their_fields_are_others():
    teacher, rig = Rig(), Rig()
    teacher.feed("export", times=100)
    rig.feed("a", times=3)
    rig.send("b", pressure=2)
    rig.engine.import_models("a", teacher.engine.export_models("export"), rig.now)
    rig.feed("a", times=1, level=30)
    assert rig.rows[-1].exceeds
    with pytest.raises(AgentError, match=r"\(temperature\) are none of the fields that 'b' sends"):
        rig.engine.import_models("b", teacher.engine.export_models("export"), rig.now)


@pytest.mark.parametrize("command", ["rename", "learn"])
def test_a_name_that_was_given_models_and_never_reports_is_missed_across_restarts(command):
    rig = Rig()
    rig.feed("old", "other", times=100)
    if command == "rename":
        rig.engine.rename("old", "new", rig.now)
    else:
        rig.engine.import_models("new", rig.engine.export_models("old"), rig.now)
    for _ in range(3):
        rig.collect()
        rig.restart()
        rig.feed("old", "other", times=150, every_s=240)
    assert rig.story("silent") == [("new", "open")]
    rig.reconfigure(sources=[{"topic": "elsewhere/{device}"}])
    rig.engine.relearn("new", rig.now)
    assert rig.engine.open_incidents() == []


def test_a_renamed_device_keeps_its_limit_until_it_has_limits_of_its_own():
    fridge = {"fridge": {"limits": {"temperature": {"max": 8}}, "silent_after": 0}}
    fridge["*"] = {"limits": {"temperature": {"max": 50}}}
    rig = Rig(devices=fridge)
    rig.feed("fridge", times=5, level=4)
    rig.engine.rename("fridge", "0x02", rig.now)
    rig.restart()
    rig.feed("0x02", times=2, level=12)
    assert rig.story() == [("0x02", "open")]
    rig.reconfigure(devices=fridge | {"0x02": {"limits": {}}})
    assert rig.story()[-1] == ("0x02", "reconfigured")


@pytest.mark.parametrize(("readings", "state"), [(200, "incident"), (5, "calibrating")])
def test_a_field_that_an_export_lacks_is_still_judged_or_else_not_ok(readings, state):
    rig = Rig()
    rig.feed("export", times=200)
    for number in range(readings + 20):
        if number == readings:
            rig.engine.import_models("a", rig.engine.export_models("export"), rig.now)
        rig.wait(60)
        humidity = rig.noisy(50 if number < readings else 95)
        rig.send("a", temperature=rig.noisy(), humidity=humidity, energy=number + number % 3 / 9)
    assert rig.devices()["a"].state == state
    assert [each.fields[0].name for each in rig.incidents("anomaly")] == ["humidity"] * (
        readings > 5
    )
