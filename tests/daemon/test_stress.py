"""Clock jumps, floods and faulty models."""

import signal
import time
from datetime import datetime

import pytest

from support.broker import wait_for
from support.daemon import await_spikes, healthy, spikes
from support.machine import Clock

SLOW_AND_SMALL = """
import time, agent.mqtt.inbox, agent.engine.engine
agent.mqtt.inbox.MAX_BYTES = 400_000
steps = agent.engine.engine.Engine.steps
agent.engine.engine.Engine.steps = lambda *each: time.sleep(0.001) or steps(*each)
"""
FAULTY = """
import agent.{module} as module
method = module.{method}
def faulty(self, first, *others, **named):
    if {condition}:
        raise ZeroDivisionError
    return method(self, first, *others, **named)
module.{method} = faulty
"""


@pytest.mark.parametrize("jump_s", [86_400, -86_400])
def test_the_wall_clock_may_jump_by_a_day(agent, upstream, sensors, cloud, tmp_path, jump_s):
    clock = Clock(tmp_path / "clock", monotonic=False)
    devices = {"*": {"silent_after": "10m", "limits": {"level": {"max": 10, "for": "10m"}}}}
    alerts = {"max_per_minute": 2, "digest_every": "1s"}
    daemon = agent(upstream, env=clock.env, devices=devices, alerts=alerts).start()
    daemon.feed(sensors, "a", healthy(50))
    daemon.feed(sensors, "tank", [{"level": 20}])
    clock.jump(jump_s)
    daemon.feed(sensors, "tank", [{"level": 21}])
    daemon.feed(sensors, "a", spikes(3))
    digest, *_ = wait_for(lambda: cloud.payloads(type="digest"), daemon.log)
    wait_for(lambda: len(cloud.payloads(type="alert")) == 2, daemon.log)
    assert abs(datetime.fromisoformat(digest["time"]).timestamp() - time.time() - jump_s) < 600
    status = daemon.status()
    assert set(status["counts"]["incidents"]) <= {"anomaly"}
    assert status["local"]["connects"] == status["upstream"]["connects"] == 1


def test_a_dead_local_broker_is_one_incident(agent, local, upstream, sensors, cloud, tmp_path):
    clock = Clock(tmp_path / "clock", monotonic=True)
    daemon = agent(upstream, env=clock.env, devices={"*": {"silent_after": "5m"}}).start()
    for name in "abc":
        daemon.feed(sensors, name, healthy(1))
    local.stop()
    daemon.until(lambda status: status["local"]["problem"])
    daemon.status()
    clock.jump(3600)
    daemon.until(lambda status: status["incidents"])
    local.start()
    wait_for(lambda: cloud.payloads(state="resolved"), daemon.log)
    assert len({each["incident"] for each in cloud.payloads(type="incident")}) == 1


def test_a_noisy_device_does_not_starve_a_quiet_one(agent, upstream, sensors, cloud):
    daemon = agent(upstream, prelude=SLOW_AND_SMALL).start()
    daemon.feed(sensors, "quiet", healthy(50))
    noise = [("sensors/noisy", each) for each in healthy(400)]
    for spike in spikes(20):
        sensors.publish_all([*noise, ("sensors/quiet", spike)], qos=0)
        assert daemon.status()["inbox"]["queued"] <= 700
    await_spikes(daemon, cloud, 20, "quiet")
    status = daemon.until(lambda status: not status["inbox"]["queued"])
    assert status["inbox"]["dropped"] == 50 + 20 * 401 - status["counts"]["messages"] > 0
    assert "dropped" in status["problems"][0]
    assert "sensors/noisy" in daemon.log()


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_qos_1_readings_wait_at_the_broker_while_the_inbox_is_full(agent, broker, stack, protocol):
    local = broker("roomy", settings="max_queued_messages 0\nmax_inflight_messages 0")
    sensors = stack.enter_context(local.client())
    prelude = "import agent.mqtt.inbox; agent.mqtt.inbox.MAX_QOS_1_BYTES = 50_000"
    daemon = agent(local={"port": local.port, "protocol": protocol}, prelude=prelude).start()
    daemon.process.send_signal(signal.SIGSTOP)
    sensors.publish_all([("sensors/a", each | {"note": "x" * 500}) for each in healthy(1500)])
    daemon.process.send_signal(signal.SIGCONT)

    def caught_up(status):
        assert status["inbox"]["queued"] < 500
        return status["counts"]["readings"] == 1500

    assert daemon.until(caught_up)["inbox"]["dropped"] == 0


@pytest.mark.parametrize(
    "fault",
    [
        {
            "module": "engine.alerts",
            "method": "AlertModels.score",
            "condition": "'bad' in first.values",
        },
        {
            "module": "ingest.decoder",
            "method": "Decoder.decode",
            "condition": "'bad' in first.topic",
        },
    ],
)
def test_an_exception_for_one_device_stops_no_other(agent, upstream, sensors, cloud, fault):
    daemon = agent(upstream, prelude=FAULTY.format(**fault)).start()
    daemon.feed(sensors, "good", healthy(50))
    sensors.publish_all([("sensors/bad", {"bad": number}) for number in range(30)])
    daemon.feed(sensors, "good", spikes(5))
    await_spikes(daemon, cloud, 5)
    assert daemon.status()["counts"]["model_errors"] == 30
    assert 1 <= daemon.log().count("ZeroDivisionError") <= 5


def test_the_main_loop_answers_between_slow_messages(agent, sensors):
    daemon = agent(prelude=SLOW_AND_SMALL.replace("0.001", "0.5")).start()
    sensors.publish_all([("sensors/a", each) for each in healthy(100)], qos=0)
    assert daemon.until(lambda status: status["counts"]["messages"] > 2)["inbox"]["queued"] > 60
    assert daemon.stop() == 0
