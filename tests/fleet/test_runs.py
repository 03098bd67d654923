"""Gateways that share a name, and gateways that replace each other."""

import pytest

from support.office import brief, listings, will
from support.watcher import Watcher


@pytest.fixture
def watcher():
    """The gateway `pi` has an incident, which has been told."""
    watcher = Watcher()
    watcher.online("pi", run="a", incidents=[brief(1)])
    assert len(watcher.wait(10)) == 1
    return watcher


def test_twins_are_named_and_close_nothing_of_each_others(watcher):
    for _ in range(3):
        watcher.online("pi", run="b")
        assert watcher.wait(30) == []
        watcher.online("pi", run="a", incidents=[brief(1)])
        assert watcher.wait(30) == []
    assert "2 gateways have the same name" in watcher.gateway("pi").problems[0]

    watcher.hear(will("pi", run="a", report="a"))
    for _ in range(59):
        assert watcher.wait(60) == []
        watcher.online("pi", run="b")
        assert (watcher.gateway("pi").state, watcher.gateway("pi").problems) == ("online", [])
    watcher.wait(60)
    watcher.online("pi", run="b")
    assert "no longer open" in watcher.wait(1)[0]


def test_twins_of_an_earlier_release_are_told_apart_by_their_connections():
    watcher, told = Watcher(), []
    for second in range(0, 180, 60):
        watcher.hear(watcher.status("pi", incidents=[brief(1)]) | {"online_s": 500 + second})
        told += watcher.wait(30)
        watcher.hear(watcher.status("pi") | {"online_s": second})
        told += watcher.wait(30)
    assert (len(told), watcher.gateway("pi").is_shared) == (1, True)


def test_copies_of_one_card_that_evict_each_other_are_twins(watcher):
    for run, other in ("ba", "ab", "ba", "ab"):
        watcher.hear(will("pi", run=other, report="a"))
        watcher.online("pi", run=run, folder="a", incidents=[brief(1)] * (run == "a"))
        assert watcher.wait(2) == []
    assert watcher.gateway("pi").is_shared


@pytest.mark.parametrize("folder", ["a", "new"], ids=["restored", "reinstalled"])
@pytest.mark.parametrize("has_will", [True, False])
def test_a_gateway_that_replaces_another_is_no_twin(watcher, folder, has_will):
    if has_will:
        watcher.hear(will("pi", run="a", report="a"))
    told = []
    for _ in range(5):
        watcher.online("pi", run="b", folder=folder)
        told += watcher.wait(60)
        assert watcher.gateway("pi").problems == []
    assert ["no longer open" in each for each in told] == [True]


def test_a_restored_backup_opens_again_what_it_still_follows(watcher):
    watcher.incident("pi", 1, state="resolved", resolution="recovered")
    watcher.online("pi", run="a", incidents=[brief(1)])
    assert (len(watcher.wait(10)), watcher.open()) == (1, [])
    watcher.online("pi", run="b", folder="a", incidents=[brief(1)])
    assert len(watcher.open()) == 1


@pytest.mark.parametrize(("age_s", "is_twin"), [(30, True), (100, False)])
def test_retained_reports_show_a_twin_but_not_one_that_was_replaced(age_s, is_twin):
    """The later gateway has been online for 60 s."""
    watcher = Watcher()
    watcher.hear(watcher.status("pi", "b") | {"online_s": 60}, True, 0)
    watcher.take(listings(watcher.status("pi", "a", incidents=[brief(1)]))[1:], True, age_s)
    gateway = watcher.gateway("pi")
    assert (gateway.is_shared, gateway.open_incidents) == (is_twin, is_twin)
