"""`status`."""

import json
import re

from agent.model.status import LinkStatus
from agent.status.terminal import status_lines
from support.plant import AWKWARD, GERMAN, SITE_FILE, Plant


def row(text, device):
    return next(line for line in text.splitlines() if line.startswith(f"{device}  "))


def test_an_open_incident_is_shown_as_it_is_now_and_is_no_failure_of_the_agent(gateway):
    for temperature in (-9, -3.5, -5):
        gateway.report(GERMAN, temperature=temperature, current=3)
        gateway.report("freezer-1", temperature=-19, current=3)
        gateway.wait(60)
    gateway.output("ack", GERMAN)
    text = gateway.output("status")

    assert re.match(r"cold-store: \d open incident", text)
    assert "above its limit of -12" in text
    assert re.search(r"since \d+ May 2026, [\d:]+ CEST, for 3 min; temperature is now", text)
    assert "temperature is now -5 °C, peak -3.5 °C; acknowledged" in text
    assert [line.split("  ")[0] for line in text.splitlines()[-3:]] == [
        "DEVICE",
        GERMAN,
        "freezer-1",
    ]
    assert "\x1b" not in text


def test_a_broken_link_is_named_and_fails(gateway):
    gateway.upstream = LinkStatus(address="a:1", connected=False, problem="bad login", connects=0)
    table, as_json = gateway.command("status"), gateway.command("status", "--json")

    assert (table.returncode, as_json.returncode) == (1, 1)
    assert "Upstream broker a:1: bad login" in table.stdout
    assert json.loads(as_json.stdout)["upstream"]["problem"] == "bad login"


def test_a_device_has_its_label_asset_units_and_states(empty):
    empty.report("0x00158d", temperature=-19.5, door=True)
    empty.report("freezer-1", temperature=-18)
    empty.wait(5)
    text = empty.output("status")
    assert "Walk-in freezer" in row(text, "0x00158d")
    assert row(text, "0x00158d").endswith("temperature -19.5 °C, door true")
    assert "cold-room" in row(text, "freezer-1")


def test_a_dead_probe_is_not_shown_with_its_old_value(gateway):
    for _ in range(90):
        gateway.report("freezer-1", current=3)
        gateway.wait(60)
    line = row(gateway.output("status"), "freezer-1")
    assert "temperature stale, last good 1 h 31 min ago" in line
    assert "°C" not in line


def test_a_mute_is_shown_with_its_reason_and_what_it_holds_back(gateway):
    gateway.output("mute", "freezer-1", "--for", "2h", "--reason", "descaling")
    gateway.run(["freezer-1", GERMAN], 2, warm=["freezer-1"])
    text = gateway.output("status")
    assert "muted  freezer-1, until 29 May 2026, 02:16 CEST (descaling)" in text
    assert "above its limit" in next(line for line in text.splitlines() if "held back" in line)


def test_an_incident_does_not_hide_a_fault_of_the_agent():
    plant = Plant()
    plant.run([GERMAN], 1, warm=[GERMAN])
    plant.problems = ["the disk is full"]
    assert "1 open incident, and the agent needs attention" in status_lines(plant.status())[0]


def test_a_value_outside_its_limit_is_marked_and_a_state_has_its_age():
    plant = Plant(SITE_FILE.replace("max: -12", "max: -12, for: 1h"))
    for is_open in (False, True):
        plant.report("freezer", temperature=-9, door=is_open)
        plant.wait(120)
    first, *_, last = (line.plain for line in status_lines(plant.status()))
    assert first.endswith("No open incidents, but 1 value is outside a limit")
    assert last.endswith("temperature -9 (outside its limit), door true for 2 min")


def test_names_stay_text_and_columns_line_up():
    plant = Plant()
    plant.run([*AWKWARD, "冷凍庫"], 1)
    plant.problems = ["\x1b[2J\nforged"]
    lines = status_lines(plant.status())

    assert all(line.plain.isprintable() for line in lines)
    rows = [line for line in lines if "calibrating" in line.plain]
    assert {row.plain.split("  ")[0] for row in rows} == {*AWKWARD, "冷凍庫"}
    assert len({row.split("calibrating")[0].cell_len for row in rows}) == 1


def test_a_silent_devices_last_value_is_not_called_its_value_now(gateway):
    gateway.run(["freezer-1", GERMAN], 2, warm=[GERMAN])
    gateway.run(["freezer-1"], 60)
    text = gateway.output("status")
    assert "temperature was last -" in text and "is now" not in text
