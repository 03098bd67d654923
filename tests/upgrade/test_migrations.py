"""What a release has stored opens whole in every later one. Never rewrite the files in format_1.

Release 0.1.0 wrote that state, which holds each of the 42 types that it could store.
"""

import gzip
import hashlib
import json
import os
import resource
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
import yaml

from agent.model.errors import AgentError
from agent.storage import state_file
from agent.storage.schema import FORMAT, SCHEMAS
from agent.upgrade.formats import open_store
from agent.upgrade.migrate import MIGRATIONS
from agent.upstream.outbox import Outbox
from support.broker import wait_for

FOLDER = Path(__file__).parent / "format_1"
OLD = gzip.decompress((FOLDER / "state.db.gz").read_bytes())
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
SCHEMA_DIGESTS = {1: "a232bf53d3155c98", 2: "22234b8e3b7b1db2"}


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


def test_the_tables_change_only_with_a_new_format():
    digests = {
        format_: hashlib.sha256("\n".join(statements).encode()).hexdigest()[:16]
        for format_, statements in SCHEMAS.items()
    }
    assert digests == SCHEMA_DIGESTS, "a released format is fixed: add a new one, and a migration"
    assert list(MIGRATIONS) == list(range(1, FORMAT))


def test_each_schema_fits_in_the_first_page():
    for format_ in SCHEMAS:
        with closing(state_file.in_memory(format_)) as db:
            assert db.serialize()[100] == 0x0D, "it must be a leaf page, or a repair cannot work"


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

    for name in ("unlink", "link", "rename", "replace", "fsync"):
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
        if state_file.format_of(folder / "state.db") == 1:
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
