"""What systemd sees: readiness, the watchdog, reload, SIGTERM and the journal."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from urllib.request import urlopen

import pytest

from support.broker import wait_for
from support.daemon import FROZEN, await_spikes, healthy, spikes
from support.machine import Systemd

PLANT = """
import threading, agent.mqtt.inbox, agent.mqtt.link, agent.engine.engine
agent.mqtt.link.HUNG_AFTER_S = {hung_after_s}
def plant(self, *arguments):
    print("planted", flush=True)
    {fault}
agent.{where} = plant
"""
HANG = "threading.Event().wait()"


@pytest.fixture
def local(broker):
    """It publishes nothing under $SYS, so only a test's own message sets off a planted fault."""
    return broker("local", settings="sys_interval 0")


def await_no_pings(systemd):
    def quiet():
        before = systemd.pings
        time.sleep(1)
        return systemd.pings == before

    wait_for(quiet, "the pings to stop", timeout_s=20)


def test_brokers_that_are_down_do_not_stop_the_pings(agent, local, upstream, stack):
    systemd = stack.enter_context(Systemd())
    upstream.stop()
    daemon = agent(upstream, env=systemd.env).start()
    local.stop()
    daemon.until(lambda status: status["local"]["problem"])
    before = systemd.pings
    wait_for(lambda: systemd.pings > before + 10)
    assert systemd.heard[0] == "READY=1"
    assert daemon.stop() == 0
    wait_for(lambda: "STOPPING=1" in systemd.heard)


def planted(agent, sensors, systemd, where, fault, hung_after_s=30, **keys):
    prelude = PLANT.format(where=where, fault=fault, hung_after_s=hung_after_s)
    daemon = agent(env=systemd.env, prelude=prelude, **keys).start()
    wait_for(lambda: systemd.pings > 2)
    sensors.publish("sensors/a", "1")
    wait_for(lambda: "planted" in daemon.log())
    await_no_pings(systemd)
    return daemon


def test_a_hung_main_loop_stops_the_pings(agent, sensors, stack):
    planted(agent, sensors, stack.enter_context(Systemd()), "engine.engine.Engine.steps", HANG)


def test_a_hung_network_thread_stops_the_pings(agent, local, sensors, stack):
    systemd, link = stack.enter_context(Systemd()), {"port": local.port, "keepalive": "1s"}
    daemon = planted(agent, sensors, systemd, "mqtt.inbox.Inbox.put", HANG, 2, local=link)
    assert "the thread of the local link hangs" in daemon.log()
    assert daemon.status()["site"] == "test"


def test_a_dead_network_thread_ends_the_daemon(agent, sensors, stack):
    systemd = stack.enter_context(Systemd())
    daemon = planted(agent, sensors, systemd, "mqtt.inbox.Inbox.put", "raise SystemExit")
    assert daemon.wait() == 1
    assert "the thread of the local link has died" in daemon.log()


def test_a_reload_keeps_the_models_that_it_does_not_affect(agent, upstream, sensors, cloud):
    daemon = agent(upstream).start()
    for name in ("kept", "changed"):
        daemon.feed(sensors, name, healthy(60))
    daemon.reload(
        devices={"changed": {"detect": {"calibration": {"readings": 70}}}},
        sources=[{"topic": "sensors/{device}"}, {"topic": "more/{device}"}],
    )
    states = {each["device"]: each["state"] for each in daemon.status()["devices"]}
    assert states == {"kept": "ok", "changed": "calibrating"}
    daemon.feed(sensors, "kept", spikes(3))
    await_spikes(daemon, cloud, 3)
    wait_for(lambda: sensors.publish("more/new", "1") or len(daemon.status()["devices"]) == 3)
    assert daemon.status()["local"]["connects"] == daemon.status()["upstream"]["connects"] == 1


def test_a_reload_may_move_the_upstream_and_its_queue(agent, broker, upstream, sensors, cloud):
    former = broker("former")
    former.stop()
    daemon = agent(former).start()
    daemon.feed(sensors, "a", healthy(50) + spikes(5))
    daemon.reload(upstream=upstream)
    await_spikes(daemon, cloud, 5)


def test_a_bad_file_leaves_the_old_one_running(agent, upstream, sensors, cloud):
    daemon = agent(upstream).start()
    for mistake, key in (({"max_device": 3}, "max_device"), ({"state_dir": "other"}, "state_dir")):
        good = daemon.site
        daemon.reload(**mistake)
        assert key in daemon.log()
        assert key in daemon.status()["problems"][0].partition("not reloaded")[2]
        daemon.site = good
    daemon.feed(sensors, "a", healthy(50) + spikes(3))
    await_spikes(daemon, cloud, 3)
    daemon.reload(detect=FROZEN)
    assert not daemon.status()["problems"]


def test_a_filter_that_was_removed_leaves_the_session(agent, sensors):
    daemon = agent(sources=[{"topic": "old/{device}"}, {"topic": "sensors/{device}"}]).start()
    daemon.stop()
    daemon.configure(sources=[{"topic": "sensors/{device}"}])
    daemon.start()
    daemon.feed(sensors, "a", healthy(1))
    sensors.publish("old/a", "1")
    sensors.publish("sensors/b", "1")
    assert not daemon.until(lambda status: len(status["devices"]) == 2)["counts"]["ignored"]


def test_sigterm_saves_and_exits_within_5_seconds_on_a_dead_link(agent, relay, sensors, cloud):
    daemon = agent(relay).start()
    daemon.drained()
    relay.mode = "half-open"
    daemon.feed(sensors, "a", healthy(50) + spikes(10))
    began_s = time.monotonic()
    assert daemon.stop() == 0
    assert time.monotonic() - began_s < 5
    relay.mode = "open"
    assert daemon.start().status()["devices"][0]["readings"] == 60
    await_spikes(daemon, cloud, 10)


def test_the_status_is_retained_with_counts_and_has_a_will(agent, upstream, sensors, cloud):
    def retained():
        with upstream.client("stare/test/status") as late:
            return wait_for(late.payloads)[0]

    daemon = agent(upstream, devices={"tank": {"limits": {"level": {"max": 10}}}}).start()
    daemon.feed(sensors, "tank", ["junk", {"level": 20}])
    wait_for(lambda: (retained()["counts"] or {}).get("open_incidents"))
    counts = retained()["counts"]
    assert (counts["devices"], counts["readings"], counts["rejected"]) == (1, 1, 1)
    for end in (daemon.stop, daemon.kill):
        end()
        wait_for(lambda: retained()["state"] == "offline")
        daemon.start()
        wait_for(lambda: retained()["state"] == "online")


def test_home_assistant_follows_a_device(agent, upstream, sensors, cloud):
    limits = {"tank": {"limits": {"level": {"max": 10}}}}
    daemon = agent(upstream, devices=limits, home_assistant={"discovery": True}).start()
    daemon.feed(sensors, "tank", [{"level": 20}])
    wait_for(lambda: cloud.payloads("homeassistant/#", state="ON"))
    with upstream.client("homeassistant/#") as late:
        wait_for(lambda: len(late.messages) == 4)
        daemon.reload(home_assistant=None)
        wait_for(lambda: [message.payload for message in late.messages[4:]] == [b""] * 4)


def test_the_journal_gets_levels_and_one_line_an_event(agent, sensors):
    journal = "import os; s = os.fstat(2); os.environ['JOURNAL_STREAM'] = f'{s.st_dev}:{s.st_ino}'"
    daemon = agent(prelude=journal, detect=None).start()
    daemon.feed(sensors, "a", [*healthy(600), "one\n<0>two\x1b[2J"])
    daemon.stop()
    lines = daemon.log().splitlines()
    assert [line[:3] for line in lines if not line.startswith("<6>")] == ["<4>"]
    assert len(lines) < 10
    assert "\x1b" not in daemon.log()


def test_the_daemon_loads_no_library_that_it_does_not_use(agent, sensors):
    daemon = agent(prelude="import atexit, sys; atexit.register(lambda: print(*sys.modules))")
    daemon.start().feed(sensors, "a", healthy(200) + spikes(5))
    daemon.stop()
    loaded = set(daemon.log().splitlines()[-1].split())
    assert {"numpy", "scipy.special"} <= loaded
    unused = {"rich", "dateutil", "jinja2", "prometheus_client", "apprise", "google.protobuf"}
    assert not loaded & {*unused, "scipy.stats", "agent.upgrade.migrate"}
    assert "numpy.f2py.f2py2e" not in loaded, "the unused parts of NumPy must stay deferred"


def test_a_deferred_part_of_numpy_works_when_it_is_used():
    code = (
        "from agent.daemon.footprint import defer_unused_numpy; defer_unused_numpy(); "
        "import numpy as np, scipy.special; from numpy.testing import assert_equal; "
        "assert_equal(np.ma.masked_less([1, 2], 2).sum(), 2); "
        "print(np.random.default_rng(0).integers(1), round(scipy.special.chdtri(1, 0.05), 2))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0 3.84\n"


def test_requests_throughout_a_start_a_reload_and_a_stop_log_no_error(agent):
    # A new thread gets ahead of the one that started it, as it may on a busy computer.
    prelude = (
        "import threading, time; start = threading.Thread.start\n"
        "threading.Thread.start = lambda thread: start(thread) or time.sleep(0.1)"
    )
    daemon, done = agent(prelude=prelude), threading.Event()

    def keep_asking(ask):
        while not done.wait(0.005):
            with suppress(OSError, ValueError):
                ask()

    for ask in (daemon.status, lambda: urlopen(f"{daemon.url}/healthz").close()):
        threading.Thread(target=keep_asking, args=[ask], daemon=True).start()
    try:
        daemon.start().reload(http=daemon.site["http"] | {"hosts": ["gateway"]})
        assert daemon.stop() == 0
    finally:
        done.set()
    assert "ERROR" not in daemon.log()
