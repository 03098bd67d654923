"""`history` and `export`."""

import csv
import json
from datetime import UTC, datetime

import pytest

from agent.control import operations
from agent.history import recorder
from agent.history.export import csv_rows
from agent.history.types import Selection
from agent.site_file import parse_site
from agent.storage import full_disk
from support.disk import no_room
from support.operated import SITE_FILE, Operated
from support.plant import GERMAN


def history(gateway, *words):
    return json.loads(gateway.output("history", "--json", *words))


def exported(gateway, *words):
    return list(csv.DictReader(gateway.output("export", *words).splitlines()))


def send(gateway, *temperatures, every_s=60):
    for temperature in temperatures:
        gateway.report(GERMAN, temperature=temperature)
        gateway.wait(every_s)


def test_an_incident_reads_as_what_happened(empty):
    send(empty, -19, -9, -3.5, -5)
    assert "STILL OPEN; latest -5 °C; peak -3.5 °C" in empty.output("history")
    empty.output("ack", GERMAN, "--note", "on my way", "--by", "night shift")
    send(empty, *[-19] * 10)
    empty.stop()
    empty.start()

    limit, first, second, third, _, last = empty.output("history").splitlines()
    assert limit.endswith(f"{GERMAN}: the limit on temperature is: at most -12 °C.")
    assert first.startswith(f"28 May 2026, 22:27 CEST  critical  {GERMAN}: temperature is -9 °C")
    assert "recovered after 3 min, 28 May 2026, 22:30 CEST" in second and "peak -3.5 °C" in second
    assert third.endswith("acknowledged 28 May 2026, 22:30 CEST by night shift: on my way")
    assert last == "1 incident since 27 May 2026, 22:40 CEST."


def test_an_incident_that_is_open_but_not_in_the_history_is_added_at_the_start(empty):
    send(empty, -9)
    before = history(empty)
    empty.store.write("DELETE FROM history_entries")
    empty.stop()
    empty.start()
    assert len(before) == 1 and history(empty) == before


def test_a_long_history_comes_whole_in_pages(empty, monkeypatch):
    monkeypatch.setattr(operations, "MAX_PAGE", 3)
    devices = [f"d{number}" for number in range(10)]
    empty.run(devices, 1, warm=devices)
    assert sorted(each["device"] for each in history(empty)) == devices


def test_dates_are_the_sites_and_until_includes_its_day(empty):
    send(empty, *[-19] * 60, every_s=3600)
    rows = exported(empty, GERMAN, "--since", "2026-05-29", "--until", "2026-05-29")
    assert [row["time"] for row in rows] == [f"2026-05-29T{h:02}:15:00+02:00" for h in range(24)]
    backwards = empty.command("history", "--since", "1h", "--until", "2h")
    assert (backwards.returncode, backwards.stderr) == (1, "--until 2h is not after --since 1h.\n")


def test_an_export_has_each_reading_once_and_no_row_for_a_gap(empty, monkeypatch):
    monkeypatch.setattr(recorder, "EXPORT_PAGE_AGGREGATES", 5)
    quarters = {}
    for step in range(120):
        temperature = -20 + step % 7 / 4
        quarters.setdefault(empty.now.utc_s // 900 * 900, []).append(temperature)
        send(empty, temperature, every_s=90_000 if step % 40 == 20 else 200)
        if step == 50:
            empty.stop()
            empty.start()
    found = {
        datetime.fromisoformat(row["time"]).timestamp(): [
            float(row[key]) for key in ("min", "max", "count")
        ]
        for row in exported(empty, GERMAN)
    }
    assert list(found) == list(quarters)
    for time_s, values in quarters.items():
        wanted = [min(values), max(values), len(values)]
        assert found[time_s] == pytest.approx(wanted, abs=1e-4)


def test_what_is_older_than_keep_is_gone(tmp_path):
    gateway = Operated(tmp_path, SITE_FILE + "history: {keep: 2d}\n")
    send(gateway, -9, *[-19] * 99, every_s=3600)
    assert len(exported(gateway, GERMAN)) == 48
    assert not any(each["kind"] == "limit" for each in history(gateway, "--since", "30d"))
    assert gateway.store.query("SELECT count(DISTINCT day) <= 3 FROM history_days") == [(1,)]
    gateway.kill()


def test_the_history_waits_in_memory_while_the_disk_is_full(empty):
    with no_room():
        send(empty, -9)
        said = empty.output("ack", GERMAN, "--note", "on my way")
        send(empty, *[-19] * 30, every_s=3600)
        renamed = empty.command("rename", GERMAN, "other")
    assert "a restart would undo this" in said
    assert "Nothing was renamed: cannot write" in renamed.stderr
    empty.stop()
    empty.start()
    assert history(empty, "--since", "2d")[-1]["note"] == "on my way"
    assert len(exported(empty, GERMAN)) == 30


def test_what_a_full_disk_costs_is_counted(empty, monkeypatch):
    monkeypatch.setattr(full_disk, "MAX_WAITING_BYTES", 1000)
    with no_room():
        empty.store.put_note("any", 1)
        assert not empty.commit()
        send(empty, *[-19] * 30, every_s=900)
        empty.recorder.before_commit()
    assert empty.recorder.aggregates.lost >= 30 - len(exported(empty, GERMAN)) > 0


@pytest.mark.parametrize(
    ("field", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-5V rail", "'-5V rail"),
        ("a;=1+1", "a;'=1+1"),
        ("a\n=1", r"a\n=1"),
        ('flow, "hot" in l/min', 'flow, "hot" in l/min'),
        ("ds18b20-1 °C", "ds18b20-1 °C"),
    ],
)
def test_a_fields_name_stays_text_in_a_spreadsheet(field, cell):
    (row,) = csv.reader(csv_rows([(0, field, -1.5, -0.0, 2.0, 3)], UTC).splitlines())
    assert row == ["1970-01-01T00:00:00+00:00", cell, "-1.5", "0", "2", "3"]


def test_a_running_mute_that_the_history_lacks_is_added_once_at_the_start(empty):
    empty.report("0x1", temperature=-19)
    empty.mute("0x1", 7200, "defrost")
    for _ in range(2):
        empty.stop()
        empty.start()
    line = "Walk-in freezer, until 29 May 2026, 00:26 CEST (defrost)"
    assert empty.output("history").count(line) == 1


def test_a_state_has_no_peak(tmp_path):
    with Operated(tmp_path, SITE_FILE.replace("{max: -12}", "{must_be: true}")) as gateway:
        send(gateway, True, False, True, True)
        (entry,) = history(gateway)
    assert (entry["resolution"], entry["peak"]) == ("recovered", None)


@pytest.mark.parametrize("days", [5, 25])
def test_last_nights_incident_is_found_although_the_sensors_clock_is_slow(empty, days):
    for temperature in (-19, -9, -19, -19):
        empty.report(GERMAN, temperature=temperature, time=empty.now.utc_s - days * 86_400)
        empty.wait(60)
    (entry,) = history(empty)
    empty.output("ack", entry["incident"], "--note", "door")
    assert "the gateway learned of it 28 May 2026, 22:2" in empty.output("history")
    assert f"1 min ago, dated {days} d earlier" in empty.output("status")


def test_each_change_of_a_limit_is_on_record_once(empty):
    send(empty, -19)
    for bound in (-12, -5, -5):
        empty.stop()
        empty.site = parse_site(SITE_FILE.replace("-12", str(bound)).encode(), "site.yaml")
        empty.start()
        send(empty, -19)
    _, change, _, _ = empty.output("history").splitlines()
    assert change.endswith("is now: at most -5 °C. It was: at most -12 °C.")
    now, before = empty.recorder.limits(Selection()).entries
    assert (before.until, now.until) == (now.since, None)
    assert [each.in_force.limits["temperature"][0].max for each in (before, now)] == [-12, -5]


@pytest.mark.parametrize("outlasts", [False, True])
def test_a_fault_under_a_mute_is_on_record_through_a_kill(empty, outlasts):
    send(empty, -19)
    empty.output("mute", GERMAN, "--for", "10m", "--reason", "cleaning")
    send(empty, -9, 41.5)
    empty.commit()
    empty.kill()
    empty.start()
    send(empty, *[-9] * (10 * outlasts), -19)
    [entry] = history(empty)
    assert (entry["peak"], entry["mute_reason"], entry["withheld"]) == (
        41.5,
        "cleaning",
        not outlasts,
    )
    assert entry["resolution"] == "recovered"
    assert ("so nobody was told" in empty.output("history")) != outlasts
    assert max(float(row["max"]) for row in exported(empty, GERMAN)) == 41.5


def test_after_a_power_cut_a_silence_begins_at_the_last_reading_that_the_history_has(empty):
    send(empty, *[-19] * 120)
    empty.commit(everything=True)
    send(empty, *[-19] * 180)
    cut_s = empty.now.utc_s
    empty.commit()
    empty.kill()
    empty.start()
    empty.wait(3600)
    [silent] = empty.engine.open_incidents()
    assert 0 <= cut_s - silent.since.timestamp() <= 900
