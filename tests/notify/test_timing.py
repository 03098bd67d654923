"""Fewer messages, better timed: hours, threads, the digest, and the gateway's own problems."""

from datetime import UTC, datetime

import pytest

from agent.config.calendar import Calendar
from agent.config.notify import Notify
from agent.notify import rota
from agent.notify.problems import ProblemNotices
from agent.notify.types import Overview, Service
from support.notifying import HOUR, MONDAY_S, Surroundings, titles

DAY = 24 * HOUR
WARNING = {"severity": "warning"}


def anomaly(gateway, number, since_s, **keys):
    keys |= {"kind": "anomaly", "what": "unusual behaviour", "since_s": since_s} | WARNING
    gateway.opens(f"m{number}", incident=f"run-{number}", **keys)


def clock_times(gateway):
    return [f"{datetime.fromtimestamp(each, UTC):%a %H:%M}" for each in gateway.sent_s]


def test_a_warning_reminds_once_a_day_and_only_a_critical_incident_rings():
    gateway = Surroundings()
    gateway.opens("a", **WARNING)
    assert [text.loudness for text in gateway.run(2 * DAY + 60)] == ["normal"] * 3
    gateway.ends("a")
    gateway.opens("b")
    sent = gateway.run(4 * HOUR + 60)
    assert [text.loudness for text in sent] == ["ringing", "quiet", "ringing"]


def test_what_is_still_open_when_its_hours_begin_is_told_then_as_one():
    gateway = Surroundings({"during": "workdays 07:00-18:00"}, utc_s=MONDAY_S)
    for name in ("brief", "a", "b", "muted"):
        gateway.opens(name)
        gateway.run(HOUR)
    gateway.ends("brief")
    gateway.update("muted", muted=True)
    gateway.restart()
    [opening] = gateway.run(4 * HOUR)
    assert opening.title == "north: CRITICAL 2 incidents (limit broken)"
    assert "late" not in opening.body
    gateway.update("b", acknowledged=True)
    gateway.run(12 * HOUR)
    gateway.ends("a")
    gateway.run(12 * HOUR)
    assert clock_times(gateway) == ["Mon 07:00", "Mon 11:00", "Mon 15:00", "Tue 07:00"]
    assert gateway.sent[-1][1].body == "a is over"


def test_a_rota_hands_an_open_incident_on():
    day, night = {"during": "07:00-19:00"}, {"url": "json://night", "during": "19:00-07:00"}
    gateway = Surroundings(day, night, utc_s=MONDAY_S + 18 * HOUR)
    gateway.opens("a")
    gateway.run(2 * HOUR)
    assert [url for url, _ in gateway.sent] == ["json://a", "json://night"]
    assert clock_times(gateway) == ["Mon 18:00", "Mon 19:00"]


def test_what_failed_in_its_hours_is_told_in_the_next_although_it_has_ended():
    gateway = Surroundings({"during": "07:00-19:00"}, utc_s=MONDAY_S + 6 * HOUR)
    gateway.fail("json://a")
    gateway.opens("a")
    gateway.run(14 * HOUR)
    gateway.ends("a")
    gateway.fail()
    assert len(gateway.run(12 * HOUR)) == 2 and clock_times(gateway) == ["Tue 07:00"] * 2


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        ([{}, {"during": "mon"}], []),
        ([{"during": "07:00-19:00"}, {"during": "19:00-07:00"}], []),
        ([{"during": "mon-fri"}], ["from Sat 7 Mar 00:00 to Mon 9 Mar 00:00; from Sat 14 Mar"]),
        ([{"during": "workdays"}, {"during": "sat,sun"}], ["times: from Fri 3 Apr 00:00 to Sat"]),
        ([{"during": "2026-03-01 to 2026-03-31"}], ["times: from Wed 1 Apr 00:00 on."]),
        ([{"devices": ["tank*"], "during": "tue-sun"}, {"devices": ["pump"]}], ["'tank*' at"]),
        ([{"devices": ["tank*"], "during": "mon"}, {}], []),
        ([{"digest": "07:00"}], ["only digests"]),
    ],
)
def test_hours_in_which_nobody_would_hear_are_named(entries, said):
    entries = [Notify(url="json://a", **each) for each in entries]
    found = list(rota.warnings(entries, Calendar.of("UTC", "DE"), MONDAY_S))
    assert all(part in text for part, text in zip(said, found, strict=True))


def test_a_later_warning_of_an_asset_goes_with_its_threads_messages():
    gateway = Surroundings()
    gateway.opens("probe", asset="room")
    [first] = gateway.run(60)
    gateway.opens("pack", asset="room", **WARNING)
    assert not gateway.run(HOUR) + gateway.restart()
    gateway.opens("door", asset="room")
    [second] = gateway.run(60)
    assert second.page == first.page and second.loudness == "ringing"
    assert set(second.body.splitlines()[1:]) == {
        f"Also open: {x} is warm" for x in ("probe", "pack")
    }
    gateway.ends("pack")
    assert not gateway.run(HOUR)
    gateway.ends("probe")
    gateway.ends("door")
    assert titles(gateway.run(60)) == ["RECOVERED room, 3 incidents (limit broken)"]


def test_a_warning_is_told_at_once_if_its_assets_incident_is_acknowledged():
    gateway = Surroundings()
    gateway.opens("probe", asset="room")
    gateway.run(60)
    gateway.update("probe", acknowledged=True)
    gateway.opens("pack", asset="room", **WARNING)
    assert titles(gateway.run(60)) == ["WARNING pack (room), limit broken"]


def test_a_change_of_shifts_is_one_message_with_one_answer():
    gateway = Surroundings(http={"url": "https://north.example.com/"})
    for number in range(1, 4):
        anomaly(gateway, number, 1e9 + 60 * number, unnoticed_s=2700)
        gateway.run(170)
    anomaly(gateway, 9, 1e9 - DAY, unnoticed_s=DAY)
    together, other = gateway.run(HOUR)
    assert together.footer.splitlines() == [
        "Answer: https://north.example.com/answer?token=<run-1,2,3>",
        "If this is no fault: stare-agent ack run-1,2,3 --normal",
    ]
    assert other.link.endswith("<run-9>")
    for number in (4, 5):
        anomaly(gateway, number, 1e9 + 1800)
        gateway.run(200)
    [later] = gateway.run(HOUR)
    assert later.link.endswith("<run-1,2,3,4,5>")


def test_no_button_calls_unrelated_incidents_normal():
    gateway = Surroundings({"url": "ntfy://a/b", "buttons": True})
    anomaly(gateway, 1, 0)
    anomaly(gateway, 2, DAY)
    one, _, reminder = gateway.run(DAY + 60)
    assert one.buttons["No fault"] == "normal <run-1> gateway"
    assert list(reminder.buttons) == ["Acknowledge", "Mute 2 h"]


def test_a_pager_gets_a_page_for_each_thread_and_ends_it_with_its_last_incident():
    gateway = Surroundings(
        {"during": "00:00-01:00"}, service=Service(is_pager=True), utc_s=MONDAY_S
    )
    for number in range(8):
        gateway.opens(f"d{number}", asset="room" if number < 2 else None)
    pages = {text.body.split()[0]: text.page for text in gateway.run(2 * HOUR)}
    assert len(set(pages.values())) == len(pages) == 7
    gateway.restart()
    for name in ("d0", "d5", "d6", "d7", "d4"):
        gateway.ends(name)
    ended = {text.page for text in gateway.run(60) if text.ends_page}
    assert ended == {pages[f"d{number}"] for number in (4, 5, 6, 7)}
    gateway.ends("d1")
    assert [(text.page, text.ends_page) for text in gateway.run(60)] == [(pages["d0"], True)]


def test_a_digest_is_the_days_one_message():
    gateway = Surroundings({"digest": "07:00"}, utc_s=MONDAY_S + 8 * HOUR)
    [quiet] = gateway.run(DAY)
    assert (quiet.title, quiet.body) == ("north: daily digest: all is quiet", "All is heard.")
    gateway.opens("brief", **WARNING)
    gateway.opens("long")
    gateway.run(HOUR)
    gateway.ends("brief")
    gateway.summary = Overview(
        "Most is heard.",
        {"muted": [(("oven",), "Oven")], "not heard": [(("pump",), "Pump: never heard")]},
    )
    gateway.run(1)
    gateway.restart()
    [busy] = gateway.run(DAY)
    assert busy.title == "north: daily digest: 1 open, 1 ended, 1 muted, 1 not heard"
    assert busy.body.split("\n\n") == [
        "Open:\n- CRITICAL long is warm; open for at least 23 h",
        "Ended:\n- WARNING brief is warm. brief is over",
        "Muted:\n- Oven",
        "Not heard:\n- Pump: never heard",
        "Most is heard.",
    ]
    [late] = gateway.restart(clock_step_s=DAY) + gateway.run(HOUR)
    assert "brief" not in late.body and "This digest is 2 h late." in late.body
    assert clock_times(gateway) == ["Tue 07:00", "Wed 07:00", "Thu 09:00"]


def test_a_digest_on_workdays_tells_of_the_weekend_on_monday():
    gateway = Surroundings({"digest": "7:00", "during": "workdays"}, utc_s=MONDAY_S - 2 * DAY)
    gateway.opens("a")
    gateway.ends("a")
    [text] = gateway.run(3 * DAY)
    assert "a is over" in text.body and clock_times(gateway) == ["Mon 07:00"]


def test_a_problem_is_told_once_through_its_comings_and_goings_and_a_restart():
    gateway = Surroundings({}, {"url": "json://b", "severity": "critical"})
    gateway.notices = lambda: list(problems.notices())
    problems = ProblemNotices(gateway.notifier, gateway.now, "gateway")

    def lasting(seconds, *texts):
        for _ in range(seconds // 10):
            problems.update("", texts, gateway.now)
            gateway.run(10)

    lasting(60, "the disk has 12 MB left", "cannot deliver to notify[1] (json): it is down")
    lasting(300)
    lasting(60, "the disk has 3 MB left")
    gateway.restart()
    problems = ProblemNotices(gateway.notifier, gateway.now, "gateway")
    lasting(60, "the disk has 0 MB left")
    lasting(700)
    assert [text.body for _, text in gateway.sent] == [
        "The gateway has a problem: the disk has 12 MB left",
        "This is over: The gateway has a problem: the disk has 0 MB left",
    ]
