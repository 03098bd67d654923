"""Short connections to a broker: a probe for `check --connect`, and a listener for `inspect`."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent.config.delivery import Broker
from agent.config.office import Office
from agent.config.site import Site
from agent.ingest.decoder import Decoder
from agent.model.errors import AgentError
from agent.model.readings import Message
from agent.mqtt.connection import Connection, LinkError, Login, Packet, connect
from agent.mqtt.logins import visitor
from agent.mqtt.topics import device_topic, status_topic
from agent.system.clock import now
from agent.system.waker import Waker

ANSWER_S = 10.0
LISTEN_S = 2.0
CHECK_DEVICE = "stare-agent-check"


class ProbeStep(Struct, frozen=True):
    """One line of the output of `check --connect`."""

    link: str
    """What was tried: `local`, `upstream`, or a `notify` entry."""
    stage: str
    """For a broker: name, connection, TLS, protocol, login or ACL. Else the URL's scheme."""
    passed: bool | None
    """Whether the step worked, or None where there is no way to tell."""
    text: str


def probe(settings: Site | Office) -> Iterator[ProbeStep]:
    """Try each broker of a site file or an office file, and yield the result of each step.

    The file's paths must have been resolved by `credentials.locate`. To test a site's right to
    publish, a message of type `check` is sent upstream for CHECK_DEVICE, which is made up.
    """
    if isinstance(settings, Office):
        yield from _try_broker("upstream", settings.upstream, lambda _: ())
        return
    yield from _try_broker("local", settings.local, partial(_try_reading, settings))
    upstream = settings.upstream or settings.local
    yield from _try_broker("upstream", upstream, partial(_try_writing, settings))


def listen(
    broker: Broker, filters: Sequence[str], duration_s: float = math.inf
) -> Iterator[Message]:
    """Yield the messages that arrive on `filters`, retained ones included. Raises AgentError.

    The broker's paths must have been resolved by `credentials.locate`.
    """
    try:
        with connect(visitor(broker), Waker()) as connection:
            for topic_filter, refusal in _subscribe(connection, filters).items():
                if refusal is not None:
                    raise LinkError("login", f"cannot subscribe to {topic_filter}: {refusal}")
            until_s = time.monotonic() + duration_s
            while True:
                received, connection.received, stamp = connection.received, [], now()
                connection.acknowledge(mid for *_, mid in received if mid)
                yield from (Message(topic, body, kept, stamp) for topic, body, kept, _ in received)
                if stamp.mono_s >= until_s:
                    return
                connection.pump(min(until_s - stamp.mono_s, 1))
    except LinkError as error:
        raise AgentError(f"{broker.address}: {error}") from None


def _try_broker(
    link: str, broker: Broker, try_acl: Callable[[Connection], Iterable[tuple[bool | None, str]]]
) -> Iterator[ProbeStep]:
    try:
        with _connect_for_probe(broker, link) as connection:
            protocol = "MQTT 5" if connection.v5 else "MQTT 3.1.1"
            over = " over TLS" if broker.tls else ""
            yield ProbeStep(link, "login", True, f"{broker.address} with {protocol}{over}")
            for passed, text in try_acl(connection):
                yield ProbeStep(link, "ACL", passed, text)
    except LinkError as error:
        yield ProbeStep(link, error.stage, False, f"{broker.address}: {error}")


def _connect_for_probe(broker: Broker, link: str) -> Connection:
    try:
        return connect(visitor(broker), Waker())
    except LinkError as error:
        if link == "local" or broker.client_id is None or error.stage not in ("login", "protocol"):
            raise
        # Cloud brokers accept a login only with its own client id, so try that one. This evicts a
        # running daemon, which reconnects and loses nothing.
        return connect(Login(broker, broker.client_id), Waker())


def _try_reading(site: Site, connection: Connection) -> Iterator[tuple[bool | None, str]]:
    answers = _subscribe(connection, Decoder(site.sources).filters)
    for topic_filter, refusal in answers.items():
        if refusal is not None:
            yield False, f"cannot subscribe to {topic_filter}: {refusal}"
    if granted := ", ".join(each for each, refusal in answers.items() if refusal is None):
        if connection.wait(lambda: connection.received, LISTEN_S):
            yield True, f"messages arrive on {granted}"
        else:
            why = "the sensors are quiet, or the broker's ACL withholds their messages"
            yield None, f"subscribed to {granted}, but heard nothing in {LISTEN_S:g} s: {why}"


def _try_writing(site: Site, connection: Connection) -> Iterator[tuple[bool | None, str]]:
    topics = [device_topic(site, CHECK_DEVICE, incident=each) for each in (False, True)]
    payload = msgspec.json.encode({"schema": 1, "type": "check", "site": site.site})
    for topic in dict.fromkeys(topics):
        connection.outgoing.append(Packet(topic, payload))
        try:
            answered = connection.wait(lambda: connection.answers, ANSWER_S)
        except LinkError as error:
            yield False, f"cannot publish on {topic}: {error}; allow it in the broker's ACL"
            return
        refusal = connection.answers.pop()[1] if answered else "the broker does not answer"
        if refusal is not None:
            yield False, f"cannot publish on {topic}: {refusal}"
        elif connection.v5 or _comes_back(connection.login, Packet(topic, payload)):
            yield True, f"may publish on {topic}"
        else:
            why = "MQTT 3.1.1 hides an ACL denial, so look for it at the broker"
            yield None, f"published on {topic}, but could not read it back; {why}"
    why = "Home Assistant and `fleet` would take a test there for the agent's status"
    fix = "if the broker has an ACL, allow it like the others"
    yield None, f"did not try {status_topic(site)}, as {why}; {fix}"


def _comes_back(login: Login, packet: Packet) -> bool:
    """Whether a subscriber to the packet's topic receives it when it is published.

    This uses a connection of its own, since a broker may hang up on a forbidden subscription.
    """
    try:
        with connect(replace(login, client_id=f"{login.client_id}r"), Waker()) as echo:
            _subscribe(echo, [packet.topic])
            echo.outgoing.append(packet)
            return echo.wait(
                lambda: any(each[1] == packet.payload for each in echo.received), LISTEN_S
            )
    except LinkError:
        return False


def _subscribe(connection: Connection, filters: Sequence[str]) -> dict[str, str | None]:
    """Subscribe, and return each filter with the reason if the broker refused it."""
    for topic_filter in filters:
        connection.subscribe(topic_filter)
    if not connection.wait(lambda: connection.subscriptions.keys() >= set(filters), ANSWER_S):
        raise LinkError("connection", "the broker does not answer a subscription")
    return connection.subscriptions
