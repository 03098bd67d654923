"""A Mosquitto whose queue overflows: nothing old is taken as new, and the status names the loss."""

import signal

import pytest

from agent.daemon.intake import DROP_COUNT_TOPIC
from support.broker import wait_for

LIMITED = {"freezer": {"limits": {"temperature": {"max": 25}}}}
FILLS_THE_SOCKET = [("sensors/camera", {"n": n, "text": "x" * 100_000}) for n in range(150)]
LEAVES_THEM_HELD_BACK = """
import agent.mqtt.subscriber
agent.mqtt.subscriber.ids_before = lambda *_: []
"""


@pytest.fixture
def local(broker):
    return broker("local", settings="max_queued_messages 50\nsys_interval 1")


def meter(count):
    return [("sensors/meter", {"n": n}) for n in range(count)]


def has_dropped(status):
    return any("has dropped messages meant for the agent" in each for each in status["problems"])


def settled(daemon, sensors, mark):
    sensors.publish("sensors/marker", {"mark": mark})
    return daemon.until(lambda s: any(d["values"].get("mark") == mark for d in s["devices"]))


@pytest.mark.parametrize("prelude", [None, LEAVES_THEM_HELD_BACK], ids=["deleted", "redelivered"])
def test_held_back_readings_give_no_all_clear(agent, sensors, prelude):
    daemon = agent(devices=LIMITED, prelude=prelude).start()
    daemon.process.send_signal(signal.SIGSTOP)
    sensors.publish_all([*FILLS_THE_SOCKET, *[("sensors/freezer", {"temperature": 20})] * 3])
    daemon.process.send_signal(signal.SIGCONT)
    daemon.until(has_dropped)
    sensors.publish("sensors/freezer", {"temperature": 30})
    (opened,) = daemon.until(lambda status: status["incidents"])["incidents"]
    daemon.stop()
    status = settled(daemon.start(), sensors, 1)
    assert [each["incident"] for each in status["incidents"]] == [opened["incident"]]
    assert has_dropped(status) == bool(prelude)


def test_drops_while_the_agent_was_away_are_a_problem(agent, local, sensors):
    daemon = agent(local={"port": local.port, "protocol": "3.1.1"})
    with local.client(DROP_COUNT_TOPIC) as counts:
        daemon.start().stop()
        sensors.publish_all(meter(60))
        wait_for(lambda: 10 in [int(each.payload) for each in counts.messages])
    daemon.start().until(has_dropped)


def test_another_clients_drops_are_no_problem(agent, local, sensors):
    local.client("sensors/#").close()
    daemon = agent().start()
    with local.client(DROP_COUNT_TOPIC) as counts:
        sensors.publish_all(meter(200))
        wait_for(lambda: any(int(each.payload) for each in counts.messages))
    status = settled(daemon, sensors, 1)
    assert (status["problems"], status["counts"]["messages"]) == ([], 201)


def test_drops_during_a_flood_at_qos_0_may_be_ours(agent, sensors):
    daemon = agent(prelude="import agent.mqtt.subscriber as s; s.FLOOD_MESSAGES = 10").start()
    daemon.process.send_signal(signal.SIGSTOP)
    sensors.publish_all(FILLS_THE_SOCKET, qos=0)
    sensors.publish("elsewhere", "the broker has now read them all")
    daemon.process.send_signal(signal.SIGCONT)
    daemon.until(lambda status: any("may be missing" in each for each in status["problems"]))
