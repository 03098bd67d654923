"""What `fleet --serve` opens and ends, with simulated time and no broker."""

import json

import msgspec
import pytest

from agent.config.office import Office
from agent.config.site import build
from agent.fleet.incidents import IncidentRelay
from agent.fleet.outages import GatewayOutages
from agent.fleet.roster import Roster
from agent.fleet.state import FleetState
from agent.model.clocks import GatewayTime
from agent.model.events import utc
from support.office import brief, status, will

START_S = 1_780_000_000


class Watcher:
    def __init__(self, **keys):
        self.keys = {"upstream": {}, "notify": [{"url": "json://x"}], "timezone": "UTC"} | keys
        self.told, self.seconds, self.state, self.roster = [], 0, FleetState(), []
        self.restart()

    def restart(self, **keys):
        office = build(self.keys | keys, Office)
        self.state = msgspec.json.decode(msgspec.json.encode(self.state), type=FleetState)
        self.roster = Roster(office.topics.status, office.sites, list(self.roster))
        self.outages = GatewayOutages(office, self.roster, self.state, self)
        self.relay = IncidentRelay(office, self.state, self)

    @property
    def now(self):
        return GatewayTime(self.seconds, START_S + self.seconds)

    def opened(self, notice, _now):
        self.told.append(notice.summary)

    def ended(self, _id, summary, _now, _resolution):
        self.told.append(summary)

    def hear(self, message, retained=False):
        topic = self.roster.topic("/".join(filter(None, (message["site"], message["agent"]))))
        heard = self.roster.update(topic, json.dumps(message).encode(), self.now, retained=retained)
        self.relay.handle_status(heard, self.now, retained=retained)

    def online(self, site, retained=False, **keys):
        self.hear(status(site, time=utc(self.now.utc_s), **keys), retained)

    def incident(self, site, number, topic_site=None, **keys):
        own = {"id": "x", "site": site, "time": "2026-05-29T02:16:40Z", "state": "open"}
        message = brief(number) | {"type": "incident", "fields": []} | own | keys
        topic = f"stare/{topic_site or site}/incidents/freezer-{number}"
        self.relay.handle_incident(topic, json.dumps(message).encode(), self.now)

    def wait(self, seconds, broker_is_up=True):
        """Returns what has been told since the last call."""
        for _ in range(seconds):
            if broker_is_up:
                self.outages.broker_is_up(self.now)
                self.relay.keep_only(self.roster, self.now)
            else:
                self.outages.broker_is_down("connection refused", self.now)
            self.seconds += 1
        told, self.told = self.told, []
        return told


@pytest.fixture
def watcher():
    watcher = Watcher()
    watcher.online("north", retained=True)
    watcher.online("south", retained=True)
    assert watcher.wait(10) == []
    return watcher


def test_a_gateway_is_told_of_once_when_it_dies_and_once_when_it_returns(watcher):
    watcher.hear(will("north"))
    (told,) = watcher.wait(60)
    assert told.startswith("north has been offline since 28 May 2026, 20:26 UTC")
    watcher.restart()
    watcher.hear(will("north"), retained=True)
    watcher.online("south", retained=True)
    assert watcher.wait(60) == []
    watcher.online("north")
    assert watcher.wait(5) == ["north is back online after 2 min."]


def test_a_gateway_that_died_while_we_were_away_is_told_of(watcher):
    watcher.restart()
    watcher.hear(will("north"), retained=True)
    assert [told.split(".")[0] for told in watcher.wait(10)] == [
        "north is offline",
        "south has no status on the broker",
    ]


def test_an_overdue_status_is_an_outage_and_a_late_will_is_not_a_second(watcher):
    watcher.wait(100)
    watcher.online("south")
    (told,) = watcher.wait(100)
    assert told.startswith("north has sent no status since")
    watcher.hear(will("north"))
    assert watcher.wait(10) == []


def test_a_broker_outage_blames_only_the_gateways_that_stay_away(watcher):
    for site in ("north", "south"):
        watcher.hear(will(site))
    watcher.wait(1)
    (told,) = watcher.wait(3600, broker_is_up=False)
    assert "upstream broker 127.0.0.1:1883" in told
    assert watcher.wait(30) == ["The upstream broker 127.0.0.1:1883 is back after 1 h."]
    watcher.online("south")
    (told,) = watcher.wait(30)
    assert told.startswith("north has been offline")


def test_a_metered_gateway_gets_its_longer_pause_to_reconnect(watcher):
    watcher.online("north", released=True)
    watcher.hear(will("north"))
    watcher.roster.update("stare/south/status", b"", watcher.now, retained=False)
    watcher.wait(10, broker_is_up=False)
    assert len(watcher.wait(300)) == 1
    assert watcher.wait(30)[0].startswith("north")


def test_with_no_retained_messages_a_gateway_gets_the_time_until_its_next_status():
    watcher = Watcher(sites=["north"], upstream={"retain": False})
    assert watcher.wait(3700) == []
    assert watcher.wait(600)[0].startswith("north has no status")


def test_a_forgotten_gateway_ends_its_outage_and_its_incidents(watcher):
    watcher.online("north", incidents=[brief(1)])
    watcher.hear(will("north"))
    assert len(watcher.wait(10)) == 2
    watcher.roster.update("stare/north/status", b"", watcher.now, retained=False)
    outage, incident = watcher.wait(10)
    assert outage == "north was taken off the list."
    assert "may still be open" in incident


def test_an_incident_is_told_once_however_often_it_is_heard(watcher):
    watcher.incident("north", 1)
    watcher.incident("north", 1)
    watcher.online("north", incidents=[brief(1)])
    watcher.restart()
    watcher.online("north", retained=True, incidents=[brief(1, acknowledged=True)])
    assert watcher.wait(1) == [f"north: {brief(1)['summary']}"]
    assert [notice.acknowledged for notice in watcher.relay.notices()] == [True]

    watcher.incident("north", 1, state="resolved", resolution="recovered", summary="it is back")
    watcher.restart()
    watcher.online("north", retained=True, incidents=[brief(1)])
    assert watcher.wait(1) == ["north: it is back"]


def test_the_status_makes_up_for_missed_incident_messages(watcher):
    watcher.online("north", incidents=[brief(1)])
    assert len(watcher.wait(1)) == 1
    watcher.online("north", retained=True)
    watcher.online("north", queued=5)
    watcher.online("north", incidents=[], open_incidents=21)
    watcher.online("north", agent="hall-2")
    watcher.hear(will("north"))
    assert watcher.wait(1) == []
    watcher.online("north")
    (told,) = watcher.wait(1)
    assert "no longer open" in told


def test_only_wanted_sites_are_relayed_and_none_can_speak_for_another(watcher):
    watcher.restart(incidents_of=["n*"])
    watcher.incident("south", 1)
    watcher.incident("north", 2, topic_site="south")
    watcher.incident("north", 3)
    assert watcher.wait(1) == [f"north: {brief(3)['summary']}"]


def test_a_gateway_that_notifies_by_itself_is_relayed_only_once_that_fails(watcher):
    def online(**keys):
        watcher.hear(status("north", time=utc(watcher.now.utc_s), incidents=[brief(1)]) | keys)

    online(notifies=True)
    watcher.restart()
    watcher.incident("north", 1)
    assert watcher.wait(1) == []
    online()
    online(notifies=True)
    assert watcher.wait(1) == [f"north: {brief(1)['summary']}"]


def test_a_site_that_is_asked_for_is_relayed_although_it_notifies(watcher):
    watcher.restart(incidents_of=["north"])
    watcher.hear(status("north", time=utc(watcher.now.utc_s)) | {"notifies": True})
    watcher.incident("north", 1)
    assert len(watcher.wait(1)) == 1


def test_a_relayed_incident_follows_its_gateways_label_values_and_mute(watcher):
    keys = {"label": "Walk-in", "asset": "room", "progress": "t is now 9, peak 12", "muted": True}
    watcher.online("north", incidents=[brief(1, **keys)])
    (notice,) = watcher.relay.notices()
    assert (notice.name, notice.asset, notice.muted) == ("north: Walk-in", "north: room", True)
    assert notice.progress == "by its last status, t is now 9, peak 12"
    watcher.hear(will("north"))
    assert [notice.progress for notice in watcher.relay.notices()] == [""]
