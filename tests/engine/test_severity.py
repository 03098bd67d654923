"""Limits that only warn, beside critical ones and through edits."""

import pytest

from support.rig import EPOCH_S, Rig

WARNING, CRITICAL = {"max": 230, "severity": "warning"}, {"max": 260}


def oven(*limits, **settings):
    return {"readings": 1000, "devices": {"oven": {"limits": {"t": list(limits)}} | settings}}


def heat(rig, *values):
    for value in values:
        rig.send("oven", t=value)
        rig.wait(60)


def story(rig, kind="limit"):
    return [(each.severity, each.resolution or each.state) for each in rig.incidents(kind)]


def edit(rig, how, keys):
    if how == "reload":
        rig.reconfigure(**keys)
    else:
        rig.site = Rig(**keys).site
        rig.restart(down_s=10)


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_a_warning_and_a_critical_limit_are_two_incidents_that_outlast_edits(how):
    rig = Rig(**oven(WARNING, CRITICAL))
    heat(rig, 200, 240, 270)
    assert "t is 240, above its warning limit of 230" in rig.incidents()[0].summary
    edit(rig, how, oven(CRITICAL, WARNING))
    edit(rig, how, oven(WARNING | {"max": 235, "for": "1m"}, CRITICAL | {"max": 265}))
    heat(rig, 270, 240)
    assert story(rig) == [("warning", "open"), ("critical", "open"), ("critical", "recovered")]
    assert [each.incident for each in rig.engine.open_incidents()] == ["run1-1"]


@pytest.mark.parametrize("how", ["reload", "restart"])
@pytest.mark.parametrize(("before", "after"), [("warning", "critical"), ("critical", "warning")])
def test_a_new_severity_is_a_new_incident_with_the_true_since_and_peak(how, before, after):
    rig = Rig(**oven({"max": 230, "for": "2m", "severity": before}))
    heat(rig, 200, 240, 255, 245, 241)
    rig.acknowledge("oven")
    edit(rig, how, oven({"max": 230, "for": "2m", "severity": after}))
    assert story(rig) == [(before, "open"), (before, "reconfigured"), (after, "open")]
    [now] = rig.engine.open_incidents()
    assert (now.since.timestamp(), now.peak, now.acknowledged) == (EPOCH_S + 60, 255, False)
    assert "t is 241" in now.summary
    heat(rig, 241, 200, 200)
    assert story(rig)[3:] == [(after, "recovered")]


def test_raising_a_limit_wakes_nobody_for_a_value_that_has_come_back():
    rig = Rig(**oven(WARNING))
    heat(rig, 240, 229)
    rig.reconfigure(**oven({"max": 230}))
    assert story(rig) == [("warning", "open"), ("warning", "reconfigured")]
    heat(rig, 240)
    assert story(rig)[2:] == [("critical", "open")]


def test_a_warning_that_is_settling_does_not_swallow_the_critical_fault():
    rig = Rig(**oven(WARNING))
    heat(rig, *[240, 200] * 3)
    assert len(rig.engine.open_incidents()) == 1
    rig.reconfigure(**oven({"max": 230}))
    heat(rig, 240)
    assert story(rig)[-2:] == [("warning", "recovered"), ("critical", "open")]


def test_removing_the_warning_does_not_cut_short_the_critical_limit_at_the_same_bound():
    critical = {"max": 230, "for": "10m"}
    rig = Rig(**oven(WARNING, critical))
    heat(rig, *[240] * 5)
    rig.reconfigure(**oven(critical))
    heat(rig, *[240] * 6)
    assert story(rig) == [("warning", "open"), ("warning", "reconfigured"), ("critical", "open")]
    assert rig.incidents()[-1].time.timestamp() == EPOCH_S + 600


@pytest.mark.parametrize(
    ("limits", "severity"), [([WARNING], "warning"), ([WARNING, CRITICAL], "critical")]
)
def test_an_unchecked_limit_is_as_severe_as_the_limit(limits, severity):
    rig = Rig(**oven(*limits, silent_after="10m"))
    heat(rig, 200, *[None] * 10)
    rig.wait(3600)
    assert story(rig, "sensor_fault") == story(rig, "silent") == [(severity, "open")]
    assert all("not being checked" in each.summary for each in rig.incidents())
