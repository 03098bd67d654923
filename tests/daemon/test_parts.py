"""The queues and the packet reader, each against a plain account of what it should do."""

import random
import socket
import tracemalloc
from collections import deque
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import CallbackAPIVersion, MQTTMessageInfo, MQTTv5, MQTTv311
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from agent.adapters import inbox, outbox
from agent.model.events import Alert, Digest, Incident
from agent.mqtt.client import KEPT_BYTES, BulkClient
from agent.render.topics import encode_level
from agent.storage.store import Store


class Wired(BulkClient):
    """A client on one end of a socket pair."""

    def __init__(self, protocol):
        super().__init__(CallbackAPIVersion.VERSION2, "test", protocol=protocol)
        self._sock, self.far = socket.socketpair()
        self._sock.setblocking(False)

    def encoded(self, topic, payload, retained, mid):
        """A PUBLISH as paho itself writes one."""
        properties = Properties(PacketTypes.PUBLISH)
        properties.UserProperty = ("from", "x" * (mid % 300))
        qos, info = min(mid, 1), MQTTMessageInfo(mid)
        self._send_publish(mid, topic.encode(), payload, qos, retained, False, info, properties)
        packet, self._output = self._output, b""
        return packet

    def hear(self, data, step):
        messages = []
        for start in range(0, len(data), step):
            self.far.sendall(data[start : start + step])
            self.read(messages)
        self.far.close()
        self._sock.close()
        return messages


@given(
    st.lists(
        st.tuples(
            st.text(min_size=1, max_size=80),
            st.binary(max_size=30) | st.integers(100, 17_000).map(bytes),
            st.booleans(),
            st.just(0) | st.integers(1, 65_535),
        ),
        max_size=6,
    ),
    st.sampled_from([MQTTv5, MQTTv311]),
    st.integers(3, 5000),
)
def test_messages_are_read_as_paho_wrote_them_however_they_are_cut(messages, protocol, step):
    client = Wired(protocol)
    assert client.hear(b"".join(client.encoded(*each) for each in messages), step) == messages


def test_a_huge_message_is_cut_short_without_being_held():
    client = Wired(MQTTv5)
    data = client.encoded("big", bytes(30_000_000), False, 7) + client.encoded(
        "next", b"1", True, 8
    )
    tracemalloc.start()
    (topic, payload, _, mid), after = client.hear(data, 60_000)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (topic, mid, after) == ("big", 7, ("next", b"1", True, 8))
    assert KEPT_BYTES - 100 < len(payload) <= KEPT_BYTES
    assert peak_bytes < 8 * KEPT_BYTES


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize("topics", [1, 20, 50_000])
def test_the_inbox_is_bounded_in_count_and_bytes(size, topics):
    queue, payload = inbox.Inbox(), bytes(size)
    queue.put([(f"t{number % topics}", payload, False, 0) for number in range(50_000)])
    assert len(queue) <= inbox.MAX_MESSAGES
    assert len(queue) * size <= inbox.MAX_BYTES
    assert queue.dropped == 50_000 - len(queue)
    if topics < 100:
        ((arrival, mid),) = queue.put([("quiet", b"1", False, 9)])
        taken = deque()
        while queue:
            queue.take(taken)
        assert (taken[-1].topic, arrival, mid) == ("quiet", len(taken), 9)


@given(st.text(), st.text())
def test_a_name_is_one_level_that_no_other_shares(one, other):
    assert not set(encode_level(one)) & set("/+#\0 .*>")
    assert encode_level(one)
    assert (encode_level(one) == encode_level(other)) == (one == other)


def event(kind, number):
    time = datetime(2026, 1, 1, tzinfo=UTC)
    common = {"id": f"{number:05}", "site": "s", "device": "d", "time": time}
    alert = Alert(**common, detector="stare", seq=0, values={}, score=1, fields=[])
    if kind == "incident":
        told = {
            "kind": "limit",
            "state": "open",
            "severity": "warning",
            "summary": "",
            "fields": [],
        }
        return Incident(**common, **told, incident="i", since=time)
    return (
        alert if kind == "alert" else Digest(**common, count=1, first=time, last=time, worst=alert)
    )


def contents(box):
    found, key = [], 0
    while entry := box.next(key, 3 * outbox.LANE_SPAN):
        found.append((key := entry.key, entry.payload))
    return found


def test_the_outbox_keeps_what_a_plain_list_would(tmp_path):
    draw, kinds = random.Random(3), ["incident", "digest", "alert"]
    store = Store(tmp_path)
    box, model, dropped = outbox.Outbox(store, 6000), [], 0
    for number in range(1500):
        if (chance := draw.random()) < 0.7:
            kind = draw.choices(kinds, [1, 1, 5])[0]
            box.add(made := event(kind, number))
            model.append((kinds.index(kind), number, msgspec.json.encode(made)))
            model.sort()
        elif chance < 0.8 and model:
            place = draw.randrange(len(model))
            box.remove(contents(box)[place][0])
            del model[place]
        else:
            assert box.commit()
            while sum(len(payload) + 65 for *_, payload in model) > 6000:
                model.remove(min(model, key=lambda row: (-row[0], row[1])))
                dropped += 1
            if chance > 0.98:
                store.close()
                box = outbox.Outbox(store := Store(tmp_path), 6000)
        assert [payload for _, payload in contents(box)] == [payload for *_, payload in model]
        assert (box.queued, box.dropped) == (len(model), dropped)
    store.close()
    assert dropped > 100


def test_what_waits_in_memory_for_a_failing_disk_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_UNSAVED_BYTES", 5000)
    store = Store(tmp_path)
    box, store.failure = outbox.Outbox(store, 10**9), "full"
    box.add(event("incident", 0))
    for number in range(1, 200):
        box.add(event("alert", number))
        box.release()
        assert box.queued_bytes <= 5000
    payloads = [payload for _, payload in contents(box)]
    store.close()
    assert b'"incident"' in payloads[0]
    assert b"00199" in payloads[-1]
    assert box.dropped == 200 - len(payloads)


def test_a_file_that_rots_while_in_use_is_set_aside(tmp_path):
    store = Store(tmp_path)
    store.put_note("identity", "me")
    box = outbox.Outbox(store, 10**9)
    for number in range(5000):
        box.add(event("alert", number))
    box.commit()
    store.query("PRAGMA disk.wal_checkpoint(TRUNCATE)")
    with (tmp_path / "state.db").open("r+b") as file:
        for page in (40, 140):
            file.seek(page * 4096)
            file.write(b"\xff" * 4096)
    kept = len(contents(box))
    box.add(event("incident", 5000))
    assert box.commit()
    assert 4930 < kept == box.queued - 1 < 5000
    assert store.set_aside.exists()
    assert store.note("identity") == "me"
    store.close()
