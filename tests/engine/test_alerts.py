import json

import msgspec

from support.rig import Rig


def two_fields(rig, times, every_s=60, shift=0):
    for _ in range(times):
        rig.wait(every_s)
        rig.send("pump", flow=rig.noisy(5), heat=rig.noisy(40 + shift))


def test_a_spike_alerts_once_for_each_detector_and_names_its_field():
    rig = Rig(readings=200)
    two_fields(rig, 300)
    two_fields(rig, 1, shift=3)
    two_fields(rig, 200)
    alerts = [json.loads(msgspec.json.encode(a)) for a in rig.alerts() if a.seq == 300]
    assert [alert["detector"] for alert in alerts] == ["mahalanobis", "stare"]
    common = {"schema", "type", "id", "site", "device", "time", "detector", "seq", "values"}
    assert set(alerts[0]) == common | {"score", "threshold", "fields"}
    assert set(alerts[1]) == common | {"score", "rank", "fields"}
    assert alerts[0]["time"] == alerts[1]["time"] == "2026-05-29T01:27:40Z"
    for alert in alerts:
        assert alert["values"] == rig.rows[300].values
        assert alert["fields"][0]["name"] == "heat"
        assert abs(alert["fields"][0]["expected"] - 40) < 0.5


def test_a_slow_sensors_outlier_is_at_most_a_minute_late():
    rig = Rig(readings=200)
    two_fields(rig, 210, every_s=300)
    two_fields(rig, 1, every_s=300, shift=3)
    rig.wait(60)
    assert ("pump", 210) in rig.outliers


def test_every_flagged_reading_is_an_alert_or_is_counted_in_a_digest():
    rig = Rig(alerts={"max_per_minute": 3})
    two_fields(rig, 2000, every_s=0.1)
    rig.wait(180)
    flagged = sum(row.exceeds for row in rig.rows) + len(rig.outliers)
    assert len(rig.alerts()) + sum(digest.count for digest in rig.digests()) == flagged
    assert 9 <= len(rig.alerts()) <= 15 < flagged
    assert len({event.id for event in rig.events}) == len(rig.events)


def test_a_digest_carries_its_worst_alert():
    rig = Rig(alerts={"max_per_minute": 0})
    two_fields(rig, 100, every_s=0.1)
    for shift in (2, 9, 4):
        two_fields(rig, 1, every_s=0.1, shift=shift)
    rig.wait(60)
    assert rig.alerts() == []
    assert rig.digests()[0].worst.seq == 101


def test_a_metered_link_gets_incidents_and_an_hourly_digest():
    rig = Rig(upstream={"host": "example.com", "metered": True})
    two_fields(rig, 300)
    two_fields(rig, 30, shift=5)
    assert rig.alerts() == []
    assert 2 <= len(rig.digests()) <= 4
    assert rig.story() == [("pump", "open")]


def test_an_open_digest_survives_a_restart():
    rig = Rig(alerts={"max_per_minute": 0, "digest_every": "1h"})
    two_fields(rig, 100, every_s=1)
    two_fields(rig, 1, every_s=1, shift=9)
    rig.restart()
    rig.wait(3600)
    assert [digest.worst.seq for digest in rig.digests()] == [100]


def test_a_device_can_have_settings_of_its_own():
    rig = Rig(devices={"p*": {"detect": {"calibration": {"readings": 20}}}})
    rig.feed("pump", "fan", times=30)
    states = {name: view.state for name, view in rig.devices().items()}
    assert states == {"pump": "ok", "fan": "calibrating"}
