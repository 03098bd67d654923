"""What is sent and when, through the whole notifier, with a made-up clock and no child process."""

import random

import pytest

from agent.model.events import BROKER_SCOPE, Incident, source_scope, utc
from agent.notify import policy
from agent.notify.stored import address_keys
from agent.notify.types import SendOutcome, Service
from support.notifying import HOUR, Surroundings, titles


def test_one_when_it_opens_and_one_when_it_ends_and_then_nothing_is_kept():
    gateway = Surroundings()
    gateway.opens("a")
    gateway.opens("a")
    [opening] = gateway.run(2)
    assert (opening.title, opening.body) == ("north: CRITICAL a, limit broken", "a is warm")
    gateway.ends("a")
    [ending] = gateway.run(24 * HOUR)
    assert (ending.title, ending.body) == ("north: RECOVERED a, was: limit broken", "a is over")
    assert (opening.tone, ending.tone) == ("failure", "success")
    assert not [key for key in gateway.disk if "/" in key]


def test_only_a_full_recovery_reads_as_an_all_clear():
    gateway = Surroundings()
    for name, device in (("a", "pump"), ("b", "pump"), ("c", "tank")):
        gateway.opens(name, device)
    gateway.run(2)
    gateway.ends("a")
    gateway.ends("c", "adopted")
    partial, adopted = gateway.run(2)
    assert partial.title.endswith("1 still open")
    assert "Still open: pump" in partial.body
    assert adopted.title.startswith("north: CLOSED tank")
    assert partial.tone == adopted.tone == "info"


def test_reminders_share_a_notification_and_stop_for_a_mute_or_an_acknowledgement():
    gateway = Surroundings()
    gateway.opens("a")
    gateway.run(HOUR)
    gateway.opens("b")
    gateway.run(2)
    gateway.update("a", progress="t is now 32 °C, peak 34.5 °C")
    assert not gateway.run(3 * HOUR - 10)
    [reminder] = gateway.run(20)
    assert reminder.title == "north: STILL CRITICAL 2 incidents (limit broken)"
    assert reminder.body.splitlines() == [
        "a is warm; t is now 32 °C, peak 34.5 °C; open for at least 4 h",
        "b is warm; open for at least 3 h",
    ]
    gateway.update("a", acknowledged=True)
    gateway.update("b", muted=True)
    assert not gateway.run(9 * HOUR)
    gateway.update("b", muted=False)
    assert titles(gateway.run(60)) == ["STILL CRITICAL b, limit broken"]


def test_after_tells_only_of_what_is_still_open_and_unacknowledged():
    gateway = Surroundings({"after": "30m"})
    for name in ("brief", "seen to", "muted", "left"):
        gateway.opens(name)
    gateway.run(600)
    gateway.ends("brief")
    gateway.update("seen to", acknowledged=True)
    gateway.update("muted", muted=True)
    gateway.restart()
    assert not gateway.run(1190)
    assert titles(gateway.run(20)) == ["CRITICAL left, limit broken"]
    for name in list(gateway.open):
        gateway.ends(name)
    assert titles(gateway.run(HOUR)) == ["RECOVERED left, was: limit broken"]


def test_an_entry_gets_only_its_severity_and_its_devices():
    gateway = Surroundings({"severity": "critical", "devices": ["tank*", "line[1]"]})
    gateway.opens("tank-1", severity="warning")
    for name in ("tank-2", "pump", "line[1]"):
        gateway.opens(name)
    assert [text.body for text in gateway.run(60)] == ["tank-2 is warm", "line[1] is warm"]


def test_the_silence_of_a_whole_source_reaches_an_entry_for_some_devices():
    gateway, time = Surroundings({"devices": ["tank*"]}), utc(0)
    outages = [source_scope("sensors/{device}"), BROKER_SCOPE]
    for device in (*outages, "pump"):
        keys = {"id": device, "incident": device, "device": device, "summary": device, "site": "s"}
        keys |= {"kind": "silent", "state": "open", "severity": "critical", "fields": []}
        gateway.notifier.add(Incident(time=time, since=time, **keys), gateway.now)
    assert [text.body for text in gateway.run(2)] == outages


def test_an_asset_is_one_notification_with_its_worst_first():
    gateway = Surroundings()
    gateway.opens("door", asset="cold room", severity="warning", what="silent")
    assert not gateway.run(8)
    gateway.opens("probe", asset="cold room")
    [opening] = gateway.run(60)
    assert opening.title == "north: CRITICAL cold room, 2 incidents (1 limit broken, 1 silent)"
    assert opening.body == "probe is warm\ndoor is warm"


def test_a_storm_is_folded_and_counted_and_a_more_severe_one_gets_through():
    gateway = Surroundings()
    for number in range(150):
        gateway.opens(f"d{number}", severity="warning")
        gateway.run(12)
    gateway.opens("freezer")
    assert "CRITICAL freezer, limit broken" in titles(gateway.run(2))
    gateway.run(301)
    storm = [text for _, text in gateway.sent if "WARNING" in text.title]
    assert len(storm) <= 15
    assert sum(int(n) if (n := x.title.split()[2]).isdigit() else 1 for x in storm) == 150
    assert max(len(text.body) for text in storm) < 1000


def test_in_a_critical_storm_only_devices_that_were_named_wait_for_minutes():
    gateway = Surroundings()
    for number in range(40):
        gateway.opens(f"again {number}", device="door")
        gateway.run(40)
    assert len(gateway.sent) <= 13
    gateway.opens("once more", device="door")
    while not gateway.run(1):
        pass
    gateway.opens("freezer")
    assert [text.body for text in gateway.run(61)] == ["freezer is warm"]


def test_many_at_once_are_one_notification():
    gateway = Surroundings()
    for number in range(12):
        gateway.opens(f"d{number}")
    [opening] = gateway.run(600)
    assert opening.title == "north: CRITICAL 12 incidents (limit broken)"
    assert opening.body.endswith("d9 is warm\nAnd 2 more: d10, d11")


def test_what_waited_through_an_outage_and_a_kill_says_so_and_is_not_repeated():
    gateway = Surroundings({}, {"url": "json://b"})
    gateway.fail("json://a")
    gateway.opens("a")
    assert len(gateway.run(2)) == 1
    gateway.ends("a")
    gateway.run(9 * HOUR)
    assert gateway.notifier.problems() == ["cannot deliver to notify[0] (json): it is down"]
    gateway.fail()
    opening, ending = gateway.restart(gateway.entries[::-1]) + gateway.run(10)
    assert opening.body == "a is warm; it has since ended\nThis notification is 9 h late."
    assert ending.body.startswith("a is over")
    assert [url for url, _ in gateway.sent] == ["json://b"] * 2 + ["json://a"] * 2
    assert not gateway.notifier.problems() + gateway.restart() + gateway.run(HOUR)


def test_a_clock_that_starts_in_the_past_delays_nothing():
    gateway = Surroundings()
    gateway.opens("a")
    gateway.run(0)
    assert len(gateway.restart(clock_step_s=-1e8) + gateway.run(2)) == 1


@pytest.mark.parametrize("change", [Surroundings.reload, Surroundings.restart])
def test_a_corrected_url_gets_what_waited_and_a_new_one_what_is_open(change):
    gateway = Surroundings({"url": "json://typo"})
    gateway.fail("json://typo")
    gateway.opens("past")
    gateway.run(1)
    gateway.opens("present")
    gateway.run(5)
    gateway.ends("past")
    gateway.run(5)
    change(gateway, [{}])
    gateway.run(10)
    change(gateway, [{"url": "json://new"}, {"remind_every": "1h"}])
    gateway.run(10)
    assert [(url, text.body[:12]) for url, text in gateway.sent] == [
        ("json://a", "past is warm"),
        ("json://a", "present is w"),
        ("json://a", "past is over"),
        ("json://new", "present is w"),
    ]
    assert len(gateway.disk) == 4


def test_an_incident_that_the_engine_lost_is_closed_and_a_damaged_record_is_dropped():
    gateway = Surroundings()
    gateway.opens("lost")
    gateway.opens("damaged")
    gateway.run(2)
    del gateway.open["lost"]
    gateway.disk[next(key for key in gateway.disk if key.endswith("/damaged"))] = b'{"\xff'
    gateway.restart()
    assert sorted(titles(gateway.run(5))) == [
        "CLOSED lost, was: limit broken",
        "CRITICAL damaged, limit broken",
    ]


def test_a_text_that_is_refused_blocks_no_other():
    gateway = Surroundings()
    gateway.answer = lambda _, text: SendOutcome("refused" if "spam" in text.body else "sent", "no")
    gateway.opens("spam")
    gateway.run(60)
    gateway.opens("a")
    assert titles(gateway.run(600)) == ["CRITICAL a, limit broken"]
    assert gateway.notifier.problems()


def test_a_recipient_who_fails_gets_it_later_and_the_others_get_it_once():
    gateway = Surroundings(service=Service(recipients=3))
    gateway.answer = lambda url, _: SendOutcome("failed" if url.endswith("#1") else "sent", "451")
    gateway.opens("a")
    gateway.run(HOUR)
    gateway.ends("a")
    gateway.run(5)
    assert "recipient 2 of 3" in gateway.notifier.problems()[0]
    assert (gateway.notifier.status()[0].sent, len(gateway.sent)) == (0, 4)
    gateway.fail()
    assert titles(gateway.restart() + gateway.run(HOUR)) == [
        "CRITICAL a, limit broken",
        "RECOVERED a, was: limit broken",
    ]
    assert {url for url, _ in gateway.sent[4:]} == {"json://a#1"}


def test_what_may_have_arrived_is_tried_seldom_and_holds_up_nothing():
    gateway, tries = Surroundings(), []
    gateway.answer = lambda _, text: tries.append(text.body[0]) or SendOutcome("unsure", "slow")
    gateway.opens("a")
    gateway.run(280)
    gateway.opens("b")
    gateway.run(5)
    assert tries == ["a", "a", "b"]
    gateway.run(24 * HOUR)
    assert tries.count("a") < 15 and gateway.notifier.status()[0].sent == 0


def test_a_service_is_left_alone_for_as_long_as_it_asks():
    gateway = Surroundings()
    gateway.answer = lambda *_: SendOutcome("failed", "429", retry_after_s=900)
    gateway.opens("a")
    gateway.run(2)
    gateway.fail()
    gateway.opens("b")
    gateway.reload([{}])
    assert not gateway.run(890) and len(gateway.run(20)) == 2


def test_an_address_is_its_url_whichever_file_holds_it(tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).write_text("json://a\n")
    gateway = Surroundings({"url": None, "url_file": str(tmp_path / "one")})
    gateway.opens("a")
    gateway.run(2)
    gateway.reload([{"url": None, "url_file": str(tmp_path / "two")}])
    assert not gateway.run(60) + gateway.restart() + gateway.run(60)
    (tmp_path / "two").unlink()
    assert not gateway.run(60)
    (tmp_path / "two").write_text("json://b\n")
    gateway.run(40)
    assert [url for url, _ in gateway.sent] == ["json://a", "json://b"]


def test_what_format_2_stored_under_a_files_name_is_not_told_again(tmp_path):
    (tmp_path / "url").write_text("json://a\n")
    gateway = Surroundings({"url": None, "url_file": str(tmp_path / "url")})
    gateway.opens("a")
    gateway.run(2)
    [old] = address_keys(gateway.built().notify, [str(tmp_path / "url")])
    gateway.disk = {old + key[len(old) :]: value for key, value in gateway.disk.items()}
    assert not gateway.restart() + gateway.run(60) + gateway.restart() + gateway.run(60)
    assert not any(key.startswith(old) for key in gateway.disk)


def test_past_the_bound_ended_warnings_are_given_up_and_counted(monkeypatch):
    monkeypatch.setattr(policy, "MAX_TRACKED", 100)
    gateway = Surroundings()
    gateway.fail("json://a")
    gateway.opens("freezer")
    gateway.ends("freezer")
    for number in range(149):
        gateway.opens(f"d{number}", severity="warning")
        gateway.ends(f"d{number}")
    gateway.run(5)
    assert (len(gateway.disk), gateway.notifier.status()[0].dropped) == (101, 50)
    assert "given up" in gateway.notifier.problems()[0]
    gateway.fail()
    first, *_ = gateway.run(200)
    assert first.body.startswith("freezer is warm")
    assert "50 incidents went untold" in first.body
    assert not gateway.notifier.problems()


@pytest.mark.parametrize("seed", range(10))
def test_whatever_happens_each_opening_and_then_its_ending_arrives(monkeypatch, seed):
    monkeypatch.setattr("agent.notify.wording.MAX_LISTED", 1000)
    draw, gateway = random.Random(seed), Surroundings({}, {"url": "json://b"})
    names = [f"<{number}>" for number in range(30)]
    must_be_told = []
    for name in names:
        severity, asset = draw.choice(["warning", "critical"]), draw.choice([None, "x", "y"])
        must_be_told += [name] * (severity == "critical" or not asset)
        gateway.opens(name, severity=severity, asset=asset)
        gateway.run(draw.choice([0, 1.05, 20, 900]))
        if draw.random() < 0.6:
            gateway.ends(draw.choice(list(gateway.open)))
        gateway.fail(*draw.sample(["json://a", "json://b", "", ""], 2))
        gateway.run(draw.choice([0, 1.05]))
        if draw.random() < 0.4:
            draw.choice([gateway.restart, gateway.reload])(gateway.entries[::-1])
    gateway.fail()
    for name in list(gateway.open):
        gateway.ends(name)
    gateway.run(HOUR)
    for url in ("json://a", "json://b"):
        said = "\n".join(text.body for to, text in gateway.sent if to == url)
        assert all(f"{x} is over" in said for x in names)
        assert all(said.index(f"{x} is warm") < said.index(f"{x} is over") for x in must_be_told)
    assert len(gateway.disk) == 2


def test_stored_records_of_format_2_are_read():
    gateway = Surroundings()
    [address] = gateway.disk
    gateway.disk[f"{address}/a"] = (
        b'{"device":"a","name":"A","what":"silent","severity":"warning","summary":"quiet",'
        b'"opened":1799990000.0,"asset":"x","aliases":["y"],"immediate":true,"told":1799990001.0,'
        b'"ending":["back","recovered",1799996400.0]}'
    )
    [ending] = gateway.restart() + gateway.run(1)
    assert (address, ending.title) == ("646f248ab12f-0", "north: RECOVERED A (x), was: silent")
    assert ending.body == "back\nThis notification is 1 h late."
