"""STARE's precision and CPU time: on the paper's data, as it scales, and for a live device."""

import argparse
import re
import subprocess
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from sklearn.neighbors import LocalOutlierFactor

from agent.config.detection import Detect, StareSettings
from agent.core.models import Models
from agent.detect import Stare


class Setting(NamedTuple):
    window: int
    slide: int
    cell_diagonal: float
    neighbours: int


PAPER = {
    "YahooA1": Setting(1349, 71, 60.0, 140),
    "YahooA2": Setting(1420, 71, 65.0, 50),
    "DLR": Setting(1000, 50, 18.8, 2),
}
THRESHOLDS = {"no skipping": None, "γ = 0": 0.0, "γ = 0.1": 0.1}

Run = tuple[float, float]
"""R-precision, and the CPU milliseconds that a slide takes."""


def windows(labels: np.ndarray, setting: Setting) -> list[tuple[int, int]]:
    """Where each full window ends, and how many labelled outliers it holds."""
    ends = range(setting.window, len(labels) + 1, setting.slide)
    return [(end, int(labels[end - setting.window : end].sum())) for end in ends]


def run_ours(points: np.ndarray, labels: np.ndarray, setting: Setting, skip: float | None) -> Run:
    """As the authors' program does, it times the slides that end in a full window."""
    stare = Stare(**setting._asdict(), skip_threshold=skip, origin=points.min(0))
    stare.push(points[: setting.window - setting.slide])
    full, found = windows(labels, setting), []
    start_s = time.process_time()
    for end, count in full:
        stare.push(points[end - setting.slide : end])
        found += stare.top(count)
    cost_ms = (time.process_time() - start_s) / len(full) * 1e3
    return labels[[seq for seq, _ in found]].mean(), cost_ms


def run_lof(points: np.ndarray, labels: np.ndarray, setting: Setting) -> Run:
    """scikit-learn's defaults, refitted on each window."""
    warnings.filterwarnings("ignore", "Duplicate values")  # YahooA1 is full of them.
    full, found = windows(labels, setting), []
    start_s = time.process_time()
    for end, count in full:
        model = LocalOutlierFactor().fit(points[end - setting.window : end])
        found.extend(model.negative_outlier_factor_.argsort()[:count] + end - setting.window)
    return labels[found].mean(), (time.process_time() - start_s) / len(full) * 1e3


def run_java(folder: Path, name: str, setting: Setting) -> Run:
    options = zip(("--D", "--W", "--S", "--R", "--K", "--T"), (name, *setting, 0.1), strict=True)
    command = ["java", "test.simulator", *(str(word) for pair in options for word in pair)]
    printed = subprocess.check_output(command, cwd=folder, text=True)
    precision, cost_ms = re.search(r"RP: (\S+).*avgCPUTime: (\S+)", printed).groups()
    return float(precision), float(cost_ms)


def compare(data: Path, java: Path | None, repeats: int) -> None:
    print(f"{'data':9}{'program':22}{'R-precision':>12}{'ms a slide':>12}{'÷ γ = 0.1':>11}")
    for name, setting in PAPER.items():
        table = np.loadtxt(data / "stare" / f"{name}.csv", delimiter=",")
        points, labels = table[:, :-1].copy(), table[:, -1]
        programs: dict[str, Callable[[], Run]] = {
            program: partial(run_ours, points, labels, setting, skip)
            for program, skip in THRESHOLDS.items()
        }
        if java:
            programs["authors' Java, γ = 0.1"] = partial(run_java, java, name, setting)
        # The programs take turns, so that a busy spell of the machine falls on all alike.
        rounds = [{program: run() for program, run in programs.items()} for _ in range(repeats)]
        rounds[0]["LocalOutlierFactor"] = run_lof(points, labels, setting)
        for program, (precision, _) in rounds[0].items():
            taken = [runs for runs in rounds if program in runs]
            cost_ms = median(runs[program][1] for runs in taken)
            ratio = median(runs[program][1] / runs["γ = 0.1"][1] for runs in taken)
            print(f"{name:9}{program:22}{precision:12.3f}{cost_ms:12.2f}{ratio:11.2f}", flush=True)


def library_us(window: int, columns: int, cell_side: float) -> float:
    points = np.random.default_rng(0).normal(size=(window + 2000, columns))
    stare = Stare(window=window, slide=50, cell_diagonal=cell_side * columns**0.5)
    stare.push(points[:window])
    start_s = time.process_time()
    for arrivals in np.split(points[window:], 40):
        stare.push(arrivals)
        stare.top(5)
    return (time.process_time() - start_s) / 2000 * 1e6


def live_costs(rows: np.ndarray, window: int = 1000, slow: bool = False) -> tuple[float, float]:
    """The µs that a reading takes, and the ms of the longest slide. Rebuilds are included."""
    detect = Detect(stare=StareSettings(window=window))
    stare, readings, longest_s = Models(detect, 0).stare, rows.tolist(), 0.0
    start_s = time.process_time()
    for first in range(0, len(readings), 50):
        slide_s = time.process_time()
        for values in readings[first : first + 50]:
            stare.add(values, 0.0)
            if slow:
                stare.close_slide()
        longest_s = max(longest_s, time.process_time() - slide_s)
    return (time.process_time() - start_s) / len(readings) * 1e6, longest_s * 1e3


def live_kb(rows: np.ndarray) -> float:
    readings = rows.tolist()
    tracemalloc.start()
    stares = [Models(Detect(), 0).stare for _ in range(10)]
    for stare in stares:
        for values in readings:
            stare.add(values, 0.0)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size / len(stares) / 1e3


def scale(data: Path | None, repeats: int) -> None:
    def gaussian(count: int, columns: int) -> np.ndarray:
        return np.random.default_rng(0).normal(size=(count, columns))

    print(f"\n{'library, slide of 50':46}{'µs a reading':>13}{'ms a slide':>14}")
    for title, arguments in {
        "window 1,000, 2 columns": (1000, 2, 0.25),
        "window 10,000, 2 columns": (10_000, 2, 0.25),
        "window 1,000, 4 columns, a cell for each point": (1000, 4, 0.05),
        "window 10,000, the same": (10_000, 4, 0.05),
        "window 1,000, 50 columns, the same": (1000, 50, 0.25),
    }.items():
        cost_us = median(library_us(*arguments) for _ in range(repeats))
        print(f"{title:46}{cost_us:13.1f}{cost_us / 20:14.1f}", flush=True)

    cases = {
        "1 field": (gaussian(20_000, 1),),
        "4 fields": (gaussian(20_000, 4),),
        "4 fields, window 10,000": (gaussian(50_000, 4), 10_000),
        "4 fields, a slide for each reading": (gaussian(5000, 4), 1000, True),
        "50 fields": (gaussian(10_000, 50),),
    }
    if data:
        dlr = np.loadtxt(data / "stare/DLR.csv", delimiter=",")[:, :-1]
        cases |= {"DLR, 9 fields": (dlr,), "DLR, a slide for each reading": (dlr, 1000, True)}
    print(f"\n{'a live device':46}{'µs a reading':>13}{'worst 50, ms':>14}")
    for title, arguments in cases.items():
        cost_us, longest_ms = np.median([live_costs(*arguments) for _ in range(repeats)], axis=0)
        print(f"{title:46}{cost_us:13.1f}{longest_ms:14.1f}", flush=True)
    print(f"memory, 4 fields and a full window: {live_kb(gaussian(3000, 4)):.0f} kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with stare/YahooA1.csv and the others")
    parser.add_argument(
        "--java",
        type=Path,
        metavar="FOLDER",
        help="the src folder of an already compiled copy of kaist-dmlab/STARE",
    )
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if options.data:
        compare(options.data, options.java, options.repeats)
    else:
        print("The paper's data sets are left out: name their folder with --data.")
    scale(options.data, options.repeats)


if __name__ == "__main__":
    main()
