"""`must_be` and `must_not_be` with text."""

import pytest

from agent.model.readings import Message
from support.rig import Rig


def limited(limit):
    return {"a": {"limits": {"mode": limit}}}


def send(rig, *modes):
    for mode in modes:
        rig.wait(60)
        rig.send("a", mode=mode)


def said(rig):
    return [each.summary.split(", since")[0].split(", after")[0] for each in rig.incidents()]


@pytest.mark.parametrize(
    ("limit", "good", "bad", "what"),
    [
        ({"must_not_be": ["FAULT", "TRIP"]}, "OFF", "Trip", "Trip, which it must not be"),
        ({"must_not_be": "ERROR"}, 0, "error", "error, which it must not be"),
        ({"must_not_be": "OFF"}, "heat", False, "false, which it must not be"),
        ({"must_not_be": ["3", "7"]}, "", 7.0, "7, which it must not be"),
        ({"must_be": ["RUN", "AUTO"]}, " auto", "Error", "Error, but must be RUN or AUTO"),
        ({"must_be": "RUN"}, "run", "\x1b[2J\n!", "\\x1b[2J\\n!, but must be RUN"),
        ({"must_be": "RUN"}, "run", "x" * 999, f"{'x' * 64}..., but must be RUN"),
    ],
)
def test_a_wrong_text_opens_and_a_right_one_resolves(limit, good, bad, what):
    rig = Rig(devices=limited(limit))
    send(rig, good, bad, bad, good)
    assert said(rig) == [f"a: mode is {what}", "a: mode is back within the limit"]
    assert rig.incidents()[1].lasted_s == 120


@pytest.mark.parametrize("bad", ["FAULT", "offline"])
def test_a_bare_text_on_its_own_topic_counts_even_if_retained(bad):
    rig = Rig(devices={"*": {"limits": {"mode": {"must_not_be": ["FAULT", "OFFLINE"]}}}})
    for text, retained in ((bad, True), ("RUN", False)):
        rig.wait(60)
        rig.engine.handle(Message("f/a/mode", text.encode(), retained, rig.now))
    rig.wait(60)
    assert rig.story() == [("a", "open"), ("a", "recovered")]
    assert rig.devices()["a"].texts == {"mode": "RUN"}


def test_no_value_is_no_all_clear():
    rig = Rig(devices=limited({"must_not_be": "FAULT"}))
    send(rig, "FAULT", *["unavailable"] * 10)
    assert [(each.kind, each.state) for each in rig.incidents()] == [
        ("limit", "open"),
        ("sensor_fault", "open"),
    ]


def test_each_limit_has_its_own_texts_and_the_record_counts_only_those_in_force():
    limits = [{"must_be": "RUN", "during": "2020-01-01"}, {"must_not_be": "TRIP"}]
    rig = Rig(devices=limited([*limits, {"must_not_be": "HOT", "severity": "warning"}]))
    send(rig, "IDLE", "HOT", "TRIP", "IDLE", "RUN")
    rig.wait(1800)
    opened = [each.severity for each in rig.incidents("limit") if each.state == "open"]
    assert opened == ["warning", "critical"]
    assert sum(each.outside_s for each in rig.aggregates) == 120
    assert max(each.max for each in rig.aggregates) == 1


def test_for_counts_through_a_restart_and_an_edit_judges_the_text_that_stands():
    rig = Rig(devices=limited({"must_not_be": "TRIP", "for": "5m"}))
    send(rig, "RUN", "TRIP")
    rig.restart()
    rig.wait(300)
    rig.reconfigure(devices=limited([{"must_not_be": "X"}, {"must_not_be": ["HOT", "TRIP"]}]))
    rig.wait(1)
    assert said(rig) == ["a: mode is TRIP, which it must not be"]
    rig.reconfigure(devices=limited({"must_not_be": "HOT"}))
    rig.wait(1)
    rig.reconfigure(devices=limited({"must_be": "RUN"}))
    rig.wait(1)
    rig.reconfigure()
    assert [how for _, how in rig.story()] == ["open", "reconfigured"] * 2


def test_a_number_may_gain_and_lose_a_limit_on_its_text():
    rig = Rig()
    send(rig, 1, 2)
    rig.reconfigure(devices=limited({"must_not_be": "3"}))
    send(rig, 2, 3, 2)
    rig.reconfigure()
    send(rig, *[2] * 20)
    assert (rig.story(), rig.devices()["a"].values) == (
        [("a", "open"), ("a", "recovered")],
        {"mode": 2},
    )


def test_an_alarm_with_a_limit_on_its_text_stays_on_under_a_wildcard_mute():
    settings = {"limits": {"smoke_state": {"must_be": "normal"}}, "mute_during": "mon-sun"}
    rig = Rig(sources=[{"preset": "zigbee2mqtt"}], devices={"*": settings})
    for state in ("normal", "detecting"):
        rig.wait(60)
        rig.publish("zigbee2mqtt/a", {"smoke_state": state})
    assert said(rig) == ["a: smoke_state is detecting, but must be normal"]


@pytest.mark.parametrize(
    ("limit", "first"), [({"must_be": ["RUN"]}, "RUN"), ({"must_not_be": "TRIP"}, "TRIP")]
)
def test_a_last_will_may_break_a_limit_but_gives_no_all_clear(limit, first):
    rig = Rig(devices=limited(limit))
    for text in (first, "offline"):
        rig.engine.handle(Message("f/a/mode", text.encode(), False, rig.now))
        rig.wait(600)
    assert rig.story() == [("a", "open")]
