"""All that the office knows, and the one way in for the broker's messages. No I/O."""

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from paho.mqtt.client import topic_matches_sub

from agent.config.delivery import any_agent, any_report
from agent.config.office import Office
from agent.fleet.ledger import Ledger, Listing
from agent.fleet.roster import Roster
from agent.fleet.runs import Arrival
from agent.fleet.state import FleetState
from agent.fleet.views import GatewayView, rank
from agent.model.clocks import GatewayTime
from agent.model.events import Incident
from agent.model.status import StatusMessage
from agent.mqtt.topics import gateway_name, incidents_filter

MAX_INCIDENT_BYTES = 65_536


class Message(NamedTuple):
    topic: str
    payload: bytes
    arrival: Arrival


class Fleet:
    """Only one thread may change it, but any thread may call `views`."""

    def __init__(self, office: Office, state: FleetState, *, gets_every_message: bool) -> None:
        self.roster = Roster(office.topics.status, office.sites, state.gateways)
        self.ledger = Ledger(self.roster, state, gets_every_message=gets_every_message)
        self._topics = office.topics
        self._statuses = any_agent(office.topics.status)
        self._reports = any_report(office.topics.status)

    def take(self, messages: Iterable[Message]) -> None:
        """Take messages that came together. The retained ones are older, so they go first."""
        statuses, reports, others = list[Message](), list[Message](), list[Message]()
        for message in messages:
            if message.arrival.retained and _matches(self._statuses, message):
                statuses.append(message)
            elif message.arrival.retained and _matches(self._reports, message):
                reports.append(message)
            else:
                others.append(message)
        # Whether a retained report still counts shows only once all of its name are known.
        stored = [(self.roster.take_status(*each), each.arrival) for each in statuses]
        stored += [(self.roster.take_report(*each), each.arrival) for each in reports]
        for status, arrival in stored:
            self._take_listing(status, arrival)
        for message in others:
            if _matches(self._statuses, message):
                self._take_listing(self.roster.take_status(*message), message.arrival)
            elif _matches(self._reports, message):
                self._take_listing(self.roster.take_report(*message), message.arrival)
            else:
                self._take_incident(message)

    def views(self, now: GatewayTime, unknown: Container[str] = ()) -> list[GatewayView]:
        """Every gateway, in the order of `rank`. The state of those in `unknown` is not known."""
        views, ledger = [], self.ledger
        for name in self.roster:
            view = self.roster.view(name, now)
            view = replace(view, incidents=ledger.of(name), unknown_incidents=ledger.unknown(name))
            views.append(replace(view, state="unknown", since=None) if name in unknown else view)
        return sorted(views, key=rank)

    def problems(self) -> Iterator[str]:
        yield from self.roster.problems()
        yield from self.ledger.problems()

    def _take_listing(self, status: StatusMessage | None, arrival: Arrival) -> None:
        """Pass a status, or a report's, to the ledger, unless a later one has replaced it."""
        if status is None or status.state != "online":
            return
        runs, now_s = self.roster.runs(gateway_name(status.site, status.agent)), arrival.now.mono_s
        if runs is None or (run := runs.find(status.run) if status.run else runs.head) is None:
            return
        if arrival.retained:
            last = runs.last_known(now_s)
            is_twin = run.is_twin_of(last) and run in runs.rivals(last, now_s)
            is_latest = run.status is not None and run.status.time == status.time
            if not (is_latest and (run is last or is_twin)):
                return
        rivals = {rival.key for rival in runs.rivals(run, now_s)}
        is_followed = run.awaited_reports == 1
        listing = Listing(status, run, rivals, arrival.retained, is_followed)
        self.ledger.take_listing(listing, arrival.now)

    def _take_incident(self, message: Message) -> None:
        """Anything but an incident of the site that the topic names is ignored."""
        try:
            incident = msgspec.json.decode(message.payload[:MAX_INCIDENT_BYTES], type=Incident)
        except (ValueError, RecursionError):
            return
        if _matches([incidents_filter(self._topics, incident.site)], message):
            self.ledger.take_message(incident, message.arrival.now)


def _matches(filters: list[str], message: Message) -> bool:
    return any(topic_matches_sub(each, message.topic) for each in filters)
