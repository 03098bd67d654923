"""What `replay` says that it did not check, and in whose words."""

import argparse
import random
from datetime import datetime, timedelta

import pytest
import yaml

from agent.commands import replay
from agent.commands.replay_options import replay_device
from agent.config.site import Site
from agent.model.errors import AgentError


def table(count, devices=("plant",), empty=lambda column, minute: False):
    noise, lines = random.Random(1), ["time,device,temperature,current"]
    for minute in range(count):
        time = datetime.fromisoformat("2024-07-01") + timedelta(minutes=minute)
        for device in devices:
            values = enumerate((noise.gauss(-19, 0.3), noise.gauss(2, 0.1)))
            cells = ["" if empty(column, minute) else f"{x:.2f}" for column, x in values]
            lines.append(",".join([str(time), device, *cells]))
    return "\n".join(lines)


@pytest.fixture
def arguments(tmp_path):
    def parse(content, *options):
        (tmp_path / "log.csv").write_text(content)
        parser = argparse.ArgumentParser()
        replay.add_arguments(parser)
        return parser.parse_args([str(tmp_path / "log.csv"), *map(str, options)])

    return parse


@pytest.fixture
def said(tmp_path, capsys, arguments):
    def said(content, *options, **keys):
        site = {"site": "s", "sources": [{"topic": "s/{device}"}]} | keys
        (tmp_path / "site.yaml").write_text(yaml.safe_dump(site))
        replay.main(arguments(content, "--config", tmp_path / "site.yaml", *options))
        return " ".join(capsys.readouterr().out.split())

    return said


def test_a_whole_and_healthy_recording_gets_the_all_clear(said):
    text = said(table(450), devices={"pl*": {"limits": {"temperature": {"max": -12}}}})
    assert "Nothing would have woken you in these 7 h 29 min." in text
    assert "Not checked" not in text


def test_a_context_or_peers_that_compared_nothing_are_named(said):
    text = said(table(5), devices={"plant": {"context": ["outdor"], "peers": "plants"}})
    assert "The context 'outdor' under 'plant' matched no field." in text
    assert "The peers 'plants' were not compared" in text


@pytest.mark.parametrize(
    ("glob", "field", "sentence"),
    [
        ("plant", "temprature", "'temprature' under 'plant' matched no field: did you mean"),
        ("*", "door", "'door' under '*' matched no field: there is current, temperature."),
        ("Plant", "temperature", "under 'Plant' matched no device: the recording has 'plant'."),
    ],
)
def test_a_limit_that_matched_nothing_is_named_however_short_the_recording(
    said, glob, field, sentence
):
    assert sentence in said(table(3), devices={glob: {"limits": {field: {"max": 5}}}})


@pytest.mark.parametrize("columns", [{0}, {0, 1}])
def test_a_column_that_went_dead_is_named(said, columns):
    content = table(600, empty=lambda column, minute: column in columns and minute > 450)
    text = said(content, devices={"plant": {"label": "Freezer"}})
    assert "Freezer (plant): temperature has no value after 1 Jul 2024, 07:30 UTC" in text
    assert ("current has no value" in text) == (1 in columns)
    assert "Nothing would have woken" not in text


def test_a_column_that_is_only_sparse_is_not_dead(said):
    assert "no value" not in said(table(90, empty=lambda column, minute: column and minute % 30))


@pytest.mark.parametrize(
    ("key", "value", "count"), [("max_devices", 2, 4), ("max_memory_megabytes", 100, 1500)]
)
def test_devices_that_had_no_room_are_named(said, key, value, count):
    text = said(table(1, [f"d{n:04}" for n in range(count)]), **{key: value})
    assert f"Not judged, since {key} was reached: d0" in text


@pytest.mark.parametrize(
    ("options", "keys", "zone"),
    [
        ((), {}, "UTC"),
        ((), {"timezone": "Europe/Berlin"}, "CEST"),
        (("--timezone", "America/Chicago"), {"timezone": "Europe/Berlin"}, "CDT"),
        (("--timezone", "UTC+5:30"), {}, "UTC+05:30"),
    ],
)
def test_schedules_and_times_follow_the_sites_zone(said, options, keys, zone):
    limit = {"temperature": {"max": -30, "during": "01:00-02:00"}}
    device = {"label": "Freezer", "units": {"temperature": "°C"}, "limits": limit}
    text = said(table(90), *options, **keys, devices={"plant": device})
    assert f"1 Jul 2024, 00:00 {zone} to 1 Jul 2024, 01:29 {zone}" in text
    assert (
        f"1 Jul 2024, 01:00 {zone} limit broken (critical), still open at the end Freezer" in text
    )
    assert "°C" in text


def test_an_incident_has_its_true_end_and_its_peak_even_if_it_stays_open(said):
    levels = [-20] * 10 + [5, -9, -9] + [-20] * 10 + [-9, -9, -9, 7, -9]
    rows = [f"2024-07-01 00:{n:02},{level}" for n, level in enumerate(levels)]
    limits = {"level": {"max": -12, "for": "2m"}}
    text = said("\n".join(["time,level", *rows]), devices={"log": {"limits": limits}})
    assert "00:10 UTC limit broken (critical), recovered after 3 min" in text
    assert "until 1 Jul 2024, 00:13 UTC; peak 5" in text
    assert "4 min so far; peak 7" in text


def test_one_device_can_be_replayed_under_the_name_that_the_site_has_for_it(arguments):
    site = Site(site="s", sources=[])
    for devices in (["sensor.x"], ["other", "walk-in"]):
        engine = replay_device(arguments(table(5, devices)), site, "walk-in").engine
        assert [(each.device, each.readings) for each in engine.view().devices] == [("walk-in", 5)]
    with pytest.raises(AgentError, match="no reading of 'walk-in', only of 'a', 'b'"):
        replay_device(arguments(table(5, "ab")), site, "walk-in")
