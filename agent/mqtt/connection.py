"""One connection to a broker, from login to loss. It is never reopened.

Each connection has a fresh paho client, so paho never resends a message by itself: the outbox alone
decides what is sent again. One thread calls `pump`, and so runs all of paho's callbacks and all
publishing, which therefore cannot race.

Every failure becomes a LinkError that tells the user what to fix. Those texts end this file.
"""

import socket
import ssl
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Literal, Self

from msgspec import Struct
from paho.mqtt.client import MQTTv5, MQTTv311, WebsocketConnectionError
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from agent.config import credentials
from agent.config.delivery import Broker
from agent.model.errors import AgentError, ConfigError
from agent.mqtt.client import BulkClient, Received
from agent.system.waker import Waker

CONNECT_TIMEOUT_S = 15.0
MAX_IN_FLIGHT = 20
"""The most published messages that may await their PUBACK at once. A broker may ask for fewer."""
MAX_FRAME_BYTES = 2 << 20
SESSION_EXPIRY_S = 7 * 86_400
RETAINED_EXPIRY_S = 400 * 86_400
"""The expiry interval that the status and the report are retained with. A broker counts it down, so
a later reader can tell their age."""

Stage = Literal["name", "connection", "TLS", "login", "protocol"]


class LinkError(AgentError):
    """A broker could not be used. `stage` is the step that failed, and the text gives the fix."""

    def __init__(self, stage: Stage, text: str) -> None:
        super().__init__(text)
        self.stage = stage


class VersionError(LinkError):
    """The broker said that it does not speak this version of MQTT."""


class Packet(Struct, eq=False):
    """A message to publish."""

    topic: str
    payload: bytes
    retain: bool = False
    qos: int = 1


class Login(Struct, frozen=True):
    broker: Broker
    client_id: str
    will: tuple[str, bytes, bool] | None = None
    """The last will: its topic, its payload and its retain flag."""
    durable: bool = False
    """True asks the broker to keep the session, and queue QoS 1 messages, between connections."""


def connect(login: Login, waker: Waker) -> "Connection":
    """Log in with the best protocol that the broker speaks. Raises LinkError."""
    if login.broker.protocol == "auto":
        # Some old brokers just hang up on MQTT 5, but a bad network looks the same. So MQTT 5 is
        # tried twice before 3.1.1, on which a refused message looks delivered.
        for _ in range(2):
            try:
                return Connection(login, waker, v5=True)
            except VersionError:
                break
            except LinkError as error:
                if error.stage != "protocol":
                    raise
    return Connection(login, waker, v5=login.broker.protocol == "5")


class Connection:
    """A logged-in connection. Making one blocks until the login is done, or raises LinkError.

    One thread calls its methods. Another may append to `outgoing`, pop from `answers` and set
    `ended`. At the end of a `with` block, it is closed with a DISCONNECT.
    """

    def __init__(self, login: Login, waker: Waker, *, v5: bool) -> None:
        self.login = login
        self.v5 = v5
        self.resumed = False
        """True if the broker kept the session of an earlier connection."""
        self.max_in_flight = MAX_IN_FLIGHT
        self.max_packet_bytes = 1 << 28
        self.can_retain = True
        """False if the broker has said that it retains no messages. Only MQTT 5 can say so."""
        self.received: list[Received] = []
        self.outgoing: deque[Packet] = deque()
        self.answers: deque[tuple[Packet, str | None]] = deque()
        """Each packet that the broker has answered, with the reason if it refused it."""
        self.subscriptions: dict[str, str | None] = {}
        """Each filter that the broker has answered, with the reason if it refused it."""
        self.ended: LinkError | None = None
        """Why the connection ended. Setting it makes the next `pump` raise it."""
        self._waker = waker
        self._published: dict[int, Packet] = {}
        self._subscribing: dict[int | None, str] = {}
        self._connack: ReasonCode | None = None
        self._socket_error = ""
        self._client = BulkClient(
            CallbackAPIVersion.VERSION2,
            login.client_id,
            clean_session=None if v5 else not login.durable,
            protocol=MQTTv5 if v5 else MQTTv311,
            transport="tcp" if login.broker.websocket is None else "websockets",
            reconnect_on_failure=False,
        )
        try:
            self._open()
            self._await_connack()
        except Exception as error:
            self.close()
            if isinstance(error, LinkError):
                raise
            raise _open_error(error, login.broker) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close(politely=True)

    @property
    def expiries(self) -> dict[str, int] | None:
        """Set this to a dict to learn, by topic, the seconds until retained messages expire."""
        return self._client.expiries

    @expiries.setter
    def expiries(self, expiries: dict[str, int]) -> None:
        self._client.expiries = expiries

    def subscribe(self, topic_filter: str, qos: int = 1) -> None:
        self._subscribing[self._client.subscribe(topic_filter, qos)[1]] = topic_filter

    def unsubscribe(self, topic_filter: str) -> None:
        self.subscriptions.pop(topic_filter, None)
        self._client.unsubscribe(topic_filter)

    def acknowledge(self, mids: Iterable[int]) -> None:
        self._client.acknowledge(mids)

    def pump(self, timeout_s: float) -> int:
        """Publish `outgoing`, wait for input or a wake, and read once.

        Returns the number of bytes read. Raises LinkError if the connection has ended.
        """
        client, size = self._client, 0
        client.loop_misc()
        self._publish_outgoing()
        if self.ended is None and (sock := client.socket()) is not None:
            try:
                client.flush()
                write = sock.fileno() if client.has_output else None
                if client.has_input or self._waker.wait(timeout_s, sock.fileno(), write):
                    size = client.read(self.received)
            except OSError as error:
                # Under TLS 1.3 a refused client certificate shows only here, at the first read.
                self._socket_error = str(error)
                self.ended = self.ended or _disconnect_error(None)
        if self.ended is not None:
            raise self.ended
        return size

    def pause(self, timeout_s: float) -> None:
        """Write, and then wait for a wake without reading. The next `pump` finds any error."""
        self._publish_outgoing()
        with suppress(OSError):
            self._client.flush()
        self._waker.wait(timeout_s)

    def wait(self, done: Callable[[], object], timeout_s: float) -> bool:
        """Pump until `done()` is true. Returns False if the time ran out first."""
        deadline_s = time.monotonic() + timeout_s
        while not done():
            if (left_s := deadline_s - time.monotonic()) <= 0:
                return False
            self.pump(min(left_s, 0.25))
        return True

    def close(self, *, politely: bool = False) -> None:
        """`politely` sends a DISCONNECT first. Without one, the broker publishes the last will."""
        if (sock := self._client.socket()) is not None:
            with suppress(OSError):
                if politely:
                    self._publish_outgoing()
                    self._client.hang_up()
            with suppress(OSError):
                sock.close()
        self.ended = self.ended or _disconnect_error(None)

    def _publish_outgoing(self) -> None:
        while self.outgoing and self.ended is None:
            self._publish(self.outgoing.popleft())

    def _publish(self, packet: Packet) -> None:
        expiry = self._expiry_properties(PacketTypes.PUBLISH, packet.topic, retain=packet.retain)
        sent = self._client.publish(packet.topic, packet.payload, packet.qos, packet.retain, expiry)
        if packet.qos:
            self._published[sent.mid] = packet

    def _expiry_properties(
        self, packet_type: int, topic: str, *, retain: bool
    ) -> Properties | None:
        """The expiry for the status, on the last will's topic, and for the report below that."""
        will = self.login.will
        if not (self.v5 and retain and will and f"{topic}/".startswith(f"{will[0]}/")):
            return None
        properties = Properties(packet_type)  # type: ignore[no-untyped-call]
        properties.MessageExpiryInterval = RETAINED_EXPIRY_S
        return properties

    def _open(self) -> None:
        client, broker = self._client, self.login.broker
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_publish = self._on_publish
        client.on_subscribe = self._on_subscribe
        client.connect_timeout = CONNECT_TIMEOUT_S
        client.max_inflight_messages = 0
        if broker.username is not None:
            client.username_pw_set(broker.username, credentials.password(broker))
        if (context := credentials.tls_context(broker)) is not None:
            client.tls_set_context(context)
        if broker.websocket is not None:
            client.ws_set_options(broker.websocket)
        if self.login.will is not None:
            topic, payload, retain = self.login.will
            expiry = self._expiry_properties(PacketTypes.WILLMESSAGE, topic, retain=retain)
            client.will_set(topic, payload, qos=1, retain=retain, properties=expiry)
        client.connect(
            broker.host, broker.tcp_port, int(broker.keepalive), **self._connect_options()
        )
        if isinstance(sock := client.socket(), socket.socket):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    def _connect_options(self) -> dict[str, Any]:
        if not self.v5:
            return {}
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        # The most that MQTT allows in flight. Messages are acknowledged only once they are
        # handled, so a lower number would leave a burst to the broker's short queue.
        properties.ReceiveMaximum = 65_535
        if self.login.durable:
            properties.SessionExpiryInterval = SESSION_EXPIRY_S
        if self.login.broker.websocket is not None:
            # paho holds a whole WebSocket frame in memory before BulkClient can cut it short.
            properties.MaximumPacketSize = MAX_FRAME_BYTES
        return {"clean_start": not self.login.durable, "properties": properties}

    def _await_connack(self) -> None:
        with suppress(LinkError):
            if not self.wait(lambda: self._connack is not None, CONNECT_TIMEOUT_S):
                raise TimeoutError
        if self._connack is None or self._connack.is_failure:
            raise _login_error(self._connack, self._socket_error, self.login.broker)

    def _on_connect(
        self, _client: Any, _data: Any, flags: Any, reason: ReasonCode, properties: Any
    ) -> None:
        self._connack = reason
        self.resumed = flags.session_present
        self.max_in_flight = min(
            getattr(properties, "ReceiveMaximum", MAX_IN_FLIGHT), MAX_IN_FLIGHT
        )
        self.max_packet_bytes = getattr(properties, "MaximumPacketSize", self.max_packet_bytes)
        self.can_retain = bool(getattr(properties, "RetainAvailable", True))

    def _on_disconnect(
        self, _client: Any, _data: Any, flags: Any, reason: ReasonCode, _properties: Any
    ) -> None:
        told = flags.is_disconnect_packet_from_server
        self.ended = self.ended or _disconnect_error(reason if told else None)

    def _on_publish(
        self, _client: Any, _data: Any, mid: int, reason: ReasonCode, _properties: Any
    ) -> None:
        if packet := self._published.pop(mid, None):
            self.answers.append((packet, _refusal_text(reason)))

    def _on_subscribe(
        self, _client: Any, _data: Any, mid: int, reasons: list[ReasonCode], _properties: Any
    ) -> None:
        self.subscriptions[self._subscribing.pop(mid)] = _refusal_text(reasons[0])


_CLOCK = "check this computer's clock, and the certificate's dates"
_CERTIFICATE_FIX = {9: _CLOCK, 10: _CLOCK} | dict.fromkeys(
    (62, 64), "set host to a name that the certificate holds"
)
"""Advice by OpenSSL's X509_V_ERR number: 9 is not yet valid, 10 is expired, and 62 and 64 are a
host name or an IP address that does not match."""

# MQTT 5 reason codes. paho translates those of 3.1.1 to them.
_BAD_LOGIN = (134, 135)
_BAD_CLIENT_ID = 133
_BAD_VERSION = 132
_NO_RETAIN = 154
_TAKEN_OVER = 142
_DENIED = 135


def _open_error(error: Exception, broker: Broker) -> LinkError:
    """Explain an exception that was raised while the connection was being opened."""
    match error:
        case ConfigError():
            return LinkError("login" if str(error).startswith("password") else "TLS", str(error))
        case socket.gaierror() | UnicodeError():
            return LinkError("name", f"the name {broker.host} was not found; check host and DNS")
        case ssl.SSLCertVerificationError():
            fix = _CERTIFICATE_FIX.get(error.verify_code, "set ca_file to the broker's authority")
            reason = error.verify_message.rstrip(".")
            return LinkError("TLS", f"the broker's TLS certificate is refused: {reason}; {fix}")
        case WebsocketConnectionError():
            return LinkError("connection", "no WebSocket there; check port, tls and websocket")
        case ssl.SSLError() | ConnectionResetError() if broker.tls:
            reason = getattr(error, "reason", None) or "the broker hung up"
            return LinkError(
                "TLS", f"the TLS handshake failed ({reason}); check that the port speaks TLS"
            )
        case TimeoutError():
            return LinkError("connection", "no answer; check host, port and the network")
    reason = getattr(error, "strerror", None) or repr(error)
    return LinkError(
        "connection", f"{reason.lower()}; check host and port, and that the broker runs"
    )


def _login_error(reason: ReasonCode | None, socket_error: str, broker: Broker) -> LinkError:
    """Explain a refusal in the CONNACK or, with no `reason`, a broker that hung up before it."""
    if reason is None:
        if "certificate" in socket_error or "unknown ca" in socket_error:
            return LinkError(
                "TLS", "the broker wants a client certificate that it trusts; check cert_file"
            )
        keys = "cert_file" if broker.tls else "tls"
        return LinkError(
            "protocol", f"the broker hung up before the login; check port, {keys} and websocket"
        )
    if reason.value == _BAD_VERSION:
        return VersionError(
            "protocol", "the broker refuses this MQTT version; set protocol to auto"
        )
    fixes = dict.fromkeys(_BAD_LOGIN, "check username and password") | {
        _BAD_CLIENT_ID: "set client_id to one that it accepts",
        _NO_RETAIN: "set retain to false",
    }
    fix = fixes.get(reason.value, "see the broker's log")
    return LinkError("login", f"the broker refused the login ({_reason_text(reason)}); {fix}")


def _disconnect_error(reason: ReasonCode | None) -> LinkError:
    """Explain the end of a connection, with the reason if the broker gave one."""
    if reason is None:
        return LinkError("connection", "the connection was lost")
    fix = "; give each agent its own client_id" if reason.value == _TAKEN_OVER else ""
    return LinkError("connection", f"the broker ended the connection ({_reason_text(reason)}){fix}")


def _refusal_text(reason: ReasonCode) -> str | None:
    """Why the broker refused a publish or a subscription, or None if it accepted it."""
    if not reason.is_failure:
        return None
    fix = "; allow it in the broker's ACL" if reason.value == _DENIED else ""
    return _reason_text(reason) + fix


def _reason_text(reason: ReasonCode) -> str:
    return str(reason).lower()
