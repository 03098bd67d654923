"""Detection quality on labelled recordings, beside the frozen textbook model and River's trees.

FOLDER/recordings/<group>/*.csv hold `time,<fields>,label`. docs/detection.md defines the measures.
"""

import argparse
import csv
import math
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from river.anomaly import HalfSpaceTrees
from river.preprocessing import MinMaxScaler
from river.stats import Quantile

from agent.config.detection import Detect
from agent.core.models import Models
from agent.detect import Mahalanobis

WARM_UP = 400
GRACE = 30
IN_A_ROW = 3

Readings = list[tuple[float, dict[str, float]]]
Marks = Iterator[tuple[bool, bool]]
"""For each reading: whether it is flagged, and whether an incident is open."""


class Recording(NamedTuple):
    readings: Readings
    labels: np.ndarray


def load(path: Path) -> Recording:
    """Blank rows are no readings."""
    readings, labels = [], []
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            time_s, label = datetime.fromisoformat(row.pop("time")).timestamp(), row.pop("label")
            if values := {name: float(cell) for name, cell in row.items() if cell}:
                readings.append((time_s, values))
                labels.append(label == "1")
    return Recording(readings, np.array(labels))


def agent(readings: Readings, sensitivity: str = "normal", with_stare: bool = False) -> Marks:
    """`with_stare` also holds an incident while 3 of the last 10 readings entered the top n."""
    models, incidents, outliers = Models(Detect(sensitivity=sensitivity), 0), 0, []
    for seq, (time_s, values) in enumerate(readings):
        columns = models.columns(values)
        verdict = models.monitor.observe(columns, time_s)
        incidents += sum(1 if change.state == "open" else -1 for change in verdict.changes)
        if with_stare:
            entered = [*models.stare.add(columns, time_s)]
            if seq % 5 == 0:
                entered += models.stare.close_slide()
            outliers = [s for s in (*outliers, *(o.seq for o in entered)) if s > seq - 10]
        yield verdict.exceeds, incidents > 0 or len(outliers) >= IN_A_ROW


def textbook(readings: Readings) -> Iterator[bool]:
    model, names = Mahalanobis(adapt=False), list(readings[0][1])
    for _, values in readings:
        distance = model.observe([values.get(name, math.nan) for name in names])
        yield distance is not None and distance > model.threshold


def half_space_trees(readings: Readings) -> Iterator[bool]:
    """River's defaults, scaled as its documentation shows, flagging its highest 5% of scores."""
    scaler, trees, quantile = MinMaxScaler(), HalfSpaceTrees(seed=1), Quantile(0.95)
    for seq, (_, values) in enumerate(readings):
        scaler.learn_one(values)
        scaled = scaler.transform_one(values)
        score = trees.score_one(scaled)
        trees.learn_one(scaled)
        yield seq >= WARM_UP and score > quantile.get()
        if seq >= trees.window_size:
            quantile.update(score)


def in_a_row(flags: Callable[[Readings], Iterator[bool]], readings: Readings) -> Marks:
    """A baseline's incident opens at 3 flags in a row, and ends at 3 readings without."""
    is_open, against = False, 0
    for flag in flags(readings):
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
    "with-stare": partial(agent, with_stare=True),
}


def runs(flags: np.ndarray) -> list[list[int]]:
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


def measure(method: str, recordings: list[Recording]) -> str:
    total, delays, shares = Counter(), [], []
    for readings, labels in recordings:
        flagged, raised = np.array(list(METHODS[method](readings)))[WARM_UP:].T
        label = labels[WARM_UP:]
        # A baseline's incidents are its flags, so leaving them out would hide nearly all of those.
        shares.append(flagged[~label if method in ("textbook", "trees") else ~raised].mean())
        delays += [raised[a:b].argmax() for a, b in runs(label) if raised[a:b].any()]
        total.update(
            days=(readings[-1][0] - readings[WARM_UP][0]) / 86400,
            events=len(runs(label)),
            false=sum(not label[max(0, a - GRACE) : a + 1].any() for a, _ in runs(raised)),
            hits=(raised & label).sum(),
            misses=(~raised & label).sum(),
            alarms=(raised & ~label).sum(),
            healthy=(~label).sum(),
        )
    f1 = 2 * total["hits"] / max(2 * total["hits"] + total["alarms"] + total["misses"], 1)
    return (
        f"{len(delays):>4}/{total['events']:<4}{median(delays) if delays else math.nan:>6.0f}"
        f"{total['false']:>7}{30 * total['false'] / total['days']:>9.2f}"
        f"{total['alarms'] / total['healthy']:>9.2%}{f1:>7.3f}"
        f"{min(shares):>8.1%}{max(shares):>7.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS)[:3])
    args = parser.parse_args()
    print(f"{'group':10}{'method':11}  found   delay  false  30 days  alarmed     F1  flagged")
    for group in sorted(path for path in (args.data / "recordings").iterdir() if path.is_dir()):
        recordings = [load(path) for path in sorted(group.glob("*.csv"))]
        for method in args.methods:
            print(f"{group.name:10}{method:11}{measure(method, recordings)}", flush=True)


if __name__ == "__main__":
    main()
