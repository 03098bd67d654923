"""One short connection to the upstream broker: to list the gateways, or to forget one."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent.config.office import Office
from agent.fleet.roster import Roster
from agent.fleet.subscription import ANSWER_S, hear_status, subscribe_to_statuses
from agent.fleet.types import FleetView
from agent.model.errors import AgentError
from agent.model.events import utc
from agent.mqtt.connection import Connection, LinkError, Packet, connect
from agent.mqtt.logins import visitor
from agent.system.clock import now
from agent.system.waker import Waker


def survey(office: Office) -> FleetView:
    roster = Roster(office.topics.status, office.sites)
    with _connected(office) as connection:
        subscribe_to_statuses(connection, office.topics.status, roster)
    for message in connection.received:
        hear_status(connection, message, roster)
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


@contextmanager
def _connected(office: Office) -> Iterator[Connection]:
    try:
        connection = connect(visitor(office.upstream), Waker())
        try:
            yield connection
        finally:
            connection.close(politely=True)
    except LinkError as error:
        raise AgentError(f"The upstream broker {office.upstream.address}: {error}") from None
