import json
import random
import re

import msgspec
import pytest

from agent.detect import Mahalanobis
from agent.model.clocks import GatewayTime
from agent.model.errors import AgentError
from agent.model.readings import Message
from support.rig import Rig

LIMITED = {"freezer": {"limits": {"temperature": {"max": 22, "for": "5m"}}}}


def busy_site():
    """(seconds since the last message, topic, payload), with every kind of trouble."""
    chance, energy = random.Random(5), 0.0
    for minute in range(420):
        energy += chance.uniform(1, 2)
        warm = 8 * (200 <= minute < 230)
        yield 57, "s/freezer", {"temperature": chance.gauss(20 + warm, 0.1), "energy": energy}
        if not 250 <= minute < 280:
            yield 1, "f/room/a", chance.gauss(5, 1)
            yield 1, "f/room/b", None if 300 <= minute < 330 else chance.gauss(9, 1)
        yield 1, f"s/car{minute}", {"pressure": 2}


def run(between):
    rig = Rig(devices=LIMITED, alerts={"max_per_minute": 1}, max_devices=6)
    for number, (gap_s, topic, payload) in enumerate(busy_site()):
        between(rig, number, gap_s)
        rig.publish(topic, payload)
    return rig


def no_ticks(rig, _number, gap_s):
    rig.mono_s += gap_s
    rig.utc_s += gap_s


def test_events_do_not_depend_on_the_tick_rate():
    def many_ticks(rig, _number, gap_s):
        for _ in range(8):
            rig.wait(gap_s / 8)

    rig = run(no_ticks)
    assert rig.events == run(many_ticks).events
    assert {e.kind for e in rig.incidents()} == {"anomaly", "limit", "silent", "sensor_fault"}


def test_events_do_not_depend_on_saving_and_restoring():
    def restarts(rig, number, gap_s):
        # A restart gives a silent device its allowance afresh, so none falls in the silence.
        if number % 41 == 40 and not 990 < number < 1030:
            rig.restart(mono_s=rig.mono_s)
        no_ticks(rig, number, gap_s)

    def without_ids(rig):
        text = msgspec.json.encode(rig.events)
        ids = ("id", "incident")
        return json.loads(text, object_hook=lambda o: {k: o[k] for k in o if k not in ids})

    assert without_ids(run(restarts)) == without_ids(run(no_ticks))


def test_models_are_stored_when_calibration_ends():
    rig = Rig()
    rig.feed("a", times=60, every_s=1)
    rig.restart(killed=True)
    rig.feed("a", times=1, level=30)
    assert (rig.rows[-1].seq, rig.rows[-1].exceeds) == (60, True)


def test_an_incident_reads_as_a_technician_would_say_it():
    rig = Rig(readings=200)
    rig.feed("freezer-3", times=400, level=-19)
    rig.feed("freezer-3", times=20, level=-9)
    rig.feed("freezer-3", times=100, level=-19)
    opened, resolved = rig.incidents()
    pattern = r"freezer-3: temperature (is|jumped to) -[89]\.\d+, usually -19\.\d+ to -18\.\d+, "
    assert re.fullmatch(pattern + r"since 03:0\d UTC", opened.summary)
    assert resolved.summary.startswith("freezer-3: temperature is back to normal, after ")


def test_a_lasting_level_is_said_to_be_adopted():
    rig = Rig(readings=200)
    rig.feed("room", times=300, every_s=600)
    rig.feed("room", times=1500, every_s=600, level=30)
    assert rig.story() == [("room", "open"), ("room", "adopted")]
    assert "adopted as the new normal" in rig.incidents()[1].summary


def test_a_failing_model_stops_neither_other_devices_nor_its_own_limits(monkeypatch):
    observe = Mahalanobis.observe

    def fragile(self, values, *args, **keys):
        if values[0] > 90:
            raise FloatingPointError("singular")
        return observe(self, values, *args, **keys)

    monkeypatch.setattr(Mahalanobis, "observe", fragile)
    rig = Rig(devices=LIMITED)
    for _ in range(70):
        rig.feed("good", times=1)
        rig.send("freezer", temperature=99)
    assert rig.devices()["good"].state == "ok"
    assert rig.story() == [("freezer", "open")]
    assert rig.engine.counts.model_errors == 70
    assert "'freezer'" in rig.errors[0]


@pytest.mark.parametrize(("key", "calibration"), [("device:a", 1), ("models:a", 0)])
def test_an_unreadable_record_loses_only_itself(key, calibration):
    rig = Rig()
    rig.feed("a", "b", times=70)
    rig.stored[key] = b"\xc1"
    rig.restart(killed=True)
    assert {name: view.calibration for name, view in rig.devices().items()} == {
        "a": calibration,
        "b": 1,
    }
    [error] = rig.errors
    assert key in error or "'a'" in error


def test_broken_messages_are_counted_and_reach_no_model():
    rig = Rig()
    for payload in (b"{", b'{"a": NaN}', b"[" * 5000 + b"]" * 5000, b" " * 2_000_000):
        rig.engine.handle(Message("s/a", payload, False, GatewayTime(1000, 0)))
    assert sum(rig.engine.counts.rejected.values()) == len(rig.engine.counts.rejected) == 4
    assert rig.rows == []


def test_a_reload_keeps_the_models_that_it_does_not_affect():
    rig = Rig()
    rig.feed("a", "b", "c", times=70)
    changes = {"b": {"detect": {"sensitivity": "low"}, "limits": {"temperature": {"max": 50}}}}
    rig.reconfigure(devices=changes | {"c": {"detect": {"mahalanobis": {"adapt": False}}}})
    states = {name: view.state for name, view in rig.devices().items()}
    assert states == {"a": "ok", "b": "ok", "c": "calibrating"}


def test_a_mute_withholds_everything_and_teaches_nothing():
    rig = Rig(devices=LIMITED)
    rig.feed("freezer", times=200)
    rig.wait(60)
    rig.engine.mute("freezer", 7200, rig.now)
    before = len(rig.events)
    rig.feed("freezer", times=60, level=30)
    rig.restart(down_s=60, killed=True)
    rig.feed("freezer", times=58)
    assert (rig.devices()["freezer"].state, len(rig.events)) == ("muted", before)
    rig.feed("freezer", times=30)
    assert (rig.devices()["freezer"].state, rig.incidents()) == ("ok", [])
    assert rig.engine.bands("freezer")["temperature"][1] < 21


def test_a_fault_that_outlasts_its_mute_opens_then():
    rig = Rig(devices=LIMITED)
    rig.feed("freezer", times=5)
    rig.engine.mute("freezer", 3600, rig.now)
    until_s = rig.utc_s + 3600
    rig.feed("freezer", times=70, level=30)
    assert [incident.time.timestamp() for incident in rig.incidents("limit")] == [until_s]


def test_relearn_ends_an_anomaly_and_calibrates_again():
    rig = Rig()
    rig.feed("a", times=200)
    rig.feed("a", times=20, level=30)
    rig.engine.relearn("a", rig.now)
    assert rig.devices()["a"].state == "calibrating"
    rig.feed("a", times=150, level=30)
    assert rig.story() == [("a", "open"), ("a", "relearned")]
    assert rig.devices()["a"].state == "ok"


def test_an_unknown_device_is_named():
    rig = Rig()
    with pytest.raises(AgentError, match="no device is called 'typo'"):
        rig.engine.mute("typo", 60, rig.now)
