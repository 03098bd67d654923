"""A full disk, a corrupt file, a newer format and a second agent."""

import resource
import sqlite3
from contextlib import closing

import pytest

from support.broker import wait_for
from support.command import run
from support.daemon import await_spikes, healthy, spikes, spikes_heard
from support.machine import Clock

NO_ROOM = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, -1))"


def allow_writes(daemon, allowed):
    """A limit on the size of this one process's files fails its writes as a full disk would."""
    limit = resource.RLIM_INFINITY
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (limit if allowed else 0, limit))


def cannot_write(status):
    return any("cannot write" in problem for problem in status["problems"])


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("when", ["while running", "at a restart", "at the first start"])
def test_detection_and_delivery_go_on_with_a_full_disk(agent, relay, sensors, cloud, when):
    daemon = agent(relay)
    if when == "at a restart":
        daemon.start().stop()
    daemon.prelude = None if when == "while running" else NO_ROOM
    allow_writes(daemon.start(), False)
    daemon.feed(sensors, "a", healthy(50) + spikes(20))
    await_spikes(daemon, cloud, 20)
    assert cannot_write(daemon.status())
    assert daemon.log().count("cannot write") == 1
    daemon.drained()
    relay.mode = "cut"
    daemon.until(lambda status: not status["upstream"]["connected"])
    daemon.feed(sensors, "a", spikes(20, first=1020))
    allow_writes(daemon, True)
    daemon.until(lambda status: not status["problems"])
    daemon.kill()
    daemon.prelude, relay.mode = None, "open"
    assert daemon.start().status()["devices"][0]["calibration"] == 1
    await_spikes(daemon, cloud, 40)


@pytest.mark.parametrize("damage", ["overwritten", "cut short", "a hole"])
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
        "a hole": whole[:middle] + b"\xff" * 4096 + whole[middle + 4096 :],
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
    assert (
        len(spikes_heard(cloud, "a")) >= {"overwritten": 0, "cut short": 50, "a hole": 280}[damage]
    )
    aside.unlink()
    daemon.until(lambda status: not status["problems"])


def test_state_of_a_newer_format_is_refused_untouched(agent):
    daemon = agent()
    daemon.start().stop()
    with closing(sqlite3.connect(daemon.state_dir / "state.db")) as db:
        db.execute("PRAGMA user_version = 2")
    before = files(daemon.state_dir)
    result = run("run", "--config", daemon.site_file)
    assert result.returncode == 1
    assert "format 2, from a newer stare-agent" in result.stderr
    assert "Traceback" not in result.stderr
    assert files(daemon.state_dir) == before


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


def test_a_state_folder_that_cannot_be_made_names_its_key(agent):
    result = run("run", "--config", agent(state_dir="site.yaml/state").site_file)
    assert result.returncode == 1
    assert "set state_dir" in result.stderr.splitlines()[-1]
