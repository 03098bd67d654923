"""STARE's precision and CPU time: on the paper's data, as it scales, and for a live device."""

import argparse
import re
import subprocess
import time
import tracemalloc
import warnings
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from agent.config.detection import Detect, StareSettings
from agent.detect import Stare
from agent.engine.alerts import new_stare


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
THRESHOLDS = {"every cell": None, "γ = 0": 0.0, "γ = 0.1": 0.1}
SLIDES_AT_A_TIME = 40
"""Slides that one setting runs before the next, so that a busy machine slows all alike."""

Run = tuple[float, float]
"""R-precision, and the CPU milliseconds that a slide takes."""


def windows(labels: np.ndarray, setting: Setting) -> list[tuple[int, int]]:
    """Where each full window ends, and how many labelled outliers it holds."""
    ends = range(setting.window, len(labels) + 1, setting.slide)
    return [(end, int(labels[end - setting.window : end].sum())) for end in ends]


def time_alternately(
    stares: list[Stare], points: np.ndarray, slide: int, ends: list[tuple[int, int]]
) -> tuple[list[float], list[list[set[int]]]]:
    """Run the models in alternation. Returns each one's CPU ms a slide, and each top n."""
    costs_s, tops = [0.0] * len(stares), [[] for _ in stares]
    for first in range(0, len(ends), SLIDES_AT_A_TIME):
        for index, stare in enumerate(stares):
            start_s = time.process_time()
            for end, count in ends[first : first + SLIDES_AT_A_TIME]:
                stare.push(points[end - slide : end])
                tops[index].append(stare.top(count))
            costs_s[index] += time.process_time() - start_s
    found = [[{seq for seq, _ in top} for top in each] for each in tops]
    return [cost_s / len(ends) * 1e3 for cost_s in costs_s], found


def run_ours(
    points: np.ndarray, labels: np.ndarray, setting: Setting
) -> tuple[dict[str, Run], float]:
    """Each skip threshold's run, and the share of the exact top n that γ = 0.1 finds.

    As in the authors' program, only the slides that end in a full window are timed.
    """
    keys = setting._asdict() | {"origin": points.min(0)}
    stares = [Stare(**keys, skip_threshold=skip) for skip in THRESHOLDS.values()]
    for stare in stares:
        stare.push(points[: setting.window - setting.slide])
    costs_ms, found = time_alternately(stares, points, setting.slide, windows(labels, setting))
    precisions = [labels[[seq for top in each for seq in top]].mean() for each in found]
    kept = sum(map(len, map(set.intersection, found[0], found[-1]))) / sum(map(len, found[0]))
    return dict(zip(THRESHOLDS, zip(precisions, costs_ms, strict=True), strict=True)), kept


def run_lof(points: np.ndarray, labels: np.ndarray, setting: Setting) -> Run:
    """Run scikit-learn's LocalOutlierFactor with its defaults, refitted on each window."""
    from sklearn.neighbors import LocalOutlierFactor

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


def load(data: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    table = np.loadtxt(data / "stare" / f"{name}.csv", delimiter=",")
    return table[:, :-1].copy(), table[:, -1]


def gaussian(count: int, columns: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(count, columns))


def compare(data: Path, java: Path | None, lof: bool, repeats: int) -> None:
    """Print the precision and speed of each program on the paper's data sets."""
    print(f"{'data':9}{'program':22}{'R-precision':>12}{'ms a slide':>12}{'÷ γ = 0.1':>11}")
    for name, setting in PAPER.items():
        points, labels = load(data, name)
        rounds = []
        for _ in range(repeats):
            runs, kept = run_ours(points, labels, setting)
            if java:
                runs["authors' Java, γ = 0.1"] = run_java(java, name, setting)
            rounds.append(runs)
        if lof:
            rounds[0]["LocalOutlierFactor"] = run_lof(points, labels, setting)
        for program, (precision, _) in rounds[0].items():
            taken = [runs for runs in rounds if program in runs]
            cost_ms = median(runs[program][1] for runs in taken)
            ratio = median(runs[program][1] / runs["γ = 0.1"][1] for runs in taken)
            print(f"{name:9}{program:22}{precision:12.3f}{cost_ms:12.2f}{ratio:11.2f}", flush=True)
        print(f"{name:9}γ = 0.1 finds {kept:.0%} of the exact top n")


def single_slides_us(points: np.ndarray, setting: Setting) -> np.ndarray:
    """The µs of a slide of one point with a top 5: computing every cell, and at γ = 0.1.

    Each is the mean over three stretches of 500 slides.
    """
    keys = setting._asdict() | {"slide": 1, "origin": points.min(0)}
    ends = [(setting.window + count, 5) for count in range(1, 501)]
    costs_ms = []
    for first in np.linspace(0, len(points) - ends[-1][0], 5, dtype=int)[1:-1]:
        stares = [Stare(**keys, skip_threshold=skip) for skip in (None, 0.1)]
        for stare in stares:
            stare.push(points[first : first + setting.window])
        costs_ms.append(time_alternately(stares, points[first:], 1, ends)[0])
    return 1e3 * np.mean(costs_ms, axis=0)


def single_slides(data: Path | None) -> None:
    """Print what skipping saves when each slide is one reading.

    A live device cannot compute every cell, so its "no skipping" is γ = 0, which computes the cells
    near each change.
    """
    cases = {
        f"Gaussian, {n} columns": (gaussian(9000, n), Setting(1000, 1, n / 2, 20)) for n in (2, 4)
    }
    if data:
        cases |= {name: (load(data, name)[0], setting) for name, setting in PAPER.items()}
    print(f"\n{'a slide of one reading, µs':34}{'no skipping':>12}{'γ = 0.1':>9}{'faster':>8}")
    costs = {f"library, {name}": single_slides_us(*case) for name, case in cases.items()}
    steady = gaussian(5000, 4)
    cycle = 5 * np.sin(np.arange(5000)[:, None] * 2 * np.pi / 1440 + np.arange(4))
    for name, rows in (("steady", steady), ("a daily cycle", steady + cycle)):
        exact = live_costs(rows, slow=True, slide=1, skip_threshold=0)[0]
        costs[f"live, 4 fields, {name}"] = exact, live_costs(rows, slow=True)[0]
    for title, (plain_us, skipping_us) in costs.items():
        print(f"{title:34}{plain_us:12.0f}{skipping_us:9.0f}{plain_us / skipping_us:7.1f}×")


def library_us(window: int, columns: int, cell_side: float) -> float:
    """The library's CPU µs for a Gaussian point, with a top 5 after each slide of 50."""
    points = np.random.default_rng(0).normal(size=(window + 2000, columns))
    stare = Stare(window=window, slide=50, cell_diagonal=cell_side * columns**0.5)
    stare.push(points[:window])
    start_s = time.process_time()
    for arrivals in np.split(points[window:], 40):
        stare.push(arrivals)
        stare.top(5)
    return (time.process_time() - start_s) / 2000 * 1e6


def live_costs(rows: np.ndarray, slow: bool = False, **settings: float) -> tuple[float, float]:
    """The µs that a live device takes for a reading, and the ms of its slowest 50 readings.

    Rebuilds are included. With `slow`, every reading closes a slide.
    """
    detect = Detect(stare=StareSettings(**settings))
    stare, readings, longest_s = new_stare(detect), rows.tolist(), 0.0
    start_s = time.process_time()
    for first in range(0, len(readings), 50):
        slide_s = time.process_time()
        for values in readings[first : first + 50]:
            stare.add(values, 0.0)
            if slow:
                stare.close_slide()
        longest_s = max(longest_s, time.process_time() - slide_s)
    return (time.process_time() - start_s) / len(readings) * 1e6, longest_s * 1e3


def live_kb(rows: np.ndarray, slow: bool) -> float:
    """The memory that one live device's STARE holds after these readings."""
    readings = rows.tolist()
    tracemalloc.start()
    stares = [new_stare(Detect()) for _ in range(10)]
    for stare in stares:
        for values in readings:
            stare.add(values, 0.0)
            if slow:
                stare.close_slide()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size / len(stares) / 1e3


def scale(data: Path | None, repeats: int) -> None:
    """Print how the cost grows with the window and the number of fields."""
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
        "1 field": (gaussian(20_000, 1), {}),
        "4 fields": (gaussian(20_000, 4), {}),
        "4 fields, window 10,000": (gaussian(50_000, 4), {"window": 10_000}),
        "4 fields, a slide for each reading": (gaussian(5000, 4), {"slow": True}),
        "50 fields": (gaussian(10_000, 50), {}),
    }
    if data:
        dlr = load(data, "DLR")[0]
        cases["DLR, 9 fields"] = dlr, {}
        cases["DLR, a slide for each reading"] = dlr, {"slow": True}
    print(f"\n{'a live device':46}{'µs a reading':>13}{'worst 50, ms':>14}")
    for title, (rows, keys) in cases.items():
        cost_us, longest_ms = np.median([live_costs(rows, **keys) for _ in range(repeats)], axis=0)
        print(f"{title:46}{cost_us:13.1f}{longest_ms:14.1f}", flush=True)
    fast, slow = (live_kb(gaussian(3025, 4), slow) for slow in (False, True))
    print(f"memory, 4 fields and a full window: {fast:.0f} kB; a slow sensor: {slow:.0f} kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, help="a folder with stare/YahooA1.csv and the others")
    add("--java", type=Path, metavar="SRC", help="of a compiled copy of kaist-dmlab/STARE")
    add("--lof", action="store_true", help="also run scikit-learn's LocalOutlierFactor")
    add("--only", choices=("paper", "single", "scale"), help="run one of the three parts")
    add("--repeats", type=int, default=5)
    options = parser.parse_args()
    if not options.data:
        print("The paper's data sets are left out: name their folder with --data.")
    elif options.only in (None, "paper"):
        compare(options.data, options.java, options.lof, options.repeats)
    if options.only in (None, "single"):
        single_slides(options.data)
    if options.only in (None, "scale"):
        scale(options.data, options.repeats)


if __name__ == "__main__":
    main()
