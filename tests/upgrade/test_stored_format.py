"""Records that a release has stored must open in every later one. Never rewrite these files."""

from pathlib import Path

import msgspec

from agent.upgrade.records_1 import convert
from support.rig import EPOCH_S, Rig

DEVICES = {"freezer": {"limits": {"temperature": {"max": -12}}}}


def test_records_of_format_1_open_whole():
    rig = Rig(devices=DEVICES)
    old = msgspec.msgpack.decode((Path(__file__).parent / "records-1.msgpack").read_bytes())
    rig.stored = dict(record for key in old for record in convert(key, old[key]))
    rig.utc_s = EPOCH_S + 130 * 60
    rig.restart(killed=True)
    assert rig.errors == []
    assert {name: (view.state, view.readings) for name, view in rig.devices().items()} == {
        "freezer": ("incident", 130),
        "meter": ("muted", 130),
        "room": ("ok", 130),
    }
    rig.feed("room", times=1, level=25)
    rig.feed("freezer", times=40, level=-19)
    assert rig.rows[0].exceeds
    assert ("room", 130) in rig.outliers
    ended = [(e.kind, e.state) for e in rig.incidents() if e.device == "freezer"]
    assert ended == [("limit", "resolved"), ("anomaly", "resolved")]
    assert rig.errors == []
