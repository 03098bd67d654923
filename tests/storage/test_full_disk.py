import resource
from contextlib import closing

import pytest

from agent.storage import full_disk
from agent.upgrade.formats import open_store
from support.broker import wait_for
from support.daemon import await_spikes, healthy, spikes
from support.disk import no_room

NO_ROOM = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, -1))"


def allow_writes(daemon, allowed):
    """A limit on the size of this one process's files fails its writes as a full disk would."""
    limit = resource.RLIM_INFINITY
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (limit if allowed else 0, limit))


def cannot_write(status):
    return any("cannot write" in problem for problem in status["problems"])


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


def test_a_stop_resolves_the_incidents_that_the_disk_did_not_take(agent, upstream, sensors, cloud):
    daemon = agent(upstream, devices={"*": {"limits": {"level": {"max": 10}}}}).start()
    daemon.feed(sensors, "saved", [{"level": 20}])
    daemon.drained()
    allow_writes(daemon, False)
    daemon.feed(sensors, "unsaved", [{"level": 20}])
    (opened,) = wait_for(lambda: cloud.payloads(device="unsaved"))
    assert daemon.stop() == 0
    (resolved,) = wait_for(lambda: cloud.payloads(state="resolved"), daemon.log)
    assert (resolved["incident"], resolved["resolution"]) == (opened["incident"], "retired")
    assert "disk was full" in resolved["summary"]
    assert [each["device"] for each in daemon.start().status()["incidents"]] == ["saved"]


def test_writes_stay_visible_and_bounded_until_there_is_room(tmp_path, monkeypatch):
    monkeypatch.setattr(full_disk, "MAX_WAITING_BYTES", 3_000_000)
    store, taken = open_store(tmp_path), []
    store.write("CREATE TABLE numbers (n, filler)")
    assert store.commit()
    with no_room():
        for number in range(8):
            # Each is larger than SQLite's cache.
            row = (number, bytes(700_000))
            taken += [(number,)] * store.write("INSERT INTO numbers VALUES (?, ?)", *row)
            assert not store.commit()
            assert store.query("SELECT n FROM numbers") == taken
    assert len(taken) == 5
    assert not (tmp_path / "reserve").exists()
    assert store.commit()
    store.close()
    with closing(open_store(tmp_path)) as store:
        assert store.query("SELECT n FROM numbers") == taken
