"""The whole engine's CPU time a reading: beside River, and with ten times the work."""

import argparse
import gc
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from river.anomaly import HalfSpaceTrees

from agent.config.detection import Detect
from agent.config.site import Site, build
from agent.detect import Mahalanobis
from agent.engine.alerts import new_stare
from agent.engine.engine import Engine
from agent.model.clocks import GatewayTime
from agent.model.readings import Message, Reading

EPOCH_S = 1_780_000_000.0
READINGS_EACH = 250
"""How many readings of each device are timed at once. They make whole slides of STARE."""


def new_engine(window: int = 1000) -> Engine:
    keys = {"sources": [{"topic": "s/{device}"}], "detect": {"stare": {"window": window}}}
    site = build({"site": "bench"} | keys, Site)
    return Engine(site, run_id="bench", now=GatewayTime(0, EPOCH_S), keeps_history=True)


def named(rows: np.ndarray) -> list[dict[str, float]]:
    names = [f"field{column}" for column in range(rows.shape[1])]
    return [dict(zip(names, row, strict=True)) for row in rows.tolist()]


def messages(rows: np.ndarray, devices: int = 1, first: int = 0) -> list[Message]:
    """Each device reports once a second, and they take turns."""
    return [
        Message(f"s/d{n % devices}", json.dumps(values).encode(), False, stamp(n / devices))
        for n, values in enumerate(named(rows), first)
    ]


def stamp(seconds: float) -> GatewayTime:
    return GatewayTime(seconds, EPOCH_S + seconds)


def cost_us(step: Callable, items: list) -> float:
    gc.collect()
    start_s = time.process_time()
    for item in items:
        step(item)
    return (time.process_time() - start_s) / len(items) * 1e6


def handle(engine: Engine, message: Message) -> None:
    engine.handle(message)
    engine.pop_events()


def river_us(rows: np.ndarray) -> float:
    """Its defaults. It wants values from 0 to 1, and the scaling is not charged to it."""
    trees = HalfSpaceTrees(seed=1)

    def step(values: dict[str, float]) -> None:
        trees.score_one(values)
        trees.learn_one(values)

    return cost_us(step, named((rows - rows.min(0)) / np.ptp(rows, axis=0)))


def from_values_us(rows: np.ndarray) -> float:
    engine = new_engine()

    def step(item: tuple[Reading, GatewayTime]) -> None:
        engine.observe(*item)
        engine.pop_events()

    return cost_us(step, [(Reading("d", values), stamp(n)) for n, values in enumerate(named(rows))])


def alert_models_us(rows: np.ndarray) -> float:
    """Mahalanobis and STARE with the daemon's settings, a reading at a time."""
    mahalanobis, stare = Mahalanobis(), new_stare(Detect())

    def step(item: tuple[int, list[float]]) -> None:
        mahalanobis.observe(item[1])
        stare.add(item[1], EPOCH_S + item[0])

    return cost_us(step, list(enumerate(rows.tolist())))


def from_json_us(rows: np.ndarray) -> float:
    return cost_us(partial(handle, new_engine()), messages(rows))


def beside_river(data: Path, runs: int) -> None:
    rows = np.loadtxt(data / "stare" / "DLR.csv", delimiter=",")[:, :-1]
    ways = {
        "River HalfSpaceTrees": river_us,
        "Mahalanobis and STARE": alert_models_us,
        "engine, from values": from_values_us,
        "engine, from JSON bytes": from_json_us,
    }
    costs = np.array([[way(rows) for way in ways.values()] for _ in range(runs)])
    print(f"DLR, {len(rows)} readings of {rows.shape[1]} fields; median of {runs} runs")
    for name, cost in zip(ways, costs.T, strict=True):
        speed = median(costs[:, 0] / cost)
        print(f"  {name:26}{median(cost):7.1f} µs a reading{speed:7.2f}× River's speed")


class Load:
    """An engine with full windows, which goes on where it left off each time it is measured.

    Young devices cost more, so each device has as many readings, however many there are.
    """

    def __init__(self, devices: int, window: int, fields: int) -> None:
        self._engine, self._devices, self._sent = new_engine(window), devices, 0
        self._random = np.random.default_rng(1)
        self._mixing = np.eye(fields) + self._random.normal(size=(fields, fields)) / fields
        for _ in range(window // READINGS_EACH + 1):
            self.cost_us()

    def cost_us(self) -> float:
        count = READINGS_EACH * self._devices
        rows = self._random.normal(size=(count, len(self._mixing))) @ self._mixing
        batch = messages(rows.round(3), self._devices, self._sent)
        self._sent += count
        return cost_us(partial(handle, self._engine), batch)


def peers_us(members: int) -> float:
    """Devices of one field in one group, every 15 minutes, after two weeks."""
    keys = {"sources": [{"topic": "s/{device}"}], "devices": {"*": {"peers": "all"}}}
    engine = Engine(build({"site": "bench"} | keys, Site), run_id="bench", now=stamp(0))
    power = np.random.default_rng(1).normal(100, 5, (18 * 96, members)).tolist()
    steps = [
        Message(f"s/d{device}", b'{"power": %.1f}' % value, False, stamp(900 * quarter))
        for quarter, values in enumerate(power)
        for device, value in enumerate(values)
    ]
    cost_us(partial(handle, engine), steps[: 14 * 96 * members])
    return cost_us(partial(handle, engine), steps[14 * 96 * members :])


def ten_times(runs: int) -> None:
    shapes = [(40, 1000, 4), (400, 1000, 4), (40, 10_000, 4), (40, 1000, 40)]
    loads = [Load(*shape) for shape in shapes]
    costs = np.array([[load.cost_us() for load in loads] for _ in range(runs)])
    print(f"Gaussian readings as JSON, full windows; median of {runs} runs")
    print("  devices  window  fields  µs a reading  against the first")
    for (devices, window, fields), cost in zip(shapes, costs.T, strict=True):
        ratio = median(cost / costs[:, 0])
        print(f"{devices:9}{window:8}{fields:8}{median(cost):14.1f}{ratio:18.2f}×")
    few, many = peers_us(5), peers_us(50)
    print(f"5 and 50 peers: {few:.1f} and {many:.1f} µs a reading, {many / few:.2f}×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds stare/")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    beside_river(arguments.data, arguments.runs)
    ten_times(arguments.runs)


if __name__ == "__main__":
    main()
