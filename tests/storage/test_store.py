"""A newer format, a second agent, a frozen file, and when models are saved."""

import sqlite3
from contextlib import closing

import pytest

from agent.daemon.committer import Committer
from agent.upgrade.formats import open_store
from agent.upstream.outbox import Outbox
from support.broker import wait_for
from support.command import run
from support.daemon import healthy
from support.machine import Clock
from support.rig import Rig


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_state_of_a_newer_format_is_refused_untouched(agent):
    daemon = agent()
    daemon.start().stop()
    with closing(sqlite3.connect(daemon.state_dir / "state.db")) as db:
        db.execute("PRAGMA user_version = 99")
    before = files(daemon.state_dir)
    result = run("run", "--config", daemon.site_file)
    assert result.returncode == 1
    assert "format 99, from a newer stare-agent" in result.stderr
    assert "Traceback" not in result.stderr
    assert files(daemon.state_dir) == before


def test_a_frozen_file_is_a_whole_copy_while_commits_go_on(tmp_path):
    with closing(open_store(tmp_path / "live")) as store:
        store.put_note("before", 1)
        frozen = store.freeze().read_bytes()
        for number in range(8):
            store.put("records", f"r{number}", bytes(2_000_000))
            assert store.commit()
        assert (tmp_path / "live/state.db").read_bytes() == frozen
        assert store.thaw()
    (tmp_path / "state.db").write_bytes(frozen)
    with closing(open_store(tmp_path)) as copy:
        assert (copy.note("before"), list(copy.values("records"))) == (1, [])


def test_a_second_agent_on_one_state_folder_is_refused(agent, sensors):
    daemon = agent().start()
    result = run("run", "--config", daemon.site_file)
    assert result.returncode == 1
    assert "another agent is running on this state folder" in result.stderr
    daemon.feed(sensors, "a", healthy(1))
    assert daemon.status()["local"]["connects"] == 1


def test_models_are_saved_after_calibration_at_intervals_and_at_shutdown(agent, sensors, tmp_path):
    def readings_after(end):
        end()
        (device,) = daemon.start().status()["devices"]
        assert device["calibration"] == 1
        return device["readings"]

    def publish(count):
        # At QoS 0, so that nothing comes a second time after a kill.
        total = daemon.status()["counts"]["messages"] + count
        sensors.publish_all([("sensors/a", each) for each in healthy(count)], qos=0)
        daemon.until(lambda status: status["counts"]["messages"] == total)

    clock = Clock(tmp_path / "clock", monotonic=True)
    daemon = agent(env=clock.env).start()
    publish(50)
    publish(25)
    assert readings_after(daemon.kill) == 50
    publish(30)
    assert readings_after(daemon.stop) == 80
    publish(40)
    clock.jump(601)
    wait_for(lambda: daemon.status()["uptime_s"] > 600)
    daemon.status()
    assert readings_after(daemon.kill) == 120


@pytest.mark.parametrize(("stored_bytes", "wait_s"), [(0, 600), (600_000, 8640), (7 << 20, 21_600)])
def test_the_first_save_after_a_start_keeps_to_the_daily_budget(tmp_path, stored_bytes, wait_s):
    with closing(open_store(tmp_path)) as store:
        store.put("records", "models:a", bytes(stored_bytes))
        store.commit()
        committer = Committer(Rig().engine, store, Outbox(store, 10**6), "run", 0.0)
        assert committer.due_s == wait_s


def test_a_state_folder_that_cannot_be_made_names_its_key(agent):
    result = run("run", "--config", agent(state_dir="site.yaml/state").site_file)
    assert result.returncode == 1
    assert "set state_dir" in result.stderr.splitlines()[-1]
