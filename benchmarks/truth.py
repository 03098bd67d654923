"""Is the record true? Seeded days of trouble are compared with a plain model of what happened.

With --mutants, each of a list of faults is put into a copy of the agent, and must be caught.
"""

import argparse
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from support.comparison import differences
from support.random_day import Day

ROOT = Path(__file__).parent.parent
MUTANTS = {
    "a peak counts only from the opening": (
        "engine/limit_check.py",
        "excursion.including(compared).peak(side)",
        "compared",
    ),
    "an incident ends when that is confirmed": (
        "engine/limit_check.py",
        "if not side and incident.until is None:",
        "if False:",
    ),
    "an incident covers the other bound": (
        "engine/limit_check.py",
        "side == incident.side or incident.is_flapping",
        "True",
    ),
    "a step of the clock is part of a length": (
        "engine/incidents.py",
        "(incident.until or now).device_s - incident.since.device_s",
        "(incident.until or now).utc_s - incident.since.utc_s",
    ),
    "a stop is no part of a length": (
        "engine/timing.py",
        "saved.mono_s - stopped_s",
        "saved.mono_s",
    ),
    "a crossing is not stored at once": (
        "engine/checkpoint.py",
        "if mark.news_spent_s < now_s + (NEWS_BURST - 1) * SOON_S:",
        "if False:",
    ),
    "aggregates do not commit with a record": (
        "engine/checkpoint.py",
        "device.aggregates.close(now)",
        "pass",
    ),
    "a mean counts messages": ("engine/aggregates.py", "if not each.seconds:", "if True:"),
    "a value stands through a silence": (
        "engine/aggregates.py",
        "silent_s - counted.device_s, ",
        "",
    ),
    "a new limit judges the past": (
        "engine/device.py",
        "self.aggregates.count_standing(now)",
        "pass",
    ),
    "a reordered limit loses its incident": (
        "engine/limits.py",
        "any(a == b for a, b in shared), incident is not None, same_settings",
        "(True,)",
    ),
    "a fault under a mute is not on record": (
        "engine/output.py",
        "self.withheld.append(withheld)",
        "pass",
    ),
    "a note replaces the last": ("history/entries.py", "[*known.notes, note]", "[note]"),
    "a redelivery counts twice": (
        "daemon/redelivery.py",
        "if self._was_handled(arrival):",
        "if False:",
    ),
    "a held value outweighs a backlog": ("history/columns.py", "& (room < seconds)", "& False"),
}


def compare(days, stop_early):
    """Prints each difference. Returns the counts of what happened, and of the days that differ."""
    counts = Counter()
    for seed in range(days):
        with tempfile.TemporaryDirectory() as folder, Day(seed, Path(folder)) as day:
            found = differences(day)
        counts += day.counts + Counter({"days": 1, "days that differ": bool(found)})
        for text in found[:1]:
            print(text[:200], flush=True)
        if found and stop_early:
            break
    return counts


def first_difference(days, path, old, new):
    """What the comparison says of a copy of the agent that has this fault, or "" if nothing."""
    with tempfile.TemporaryDirectory() as folder:
        file = shutil.copytree(ROOT / "agent", Path(folder) / "agent") / path
        if old not in (source := file.read_text()):
            sys.exit(f"{path} no longer has {old!r}; bring MUTANTS up to date")
        file.write_text(source.replace(old, new))
        command = [sys.executable, "-m", "benchmarks.truth", "--days", str(days), "--stop-early"]
        env = os.environ | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True)
    return next((line for line in done.stdout.splitlines() if line.startswith("seed")), "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=200)
    parser.add_argument("--mutants", action="store_true")
    parser.add_argument("--stop-early", action="store_true", help="stop at the first difference")
    options = parser.parse_args()
    logging.disable()
    if options.mutants:
        if compare(options.days, stop_early=True)["days that differ"]:
            sys.exit("the agent differs as it is, so a difference would prove nothing")
        missed = 0
        for name, change in MUTANTS.items():
            found = first_difference(options.days, *change)
            missed += not found
            print(f"{name:42} {found[:90] or 'NOT CAUGHT'}", flush=True)
        sys.exit(bool(missed))
    counts = compare(options.days, options.stop_early)
    for name, count in sorted(counts.items()):
        print(f"{name:26} {count:,}")
    sys.exit(bool(counts["days that differ"]))


if __name__ == "__main__":
    main()
