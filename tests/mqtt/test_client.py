"""The bulk reader, against packets that paho itself wrote."""

import inspect
import socket
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTMessageInfo, MQTTv5, MQTTv311
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from agent.mqtt.client import MAX_KEPT_BYTES, REDELIVERED, BulkClient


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
        again, mid = divmod(mid, REDELIVERED)
        self._send_publish(mid, topic.encode(), payload, qos, retained, again, info, properties)
        packet, self._output = self._output, b""
        return packet

    def read_in_pieces(self, data, step):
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
            st.just(0)
            | st.integers(1, 65_535)
            | st.integers(REDELIVERED + 1, REDELIVERED + 65_535),
        ),
        max_size=6,
    ),
    st.sampled_from([MQTTv5, MQTTv311]),
    st.integers(3, 5000),
)
def test_messages_are_read_as_paho_wrote_them_however_they_are_cut(messages, protocol, step):
    client = Wired(protocol)
    assert (
        client.read_in_pieces(b"".join(client.encoded(*each) for each in messages), step)
        == messages
    )


def test_a_huge_message_is_cut_short_without_being_held():
    client = Wired(MQTTv5)
    data = client.encoded("big", bytes(30_000_000), False, 7) + client.encoded(
        "next", b"1", True, 8
    )
    tracemalloc.start()
    (topic, payload, _, mid), after = client.read_in_pieces(data, 60_000)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (topic, mid, after) == ("big", 7, ("next", b"1", True, 8))
    assert MAX_KEPT_BYTES - 100 < len(payload) <= MAX_KEPT_BYTES
    assert peak_bytes < 8 * MAX_KEPT_BYTES


def test_paho_still_does_all_its_io_through_the_two_methods_that_are_overridden():
    moved = "paho's insides have changed: adapt agent/mqtt/client.py before raising its pin"
    source = inspect.getsource(Client)
    for name, call in (("_sock_recv", "self._sock.recv("), ("_sock_send", "self._sock.send(")):
        assert hasattr(Client, name), moved
        assert source.count(call) == inspect.getsource(getattr(Client, name)).count(call) == 1, (
            moved
        )
