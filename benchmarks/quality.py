"""Detection quality on labelled recordings, beside the frozen textbook model and River's trees.

FOLDER/recordings/<group>/*.csv hold `time,<fields>,label`. docs/detection.md defines the measures.
"""

import argparse
import csv
import json
import math
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from agent.detect import Mahalanobis
from benchmarks.replayed import AGENT, Replay, Verdict

WARM_UP = 400
GRACE = 30
IN_A_ROW = 3

Readings = list[tuple[float, dict[str, float]]]
Marks = Iterator[tuple[bool, bool]]
"""For each reading: whether it is flagged, and whether an incident is open."""


class Recording(NamedTuple):
    path: Path
    readings: Readings
    labels: np.ndarray


def load(path: Path, skipped_rows: int = 0) -> Recording:
    """Blank rows are no readings."""
    readings, labels = [], []
    with path.open(newline="") as file:
        for row in islice(csv.DictReader(file), skipped_rows, None):
            time_s, label = datetime.fromisoformat(row.pop("time")).timestamp(), row.pop("label")
            if values := {name: float(cell) for name, cell in row.items() if cell}:
                readings.append((time_s, values))
                labels.append(label == "1")
    return Recording(path, readings, np.array(labels))


def agent(recording: Recording, sensitivity: str = "normal") -> Marks:
    """What `replay` says of each reading."""
    with tempfile.TemporaryDirectory() as folder:
        site, trace = Path(folder, "site.yaml"), Path(folder, "trace.csv")
        keys = {"site": "s", "sources": [{"topic": "{device}"}], "timezone": "UTC"}
        site.write_text(json.dumps(keys | {"detect": {"sensitivity": sensitivity}}))
        options = ["--ignore", "label", "--config", site, "--trace", trace]
        subprocess.run([AGENT, "replay", recording.path, *options], check=True, capture_output=True)
        with trace.open(newline="") as file:
            rows = {datetime.fromisoformat(r["time"]).timestamp(): r for r in csv.DictReader(file)}
    for time_s, _ in recording.readings:
        kinds = rows[time_s]["incident"].split("+")
        yield rows[time_s]["exceeds"] == "1", "anomaly" in kinds or "stuck" in kinds


def textbook(readings: Readings) -> Iterator[bool]:
    model, names = Mahalanobis(adapt=False), list(readings[0][1])
    for _, values in readings:
        distance = model.observe([values.get(name, math.nan) for name in names])
        yield distance is not None and distance > model.threshold


def half_space_trees(readings: Readings) -> Iterator[bool]:
    """River's defaults, scaled as its documentation shows, flagging its highest 5% of scores."""
    from river.anomaly import HalfSpaceTrees
    from river.preprocessing import MinMaxScaler
    from river.stats import Quantile

    scaler, trees, quantile = MinMaxScaler(), HalfSpaceTrees(seed=1), Quantile(0.95)
    for seq, (_, values) in enumerate(readings):
        scaler.learn_one(values)
        scaled = scaler.transform_one(values)
        score = trees.score_one(scaled)
        trees.learn_one(scaled)
        yield seq >= WARM_UP and score > quantile.get()
        if seq >= trees.window_size:
            quantile.update(score)


def in_a_row(flags: Callable[[Readings], Iterator[bool]], recording: Recording) -> Marks:
    """A baseline's incident opens at 3 flags in a row, and ends at 3 readings without."""
    is_open, against = False, 0
    for flag in flags(recording.readings):
        against = against + 1 if flag != is_open else 0
        if against == IN_A_ROW:
            is_open, against = flag, 0
        yield flag, is_open


METHODS = {
    "agent": agent,
    "textbook": partial(in_a_row, textbook),
    "trees": partial(in_a_row, half_space_trees),
    "low": partial(agent, sensitivity="low"),
    "high": partial(agent, sensitivity="high"),
}


def runs(flags: np.ndarray) -> list[list[int]]:
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


def tally(times_s: np.ndarray, label: np.ndarray, raised: np.ndarray) -> Counter:
    return Counter(
        days=(times_s[-1] - times_s[0]) / 86400,
        faults=len(runs(label)),
        found=sum(raised[a:b].any() for a, b in runs(label)),
        false=sum(not label[max(0, a - GRACE) : a + 1].any() for a, _ in runs(raised)),
        hits=(raised & label).sum(),
        misses=(~raised & label).sum(),
        alarms=(raised & ~label).sum(),
        healthy=(~label).sum(),
    )


def f1(total: Counter) -> float:
    return 2 * total["hits"] / max(2 * total["hits"] + total["alarms"] + total["misses"], 1)


def replay_of(group: str, path: Path, skipped_rows: int) -> Replay:
    _, readings, labels = load(path, skipped_rows)
    times_s = np.array([time_s for time_s, _ in readings])
    judged = partial(judge, times_s[WARM_UP:], labels[WARM_UP:])
    return Replay(group, path.stem, partial(write, path, skipped_rows), judged)


def write(path: Path, skipped_rows: int, folder: Path) -> Path:
    """Copy the recording without its labels."""
    header, *rows = (line.rpartition(",")[0] + "\n" for line in path.read_text().splitlines())
    (copy := folder / path.name).write_text("".join([header, *rows[skipped_rows:]]))
    return copy


def judge(times_s: np.ndarray, label: np.ndarray, events: list[dict]) -> Verdict:
    open_incidents, lines = np.zeros(len(times_s), int), []
    for event in events:
        place = times_s.searchsorted(datetime.fromisoformat(event["time"]).timestamp())
        open_incidents[place:] += 1 if event["state"] == "open" else -1
        if event["state"] == "open" and not label[max(0, place - GRACE) : place + 1].any():
            lines.append(f"false: {event['time'][:16]} {event['summary']}")
    return tally(times_s, label, open_incidents > 0), lines


def measure(method: str, recordings: list[Recording]) -> str:
    total, delays, shares = Counter(), [], []
    for recording in recordings:
        _, readings, labels = recording
        flagged, raised = np.array(list(METHODS[method](recording)))[WARM_UP:].T
        label = labels[WARM_UP:]
        # A baseline's incidents are its flags, so leaving them out would hide nearly all of those.
        shares.append(flagged[~label if method in ("textbook", "trees") else ~raised].mean())
        delays += [raised[a:b].argmax() for a, b in runs(label) if raised[a:b].any()]
        total.update(tally(np.array([each[0] for each in readings[WARM_UP:]]), label, raised))
    return (
        f"{len(delays):>4}/{total['faults']:<4}{median(delays) if delays else math.nan:>6.0f}"
        f"{total['false']:>7}{30 * total['false'] / total['days']:>9.2f}"
        f"{total['alarms'] / total['healthy']:>9.2%}{f1(total):>7.3f}"
        f"{min(shares):>8.1%}{max(shares):>7.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS)[:3])
    parser.add_argument("--groups", default="*", metavar="GLOB")
    args = parser.parse_args()
    print(f"{'group':10}{'method':11}  found   delay  false  30 days  alarmed     F1  flagged")
    for group in sorted(
        path for path in args.data.glob(f"recordings/{args.groups}") if path.is_dir()
    ):
        recordings = [load(path) for path in sorted(group.glob("*.csv"))]
        for method in args.methods:
            print(f"{group.name:10}{method:11}{measure(method, recordings)}", flush=True)


if __name__ == "__main__":
    main()
