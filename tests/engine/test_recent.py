import pytest

from support.rig import Rig


def test_a_slow_devices_latest_readings_are_all_there():
    rig = Rig()
    rig.feed("a", times=700)
    rows = rig.engine.detail("a").rows
    assert [row.seq for row in rows] == list(range(550, 700))
    assert [row.exceeds for row in rows] == [row.exceeds for row in rig.rows[550:]]
    assert [row.time_s for row in rows] == [row.time_s for row in rig.rows[550:]]
    assert rows[-1].values == pytest.approx(rig.rows[-1].values)


def test_a_fast_devices_spike_is_still_there_40_minutes_later():
    rig = Rig()
    rig.feed("a", times=203, every_s=1)
    rig.feed("a", times=1, every_s=1, level=25)
    rig.feed("a", times=2500, every_s=1)
    seqs = [row.seq for row in rig.engine.detail("a").rows]
    assert 203 in seqs
    assert seqs == sorted(set(seqs))
    assert seqs[-60:] == list(range(2644, 2704))
    assert len(seqs) < 240


def test_rows_keep_their_values_when_a_field_is_added():
    rig = Rig()
    for values in ({"b": -1}, {"b": -2}, {"a": -3, "b": -4}):
        rig.wait(60)
        rig.send("room", **values)
    assert [row.values for row in rig.engine.detail("room").rows] == [r.values for r in rig.rows]
