"""An incident that the state does not know is ended from its copy on the local broker."""

import json
import resource
import shutil

import pytest

from support.broker import wait_for
from support.receivers import Webhook

LIMITED = {"*": {"limits": {"level": {"max": 10}}}}
HIGH, FINE = {"level": 20}, {"level": 5}
COPIES = "stare-agent-state/#"


def retained(broker):
    """The copies that the broker holds, by topic."""
    with broker.client(COPIES, "end") as client:
        client.publish("end", "")
        wait_for(lambda: any(each.topic == "end" for each in client.messages))
        return {each.topic: each.payload for each in client.messages if each.retain}


def test_an_incident_that_opened_on_a_full_disk_ends_after_a_kill(
    agent, local, upstream, sensors, cloud, stack
):
    phone = stack.enter_context(Webhook())
    notify = [{"url": phone.url}, {"url": phone.url + "late", "after": "1h"}]
    daemon = agent(upstream, devices=LIMITED, notify=notify, env={"no_proxy": "127.0.0.1"}).start()
    daemon.feed(sensors, "saved", [HIGH])
    daemon.until(lambda status: status["notify"][0]["sent"] and not status["outbox"]["queued"])
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    daemon.feed(sensors, "unsaved", [HIGH])
    (opened,) = wait_for(lambda: cloud.payloads(device="unsaved"))
    wait_for(lambda: len(retained(local)) == 2)
    daemon.kill()
    daemon.start()
    (resolved,) = wait_for(lambda: cloud.payloads(state="resolved"), daemon.log)
    assert (resolved["id"], resolved["resolution"]) == (opened["id"] + "-end", "retired")
    wait_for(lambda: "notified notify[0] (json): test: CLOSED unsaved" in daemon.log(), daemon.log)
    assert "notified notify[1]" not in daemon.log()
    assert resolved["summary"] in daemon.output("history", "--json")
    wait_for(lambda: len(retained(local)) == 1)


def test_a_restored_state_ends_just_its_own_later_incidents(agent, local, sensors, stack):
    """Upstream is the local broker here, and a second agent shares it."""
    heard = stack.enter_context(local.client("stare/+/incidents/#"))
    other = agent(name="other", agent="b", devices=LIMITED, sources=[{"topic": "b/{device}"}])
    daemon = agent(devices=LIMITED).start()
    daemon.output("backup", backup := daemon.folder / "backup.db")
    other.start()
    sensors.publish("b/tank", HIGH)
    sensors.publish_all([("sensors/ended", HIGH), ("sensors/ended", FINE)])
    sensors.publish_all([(f"sensors/tank-{n}", HIGH) for n in range(100)])
    wait_for(lambda: len(heard.payloads()) == 103 and len(retained(local)) == 101)
    daemon.stop()
    shutil.rmtree(daemon.state_dir)
    daemon.state_dir.mkdir()
    shutil.copyfile(backup, daemon.state_dir / "state.db")
    daemon.start()
    wait_for(lambda: len(heard.payloads()) == 203 and len(retained(local)) == 1, daemon.log)
    ended = {each["device"] for each in heard.payloads(resolution="retired")}
    assert ended == {f"tank-{n}" for n in range(100)}


def test_junk_and_outdated_copies_are_deleted_and_a_renaming_moves_the_rest(
    agent, local, upstream, sensors, cloud
):
    daemon = agent(upstream, devices=LIMITED, sources=[{"topic": "+/{device#}"}]).start()
    sensors.publish("sensors/a", HIGH)
    ((topic, copy),) = wait_for(lambda: retained(local)).items()
    sensors.publish_all([("sensors/a", FINE), ("sensors/b", HIGH)])
    wait_for(lambda: len(cloud.payloads(type="incident")) == 3 and topic not in retained(local))
    daemon.stop()
    prefix = topic.rpartition("/")[0]
    no_zone = json.loads(copy) | {"incident": "no-zone", "since": "2026-01-01T00:00:00"}
    junk = {"text": "{", "large": bytes(600_000), "no-zone": no_zone, "misplaced": copy}
    sensors.publish_all([(f"{prefix}/{k}", v) for k, v in junk.items()], qos=0, retain=True)
    sensors.publish(topic, copy, retain=True)
    daemon.start()
    wait_for(lambda: len(retained(local)) == 1, daemon.log)
    daemon.reload(site="renamed")
    wait_for(lambda: [each.split("/")[1] for each in retained(local)] == ["renamed"])
    assert [each["device"] for each in daemon.drained()["devices"]] == ["a", "b"]
    assert len(cloud.payloads(type="incident")) == 3


@pytest.mark.parametrize(
    ("options", "protocol", "connects"),
    [
        ({"acl": "topic read sensors/#"}, "5", 1),
        ({"settings": "retain_available false"}, "5", 1),
        ({"settings": "retain_available false"}, "3.1.1", 3),
    ],
)
def test_a_broker_that_refuses_the_copies_does_no_harm(
    agent, broker, upstream, cloud, stack, options, protocol, connects
):
    strict = broker("strict", **options)
    sensors = stack.enter_context(strict.client())
    local = {"port": strict.guarded_port if "acl" in options else strict.port, "protocol": protocol}
    daemon = agent(upstream, local=local, devices=LIMITED).start()
    daemon.feed(sensors, "a", [HIGH])
    daemon.until(lambda status: status["local"]["connects"] >= connects)
    daemon.feed(sensors, "a", [FINE])
    wait_for(lambda: cloud.payloads(resolution="recovered"))
    daemon.feed(sensors, "b", [HIGH, FINE])
    status = daemon.drained()
    assert (status["local"]["connects"], status["local"]["problem"]) == (connects, None)
    assert not status["problems"]
