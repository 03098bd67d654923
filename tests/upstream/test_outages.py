"""Kills, restarts and bad links lose nothing that was committed."""

import random
import time

import pytest

from support.broker import wait_for
from support.daemon import await_spikes, healthy, spikes, spikes_heard
from support.relay import Relay

LIMITED = {"*": {"limits": {"level": {"max": 10}}}}


def test_kill_9_at_any_moment_loses_no_alert(agent, upstream, sensors, cloud):
    daemon, draw = agent(upstream).start(), random.Random(5)
    daemon.feed(sensors, "a", healthy(50))
    for round_ in range(4):
        sensors.publish_all([("sensors/a", each) for each in spikes(100, 1000 + 100 * round_)])
        time.sleep(draw.uniform(0, 0.05))
        daemon.kill()
        daemon.start()
    await_spikes(daemon, cloud, 400)
    alerts = cloud.payloads(detector="mahalanobis")
    readings = {(each["id"], str(each["values"])) for each in alerts}
    assert len(readings) == len(dict(readings)) == len({values for _, values in readings})


def test_it_starts_detects_and_queues_while_upstream_is_down(agent, upstream, sensors, cloud):
    upstream.stop()
    daemon = agent(upstream).start()
    daemon.feed(sensors, "a", healthy(50) + spikes(40))
    status = daemon.until(lambda status: status["upstream"]["problem"])
    assert status["outbox"]["queued"] >= 40
    assert "refused" in status["upstream"]["problem"]
    daemon.kill()
    daemon.start()
    upstream.start()
    await_spikes(daemon, cloud, 40)
    assert daemon.drained()["upstream"]["problem"] is None


@pytest.mark.parametrize("keeps_sessions", [True, False])
def test_either_broker_may_restart(agent, local, upstream, sensors, cloud, keeps_sessions):
    daemon = agent(upstream).start()
    daemon.feed(sensors, "a", healthy(50) + spikes(10))
    local.stop()
    if not keeps_sessions:
        (local.folder / "mosquitto.db").unlink()
    upstream.stop()
    local.start()
    before = daemon.status()["counts"]["messages"]
    wait_for(
        lambda: sensors.publish("sensors/b", "1") or daemon.status()["counts"]["messages"] > before
    )
    daemon.feed(sensors, "a", spikes(10, first=1010))
    upstream.start()
    await_spikes(daemon, cloud, 20)


@pytest.mark.parametrize("fault", ["cut", "half-open", "deaf"])
def test_a_bad_upstream_link_loses_nothing(agent, relay, sensors, cloud, fault):
    daemon = agent({"port": relay.port, "keepalive": "1s"}).start()
    daemon.feed(sensors, "a", healthy(50))
    daemon.drained()
    relay.mode = fault
    daemon.feed(sensors, "a", spikes(50))
    wait_for(lambda: relay.accepted > 1, daemon.log)
    assert daemon.status()["outbox"]["queued"] >= 50
    relay.mode = "cut"
    daemon.until(lambda status: not status["upstream"]["connected"])
    accepted = relay.accepted
    wait_for(lambda: relay.accepted > accepted)
    relay.mode = "open"
    await_spikes(daemon, cloud, 50)
    daemon.drained()
    if fault == "deaf":
        alerts = cloud.payloads(type="alert", detector="mahalanobis")
        assert len(alerts) > 50 == len({alert["id"] for alert in alerts})


def test_a_link_that_is_deaf_for_long_recovers(agent, relay, sensors, cloud):
    relay.mode = "deaf"
    daemon = agent({"port": relay.port, "keepalive": "1s"}).start()
    daemon.feed(sensors, "a", healthy(50) + spikes(5))
    daemon.until(lambda status: status["outbox"]["refused"])
    relay.mode = "open"
    daemon.until(lambda status: not (status["outbox"]["queued"] or status["upstream"]["problem"]))
    await_spikes(daemon, cloud, 5)
    wait_for(lambda: cloud.payloads(type="status")[-1]["state"] == "online")


def test_a_half_open_local_link_is_noticed(agent, local, upstream, sensors, cloud, stack):
    relay = stack.enter_context(Relay(local.port))
    daemon = agent(upstream, local={"port": relay.port, "keepalive": "1s"}).start()
    daemon.feed(sensors, "a", healthy(50))
    relay.mode = "half-open"
    wait_for(lambda: relay.dead)
    relay.mode = "open"
    sensors.publish_all([("sensors/a", each) for each in spikes(20)])
    await_spikes(daemon, cloud, 20)
    assert daemon.status()["local"]["connects"] > 1


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_qos_1_readings_wait_for_a_restart(agent, local, upstream, sensors, cloud, protocol):
    daemon = agent(upstream, local={"port": local.port, "protocol": protocol}).start()
    daemon.feed(sensors, "a", healthy(80))
    assert daemon.stop() == 0
    sensors.publish("sensors/a", {"temperature": 5000, "humidity": 40}, qos=0)
    sensors.publish_all([("sensors/a", each) for each in spikes(300)])
    daemon.start()
    await_spikes(daemon, cloud, 300)
    assert len(spikes_heard(cloud)) == 300
    assert daemon.status()["devices"][0]["readings"] == 380


def test_after_an_outage_incidents_go_first_and_in_order(agent, upstream, sensors, cloud):
    upstream.stop()
    daemon = agent(upstream, devices=LIMITED).start()
    daemon.feed(sensors, "a", healthy(50) + spikes(100))
    for tank in range(15):
        daemon.feed(sensors, f"tank-{tank}", [{"level": 20}])
        daemon.reload(devices={f"tank-{tank + 1}": LIMITED["*"]})
    queued = daemon.status()["outbox"]["queued"]
    upstream.start()
    daemon.reload()
    wait_for(lambda: len([each for each in cloud.payloads() if "id" in each]) >= queued)
    types = [each["type"] for each in cloud.payloads() if "id" in each][:queued]
    assert types == sorted(types, key=lambda kind: kind != "incident")
    for tank in range(15):
        states = [each["state"] for each in cloud.payloads(device=f"tank-{tank}")]
        assert states == ["open", "resolved"]


def test_a_full_outbox_gives_up_the_oldest_alerts(agent, upstream, sensors, cloud):
    upstream.stop()
    daemon = agent(upstream, devices=LIMITED, outbox={"max_megabytes": 0.05}).start()
    daemon.feed(sensors, "tank", [{"level": 20}])
    daemon.feed(sensors, "a", healthy(50) + spikes(500))
    status = daemon.until(lambda status: status["outbox"]["queued_bytes"] <= 50_000)
    outbox, counts = status["outbox"], status["counts"]
    raised = sum(counts["alerts"].values()) + sum(counts["incidents"].values())
    assert outbox["dropped"] == raised - outbox["queued"] > 300
    assert str(outbox["dropped"]) in status["problems"][0]
    assert "outbox is full" in daemon.log()
    daemon.stop()
    upstream.start()
    daemon.start()
    wait_for(lambda: 1499 in spikes_heard(cloud))
    assert spikes_heard(cloud) == list(range(int(spikes_heard(cloud)[0]), 1500))
    assert cloud.payloads(device="tank", state="open")
    assert cloud.payloads(state="online")[0]["counts"]["outbox_dropped"] == outbox["dropped"]


def test_an_open_incident_is_neither_repeated_nor_forgotten(agent, upstream, sensors, cloud):
    daemon = agent(upstream, devices=LIMITED).start()
    daemon.feed(sensors, "tank", [{"level": 20}])
    daemon.drained()
    daemon.kill()
    daemon.start()
    daemon.feed(sensors, "tank", [{"level": 21}])
    assert len(daemon.status()["incidents"]) == 1
    daemon.reload(devices=None)
    wait_for(lambda: cloud.payloads(state="resolved"), daemon.log)
    opened, resolved = cloud.payloads(type="incident")
    assert opened["incident"] == resolved["incident"]
