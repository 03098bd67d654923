"""Whole sites, each replayed as one stream of messages. docs/detection.md has the measures.

A site's folder has `time,<fields>,label` for each device, and in `site.json` what its engineer
would configure. A simulated site also has `faults.csv`.
"""

import csv
import gzip
import json
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby
from pathlib import Path

from benchmarks.replayed import SITE, Replay, Verdict

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
GRACE, AFTERMATH, FIRST_WEEK = 2 * HOUR, 12 * HOUR, 7 * DAY
NEVER = datetime.max.replace(tzinfo=UTC)
LEAST_READINGS = 4
"""A labelled run of fewer readings is no event."""
when = datetime.fromisoformat


def rows(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


def recordings(folder: Path) -> dict[str, Path]:
    paths = {path.name.split(".")[0]: path for path in sorted(folder.glob("*.csv*"))}
    return {name: path for name, path in paths.items() if name not in ("faults", "events")}


def replay_of(folder: Path) -> Replay:
    site, devices = json.loads((folder / "site.json").read_text()), defaultdict(dict)
    for key, groups in (("asset", site.get("assets", {})), ("peers", site.get("peers", {}))):
        for group, members in groups.items():
            for member in members:
                devices[member][key] = group
    for device, fields in site.get("context", {}).items():
        devices[device]["context"] = fields
    for glob in site.get("closed_devices", ["*"]) if "closed" in site else []:
        devices[glob]["closed"] = [f"{first} to {last}" for first, last in site["closed"]]
    keys = {"timezone": site["timezone"], "holidays": site.get("holidays", "none")}
    if (folder / "faults.csv").exists():
        judge = partial(judge_faults, rows(folder / "faults.csv"), list(site["assets"].values()))
    else:
        judge = partial(judge_labels, folder, site.get("context", {}))
    write = partial(write_traffic, folder)
    return Replay(folder.name, folder.name, write, judge, SITE | keys | {"devices": dict(devices)})


def write_traffic(folder: Path, into: Path) -> Path:
    messages = []
    for device, recording in recordings(folder).items():
        for row in rows(recording):
            time, _ = when(row.pop("time")).astimezone(UTC), row.pop("label")
            values = {k: v if v in ("ON", "OFF") else float(v) for k, v in row.items() if v}
            messages.append((time, device, json.dumps(values)))
    with (path := into / "traffic.jsonl").open("w") as file:
        for time, device, payload in sorted(messages):
            line = {"tst": f"{time:%Y-%m-%dT%H:%M:%S.%f}Z+0000", "topic": f"s/{device}"}
            print(json.dumps(line | {"retain": 0, "payload": payload}), file=file)
    return path


def is_called_over(own: list[dict], ends: dict[str, dict], before: datetime) -> bool:
    """Whether a fault's first incident recovered, or was adopted within two days, as the last."""
    first = ends.get(own[0]["incident"])
    if not first or (time := when(first["time"])) >= before:
        return False
    if first["resolution"] != "recovered" and time >= when(own[0]["time"]) + 2 * DAY:
        return False
    others = [ends.get(e["incident"]) for e in own[1:] if when(e["time"]) <= time]
    return all(other and when(other["time"]) <= time for other in others)


def judge_faults(faults: list[dict], assets: list[list[str]], events: list[dict]) -> Verdict:
    ends = {e["incident"]: e for e in events if e["state"] == "resolved"}
    opened = [e for e in events if e["state"] == "open"]
    counts, true, lines = Counter(sites=1, faults=len(faults)), set(), []
    for fault in faults:
        start, end = when(fault["start"]), when(fault["end"])
        devices = set(fault["devices"].split())
        devices |= {device for asset in assets if devices & set(asset) for device in asset}
        own = [e for e in opened if e["device"] in devices]
        own = [e for e in own if start <= when(e["time"]) <= end + AFTERMATH]
        true |= {e["incident"] for e in own}
        found = bool(own) and when(own[0]["time"]) <= when(fault["find_by"])
        cleared = found and is_called_over(own, ends, end - HOUR)
        counts.update(found=found, repeats=len(own[1:]), all_clears=cleared)
        verdict = (
            "false all-clear" if cleared else "found" if found else "late" if own else "missed"
        )
        said = own and f", after {(when(own[0]['time']) - start) / HOUR:.1f} h: {own[0]['summary']}"
        lines.append(f"{fault['fault']}: {verdict}{said or ''}")
    for event in opened:
        if event["incident"] not in true:
            ended = when(ends.get(event["incident"], events[-1])["time"])
            counts.update(false=1, open_days=max((ended - when(event["time"])) / DAY, 0))
            lines.append(f"false: {event['time'][:16]} {event['summary']}")
    return counts, lines


def judge_labels(folder: Path, context: dict, events: list[dict]) -> Verdict:
    ends = {e["incident"]: when(e["time"]) for e in events if e["state"] == "resolved"}
    counts, lines = Counter(), []
    for device, path in recordings(folder).items():
        labels = [(when(row["time"]), row["label"] == "1") for row in rows(path)]
        runs = [[time for time, _ in run] for bad, run in groupby(labels, lambda x: x[1]) if bad]
        first, true, spans = labels[0][0] + FIRST_WEEK, [], []

        def is_healthy(time: datetime, runs: list = runs) -> bool:
            return not any(run[0] <= time <= run[-1] + AFTERMATH for run in runs)

        for e in (e for e in events if e["device"] == device and e["state"] == "open"):
            spans.append(span := (when(e["time"]), ends.get(e["incident"], NEVER)))
            if not is_healthy(span[0]):
                true.append(span)
            elif span[0] >= first:
                counts["false"] += 1
                lines.append(f"false: {e['time'][:16]} {e['summary']}")
        if device in context:
            continue
        for run in (run for run in runs if len(run) >= LEAST_READINGS and run[0] >= first):
            found = any(start <= run[-1] + GRACE and end > run[0] for start, end in true)
            counts.update(faults=1, found=found)
            lines += [f"missed: {device} {run[0]:%F %R} to {run[-1]:%F %R}"] * (not found)
        hours = {time.replace(minute=0, second=0) for time, _ in labels if time >= first}
        for hour in filter(is_healthy, hours):
            is_alarmed = any(start <= hour < end for start, end in spans)
            counts.update(days=1 / 24, healthy=1, alarms=is_alarmed)
    return counts, lines
