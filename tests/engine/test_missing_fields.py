"""A field that stops coming while its device goes on."""

import pytest

from support.rig import Rig

LIMITED = {"a": {"limits": {"temperature": {"max": 30}}}}


def report(rig, *fields, times, apart=False, every_s=300):
    for _ in range(times):
        rig.wait(every_s)
        if apart:
            for field in fields:
                rig.publish(f"f/a/{field}", rig.noisy())
        else:
            rig.send("a", **{field: rig.noisy() for field in fields})


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(("devices", "severity"), [({}, "warning"), (LIMITED, "critical")])
def test_it_is_one_incident_until_the_field_returns(devices, severity, apart):
    rig = Rig(readings=400, devices=devices)
    report(rig, "temperature", "humidity", times=20, apart=apart)
    lost_s = rig.utc_s
    report(rig, "humidity", times=10, apart=apart)
    rig.restart(killed=True)
    report(rig, "humidity", times=10, apart=apart)
    [opened] = rig.incidents()
    assert (opened.kind, opened.severity, opened.since.timestamp()) == (
        "sensor_fault",
        severity,
        lost_s,
    )
    assert opened.summary.startswith("a: temperature is no longer reported, though the device")
    assert rig.devices()["a"].stale["temperature"].timestamp() == lost_s
    report(rig, "temperature", "humidity", times=1, apart=apart)
    assert rig.story() == [("a", "open"), ("a", "recovered")]
    assert rig.devices()["a"].stale == {}


def test_lost_messages_a_slower_field_and_an_outage_are_no_fault():
    rig = Rig(readings=4000, devices={"a": {"silent_after": 0}})
    for step in range(1000):
        rig.wait(6 * 3600 if step == 500 else 60)
        for field, every in (("power", 1), ("temperature", 5), ("battery", 60)):
            if not step % every and rig.random.random() > 0.05:
                rig.publish(f"f/a/{field}", rig.noisy())
    assert rig.incidents() == []
    report(rig, "power", times=200, apart=True, every_s=60)
    assert [each.fields[0].name for each in rig.incidents()] == ["temperature"]


def test_a_field_that_comes_now_and_then_is_not_missed():
    rig = Rig(readings=4000)
    for step in range(900):
        report(rig, "temperature", *["rain"] * (step < 600 and step % 100 < 4), times=1)
    assert rig.incidents() == []


def test_a_limited_field_that_never_comes_is_not_ok_and_is_reported_after_a_day():
    rig = Rig(devices=LIMITED)
    report(rig, "temp", times=100)
    assert (rig.devices()["a"].state, rig.devices()["a"].stale) == (
        "incomplete",
        {"temperature": None},
    )
    report(rig, "temp", times=200)
    [opened] = rig.incidents("sensor_fault")
    assert opened.severity == "critical"
    assert "temperature has never been reported" in opened.summary
    rig.reconfigure()
    assert rig.story("sensor_fault")[-1] == ("a", "reconfigured")


def test_relearn_accepts_that_a_probe_was_taken_away():
    rig = Rig(readings=400)
    report(rig, "temperature", "humidity", times=20)
    report(rig, "humidity", times=10)
    rig.engine.relearn("a", rig.now)
    report(rig, "humidity", times=20)
    assert rig.story() == [("a", "open"), ("a", "relearned")]


def test_excluding_a_field_is_no_fault():
    rig = Rig(readings=400)
    report(rig, "temperature", "humidity", times=20)
    rig.reconfigure(readings=400, sources=[{"topic": "s/{device}", "exclude": ["humidity"]}])
    report(rig, "temperature", "humidity", times=20)
    assert (rig.incidents(), list(rig.devices()["a"].values)) == ([], ["temperature"])


def test_junk_fields_leave_room_for_one_with_a_limit():
    rig = Rig(devices=LIMITED)
    for number in range(140):
        rig.send("a", **{f"register{number}": 1})
    rig.send("a", temperature=35)
    assert rig.story("limit") == [("a", "open")]
    assert rig.engine.counts.refused_fields == 12


def test_a_topic_that_was_always_null_is_no_fault():
    rig = Rig()
    for _ in range(40):
        report(rig, "temperature", times=1, apart=True)
        rig.publish("f/a/last_error", None)
        rig.publish("f/b/last_error", None)
    assert (rig.incidents(), list(rig.devices())) == ([], ["a"])
