"""What `fleet --serve` knows and tells, with simulated time and no broker."""

import json

import msgspec

from agent.config.office import Office
from agent.config.site import build
from agent.fleet.fleet import Fleet, Message
from agent.fleet.outages import GatewayOutages
from agent.fleet.relay import IncidentRelay
from agent.fleet.runs import Arrival
from agent.fleet.state import FleetState
from agent.fleet.views import FleetView
from agent.model.clocks import GatewayTime
from agent.model.events import utc
from support.office import brief, listings, status

START_S = 1_780_000_000


class Watcher:
    """It stands in for the notifier too. Keyword arguments are keys of the office file."""

    def __init__(self, state=None, **keys):
        self.keys = {"upstream": {}, "notify": [{"url": "json://x"}], "timezone": "UTC"} | keys
        self.told, self.notices, self.seconds, self.connected = [], {}, 0, True
        self._start(state or FleetState())

    def restart(self, **keys):
        self.fleet.ledger.store(self.state)
        self.state.gateways = list(self.roster)
        self._start(msgspec.json.decode(msgspec.json.encode(self.state), type=FleetState), **keys)

    def _start(self, state, **keys):
        self.state, self.office = state, build(self.keys | keys, Office)
        self.fleet = Fleet(self.office, state, gets_every_message=True)
        self.roster = self.fleet.roster
        self.outages = GatewayOutages(self.office, self.roster, state, self)
        self.relay = IncidentRelay(self.office, self.roster, self.fleet.ledger, state, self)
        self.relay.drop_unwanted(self.now)

    @property
    def now(self):
        return GatewayTime(self.seconds, START_S + self.seconds)

    def opened(self, notice, _now):
        if notice.id not in self.notices:
            self.told.append(notice.summary)
        self.notices[notice.id] = notice

    def ended(self, id, summary, _now, _resolution):
        self.notices.pop(id, None)
        self.told.append(summary)

    def take(self, messages, retained=False, age_s=None):
        arrival = Arrival(self.now, retained, age_s)
        self.fleet.take(Message(topic, payload, arrival) for topic, payload in messages)

    def hear(self, message, retained=False, age_s=None, **report):
        self.take(listings(message, **report), retained, age_s)

    def status(self, site, run=None, folder=None, **keys):
        """A status of now. With no `run` it is release 0.2.0's."""
        message = status(site, time=utc(self.now.utc_s), **keys)
        return message | ({"run": run, "report": folder or run} if run else {})

    def online(self, site, retained=False, **keys):
        self.hear(self.status(site, **keys), retained)

    def incident(self, site, number, topic_site=None, **keys):
        own = {"id": "x", "site": site, "time": "2026-05-29T02:16:40Z", "state": "open"}
        message = brief(number) | {"type": "incident", "fields": []} | own | keys
        topic = f"stare/{topic_site or site}/incidents/freezer-{number}"
        self.take([(topic, json.dumps(message).encode())])

    def wait(self, seconds, broker_is_up=True):
        """Returns what has been told since the last call."""
        self.connected = broker_is_up
        for _ in range(seconds):
            if broker_is_up:
                self.outages.broker_is_up(self.now)
                self.fleet.ledger.drop_forgotten(self.now)
            else:
                self.outages.broker_is_down("connection refused", self.now)
            self.seconds += 1
        told, self.told = self.told, []
        return told

    def open(self):
        """The notices of the relayed incidents, as a reminder would have them now."""
        return list(self.relay.notices(self.now))

    def view(self):
        gateways = self.fleet.views(self.now, self.outages.unknown)
        keys = {"broker": "b:1883", "connected": self.connected, "problems": []}
        return FleetView(time=utc(self.now.utc_s), gateways=gateways, **keys)

    def gateway(self, name):
        return next(each for each in self.fleet.views(self.now) if each.name == name)
