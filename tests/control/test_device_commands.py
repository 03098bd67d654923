"""`mute`, `relearn`, `ack`, `rename` and `learn`."""

import json
import random
import unicodedata

import pytest

from agent.control.requests import Refusal, Relearn, SetMute, ShowStatus
from agent.model.events import Incident, joined_ids, utc
from agent.model.readings import Message
from support.operated import SITE_FILE, Operated
from support.plant import GERMAN, START_S

BOTH = ["freezer-1", GERMAN]


def history(gateway, *words):
    return json.loads(gateway.output("history", "--json", *words))


def refusal(gateway, *words):
    result = gateway.command(*words)
    assert result.returncode == 1
    return result.stderr


def test_a_mute_holds_an_incident_back_until_it_expires(gateway):
    said = gateway.output("mute", unicodedata.normalize("NFD", GERMAN), "--for", "1h30m")
    assert said == (
        f"{GERMAN} is muted until 29 May 2026, 01:46 CEST. "
        f"Limits silenced: temperature on {GERMAN}.\n"
    )

    gateway.run(BOTH, 89, warm=[GERMAN])
    assert (gateway.states()[GERMAN], gateway.status().incidents) == ("muted", [])
    gateway.run(BOTH, 2, warm=[GERMAN])
    assert gateway.states()[GERMAN] == "incident"


def test_a_glob_mutes_its_devices_and_the_history_has_how_long_and_why(gateway):
    gateway.run([*BOTH, "freezer-2"], 1)
    said = gateway.output("mute", "freezer-*", "--for", "2h", "--reason", "descaling")
    assert said == (
        "2 devices are muted until 29 May 2026, 02:17 CEST: freezer-1, freezer-2. "
        "Limits silenced: temperature on 2 devices. Leak, smoke, gas and CO alarms stay on.\n"
    )
    assert gateway.states() == {"freezer-1": "muted", "freezer-2": "muted", GERMAN: "ok"}

    gateway.run([*BOTH, "freezer-2"], 10)
    assert gateway.output("mute", "freezer-1", "--for", "0") == "freezer-1 is not muted.\n"
    text = gateway.output("history")
    assert "freezer-1, until 29 May 2026, 00:27 CEST (descaling)" in text
    assert "freezer-2, until 29 May 2026, 02:17 CEST (descaling)" in text


def test_a_mute_of_an_asset_or_a_glob_says_which_alarms_stay_on(tmp_path):
    site_file = SITE_FILE.replace("sources:", "sources:\n  - preset: zigbee2mqtt")
    with Operated(tmp_path, site_file) as gateway:
        gateway.run(["freezer-1", "pump"], 1)
        leak = b'{"water_leak": true}'
        gateway.engine.handle(Message("zigbee2mqtt/freezer-drain", leak, False, gateway.now))
        gateway.wait(5)
        alarm = "water_leak on freezer-drain"
        assert gateway.output("mute", "cold-room", "--for", "1h").endswith(
            ": freezer-1, freezer-drain. Limits silenced: temperature on freezer-1. Leak, smoke, "
            f"gas and CO alarms stay on: {alarm}. To silence one, mute its device by name.\n"
        )
        states = {"freezer-1": "muted", "freezer-drain": "incident", "pump": "calibrating"}
        assert gateway.states() == states
        assert f"alarms that stay on: {alarm}" in gateway.output("status")
        assert f"alarms left on: {alarm}" in gateway.output("history")

        assert f"stay on: {alarm}" in gateway.output("mute", "*drain", "--for", "1h")
        said = gateway.output("mute", "freezer-drain", "--for", "1h")
        assert said.endswith(f"CEST. Alarms silenced: {alarm}.\n")
        assert gateway.states()["freezer-drain"] == "muted"
        assert "2 devices are not muted" in gateway.output("mute", "cold-room", "--for", "0")
        assert "Did you mean 'cold-room'?" in refusal(gateway, "mute", "coldroom", "--for", "1h")
        assert "is an asset. Name one of its devices" in refusal(gateway, "history", "cold-room")


def test_a_name_that_looks_like_a_glob_and_a_label_each_mean_one_device(empty):
    empty.run(["tank[1]", "tank1", "0x00158d"], 1)
    empty.output("mute", "tank[1]", "--for", "1h")
    empty.output("mute", "Walk-in freezer", "--for", "1h")
    assert empty.states() == {"tank[1]": "muted", "tank1": "calibrating", "0x00158d": "muted"}
    empty.run(["0x00158e"], 1)
    assert "could be 0x00158d, 0x00158e" in refusal(empty, "relearn", "Walk-in freezer")
    assert "No device's name or label matches" in refusal(empty, "mute", "pump-*", "--for", "1h")


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        (["mute", "a", "--for", "2"], "like 30s"),
        (["mute", "a", "--for", "400d"], "365d at most"),
        (["ack", "a", "--note", "x" * 501], "500 characters at most"),
        (["ack", "1," * 3001], "6000 characters at most"),
        (["ack", "K\udcfchl"], "not UTF-8"),
        (["history", "--since", "01/03/2026"], "like 24h, 30d, 2026-03-01"),
    ],
)
def test_bad_usage_is_told_its_fix(empty, words, fix):
    result = empty.command(*words)
    assert result.returncode == 2
    assert fix in result.stderr


def test_a_typo_gets_the_nearest_name_and_changes_nothing(gateway):
    said = refusal(gateway, "relearn", "Freezer1")
    assert said == "No device is called 'Freezer1'. Did you mean 'freezer-1'?\n"
    assert set(gateway.states().values()) == {"ok"}


def test_relearn_calibrates_one_device_again_and_forgets_a_silent_one_but_not_its_past(gateway):
    gateway.run([GERMAN], 60)
    before = [gateway.output("export", device) for device in BOTH]
    assert "is calibrating again" in gateway.output("relearn", GERMAN)
    assert gateway.states() == {GERMAN: "calibrating", "freezer-1": "incident"}
    assert "is now forgotten" in gateway.output("relearn", "freezer-1")
    assert gateway.states() == {GERMAN: "calibrating"}

    assert [gateway.output("export", device) for device in BOTH] == before
    assert [each["resolution"] for each in history(gateway, "freezer-1")] == ["relearned"]
    assert "is now forgotten" in gateway.output("history", "freezer-1")


def test_an_acknowledgement_and_its_note_survive_a_kill(gateway):
    gateway.run(BOTH, 1, warm=BOTH)
    gateway.output("ack", "freezer-1", "--note", "on my way")
    gateway.kill()
    gateway.start()
    found = {each["device"]: each for each in history(gateway)}
    assert (found["freezer-1"]["acknowledged"], found["freezer-1"]["note"]) == (True, "on my way")
    assert (found["freezer-1"]["resolved"], found[GERMAN]["acknowledged"]) == (None, False)


def test_ack_takes_an_asset_and_a_past_incident(empty):
    devices = ["freezer-1", "freezer-2", "pump"]
    empty.run(devices, 1, warm=devices)
    empty.output("ack", "cold-room")
    found = {each["device"]: each for each in history(empty)}
    assert [found[device]["acknowledged"] for device in devices] == [True, True, False]

    empty.run(devices, 10)
    past = found["pump"]["incident"]
    assert "a limit incident is not learned" in refusal(empty, "ack", past, "--normal")
    empty.output("ack", past, "--note", "door left open")
    assert "door left open" in empty.output("history", "pump")


def test_ack_is_refused_where_it_would_do_nothing_or_hide_a_limit(gateway):
    assert "no open incident" in refusal(gateway, "ack", GERMAN)
    assert "No incident has that id" in refusal(gateway, "ack", "run1-999")
    gateway.run(BOTH, 1, warm=[GERMAN])
    assert "limit" in refusal(gateway, "ack", GERMAN, "--normal")
    assert [(each["resolved"], each["acknowledged"]) for each in history(gateway)] == [
        (None, False)
    ]


def test_ack_takes_open_withheld_ended_and_unknown_ids_in_one_word(empty):
    empty.run(["a", "b", "c", "d"], 1)
    empty.output("mute", "c", "--for", "1h")
    empty.run(["a", "b", "c", "d"], 1, warm="abcd")
    empty.stop()
    empty.start()
    empty.run(["a", "b", "c", "d", "e"], 2, warm="acde")
    ids = [each["incident"] for each in history(empty) if each["device"] != "d"]
    unknown = [f"{number:016x}-1" for number in range(190)]
    said = empty.output("ack", joined_ids(ids + unknown), "--by", "Ana")
    assert said.startswith(
        "Acknowledged, and still open: a (limit broken), e (limit broken). Reminders stop. "
        "Acknowledged, and still withheld by a mute: c (limit broken). "
        "Already ended, and the acknowledgement is on record: b (limit broken). "
        f"No incident has the id {unknown[0]}, "
    )
    assert said.endswith(" and 180 more.\n")
    by = {each["device"]: [note["by"] for note in each["notes"]] for each in history(empty)}
    assert by == {device: ["Ana"] for device in "abce"} | {"d": []}
    assert [each.device for each in empty.status().incidents if not each.acknowledged] == ["d"]
    assert "No incident has any of those ids" in refusal(empty, "ack", joined_ids(unknown))


def draw(gateway, current, minutes=15, devices=BOTH, temperature=-19):
    for minute in range(minutes):
        for device in devices:
            wobble = minute % 3 / 10
            gateway.report(device, temperature=temperature + wobble, current=current + wobble)
        gateway.wait(60)


def test_ack_normal_adopts_an_assets_anomaly_and_acknowledges_a_limit_only_by_its_id(gateway):
    draw(gateway, 30, temperature=-9)
    said = gateway.output("ack", "cold-room", "--normal", "--note", "new compressor")
    assert said == (
        "Taken as normal, and resolved: freezer-1 (unusual behaviour). Its like will stay quiet. "
        "Still open, and not answered by this: freezer-1 (limit broken).\n"
    )
    found = {(e["kind"], e["resolution"], e["note"]) for e in history(gateway, "freezer-1")}
    assert found == {("anomaly", "adopted", "new compressor"), ("limit", None, None)}
    both = joined_ids(each["incident"] for each in history(gateway, GERMAN))
    assert gateway.output("ack", both, "--normal").endswith(
        f"Acknowledged, and still open: {GERMAN} (limit broken). Reminders stop. "
        "Only unusual behaviour or a stuck value can be called normal.\n"
    )


def test_ack_normal_takes_past_incidents_as_far_as_they_are_remembered(gateway):
    draw(gateway, 30)
    gateway.run(BOTH, 20)
    ids = {each["device"]: each["incident"] for each in history(gateway) if each["resolved"]}
    gateway.output("relearn", GERMAN)
    assert "no longer knows" in refusal(gateway, "ack", ids[GERMAN], "--normal")
    said = gateway.output("ack", joined_ids(ids.values()), "--normal", "--by", "Ana")
    assert said.startswith(
        "Already ended, and now taken as normal: freezer-1 (unusual behaviour). Its like will stay "
        f"quiet. Acknowledged, but not taken as normal: {GERMAN} (unusual behaviour). The agent no"
    )
    gateway.kill()
    gateway.start()
    draw(gateway, 30, devices=["freezer-1"])
    [entry] = history(gateway, "freezer-1")
    assert (entry["resolution"], entry["notes"][0]["normal"]) == ("recovered", True)
    assert "called normal 29 May 2026, 00:51 CEST by Ana" in gateway.output("history", "freezer-1")
    assert "called normal" not in gateway.output("history", GERMAN)


def test_ack_normal_takes_an_anomaly_that_a_mute_withholds(gateway):
    gateway.output("mute", GERMAN, "--for", "20m")
    draw(gateway, 30, devices=[GERMAN])
    [withheld] = [each["incident"] for each in history(gateway, GERMAN)]
    assert gateway.output("ack", withheld, "--normal").startswith("Taken as normal, and resolved")
    draw(gateway, 30, devices=[GERMAN])
    assert [(e["resolution"], e["withheld"]) for e in history(gateway, GERMAN)] == [
        ("adopted", True)
    ]


def test_every_remote_command_is_in_the_history_with_its_sender(gateway):
    for request in (ShowStatus(), SetMute(GERMAN, 60), Relearn("nobody")):
        reply = gateway.operations.carry_out(request, "ann@office\x1b[2J")
    assert isinstance(reply, Refusal)
    lines = gateway.output("history").splitlines()
    said = [line.partition(r"From ann@office\x1b[2J: ")[2] for line in lines if "From" in line]
    assert [each[:12] for each in said] == ["The status w", GERMAN[:12], "Refused: No "]


def test_rename_joins_the_histories_and_keeps_the_models(gateway):
    gateway.run(BOTH, 1, warm=["freezer-1"])
    gateway.run(BOTH, 10)
    gateway.run(["freezer-9", GERMAN], 3)
    past = history(gateway, "freezer-1")[-1]
    gateway.output("rename", "freezer-1", "freezer-9")
    gateway.stop()
    gateway.start()

    assert {each.device: each.calibration for each in gateway.status().devices} == {
        "freezer-9": 1,
        GERMAN: 1,
    }
    assert history(gateway, "freezer-9")[-1]["incident"] == past["incident"]
    rows = [line.split(",") for line in gateway.output("export", "freezer-9").splitlines()]
    assert sum(int(row[-1]) for row in rows if row[1] == "current") == 110 + 1 + 10 + 3
    assert "No device is called" in refusal(gateway, "export", "freezer-1")


def test_rename_says_when_the_new_name_is_unknown(gateway):
    assert "Nothing has been heard" in gateway.output("rename", "freezer-1", "frezer-9")
    assert "Both names" in refusal(gateway, "rename", GERMAN, unicodedata.normalize("NFD", GERMAN))


def test_a_second_rename_from_a_name_in_the_site_file_costs_no_models(tmp_path):
    gateway = Operated(tmp_path, SITE_FILE + "  old: {label: Chiller}\n")
    gateway.run(["old"], 110)
    assert "The site file still names old" in gateway.output("rename", "old", "new")
    assert "had no models" in gateway.output("rename", "old", "new")
    assert gateway.engine.detail("new").view.calibration == 1
    gateway.kill()


def export(tmp_path, header, rows):
    draw, path = random.Random(1), tmp_path / "last week.csv"
    lines = [
        f"{utc(START_S - 60 * (rows - row)).isoformat()},{draw.gauss(-19, 0.3):.2f},"
        f"{draw.gauss(3, 0.2):.2f},0"
        for row in range(rows)
    ]
    path.write_text("\n".join([header, *lines]))
    return path


def test_learn_ends_a_calibration_and_publishes_nothing(empty, tmp_path):
    empty.run(["pump"], 2)
    file = export(tmp_path, "time,temperature,current,label", 200)
    said = empty.output("learn", "pump", file, "--ignore", "label")
    assert "pump has learned its normal from 200 readings in last week.csv." in said
    assert (empty.states(), empty.events) == ({"pump": "ok"}, [])
    assert not list(empty.state_dir.glob("learn-*"))

    empty.kill()
    empty.start()
    empty.report("pump", temperature=-19, current=30)
    empty.wait(5)
    assert any(not isinstance(event, Incident) for event in empty.events)


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        ("time,Temp,Amps,label", 200, "sends (current, temperature)"),
        ("time,temperature,current,label", 30, "30 readings"),
        ("time,field,min,mean,max,count", 0, "is from `export`"),
    ],
)
def test_learn_keeps_the_models_when_the_file_is_of_no_use(gateway, tmp_path, header, rows, cause):
    file = export(tmp_path, header, rows)
    assert cause in refusal(gateway, "learn", "freezer-1", file, "--ignore", "label")
    assert gateway.states()["freezer-1"] == "ok"


def test_a_mute_finds_and_names_a_device_by_its_label(empty):
    empty.report("0x1", temperature=-19)
    assert empty.output("mute", "Walk*", "--for", "1h").startswith("Walk-in freezer is muted until")
    assert empty.states() == {"0x1": "muted"}


def test_an_asset_without_an_incident_is_not_called_unknown(empty):
    empty.report("freezer-1", temperature=-19)
    assert refusal(empty, "ack", "cold-room").startswith("cold-room has no open incident.")
