"""A message that the broker delivers again raises nothing under a new id. A new one is handled."""

import signal
from collections import defaultdict
from contextlib import closing

import pytest

from agent.daemon.redelivery import (
    RECEIPT_ROWS,
    RECEIPTS_A_ROW,
    RESTORED_QUEUE_S,
    Receipts,
    Redelivery,
)
from agent.model.clocks import GatewayTime
from agent.mqtt.inbox import Arrival, Session
from agent.upgrade.formats import open_store
from support.broker import wait_for
from support.daemon import await_spikes, healthy, spikes
from support.events import event


class Run:
    """One run of the daemon, on one connection."""

    def __init__(self, store, *, resumed=True):
        self.store, self.redelivery = store, Redelivery(store, run_id="000")
        self.session = Session(resumed, began_s=0)

    def handle(self, packet_id, payload=b"1", *, duplicate=False, at_s=0):
        """The id of the alert that the message raises, or None if it is skipped."""
        arrival = Arrival(
            "t", payload, False, GatewayTime(at_s, 0), self.session, packet_id, duplicate
        )
        if not self.redelivery.begin(arrival):
            return None
        alert = self.redelivery.with_stable_id(event("alert", 0))
        self.redelivery.end(arrival)
        return alert.id

    def commit(self):
        self.redelivery.put()
        self.store.commit()


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path)) as store:
        yield store


def test_a_committed_message_is_skipped_and_a_later_one_keeps_its_id_through_kills(store):
    run = Run(store)
    committed = run.handle(1)
    run.commit()
    sent = run.handle(2, at_s=RESTORED_QUEUE_S)
    assert not run.redelivery.needs_commit
    for _ in range(2):
        run = Run(store)
        run.commit()
        assert (run.handle(1, duplicate=True), run.handle(2, duplicate=True)) == (None, sent)
    assert len({committed, sent, run.handle(3), run.handle(2)}) == 4


def test_a_new_message_that_looks_like_an_old_one_is_handled(store):
    run = Run(store)
    for packet_id in range(1, 6):
        run.handle(packet_id)
    run.commit()
    assert Run(store).handle(1) is None
    assert Run(store).handle(1, b"2", duplicate=True)
    assert Run(store).handle(1, at_s=RESTORED_QUEUE_S)
    assert Run(store, resumed=False).handle(1)
    run = Run(store)
    assert [bool(run.handle(packet_id)) for packet_id in (1, 9, 2)] == [False, True, True]


def test_a_held_back_message_is_skipped_once_a_newer_one_has_been_handled(store):
    run = Run(store)
    for packet_id in (*range(65_500, 65_530), 5):
        run.handle(packet_id)
    run.commit()
    run = Run(store)
    handled = [bool(run.handle(each, duplicate=True)) for each in (65_535, 1, 5, 6, 20_000)]
    assert (handled, run.redelivery.overtaken) == ([False, False, False, True, True], 2)


def test_a_session_of_an_older_release_may_hold_messages_from_before_all_receipts(store):
    receipts = Receipts(store)
    receipts.add(7000, 123)
    receipts.put()
    store.commit()
    run = Run(store)
    handled = [bool(run.handle(each, duplicate=True)) for each in (20_000, 6000, 7001, 7002)]
    assert handled == [False, False, True, True]


def test_receipts_are_forgotten_before_packet_ids_come_round_again(store):
    kept, latest = Receipts(store), RECEIPT_ROWS * RECEIPTS_A_ROW
    for number in range(3 * latest):
        kept.add(number % 65_535 + 1, number)
        if number % 9999 == 0:
            kept.put()
    kept.put()
    store.commit()
    assert [crc for _, crc in Receipts(store)] == list(range(2 * latest, 3 * latest))


def assert_one_id_each(cloud):
    ids = defaultdict(set)
    for alert in cloud.payloads(detector="mahalanobis"):
        ids[alert["values"]["temperature"]].add(alert["id"])
    assert max(map(len, ids.values())) == 1


def test_a_crashed_brokers_saved_queue_is_not_handled_twice(agent, local, upstream, sensors, cloud):
    daemon = agent(upstream).start()
    daemon.feed(sensors, "a", healthy(50))
    daemon.stop()
    sensors.publish_all([("sensors/a", each) for each in spikes(30)])
    local.process.send_signal(signal.SIGUSR1)
    wait_for((local.folder / "mosquitto.db").exists)
    daemon.start()
    await_spikes(daemon, cloud, 30)
    for _ in range(2):
        local.process.kill()
        local.process.wait()
        local.start()
        daemon.until(lambda status: status["inbox"]["repeated"] >= 30)
        daemon.kill()
        daemon.start()
    daemon.feed(sensors, "a", spikes(1, first=1030))
    await_spikes(daemon, cloud, 31)
    assert_one_id_each(cloud)


def test_an_alert_needs_no_disk_and_keeps_its_id_after_a_kill(agent, relay, sensors, cloud):
    def stored():
        return [path.read_bytes() for path in sorted(daemon.state_dir.glob("state.db*"))]

    # Otherwise it commits an alert whose PUBACK is a second late.
    prelude = "import agent.daemon.committer as c; c.UPSTREAM_WAIT_S = 600"
    daemon = agent(relay, prelude=prelude).start()
    daemon.feed(sensors, "a", healthy(50) + spikes(20))
    daemon.drained()
    daemon.feed(sensors, "a", spikes(1, first=1020))
    daemon.drained()
    relay.mode = "deaf"
    daemon.feed(sensors, "a", spikes(1, first=1021))
    await_spikes(daemon, cloud, 22)
    assert b"1021.0" not in b"".join(stored())
    daemon.kill()
    relay.mode = "open"
    daemon.start()
    wait_for(lambda: len([a for a in cloud.payloads() if "1021.0" in str(a.get("values"))]) > 1)
    assert_one_id_each(cloud)
