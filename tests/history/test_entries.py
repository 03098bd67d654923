"""Incidents, mutes and actions in real SQLite, and the bounds on the whole history."""

from msgspec.structs import replace

from agent.config.history import HistorySettings
from agent.config.section import Duration
from agent.history.aggregates import DayRows
from agent.history.columns import as_array
from agent.history.entries import Entries
from agent.history.retention import delete_some, shortfall, sizes
from agent.history.types import MAX_NOTES, Note, PastIncident, PastMute, Selection
from agent.model.clocks import DAY_S
from agent.model.events import Incident, utc


def opening(incident, time_s, device="a"):
    return Incident(
        id=incident,
        incident=incident,
        site="s",
        device=device,
        time=utc(time_s + 5),
        kind="limit",
        state="open",
        severity="critical",
        since=utc(time_s),
        summary="too warm",
        fields=[],
        peak=30.0,
    )


def ending(opened, time_s):
    more = {"resolution": "recovered", "summary": "cold again", "peak": 34.5}
    return replace(opened, time=utc(time_s), state="resolved", **more)


def add(entries, incident, start_s, end_s=None, device="a"):
    entries.add_incident(opened := opening(incident, start_s, device))
    if end_s is not None:
        entries.add_incident(ending(opened, end_s))


def ids(entries, **selection):
    return [each.incident for each in entries.page(PastIncident, Selection(**selection)).entries]


def test_an_incident_keeps_its_opening_its_note_and_its_end(store):
    entries, opened = Entries(store), opening("x", 100)
    entries.add_incident(opened)
    entries.acknowledge(entries.incident("x"), Note(utc(150), "night shift", "on my way"))
    entries.acknowledge(entries.incident("x"), Note(utc(160), "fitter", None))
    entries.add_incident(opened)
    entries.add_incident(ending(opened, 200))
    (found,) = entries.page(PastIncident, Selection()).entries
    assert (found.since, found.opened, found.resolved) == (utc(100), utc(105), utc(200))
    assert (found.summary, found.ending, found.peak) == ("too warm", "cold again", 34.5)
    assert (found.acknowledged_at, found.note) == (utc(150), "on my way")
    assert [(each.by, each.text) for each in found.notes] == [
        ("night shift", "on my way"),
        ("fitter", None),
    ]


def test_an_incident_has_a_bounded_number_of_notes(store):
    entries = Entries(store)
    add(entries, "x", 100)
    for number in range(MAX_NOTES + 5):
        entries.acknowledge(entries.incident("x"), Note(utc(number), "cron", None))
    assert len(entries.incident("x").notes) == MAX_NOTES


def test_a_selection_has_what_overlaps_it(store):
    entries = Entries(store)
    for each in [("open", 0), ("before", 10, 90), ("into", 50, 110), ("after", 200, 300)]:
        add(entries, *each)
    add(entries, "inside", 120, 130, device="b")
    assert ids(entries, start_s=100, end_s=200) == ["open", "inside", "into"]
    assert ids(entries, start_s=100, end_s=200, open_first=False) == ["inside", "into", "open"]
    assert ids(entries, device="b") == ["inside"]
    assert ids(entries, offset=1, limit=2) == ["after", "inside"]
    assert ids(entries, offset=10**30) == []
    assert entries.page(PastIncident, Selection(limit=1)).total == 5


def test_a_new_mute_ends_the_running_one_of_its_device(store):
    entries = Entries(store)
    for device, since, until in [("a", 0, 100), ("b", 0, 100), ("a", 40, 500), ("a", 60, 60)]:
        entries.add_mute(PastMute(device=device, since=utc(since), until=utc(until)))
    mutes = entries.page(PastMute, Selection()).entries
    spans = [(each.device, each.since.timestamp(), each.until.timestamp()) for each in mutes]
    assert spans == [("a", 40, 60), ("b", 0, 100), ("a", 0, 40)]


def test_after_damage_the_open_incidents_are_the_engines_again(store):
    entries = Entries(store)
    for each in [("past", 0, 10), ("damaged", 20), ("forgotten", 30)]:
        add(entries, *each)
    store.write("UPDATE history_entries SET value = substr(value, 2) WHERE id = 'damaged'")
    assert ids(entries) == ["forgotten", "past"]
    entries.reconcile_open([opening("damaged", 20)], utc(99))
    assert ids(entries) == ["damaged", "forgotten", "past"]
    assert "not known whether it recovered" in entries.incident("forgotten").ending


def fill(store, days):
    entries = Entries(store)
    add(entries, "open", 0)
    for day in range(days):
        quarters = [(day * DAY_S + 900 * i, i**3 % 997, 1, 1, 1, None, None) for i in range(96)]
        for field in "tuvw":
            DayRows(store).add("a", field, day, as_array(quarters))
        add(entries, str(day), day * DAY_S, day * DAY_S + 60)
    return entries


def trim(store, now_s, **settings):
    while delete_some(store, HistorySettings(**settings), now_s, 0):
        pass
    return sorted(DayRows(store).days("a", 0, 1e11))


def test_what_is_older_than_keep_goes_but_an_open_incident(store):
    entries = fill(store, 10)
    assert trim(store, 9.5 * DAY_S, keep=Duration(3 * DAY_S)) == [6, 7, 8, 9]
    assert ids(entries) == ["open", "9", "8", "7"]


def test_a_clock_that_jumps_ahead_erases_nothing(store):
    entries = fill(store, 10)
    assert len(trim(store, 20_000 * DAY_S)) == 10
    assert len(ids(entries)) == 11


def test_past_the_size_the_oldest_aggregates_go_and_incidents_stay(store):
    entries = fill(store, 20)
    half = sum(sizes(store)) / 2
    days = trim(store, 20 * DAY_S, max_megabytes=half / 1e6)
    assert 0.95 * half < sum(sizes(store)) <= half
    assert days == list(range(days[0], 20))
    assert len(ids(entries)) == 21


def test_a_history_that_was_cut_short_is_a_problem_until_it_has_more_room_or_is_whole(store):
    fill(store, 20)
    settings = HistorySettings(max_megabytes=sum(sizes(store)) / 2e6)
    assert shortfall(store, settings, 20 * DAY_S) is None
    days = trim(store, 20 * DAY_S, max_megabytes=settings.max_megabytes)
    whole = sum(len(DayRows(store).fields("a", d * DAY_S, d * DAY_S + 1)) == 4 for d in days)
    assert f"whole for only {whole} days" in shortfall(store, settings, 20 * DAY_S)
    assert shortfall(store, replace(settings, max_megabytes=1), 20 * DAY_S) is None
    assert shortfall(store, replace(settings, keep=Duration(5 * DAY_S)), 20 * DAY_S) is None


def test_a_storm_of_incidents_cannot_push_out_the_aggregates(store):
    entries = fill(store, 2)
    for number in range(300):
        add(entries, f"storm {number}", DAY_S + number, DAY_S + number + 10)
    assert trim(store, 2 * DAY_S, max_megabytes=0.03) == [0, 1]
    assert sum(sizes(store)) <= 30_000
    assert ids(entries, limit=2) == ["open", "storm 299"]
