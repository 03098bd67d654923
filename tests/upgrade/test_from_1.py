"""What a release has stored opens whole in every later one. Never rewrite the files in format_1.

Release 0.1.0 wrote that state, which holds each of the 42 types that it could store.
"""

import gzip
import json
import os
import resource
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import msgspec
import pytest
import yaml

from agent.model.errors import AgentError
from agent.storage import state_file
from agent.upgrade import from_1, from_2
from agent.upgrade.formats import FORMATS, open_store
from agent.upstream.outbox import Outbox
from support.broker import wait_for
from support.rig import EPOCH_S, Rig

FOLDER = Path(__file__).parent / "format_1"
OLD = gzip.decompress((FOLDER / "state.db.gz").read_bytes())
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def lay_out(folder, content=OLD):
    folder.mkdir()
    (folder / "state.db").write_bytes(content)
    return folder


def assert_opens_whole(folder):
    with closing(open_store(folder)) as store:
        assert Outbox(store, 10**9).queued == len(EXPECTED["queued"])
        names = " ".join(name for name, _ in store.values("records"))
        assert all(device in names for device in EXPECTED["readings"])
        assert store.note("filters") == ["meters/+/+", "sensors/+", "yard/+"]
        return list(store.problems())


def test_an_upgraded_daemon_has_every_device_incident_and_message(agent, upstream, cloud):
    site = yaml.safe_load((FOLDER / "site.yaml").read_text())
    daemon = agent(upstream, detect=None, **site)
    lay_out(daemon.state_dir)
    status = daemon.start().status()
    readings = {each["device"]: each["readings"] for each in status["devices"]}
    assert readings.items() >= EXPECTED["readings"].items()
    still_open = {each["incident"]: [each["device"], each["kind"]] for each in status["incidents"]}
    assert still_open.items() >= EXPECTED["open"].items()
    assert (status["counts"]["model_errors"], "valve" in readings) == (0, True)
    assert "damage" not in daemon.log()
    wait_for(lambda: {each.get("id") for each in cloud.payloads()} >= set(EXPECTED["queued"]))
    assert (daemon.state_dir / "state-format-1.db").read_bytes() == OLD


def die_at_step(last):
    """Ends this process, as a kill would, at the `last` file operation or 100th stored row."""
    steps = count()

    def step():
        if next(steps) == last:
            os._exit(9)

    for name in ("unlink", "link", "symlink", "rename", "replace", "fsync"):
        real = getattr(os, name)
        setattr(os, name, lambda *given, real=real, **named: step() or real(*given, **named))
    connect, statements = state_file.connect, count(1)

    def traced(*given, **named):
        db = connect(*given, **named)
        db.set_trace_callback(lambda _: next(statements) % 100 or step())
        return db

    state_file.connect = traced


def test_a_migration_that_is_killed_at_any_step_leaves_a_whole_state(tmp_path):
    for last in count():
        folder = lay_out(tmp_path / str(last))
        if not (child := os.fork()):
            try:
                die_at_step(last)
                open_store(folder)
            finally:
                os._exit(0)
        was_killed = os.waitpid(child, 0)[1] != 0
        assert OLD in [path.read_bytes() for path in folder.glob("state*.db")]
        if state_file.format_of(folder / "state.db", FORMATS).number == 1:
            assert (folder / "state.db").read_bytes() == OLD
        assert assert_opens_whole(folder) == []
        if not was_killed:
            break
    assert last > 8


def test_a_migration_that_meets_a_full_disk_changes_nothing(tmp_path):
    folder, limits = lay_out(tmp_path / "state"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(AgentError, match=r"cannot upgrade the state .* so it is unchanged"):
            open_store(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(path.name, path.read_bytes()) for path in folder.iterdir()] == [("state.db", OLD)]
    assert assert_opens_whole(folder) == []


@pytest.mark.parametrize("place", [3, 47, 63, OLD.index(b"CREATE TABLE") + 2])
def test_a_damaged_old_file_is_repaired_and_then_migrated(tmp_path, place):
    damaged = OLD[:place] + bytes([OLD[place] ^ 2]) + OLD[place + 1 :]
    (problem,) = assert_opens_whole(lay_out(tmp_path / "state", damaged))
    assert "set aside" in problem


def test_an_old_file_that_lacks_a_table_keeps_the_others(tmp_path):
    folder = lay_out(tmp_path / "state")
    with closing(sqlite3.connect(folder / "state.db")) as db:
        db.execute("DROP TABLE notes")
    with closing(open_store(folder)) as store:
        assert (Outbox(store, 10**9).queued, list(store.problems())) == (84, [])


def test_records_of_format_1_open_whole():
    rig = Rig(devices={"freezer": {"limits": {"temperature": {"max": -12}}}})
    old = msgspec.msgpack.decode((FOLDER / "records.msgpack").read_bytes())
    converted = [record for key in old for record in from_1.convert(key, old[key])]
    rig.stored = {key: from_2.convert(key, packed) for key, packed in converted}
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
