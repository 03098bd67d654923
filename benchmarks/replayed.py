"""A recording that the agent replays, and how its incidents are judged."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

AGENT = Path(sys.executable).with_name("stare-agent")
SITE = {"site": "trial", "timezone": "UTC", "sources": [{"topic": "s/{device}"}]}

Verdict = tuple[Counter, list[str]]
"""The counts of the measures, and a line for each fault and each false incident."""


class Replay(NamedTuple):
    group: str
    """Its part before the first hyphen is the kind of data, such as `sondes`."""
    name: str
    write: Callable[[Path], Path]
    """Writes the recording into a folder, and returns its path."""
    judge: Callable[[list[dict]], Verdict]
    site: dict = SITE
    """The keys of the site file."""


def plain(site: dict) -> dict:
    """The site file with only its time zone and its assets."""
    devices = site.get("devices", {}).items()
    assets = {name: {"asset": keys["asset"]} for name, keys in devices if "asset" in keys}
    return SITE | {"timezone": site["timezone"], "devices": assets}


def incidents(replay: Replay, command: Sequence = (AGENT,)) -> list[dict]:
    """The messages of its `anomaly` and `stuck` incidents."""
    with tempfile.TemporaryDirectory() as name:
        config = Path(name, "site.yaml")
        config.write_text(json.dumps(replay.site))
        arguments = ["replay", replay.write(Path(name)), "--config", config, "--jsonl"]
        lines = subprocess.run([*command, *arguments], check=True, capture_output=True).stdout
    events = (json.loads(line) for line in lines.splitlines() if b'"kind"' in line)
    return [event for event in events if event.get("kind") in ("anomaly", "stuck")]
