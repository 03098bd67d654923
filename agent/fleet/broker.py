"""Reads and deletes the gateways' retained statuses on the upstream broker.

`survey` and `delete_status` each make one short connection. `fleet --serve` uses the other
functions on its lasting one.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from agent.config.delivery import any_agent
from agent.config.office import Office
from agent.fleet.roster import MAX_TOTAL_BYTES, Roster
from agent.fleet.views import FleetView
from agent.model.errors import AgentError
from agent.model.events import utc
from agent.model.status import StatusMessage
from agent.mqtt.client import Received
from agent.mqtt.connection import RETAINED_EXPIRY_S, Connection, LinkError, Packet, connect
from agent.mqtt.logins import visitor
from agent.mqtt.topics import agent_topic
from agent.system.clock import now
from agent.system.waker import Waker

ANSWER_S = 20.0
"""The broker may be silent this long before it counts as dead."""
QUIET_S = 0.4
"""The retained statuses count as complete once none has come for this long. A cluster may send them
after it has acknowledged the subscription."""
MAX_BYTES = 2 * MAX_TOTAL_BYTES
"""The most bytes of messages that may gather while a subscription is made."""
EXACT_AT_ONCE = 32
"""How many exact topics are subscribed to at a time. AWS IoT allows a connection 50."""


def survey(office: Office) -> FleetView:
    """The fleet as the broker has it now. Raises AgentError if the broker cannot be used."""
    roster = Roster(office.topics.status, office.sites)
    with _connected(office) as connection:
        subscribe_to_statuses(connection, office.topics.status, roster)
    for message in connection.received:
        update_roster(connection, message, roster)
    return FleetView(
        time=utc((stamp := now()).utc_s),
        broker=office.upstream.address,
        connected=True,
        problems=list(roster.problems()),
        gateways=roster.views(stamp),
    )


def delete_status(office: Office, name: str) -> None:
    """Delete a gateway's retained status. A running `fleet --serve` forgets it on seeing that."""
    topic = Roster(office.topics.status).topic(name)
    with _connected(office) as connection:
        connection.outgoing.append(Packet(topic, b"", retain=office.upstream.retain))
        if not connection.wait(lambda: connection.answers, ANSWER_S):
            raise LinkError("connection", "it did not answer")
        if refusal := connection.answers[0][1]:
            raise LinkError("login", f"it refuses messages on {topic}: {refusal}")


def subscribe_to_statuses(connection: Connection, template: str, roster: Roster) -> None:
    """Subscribe to every gateway's status. Raises LinkError.

    On return, `connection.received` holds every retained status.
    """
    connection.expiries = {}
    # The marker is the topic of a site with no name, on which no gateway can publish.
    marker = agent_topic(template, "", None)
    subscribe(connection, any_agent(template), qos=0)
    _await_retained(connection, marker)
    # AWS IoT sends a retained message only to a subscription to its exact topic.
    heard = {topic for topic, *_ in connection.received}
    unheard = [topic for topic in map(roster.topic, roster) if topic not in heard]
    for start in range(0, len(unheard), EXACT_AT_ONCE):
        topics = unheard[start : start + EXACT_AT_ONCE]
        subscribe(connection, topics, qos=0)
        _await_retained(connection, marker)
        for topic in topics:
            connection.unsubscribe(topic)


def subscribe(connection: Connection, filters: list[str], *, qos: int) -> None:
    """Subscribe and wait for the answers. Raises LinkError if the broker refuses a filter."""
    _subscribe_and_wait(connection, filters, qos)
    for each in filters:
        if refusal := connection.subscriptions[each]:
            raise LinkError("login", f"it refuses a subscription to {each}: {refusal}")


def update_roster(
    connection: Connection, message: Received, roster: Roster
) -> StatusMessage | None:
    """Give the roster a message from a status topic, with its age if the broker tells it.

    Returns the status, or None if the roster did not accept the message as one.
    """
    topic, payload, retained, _ = message
    left_s, age_s = (connection.expiries or {}).pop(topic, 0), None
    # The broker counts a retained message's expiry down, so what is gone of it is the message's
    # age. A broker that shortens the expiry, as AWS IoT does, gives no age.
    if RETAINED_EXPIRY_S / 10 < left_s <= RETAINED_EXPIRY_S:
        age_s = RETAINED_EXPIRY_S - left_s
    return roster.update(topic, payload, now(), retained=retained, age_s=age_s)


def _subscribe_and_wait(connection: Connection, filters: Iterable[str], qos: int) -> None:
    wanted = set(filters)
    for each in wanted:
        connection.subscribe(each, qos)
    # On a slow link, the answers may stand behind many retained messages.
    heard_s, seen = time.monotonic(), len(connection.received)
    while not wanted <= connection.subscriptions.keys():
        connection.pump(0.25)
        if _has_retained(connection, seen):
            heard_s = time.monotonic()
        elif time.monotonic() - heard_s > ANSWER_S:
            raise LinkError("connection", "it did not answer a subscription")
        seen = len(connection.received)


def _await_retained(connection: Connection, marker: str) -> None:
    """Wait until the retained messages of the subscriptions so far have all come.

    A broker answers in order, so they come before it confirms a further subscription to `marker`.
    For a cluster, which may not keep that order, a quiet time is waited for too.
    """
    _subscribe_and_wait(connection, [marker], 0)
    connection.unsubscribe(marker)
    while True:
        seen = len(connection.received)
        connection.wait(lambda: False, QUIET_S)
        if not _has_retained(connection, seen):
            return


def _has_retained(connection: Connection, start: int) -> bool:
    """Whether `connection.received` has a retained message at index `start` or later.

    Raises LinkError once the messages exceed MAX_BYTES.
    """
    if sum(len(topic) + len(payload) for topic, payload, *_ in connection.received) > MAX_BYTES:
        raise LinkError("protocol", f"its statuses exceed {MAX_BYTES // 10**6} MB; check `topics`")
    return any(retained for _, _, retained, _ in connection.received[start:])


@contextmanager
def _connected(office: Office) -> Iterator[Connection]:
    try:
        with connect(visitor(office.upstream), Waker()) as connection:
            yield connection
    except LinkError as error:
        raise AgentError(f"The upstream broker {office.upstream.address}: {error}") from None
