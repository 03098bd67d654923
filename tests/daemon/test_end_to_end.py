"""The main job, between two real Mosquittos."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from support.broker import wait_for
from support.command import run
from support.daemon import await_spikes, healthy, spikes


def detectors_of(cloud, seq):
    return sorted(alert["detector"] for alert in cloud.payloads(type="alert", seq=seq))


def test_a_spike_arrives_from_both_detectors(agent, upstream, sensors, cloud):
    daemon = agent(upstream, detect=None).start()
    spike = {"temperature": 35.0, "humidity": 40.0}
    daemon.feed(sensors, "oven", [*healthy(1100), spike, *healthy(100, seed=1)])
    wait_for(lambda: detectors_of(cloud, 1100) == ["mahalanobis", "stare"], daemon.log)
    for alert in cloud.payloads("stare/test/alerts/oven", seq=1100):
        assert alert["values"] == spike
        assert alert["fields"][0]["name"] == "temperature"
    assert {message.qos for message in cloud.messages} == {1}


def test_a_point_between_two_clusters_arrives_from_stare_alone(agent, upstream, sensors, cloud):
    draw = random.Random(1)
    centres = [draw.choice((0, 20)) for _ in range(1200)]
    readings = [{"x": draw.gauss(centre, 1), "y": draw.gauss(centre, 1)} for centre in centres]
    readings[1100] = {"x": 10.0, "y": 10.0}
    daemon = agent(upstream, detect=None).start()
    daemon.feed(sensors, "press", readings)
    daemon.drained()
    assert wait_for(lambda: detectors_of(cloud, 1100), daemon.log) == ["stare"]


@pytest.mark.parametrize("max_per_minute", [10, 100_000])
def test_a_recording_published_fast_gives_the_alerts_of_its_replay(
    agent, upstream, sensors, cloud, tmp_path, max_per_minute
):
    start = datetime(2024, 3, 9, 10, tzinfo=UTC)
    readings = healthy(1200, fields=("current", "flow", "pressure"))
    for index, reading in enumerate(readings):
        reading["flow"] = round(reading["flow"] - 5 * (700 <= index < 900), 3)
        reading["time"] = (start + timedelta(seconds=index)).isoformat()
    recording = tmp_path / "pump.csv"
    rows = [readings[0], *(reading.values() for reading in readings)]
    recording.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    daemon = agent(upstream, detect=None, alerts={"max_per_minute": max_per_minute}).start()
    daemon.feed(sensors, "pump", readings)
    replayed = run("replay", recording, "--config", daemon.site_file, "--jsonl").stdout

    def essence(messages):
        alerts = [each for each in messages if each.get("detector") == "mahalanobis"]
        return [{key: value for key, value in each.items() if key != "id"} for each in alerts]

    expected = essence(map(json.loads, replayed.splitlines()))
    assert len(expected) > 30
    wait_for(lambda: len(essence(cloud.payloads())) >= len(expected), daemon.log)
    assert essence(cloud.payloads()) == expected


def test_with_one_broker_it_never_reads_its_own_output(agent, local, sensors, stack):
    heard = stack.enter_context(local.client("#"))
    sources = [{"topic": "{device#}"}]
    daemon = agent(sources=sources, home_assistant={"discovery": True}).start()
    sensors.publish_all([("sensors/a", reading) for reading in healthy(50) + spikes(5)])
    await_spikes(daemon, heard, 5)
    status = daemon.until(lambda status: status["counts"]["ignored"].get("own_output", 0) >= 8)
    assert [device["device"] for device in status["devices"]] == ["sensors/a"]
    assert status["counts"]["readings"] == 55


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_broken_messages_are_counted_and_logged_sparingly(agent, local, sensors, protocol):
    daemon = agent(local={"port": local.port, "protocol": protocol}).start()
    broken = ["junk"] * 100 + [b"\xff\xfe", '{"t": NaN}', "[" * 5000 + "]" * 5000, b"1" * 3_000_000]
    daemon.feed(sensors, "a", broken + healthy(10))
    counts = daemon.status()["counts"]
    assert counts["rejected"] == {"not_json": 101, "not_finite": 1, "too_deep": 1, "too_large": 1}
    assert counts["readings"] == 10
    assert daemon.log().count("(not_json)") == 5


def test_a_retained_reading_is_not_fresh(agent, sensors):
    sensors.publish("sensors/dead", {"t": 1}, retain=True)
    status = agent().start().until(lambda status: status["counts"]["messages"])
    assert (status["counts"]["ignored"], status["devices"]) == ({"retained": 1}, [])


def test_a_metered_link_carries_incidents_and_digests_only(agent, upstream, sensors, cloud):
    link = {"port": upstream.port, "metered": True}
    daemon = agent(link, alerts={"digest_every": "1s"}).start()
    daemon.feed(sensors, "a", healthy(50) + spikes(30))
    raised = sum(daemon.status()["counts"]["alerts"].values())
    wait_for(lambda: sum(each["count"] for each in cloud.payloads(type="digest")) == raised)
    assert raised >= 30
    assert {each["type"] for each in cloud.payloads()} <= {"status", "report", "incident", "digest"}
    assert cloud.payloads(type="incident")
    assert len(cloud.payloads(type="status")) <= 1


def test_several_agents_split_a_site(agent, upstream, sensors, cloud):
    halls = {
        name: agent(upstream, name=name, agent=name, sources=[{"topic": f"{name}/{{device}}"}])
        for name in ("north", "south")
    }
    for number, (name, daemon) in enumerate(halls.items()):
        daemon.start()
        readings = healthy(50) + spikes(20, first=1000 + 20 * number)
        sensors.publish_all([(f"{name}/{name}-pump", reading) for reading in readings])
    await_spikes(halls["north"], cloud, 40)
    ids = [each["id"] for each in cloud.payloads() if "id" in each]
    assert len(ids) == len(set(ids))
    for name, daemon in halls.items():
        status = daemon.status()
        assert (status["local"]["connects"], status["upstream"]["connects"]) == (1, 1)
        assert [device["device"] for device in status["devices"]] == [f"{name}-pump"]
    halls["north"].kill()
    wait_for(lambda: cloud.payloads("stare/test/status/north", state="offline"))
    assert cloud.payloads("stare/test/status/south")[-1]["state"] == "online"


def test_a_taken_http_port_is_named_and_stops_nothing(agent, upstream, sensors, cloud):
    daemon = agent(upstream, http={"listen": f"127.0.0.1:{upstream.port}"}).start()
    assert "http.listen" in daemon.status()["problems"][0]
    daemon.feed(sensors, "a", healthy(50) + spikes(1))
    await_spikes(daemon, cloud, 1)
