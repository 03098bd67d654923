"""`backup`."""

import gzip
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from agent.control import backups
from agent.control.local_requests import Freeze, Thaw
from agent.control.requests import Refusal
from agent.storage import state_file
from support.operated import Operated
from support.plant import GERMAN

BOTH = ["freezer-1", GERMAN]


def restored(tmp_path, backup, now):
    spare = Operated(tmp_path / "spare")
    spare.kill()
    shutil.rmtree(spare.state_dir)
    spare.state_dir.mkdir()
    shutil.copyfile(backup, spare.state_dir / "state.db")
    spare.now = now
    spare.start()
    return spare


def test_a_backup_has_the_models_the_incidents_and_the_newest_readings(
    gateway, tmp_path, monkeypatch
):
    monkeypatch.setattr(backups, "SAVE_STEP_BYTES", 1)
    gateway.run(BOTH, 1, warm=[GERMAN])
    asked = [("export", GERMAN), ("history", "--json")]
    before = [gateway.output(*words) for words in asked]
    gateway.output("backup", backup := tmp_path / "copy #1?.db")

    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert {each.name for each in tmp_path.iterdir()} == {"gateway", backup.name}
    spare = restored(tmp_path, backup, gateway.now)
    assert [each.calibration for each in spare.status().devices] == [1, 1]
    assert [spare.output(*words) for words in asked] == before
    assert [gateway.output(*words) for words in asked] == before
    spare.kill()


def test_the_file_is_still_while_commits_go_on_and_a_dead_command_is_given_up(gateway):
    file = gateway.state_dir / gateway.operations.carry_out_locally(Freeze("a")).file
    before = file.read_bytes()
    for letter in "ab":  # together more than the log holds before SQLite copies it to the file
        gateway.store.put_note("large", letter * (state_file.LOG_PAGES * 2500))
        assert gateway.commit()
    assert file.read_bytes() == before

    gateway.wait(backups.LONGEST_FREEZE_S)
    gateway.store.put_note("large", None)
    assert gateway.commit()
    assert file.read_bytes() != before
    assert isinstance(gateway.operations.carry_out_locally(Thaw("a")), Refusal)


def test_a_backup_after_one_that_died_is_up_to_date(gateway, tmp_path):
    gateway.operations.carry_out_locally(Freeze("died"))
    gateway.output("mute", GERMAN, "--for", "1h")
    gateway.output("backup", backup := tmp_path / "copy.db")
    assert isinstance(gateway.operations.carry_out_locally(Thaw("died")), Refusal)
    spare = restored(tmp_path, backup, gateway.now)
    assert spare.states()[GERMAN] == "muted"
    spare.kill()


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("gateway/site.yaml", "is no backup"),
        ("gateway/state/state.db", "in the state folder"),
        ("gateway", "is a folder"),
        ("missing/copy.db", "No such file or directory"),
    ],
)
def test_a_wrong_target_is_refused_and_left_alone(empty, tmp_path, target, cause):
    site_file = empty.config.read_bytes()
    result = empty.command("backup", tmp_path / target)
    assert result.returncode == 1 and cause in result.stderr
    assert empty.config.read_bytes() == site_file


def test_an_empty_file_and_a_backup_of_any_format_are_replaced(empty, tmp_path):
    released = sorted(Path(__file__).parents[1].glob("upgrade/format_*/state.db.gz"))
    backup = tmp_path / "state.db"
    for older in [b"", *(gzip.decompress(each.read_bytes()) for each in released)]:
        backup.write_bytes(older)
        empty.output("backup", backup)
        assert backup.read_bytes() != older
    empty.output("backup", backup)


@pytest.mark.parametrize("version", [0, 1, 3])
def test_another_programs_database_is_neither_replaced_nor_touched(empty, tmp_path, version):
    (folder := tmp_path / "other").mkdir()
    with closing(sqlite3.connect(folder / "home.db")) as db:
        db.executescript(f"CREATE TABLE notes (text); PRAGMA user_version = {version}")
        db.executescript("PRAGMA journal_mode = WAL; INSERT INTO notes VALUES (1)")
        before = {each: each.read_bytes() for each in folder.iterdir()}
        assert "is no backup" in empty.command("backup", folder / "home.db").stderr
        assert {each: each.read_bytes() for each in folder.iterdir()} == before


def test_another_agents_state_is_left_alone_running_or_stopped(empty, tmp_path):
    with Operated(tmp_path / "other") as other:
        (link := tmp_path / "link.db").symlink_to(other.state_dir / "state.db")
        assert "in the state folder" in empty.command("backup", link).stderr
    assert "in the state folder" in empty.command("backup", link).stderr


def test_a_copy_that_went_wrong_does_not_replace_the_older_backup(empty, tmp_path, monkeypatch):
    empty.output("backup", backup := tmp_path / "copy.db")
    older = backup.read_bytes()
    monkeypatch.setattr(shutil, "copyfileobj", lambda reader, out: out.write(reader.read(5000)))
    assert "the copy is damaged" in empty.command("backup", backup).stderr
    assert backup.read_bytes() == older
