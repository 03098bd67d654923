"""Messages a week, and at night, on the simulated site if nobody ever acknowledges.

The site gains a limit on each freezer and on the cold store, as the manual's recipes advise.
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec

from agent.model.events import Incident
from agent.notify.wording import incident_notice
from benchmarks import whole_sites, winter_site
from benchmarks.replayed import AGENT
from support.notifying import Surroundings

LIMITS = {
    "freezer-*-temp": {"limits": {"temperature": {"max": -12, "for": "2h"}}},
    "store-air*": {"limits": {"temperature": {"max": 8, "for": "2h"}}},
}
RECIPES = {
    "one address": [{}],
    "the recipe": [{"severity": "critical"}, {"url": "json://mail", "digest": "07:00"}],
    "warnings by day": [
        {"during": "workdays 07:00-18:00"},
        {"url": "json://on-call", "severity": "critical"},
    ],
}
NIGHT = (22, 23, 0, 1, 2, 3, 4, 5)
WEEKS = winter_site.MINUTES / 1440 / 7


def replayed(seed: int) -> tuple[list[Incident], dict]:
    with tempfile.TemporaryDirectory() as name:
        winter_site.make(folder := Path(name, "site"), seed)
        replay = whole_sites.replay_of(folder)
        site = replay.site | {"devices": replay.site["devices"] | LIMITS}
        (config := Path(name, "site.yaml")).write_text(json.dumps(site))
        command = [AGENT, "replay", replay.write(Path(name)), "--config", config, "--jsonl"]
        lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
    return [msgspec.json.decode(x, type=Incident) for x in lines if b'"kind"' in x], site


def count(events: list[Incident], site: dict, entries: list[dict]) -> Counter:
    start_s, keys = winter_site.START.timestamp(), {k: site[k] for k in ("timezone", "holidays")}
    gateway = Surroundings(*entries, utc_s=start_s, **keys)
    for event in events:
        gateway.run(max(event.time.timestamp() - gateway.utc_s, 0))
        if event.state == "open":
            gateway.open[event.incident] = incident_notice(event)
        else:
            del gateway.open[event.incident]
        gateway.notifier.add(event, gateway.now)
    gateway.run(max(start_s + 60 * winter_site.MINUTES - gateway.utc_s, 0))
    counts = Counter(all=len(gateway.sent))
    for (_, text), time_s in zip(gateway.sent, gateway.sent_s, strict=True):
        if datetime.fromtimestamp(time_s, ZoneInfo(site["timezone"])).hour in NIGHT:
            counts.update(night=1, warnings=text.tone == "warning")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    events, site = replayed(parser.parse_args().seed)
    print(dict(Counter(each.severity for each in events if each.state == "open")), "incidents")
    without_limits = [each for each in events if each.kind != "limit"]
    for title, chosen in (("with limits", events), ("without", without_limits)):
        for name, entries in RECIPES.items():
            found = count(chosen, site, entries)
            print(
                f"{title:12}{name:16} {found['all'] / WEEKS:5.1f} a week, of them "
                f"{found['night'] / WEEKS:.1f} at night; {found['warnings']} warnings at night"
            )


if __name__ == "__main__":
    main()
