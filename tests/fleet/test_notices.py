"""What `fleet --serve` opens and ends, with simulated time and no broker."""

import json
from pathlib import Path

import pytest

from agent.fleet import wording
from agent.fleet.state import StateFile
from agent.fleet.views import fleet_json
from agent.model.events import utc
from agent.notify.policy import Policy
from support.office import brief, listings, status, will
from support.watcher import Watcher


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
    watcher.take([("stare/south/status", b"")])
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
    watcher.take([("stare/north/status", b"")])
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
    assert [notice.acknowledged for notice in watcher.open()] == [True]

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
    (notice,) = watcher.open()
    assert (notice.name, notice.asset, notice.muted) == ("north: Walk-in", "north: room", True)
    assert notice.progress == "by its last status, t is now 9, peak 12"
    watcher.hear(will("north"))
    assert watcher.open()[0].progress == f"{wording.UNHEARD}; t was last 9, peak 12"


def thirty(acknowledged):
    """Thirty incidents in a gateway's order, of which the last ones are acknowledged."""
    return [brief(n, acknowledged=n >= 30 - acknowledged) for n in range(30)]


def test_a_late_office_knows_every_incident_and_its_acknowledgement():
    watcher = Watcher()
    watcher.hear(watcher.status("north", "a", incidents=thirty(0)) | {"notifies": True}, True)
    assert (watcher.wait(60), watcher.gateway("north").open_incidents) == ([], 30)
    watcher.online("north", run="a", incidents=thirty(5))
    assert len(watcher.wait(60)) == 30
    watcher.take(listings(watcher.status("north", "a", incidents=thirty(5)))[:1])
    assert sum(notice.acknowledged for notice in watcher.open()) == 5
    assert {notice.what for notice in watcher.open()} == {"limit broken"}
    watcher.online("north", run="a", incidents=thirty(5)[:29])
    assert ["freezer-29: no longer open" in told for told in watcher.wait(1)] == [True]


def test_what_an_earlier_release_leaves_out_is_known_from_messages_or_said_to_be_unsure(watcher):
    watcher.hear(watcher.status("north") | {"notifies": True})
    for number in range(30):
        watcher.incident("north", number)
    assert watcher.wait(60) == []
    watcher.online("north", incidents=thirty(5))
    assert len(watcher.wait(1)) == 30
    unsure = [notice for notice in watcher.open() if "perhaps acknowledged" in notice.what]
    assert [notice.progress for notice in unsure] == [wording.UNLISTED] * 10
    watcher.online("north", incidents=thirty(11))
    assert sum(notice.acknowledged for notice in watcher.open()) == 11


def test_last_known_incidents_outlast_a_restart_by_the_file_or_by_the_broker(watcher):
    online = watcher.status("south", "a", incidents=thirty(0))
    watcher.hear(
        watcher.status("north", incidents=[brief(1)], open_incidents=3) | {"notifies": True}
    )
    watcher.restart()
    watcher.hear(will("north"), retained=True)
    watcher.take([*listings(online)[1:], *listings(will("south", run="b", report="a"))], True)
    found = [(each.state, len(each.incidents)) for each in map(watcher.gateway, watcher.roster)]
    assert found == [("offline", 1), ("offline", 30)]
    assert watcher.gateway("north").open_incidents == 3


def test_the_state_of_the_last_release_opens_whole(tmp_path):
    """Release 0.2.0 wrote the file, after it had told of south's outage and north's incidents."""
    stored = Path(__file__).with_name("fleet-0.2.0.json").read_text()
    (tmp_path / "fleet.json").write_text(stored)
    file, stored = StateFile(tmp_path), json.loads(stored)
    file.close()
    watcher = Watcher(file.state)
    watcher.restart()
    assert (watcher.state.identity, watcher.state.ended) == (stored["identity"], stored["ended"])
    assert watcher.state.notifier.keys() == stored["notifier"].keys()
    same = ("id", "device", "name", "what", "severity", "summary", "asset", "acknowledged", "muted")
    assert [[getattr(notice, key) for key in same] for notice in watcher.open()] == [
        [each["notice"][key] for key in same] for each in stored["incidents"]["north"].values()
    ]
    watcher.hear(will("south"), retained=True)
    watcher.online("west", retained=True)
    watcher.online("north", retained=True, incidents=[brief(1), brief(2), brief(3)])
    assert watcher.wait(10) == []
    watcher.incident("north", 1, state="resolved", resolution="recovered", summary="it is back")
    assert watcher.wait(1) == ["north: it is back"]


def test_a_broker_that_stops_cleanly_takes_no_gateway_offline(watcher):
    def states():
        fleet = watcher.view()
        return {each.name: wording.state(each, fleet.connected) for each in fleet.gateways}

    watcher.hear(will("south"))
    watcher.wait(10)
    watcher.hear(will("north"))
    watcher.wait(60, broker_is_up=False)
    assert states() == {"north": "was online", "south": "was offline"}
    assert [each["state"] for each in json.loads(fleet_json(watcher.view()))] == [
        "offline",
        "online",
    ]
    watcher.wait(30)
    assert states() == {"north": "not heard yet", "south": "offline"}
    watcher.wait(30)
    assert states() == {"north": "offline", "south": "offline"}


@pytest.mark.parametrize(
    ("run", "of_silence", "of_death"),
    [
        ("a", ["freezer*", "north/freezer-1", "north"], ["freezer*", "north/freezer-1", "north"]),
        (None, ["freezer*", "pump*", "north/freezer-1", "north"], ["north/freezer-1", "north"]),
    ],
)
def test_an_entry_for_some_devices_hears_that_they_are_unwatched(run, of_silence, of_death):
    globs = ["freezer*", "pump*", "north/freezer-1", "south/freezer*", "north", "south"]
    watcher = Watcher(notify=[{"url": "json://x", "devices": [glob]} for glob in globs])
    watcher.online("south")
    watcher.hear(watcher.status("north", run), devices=["freezer-1"])
    watcher.incident("north", 1, kind="silent", device="(local broker)")
    watcher.wait(1)
    watcher.hear(will("north", **{"run": run, "report": run} if run else {}))
    watcher.wait(10)
    assert [
        [
            entry.devices[0]
            for entry in watcher.office.notify
            if Policy(entry, watcher.office.calendar()).wants(notice)
        ]
        for notice in watcher.notices.values()
    ] == [of_silence, of_death]


def test_past_the_maximum_incidents_are_counted(watcher, monkeypatch):
    monkeypatch.setattr("agent.fleet.ledger.MAX_OPEN", 25)
    monkeypatch.setattr("agent.fleet.relay.MAX_RELAYED", 22)
    watcher.online("north", run="a", incidents=thirty(0))
    assert (len(watcher.wait(1)), watcher.gateway("north").open_incidents) == (22, 30)
    assert "5 mentions" in next(watcher.fleet.problems())
    assert "3 mentions" in next(watcher.relay.problems())


def test_an_alarm_keeps_its_name_in_the_office():
    watcher = Watcher()
    watcher.hear(watcher.status("plant", "a", incidents=[brief(1, condition="water leak")]))
    assert [notice.what for notice in watcher.open()] == ["water leak"]
