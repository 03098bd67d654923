"""Whatever a broker refuses is named in the log and the status, blocks nothing and never spins."""

import time

import pytest

from support.broker import wait_for
from support.daemon import await_spikes, healthy, spikes, spikes_heard
from support.machine import Clock

ALL_BUT_BARRED = "topic readwrite #\ntopic deny stare/test/alerts/barred"
WIDE = {f"field_with_a_long_name_{index}": index for index in range(40)}


def test_a_wrong_password_is_named_and_a_new_one_is_picked_up(agent, broker, sensors, stack):
    upstream = broker("upstream", users={"pi": "right-secret"})
    cloud = stack.enter_context(upstream.client("#"))
    daemon = agent({"port": upstream.guarded_port, "username": "pi", "password_file": "password"})
    (daemon.folder / "password").write_text("wrong-secret\n")
    daemon.start().feed(sensors, "a", healthy(50) + spikes(3))
    began_s, tries = time.monotonic(), upstream.log().count("not authorised")
    wait_for(lambda: upstream.log().count("not authorised") >= tries + 3)
    assert time.monotonic() - began_s > 0.35
    assert "password" in daemon.status()["upstream"]["problem"]
    assert daemon.log().count("check username and password") == 1
    (daemon.folder / "password").write_text("right-secret\n")
    await_spikes(daemon, cloud, 3)
    assert "secret" not in daemon.log() + str(daemon.status())


def test_an_acl_denial_holds_back_only_its_topic(agent, broker, sensors, stack):
    upstream = broker("upstream", acl=ALL_BUT_BARRED)
    cloud = stack.enter_context(upstream.client("#"))
    daemon = agent({"port": upstream.guarded_port}).start()
    daemon.feed(sensors, "barred", healthy(50) + spikes(300))
    daemon.feed(sensors, "free", healthy(50) + spikes(30))
    await_spikes(daemon, cloud, 30, "free")
    status = daemon.status()
    assert "alerts/barred: not authorized" in status["upstream"]["problem"]
    assert "ACL" in daemon.log()
    assert status["outbox"]["queued"] >= 300 > status["outbox"]["refused"]
    assert not spikes_heard(cloud, "barred")
    upstream.stop()
    upstream.guard(acl="topic readwrite #")
    upstream.start()
    await_spikes(daemon, cloud, 300, "barred")
    assert daemon.drained()["upstream"]["problem"] is None


def test_a_denied_status_topic_holds_back_no_alert(agent, broker, sensors, stack):
    upstream = broker("upstream", acl="topic readwrite stare/test/alerts/#")
    cloud = stack.enter_context(upstream.client("#"))
    daemon = agent({"port": upstream.guarded_port}).start()
    daemon.feed(sensors, "a", healthy(50) + spikes(3))
    await_spikes(daemon, cloud, 3)
    assert "stare/test/status" in daemon.log()


def test_a_denied_report_is_logged_and_is_no_fault(agent, broker):
    upstream = broker("upstream", acl="topic readwrite stare/test/status")
    daemon = agent({"port": upstream.guarded_port}).start()
    wait_for(lambda: "refused the report" in daemon.log(), daemon.log)
    assert daemon.status()["upstream"]["problem"] is None


def test_a_refused_incident_keeps_its_order(agent, broker, sensors, stack):
    upstream = broker("upstream", acl="topic readwrite stare/test/status")
    cloud = stack.enter_context(upstream.client("#"))
    limits = {"tank": {"limits": {"level": {"max": 10}}}}
    daemon = agent({"port": upstream.guarded_port}, devices=limits).start()
    daemon.feed(sensors, "tank", [{"level": 20}])
    daemon.reload(devices=None)
    daemon.until(lambda status: status["outbox"]["refused"] >= 3)
    upstream.stop()
    upstream.guard(acl="topic readwrite #")
    upstream.start()
    wait_for(lambda: cloud.payloads(state="resolved"), daemon.log)
    assert [each["state"] for each in cloud.payloads(type="incident")] == ["open", "resolved"]


@pytest.mark.parametrize(
    ("protocol", "limit"),
    [("5", "max_packet_size"), ("3.1.1", "max_packet_size"), ("5", "message_size_limit")],
)
def test_a_message_that_is_too_large_blocks_no_other(
    agent, broker, sensors, stack, protocol, limit
):
    upstream = broker("upstream", settings=f"{limit} 1200")
    cloud = stack.enter_context(upstream.client("#"))
    daemon = agent({"port": upstream.port, "protocol": protocol}).start()
    daemon.feed(sensors, "wide", [each | WIDE for each in healthy(50) + spikes(3)])
    daemon.feed(sensors, "slim", healthy(50) + spikes(20))
    await_spikes(daemon, cloud, 20, "slim")
    status = daemon.until(lambda status: "alerts/wide" in (status["upstream"]["problem"] or ""))
    assert "refused a message on stare/test/alerts/wide" in daemon.log()
    assert status["outbox"]["queued"] >= 3
    assert status["upstream"]["connects"] < 15


def test_a_quota_is_kept_to(agent, upstream, sensors, cloud):
    daemon = agent({"port": upstream.port, "max_per_second": 20}).start()
    daemon.feed(sensors, "a", healthy(50))
    began_s = time.monotonic()
    daemon.feed(sensors, "a", spikes(21))
    await_spikes(daemon, cloud, 21)
    assert time.monotonic() - began_s >= 1


def test_a_local_acl_that_withholds_everything_is_named(agent, broker, tmp_path):
    guarded, clock = broker("guarded", acl="topic write #"), Clock(tmp_path / "t", monotonic=True)
    daemon = agent(local={"port": guarded.guarded_port, "keepalive": "1h"}, env=clock.env).start()
    assert daemon.drained()["local"]["problem"] is None
    clock.jump(301)
    daemon.until(lambda status: "ACL" in (status["local"]["problem"] or ""))
    wait_for(lambda: daemon.status() and "nothing has arrived" in daemon.log(), daemon.log)


def test_refused_messages_give_way_in_a_full_outbox(agent, broker, sensors, stack):
    upstream = broker("upstream", acl=ALL_BUT_BARRED)
    cloud = stack.enter_context(upstream.client("#"))
    daemon = agent({"port": upstream.guarded_port}, outbox={"max_megabytes": 0.02}).start()
    daemon.feed(sensors, "barred", healthy(50))
    for first in range(1000, 1300, 20):
        daemon.feed(sensors, "barred", spikes(20, first))
    assert daemon.status()["outbox"]["dropped"] > 200
    upstream.stop()
    upstream.guard(acl="topic readwrite #")
    upstream.start()
    daemon.drained()
    wait_for(lambda: 1299 in spikes_heard(cloud))
