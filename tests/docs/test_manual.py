"""The manual's examples load, its links hold, and its reference has each key and true default."""

import re
from pathlib import Path
from textwrap import dedent

import pytest
import yaml

from agent.site_file import parse_site
from agent.site_file.spelling import every_key
from support.broker import Mosquitto, wait_for
from support.daemon import Agent

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
REQUIRED = {"site": "site: a\n", "sources": "sources:\n  - topic: sensors/{device}\n"}


def examples():
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for block in re.finditer(r"^ *```ya?ml\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL):
            line = text.count("\n", 0, block.start()) + 1
            yield pytest.param(dedent(block[1]), id=f"{page.name}:{line}")


def load(part):
    """A part of a site file, with the required keys that it lacks."""
    lacking = [text for key, text in REQUIRED.items() if not re.search(f"^{key}:", part, re.M)]
    return parse_site("".join([part, *lacking]).encode(), "example")


def reference():
    """Each key in the reference's tables, under the sections in its heading, and its default."""
    rows, homes = {}, []
    for line in (CHECKOUT / "docs/configuration.md").read_text(encoding="utf-8").splitlines():
        if line.startswith("#"):
            homes = [f"{home}." for home in re.findall("`(.+?)`", line)] or [""]
        elif len(cells := line.split(" | ")) == 3:
            for key in re.findall("`(.+?)`", cells[0]):
                rows |= {home + key: cells[1] for home in homes}
    return rows


@pytest.mark.parametrize("example", list(examples()))
def test_an_example_loads(example):
    assert load(example).sources


def test_links_between_pages_lead_somewhere():
    broken = []
    for page in [*PAGES, CHECKOUT / "CHANGELOG.md"]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken, "\n".join(broken)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_example_file_loads_with_every_line_switched_on():
    text = (CHECKOUT / "config.example.yaml").read_text(encoding="utf-8")
    site = load(re.sub(r"^#(?=\w|  )", "", text, flags=re.MULTILINE))
    assert site.upstream.tls
    assert site.home_assistant.discovery
    assert site.settings_for("freezer-3").limits["temperature"].hold == 600


def test_the_example_file_works_against_a_broker(tmp_path):
    keys = yaml.safe_load((CHECKOUT / "config.example.yaml").read_bytes())
    assert keys.pop("local") == {"host": "127.0.0.1", "port": 1883}
    traffic = {
        "zigbee2mqtt/cellar": {"temperature": 12.5},
        "tele/plug/SENSOR": {"ENERGY": {"Power": 40}},
        "sensors/freezer": {"temperature": -19.2},
        "sensors/pump/flow": 120,
    }
    with (
        Mosquitto(tmp_path / "broker") as broker,
        Agent(tmp_path / "agent", broker, **keys) as agent,
        broker.client("stare/#") as client,
    ):
        client.publish_all(traffic.items())
        wait_for(lambda: client.payloads("stare/my-site/status", state="online"))
        wait_for(lambda: len(agent.status()["devices"]) == 4, agent.log)
        names = {device["device"] for device in agent.status()["devices"]}
        assert names == {"cellar", "plug", "freezer", "pump"}


def test_the_reference_has_every_key_and_no_other():
    keys = {f"{home}.{key}".lstrip(".").replace("[N]", "[]") for home, key, _ in every_key()}
    # An override's `detect` and `alerts` are the site's own, and have one row.
    keys = {key for key in keys if not re.match(r"devices\.NAME\.(detect|alerts)\.", key)}
    # A list of limits takes the keys of one.
    keys = {key.replace("limits.NAME[]", "limits.NAME") for key in keys}
    leaves = {key for key in keys if not any(re.match(rf"{re.escape(key)}[.\[]", k) for k in keys)}
    assert set(reference()) == leaves


def test_the_reference_has_the_true_defaults():
    stated = {key: cell[1:-1] for key, cell in reference().items() if re.fullmatch("`.+`", cell)}
    assert len(stated) > 25
    for key, value in stated.items():
        *homes, last = key.split(".")
        beside = {"max": 1} if "limits" in homes else {}
        beside |= {"url": "json://localhost"} if "notify[]" in homes else {}
        left_out, written = nested(homes, beside), nested(homes, beside | {last: value})
        assert written.settings_for("NAME") == left_out.settings_for("NAME"), key
        assert "devices" in homes or written == left_out, key


def nested(homes, keys):
    for home in reversed(homes):
        keys = {home[:-2]: [keys]} if home.endswith("[]") else {home: keys}
    return load(yaml.safe_dump(keys) if keys else "")
