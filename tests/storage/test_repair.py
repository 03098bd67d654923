"""A damaged state file prevents no start, and loses nothing without a word."""

import random
import re
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest

from agent.upgrade.formats import open_store
from agent.upstream.outbox import Outbox
from support.broker import wait_for
from support.daemon import await_spikes, healthy, spikes, spikes_heard
from support.events import contents, event


@pytest.fixture
def sound(tmp_path, monkeypatch):
    """A state file's bytes, and what is in it."""
    monkeypatch.setattr("agent.storage.full_disk.RESERVE_BYTES", 0)
    store, draw = open_store(tmp_path / "sound"), random.Random(1)
    outbox = Outbox(store, 10**9)
    store.put_note("identity", "me")
    for number in range(12):
        store.put("records", f"device:{number}", draw.randbytes(draw.choice([200, 900, 6000])))
        outbox.add(event("alert" if number % 4 else "incident", number))
    outbox.commit()
    store.close()
    content = (tmp_path / "sound/state.db").read_bytes()
    return content, read(tmp_path, content)[0]


def read(tmp_path, content):
    """All that a start finds in such a file, and the problems that it reports."""
    folder = tmp_path / "state"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "state.db").write_bytes(content)
    with closing(open_store(folder)) as store:
        found = {payload for _, payload in contents(Outbox(store, 10**9))}
        for table in ("records", "notes", "incidents"):
            found |= set(store.values(table))
        assert store.commit()
        return found, list(store.problems())


def flipped(content, place, bit):
    return content[:place] + bytes([content[place] ^ 1 << bit]) + content[place + 1 :]


def test_a_flipped_bit_in_the_header_or_the_schema_loses_nothing(tmp_path, sound):
    (content, whole), draw = sound, random.Random(2)
    schema = draw.sample(range(content.index(b"CREATE"), 4096), 25)
    for place in [0, 16, 18, 20, 31, 39, 47, 55, 59, 60, 63, 63, 71, 100, 104, 109, *schema]:
        bit = 0 if place == 63 else draw.randrange(8)
        assert read(tmp_path, flipped(content, place, bit))[0] == whole, (place, bit)


def test_a_flipped_bit_in_a_row_loses_only_that_row_and_is_reported(tmp_path, sound):
    (content, whole), draw, losses = sound, random.Random(3), 0
    rows = [found.start() for found in re.finditer(rb'device:|identity|\{"type"', content)]
    for place in [start + draw.randrange(-2, 12) for start in rows for _ in range(2)]:
        found, problems = read(tmp_path, flipped(content, place, draw.randrange(8)))
        assert found <= whole
        assert len(whole - found) <= (1 if problems else 0), place
        losses += found != whole
    assert losses > 20


def test_an_incidents_damaged_message_is_sent_from_its_copy(tmp_path, sound):
    content, whole = sound
    place = content.index(b"di4" + msgspec.json.encode(event("incident", 4))) + 20
    found, problems = read(tmp_path, flipped(content, place, 0))
    assert found == whole
    assert "a message that waited for upstream" in problems[0]


def test_a_missing_table_is_made_again_and_is_no_corruption(tmp_path, sound):
    with closing(sqlite3.connect(tmp_path / "sound/state.db")) as db:
        db.execute("DROP TABLE receipts")
    assert read(tmp_path, (tmp_path / "sound/state.db").read_bytes()) == (sound[1], [])


def test_an_incident_whose_record_is_damaged_is_resolved(agent, upstream, sensors, cloud):
    daemon = agent(upstream, devices={"*": {"limits": {"level": {"max": 10}}}}).start()
    for name in ("hit", "spared"):
        daemon.feed(sensors, name, [{"level": 20}])
    daemon.drained()
    daemon.stop()
    with closing(sqlite3.connect(daemon.state_dir / "state.db")) as db, db:
        db.execute("UPDATE records SET checksum = checksum + 1 WHERE name LIKE '%hit'")
    status = daemon.start().status()
    assert [each["device"] for each in status["incidents"]] == ["spared"]
    assert "damage in the state file" in status["problems"][0]
    (resolved,) = wait_for(lambda: cloud.payloads(state="resolved"), daemon.log)
    assert resolved["incident"] == cloud.payloads(device="hit")[0]["incident"]
    assert "may not have recovered" in resolved["summary"]


@pytest.mark.parametrize("damage", ["overwritten", "cut short"])
def test_a_corrupt_file_is_set_aside_and_reported(agent, upstream, sensors, cloud, damage):
    upstream.stop()
    daemon = agent(upstream).start()
    daemon.feed(sensors, "a", healthy(50) + spikes(300))
    daemon.stop()
    whole = (daemon.state_dir / "state.db").read_bytes()
    middle = len(whole) // 8192 * 4096
    damaged = {
        "overwritten": b"not a database" * 1000,
        "cut short": whole[:middle],
    }[damage]
    (daemon.state_dir / "state.db").write_bytes(damaged)
    upstream.start()
    daemon.start()
    (aside,) = daemon.state_dir.glob("corrupt-*.db")
    assert aside.read_bytes() == damaged
    assert str(aside) in daemon.status()["problems"][0]
    assert str(aside) in daemon.log()
    daemon.feed(sensors, "b", healthy(50) + spikes(3))
    await_spikes(daemon, cloud, 3, "b")
    assert len(spikes_heard(cloud, "a")) >= {"overwritten": 0, "cut short": 50}[damage]
    aside.unlink()
    daemon.until(lambda status: not status["problems"])


def test_a_file_that_rots_while_in_use_is_set_aside(tmp_path):
    store = open_store(tmp_path)
    store.put_note("identity", "me")
    box = Outbox(store, 10**9)
    for number in range(5000):
        box.add(event("alert", number))
    box.commit()
    store.query("PRAGMA wal_checkpoint(TRUNCATE)")
    with (tmp_path / "state.db").open("r+b") as file:
        for page in (40, 140):
            file.seek(page * 4096)
            file.write(b"\xff" * 4096)
    store.write("CREATE TABLE written_before (n)")
    contents(box)
    box.add(event("incident", 5000))
    assert box.commit()
    assert 4930 < len(contents(box)) == box.queued < 5000
    assert store.damage.set_aside.exists()
    assert store.query("SELECT * FROM written_before") == []
    assert dict(store.values("notes")) == {"identity": b'"me"'}
    store.close()
