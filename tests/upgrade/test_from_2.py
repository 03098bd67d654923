"""What release 0.2.0 stored opens whole, and going back to it is safe. Never rewrite format_2.

That release's code wrote the state, after 130 minutes of readings. It holds open, acknowledged and
settling incidents, an outage, a mute, a limit that is counting, an average, a counter, bad values,
an unfinished reading, digests, waiting messages and a history.
"""

import gzip
import os
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from agent.detect.baseline.field import Baseline
from agent.engine.stored import StoredModels
from agent.history.recorder import Recorder
from agent.model.arrays import unpack
from agent.upgrade.formats import open_store
from support.rig import EPOCH_S, Rig

FOLDER = Path(__file__).parent / "format_2"
OLD = gzip.decompress((FOLDER / "state.db.gz").read_bytes())


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/state.db").write_bytes(OLD)
    return tmp_path / "state"


@pytest.fixture
def rig(folder):
    rig = Rig(**yaml.safe_load((FOLDER / "site.yaml").read_text()))
    with closing(open_store(folder)) as store:
        rig.stored = dict(store.values("records"))
        assert list(store.problems()) == []
    rig.utc_s = EPOCH_S + 130 * 60
    rig.restart(killed=True)
    yield rig
    assert rig.errors == []


def content(path):
    """The format and every row, as any release would find them through SQLite."""
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        names = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        tables = {name: db.execute(f"SELECT * FROM {name}").fetchall() for (name,) in names}
        return db.execute("PRAGMA user_version").fetchone()[0], tables


def upgrade_and_crash(folder):
    if not (child := os.fork()):
        try:
            store = open_store(folder)
            for number in range(50):
                store.put("records", f"device:{number}", bytes(5000))
            store.commit()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert (folder / "state.db-wal").stat().st_size > 100_000


def test_every_row_is_kept(folder):
    _, before = content(folder / "state.db")
    open_store(folder).close()
    number, after = content(folder / "state.db")
    assert number == 3
    assert [row[1] for row in after.pop("records")] == [row[1] for row in before.pop("records")]
    assert after == before
    assert all(after[name] for name in ("outbox", "incidents", "history_entries", "history_days"))


def test_devices_keep_their_models_incidents_and_mutes(rig):
    devices = rig.devices()
    assert {name for name, view in devices.items() if view.calibration < 1} == {"never-heard"}
    assert (devices["room"].readings, devices["parts"].readings) == (130, 129)
    assert (devices["store"].state, devices["store"].mute_reason) == ("muted", "cleaning")
    assert {(i.device, i.kind, i.acknowledged) for i in rig.engine.open_incidents()} == {
        ("(local broker)", "silent", False),
        ("door", "limit", False),
        ("freezer", "anomaly", True),
        ("freezer", "limit", True),
        ("fridge", "anomaly", False),
    }
    assert rig.events == []
    rig.send("room", temperature=25, humidity=50)
    assert [row.exceeds for row in rig.rows if row.device == "room"] == [True]


def test_each_baseline_is_rebuilt_from_the_stored_history(rig, folder):
    rig.wait(2 * 86400)
    with closing(open_store(folder)) as store:
        recorder = Recorder(rig.site, rig.engine, store, lambda: rig.now)
        # The stored history is that of a device which has no models.
        recorder.aggregates.rename("freezer-1", "room")
        while rig.engine.lacking_history():
            recorder.turn(rig.now)
        past = recorder.series("room", "temperature", 0, rig.utc_s)
    rig.collect()
    models = unpack(rig.stored["models:room"], StoredModels)
    hours = unpack(zlib.decompress(models.baseline), dict[str, Baseline])["temperature"].hours
    assert len(past.min) > 100 and hours.extreme(0, 10**6, 1) == pytest.approx(past.max.max())
    assert hours.extreme(0, 10**6, -1) == pytest.approx(past.min.min())


def test_what_was_being_counted_goes_on(rig):
    start_s = rig.utc_s
    for minute in range(130, 142):
        rig.wait(60)
        rig.send("fridge", temperature=12)
        rig.send("probe", temperature=None, humidity=50)
        rig.send("meter", energy=100.005 + minute / 10, time=rig.utc_s)
    minutes = {
        (e.device, e.kind, e.state): round((e.time.timestamp() - start_s) / 60)
        for e in rig.incidents()
    }
    # Four of the fridge's ten minutes had passed, and two of the door's ten of settling.
    assert minutes["fridge", "limit", "open"] == 6
    assert minutes["door", "limit", "resolved"] == 8
    # The probe had been failing for two minutes, and five are needed.
    assert minutes["probe", "sensor_fault", "open"] == 3
    rates = [row.values for row in rig.rows if row.device == "meter"]
    assert rates == [{}] + [{"energy per hour": pytest.approx(6, rel=0.1)}] * 11
    assert [list(row.values) for row in rig.rows if row.device == "parts"] == [["a"]]
    rig.engine.flush(rig.now)
    rig.collect()
    assert {"freezer", "room"} <= {digest.device for digest in rig.digests()}


def test_a_record_that_cannot_be_converted_loses_only_itself(folder):
    with closing(sqlite3.connect(folder / "state.db")) as db, db:
        db.execute("UPDATE records SET value = x'00' WHERE name = 'models:room'")
    with closing(open_store(folder)) as store:
        assert len(dict(store.values("records"))) == 17
        assert "models:room" in next(store.problems())


def test_going_back_after_a_crash_finds_the_old_state_whole(folder):
    before = content(folder / "state.db")
    # The second round upgrades from the kept file, beside the log that the first crash has left.
    for _ in range(2):
        upgrade_and_crash(folder)
        (folder / "state-format-2.db").rename(folder / "state.db")
        assert content(folder / "state.db") == before
    with closing(open_store(folder)) as store:
        assert len(dict(store.values("records"))) == 18


def test_the_file_that_an_earlier_upgrade_kept_is_made_as_safe(folder):
    kept = folder / "state-format-1.db"
    kept.write_bytes(gzip.decompress((FOLDER.with_name("format_1") / "state.db.gz").read_bytes()))
    before = content(kept)
    upgrade_and_crash(folder)
    kept.rename(folder / "state.db")
    assert content(folder / "state.db") == before
