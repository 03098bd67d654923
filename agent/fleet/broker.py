"""Reads and deletes the gateways' retained statuses and reports on the upstream broker.

`survey` and `delete_status` each make one short connection. `fleet --serve` uses the other
functions on its lasting one.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from agent.config.delivery import any_agent, any_report, report_topic
from agent.config.office import Office
from agent.fleet.fleet import Fleet, Message
from agent.fleet.roster import MAX_TOTAL_BYTES, Roster, decode_status
from agent.fleet.runs import Arrival
from agent.fleet.state import FleetState
from agent.fleet.views import FleetView
from agent.model.errors import AgentError
from agent.model.events import utc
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
    fleet = Fleet(office, FleetState(), gets_every_message=False)
    with _connected(office) as connection:
        subscribe_to_statuses(connection, office.topics.status, fleet.roster)
    fleet.take(dated(connection, connection.received))
    return FleetView(
        time=utc((stamp := now()).utc_s),
        broker=office.upstream.address,
        connected=True,
        problems=list(fleet.problems()),
        gateways=fleet.views(stamp),
    )


def delete_status(office: Office, name: str) -> None:
    """Delete a gateway's status and reports. A running `fleet --serve` then forgets it."""
    topic = Roster(office.topics.status).topic(name)
    with _connected(office) as connection:
        _subscribe_and_wait(connection, [topic, report_topic(topic, "+")], 0)
        _await_retained(connection, _marker(office.topics.status))
        reports = {each for each, *_ in connection.received} | set(_reports_named(connection))
        topics = [topic, *reports - {topic}]
        connection.outgoing += (Packet(each, b"", office.upstream.retain) for each in topics)
        if not connection.wait(lambda: len(connection.answers) == len(topics), ANSWER_S):
            raise LinkError("connection", "it did not answer")
        # A report that stays behind is harmless, since one without a status is ignored.
        if refusal := connection.answers[0][1]:
            raise LinkError("login", f"it refuses messages on {topic}: {refusal}")


def subscribe_to_statuses(connection: Connection, template: str, roster: Roster) -> None:
    """Subscribe to every gateway's status and, if the broker allows it, report. Raises LinkError.

    On return, `connection.received` holds all of them that are retained.
    """
    connection.expiries = {}
    subscribe(connection, any_agent(template), qos=0)
    subscribe(connection, any_report(template), qos=0, optional=True)
    _await_retained(connection, _marker(template))
    # AWS IoT sends a retained message only to a subscription to its exact topic.
    by_wildcard = len(connection.received)
    _fetch(connection, map(roster.topic, roster), template)
    _fetch(connection, _reports_named(connection, by_wildcard), template, optional=True)


def dated(connection: Connection, received: Iterable[Received]) -> Iterator[Message]:
    """The messages, each with its age if the broker tells it."""
    for topic, payload, retained, _ in received:
        left_s = (connection.expiries or {}).pop(topic, 0) if retained else 0
        # The broker counts a retained message's expiry down, so what is gone of it is the message's
        # age. A broker that shortens the expiry, as AWS IoT does, gives no age.
        has_age = RETAINED_EXPIRY_S / 10 < left_s <= RETAINED_EXPIRY_S
        age_s = RETAINED_EXPIRY_S - left_s if has_age else None
        yield Message(topic, payload, Arrival(now(), retained, age_s))


def subscribe(
    connection: Connection, filters: list[str], *, qos: int, optional: bool = False
) -> None:
    """Subscribe and wait for the answers. A refusal raises LinkError, unless they are optional."""
    _subscribe_and_wait(connection, filters, qos)
    for each in filters:
        if (refusal := connection.subscriptions[each]) and not optional:
            raise LinkError("login", f"it refuses a subscription to {each}: {refusal}")


def _fetch(
    connection: Connection, topics: Iterable[str], template: str, *, optional: bool = False
) -> None:
    """Get the retained message of each topic that has brought none yet."""
    heard = {topic for topic, _, retained, _ in connection.received if retained}
    unheard = [topic for topic in topics if topic not in heard]
    for start in range(0, len(unheard), EXACT_AT_ONCE):
        some = unheard[start : start + EXACT_AT_ONCE]
        subscribe(connection, some, qos=0, optional=optional)
        _await_retained(connection, _marker(template))
        for topic in some:
            connection.unsubscribe(topic)


def _reports_named(connection: Connection, start: int = 0) -> list[str]:
    """The topics of the reports that the retained statuses name, from index `start` on."""
    return [
        report_topic(topic, status.report)
        for topic, payload, retained, _ in connection.received[start:]
        if retained and (status := decode_status(payload)) and status.report
    ]


def _marker(template: str) -> str:
    """The status topic of a site with no name, on which no gateway can publish."""
    return agent_topic(template, "", None)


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
