"""Each gateway's state and its age, from status messages."""

import json

import pytest

from agent.fleet import wording
from agent.fleet.roster import Roster
from agent.fleet.runs import Arrival
from agent.model.clocks import GatewayTime
from agent.model.events import utc
from support.office import brief, listings, status, will
from support.watcher import Watcher

TEMPLATE, START_S = "stare/{site}/status", 1_780_000_000


def at(seconds):
    return GatewayTime(seconds, START_S + seconds)


def online(site, seconds=0, **keys):
    return status(site, time=utc(START_S + seconds), **keys)


def hear(roster, message, seconds=0, topic=None, retained=False, **age):
    topic = topic or "/".join(filter(None, ("stare", message["site"], "status", message["agent"])))
    payload = message if isinstance(message, bytes) else json.dumps(message).encode()
    return roster.take_status(topic, payload, Arrival(at(seconds), retained, **age))


def only(roster, seconds=0):
    (name,) = roster
    return roster.view(name, at(seconds))


@pytest.fixture
def roster():
    return Roster(TEMPLATE)


def test_sites_are_ranked_by_what_needs_a_person_and_only_the_fine_are_green():
    watcher, seen = Watcher(sites=["never-heard"]), brief(1, "critical", acknowledged=True)
    for message in (
        online("fine-10"),
        online("fine-2"),
        online("acknowledged", incidents=[seen, seen | {"incident": "other"}]),
        online("muted", withheld=1),
        online("flooded", inbox_dropped=1),
        online("warned", incidents=[seen, brief(2)]),
        online("deaf", local_connected=False),
        online("critical", incidents=[brief(1, "critical")]),
        will("dead"),
    ):
        watcher.hear(message)
    watcher.hear(watcher.status("unheard", "a"), doubt="1 device is not heard")
    assert [(each.name, wording.tone(each)) for each in watcher.fleet.views(at(0))] == [
        *((name, "critical") for name in ("dead", "never-heard", "critical", "deaf")),
        *((name, "warning") for name in ("warned", "flooded", "muted", "acknowledged", "unheard")),
        *((name, "ok") for name in ("fine-2", "fine-10")),
    ]


def test_a_report_that_is_broken_or_another_sites_is_named_and_changes_nothing():
    watcher = Watcher()
    watcher.online("a")
    (_, foreign) = listings(watcher.status("b", "r", incidents=[brief(1)]))[1]
    for payload in (foreign, b"\xff", b'{"type": "report", "data": "AAAA"}'):
        watcher.take([("stare/a/status/report/r", payload)])
        assert "stare/a/status/report/r" in next(watcher.fleet.problems())
    assert (list(watcher.roster), list(watcher.fleet.ledger)) == (["a"], [])


@pytest.mark.parametrize(("released", "overdue_s"), [(False, 180), (True, 4200)])
def test_a_status_is_overdue_when_no_other_follows(roster, released, overdue_s):
    hear(roster, online("a", released=released))
    assert only(roster, overdue_s).state == "online"
    late = only(roster, overdue_s + 1)
    assert (late.state, late.since) == ("stale", utc(START_S))


@pytest.mark.parametrize(("error_s", "word"), [(-86_400 * 400, "behind"), (7200, "ahead")])
@pytest.mark.parametrize("how", [{}, {"retained": True, "age_s": 0}])
def test_a_wrong_clock_is_named_and_misleads_nothing(roster, error_s, word, how):
    hear(roster, online("a", error_s), **how)
    view = only(roster, 60)
    assert (view.state, view.since) == ("online", utc(START_S - 7200))
    assert word in view.problems[0]
    assert only(roster, 200).state == "stale"


def test_without_an_age_from_the_broker_a_retained_status_is_as_old_as_it_says(roster):
    hear(roster, online("a", -3600), retained=True)
    view = only(roster)
    assert (view.state, view.since, view.problems) == ("stale", utc(START_S - 3600), [])


def test_a_last_will_keeps_what_was_last_told_and_when_it_came(roster):
    hear(roster, online("a", incidents=[brief(1)]))
    hear(roster, will("a"), 50)
    hear(roster, will("a"), 900, retained=True)
    view = only(roster, 1000)
    assert (view.state, view.since, view.counts.open_incidents) == ("offline", utc(START_S + 50), 1)


def test_a_retained_will_has_no_time_unless_the_broker_tells_it(roster):
    hear(roster, will("a"), retained=True)
    assert only(roster).since is None
    hear(roster, will("a"), retained=True, age_s=600)
    assert only(roster).since == utc(START_S - 600)


def test_agents_of_one_site_are_apart(roster):
    hear(roster, online("a", agent="hall-1"))
    hear(roster, will("a", "hall-2"))
    states = [(name, roster.state(name, 0)) for name in roster]
    assert states == [("a/hall-1", "online"), ("a/hall-2", "offline")]


@pytest.mark.parametrize(
    "message",
    [
        online("other"),
        b"\xff",
        b"[" * 5000,
        {"type": "check"},
        online("a", queued=10**400),
        online("a") | {"online_s": 10**15},
        online("a") | {"time": "0001-01-01T00:00:00+14:00"},
    ],
)
def test_what_is_no_status_of_that_gateway_is_named_and_changes_nothing(roster, message):
    hear(roster, will("a"))
    assert hear(roster, message, topic="stare/a/status") is None
    assert only(roster).state == "offline"
    assert "stare/a/status" in next(roster.problems())
    hear(roster, online("a"))
    assert list(roster.problems()) == []


def test_a_deleted_status_takes_a_gateway_off_the_list_unless_it_is_expected():
    roster = Roster(TEMPLATE, ["expected"], ["remembered"])
    for site in ("expected", "remembered", "heard"):
        hear(roster, will(site))
        hear(roster, b"", topic=f"stare/{site}/status")
    assert (only(roster).name, only(roster).state) == ("expected", "missing")


def test_past_the_maximum_new_gateways_are_counted_and_known_ones_go_on(roster, monkeypatch):
    monkeypatch.setattr("agent.fleet.roster.MAX_GATEWAYS", 1)
    for message in (will("a"), will("b"), online("a")):
        hear(roster, message)
    assert (only(roster).name, only(roster).state) == ("a", "online")
    assert "1 status message left out" in next(roster.problems())
