"""Tries other parameters on the inputs that `detection --keep FOLDER` has stored.

Only the baselines and the tracker run, which is several times quicker than a replay. A CHANGE is a
list with commas: `tail=0.1` sets a parameter, `hour.allowance=0.5` sets a feature's, and `hour=off`
leaves a feature out. Write `_` for a space in a feature's name.
"""

import argparse
import gc
import json
import pickle
from collections import deque
from fnmatch import fnmatch
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agent.config.site import Site, build
from agent.detect.baseline.parameters import SEASONAL, Parameters
from agent.engine.anomalies import Anomalies
from agent.engine.incidents import IncidentTracker
from agent.engine.neighbours import Neighbours
from agent.engine.output import Output
from agent.engine.wording import Wording
from benchmarks.detection import add_common_options, report
from benchmarks.replayed import Verdict, plain


class Window(deque):
    """The latest readings, in place of a device's other models."""

    def window_readings(self, only: str | None = None) -> deque:
        return self

    def adopt(self, since_s: float) -> None:
        """There is no other model to tell."""


def parameters(change: str) -> Parameters:
    keys, features = {}, SEASONAL
    for key, _, text in (each.partition("=") for each in change.split(",") if each):
        name, _, attribute = key.partition(".")
        chosen = [each for each in features if each.name == name.replace("_", " ")]
        if not chosen:
            keys[key] = json.loads(text)
        elif text == "off":
            features = tuple(each for each in features if each not in chosen)
        else:
            changed = {attribute: json.loads(text)}
            features = tuple(replace(f, **changed) if f in chosen else f for f in features)
    return Parameters(seasonal=features, **keys)


def incidents(calls: list, site: Site, p: Parameters) -> list[dict]:
    output, neighbours, devices = Output("trial", "run"), Neighbours(), {}
    for name, method, first, second, third in calls:
        if name not in devices:
            settings, window = site.settings_for(name), Window(maxlen=site.detect.stare.window)
            tracker = IncidentTracker(
                Wording(name, None, settings.asset, {}, site.zone), name, output
            )
            anomalies = Anomalies(tracker, neighbours, window, lambda now: now)
            anomalies.configure(site, settings)
            anomalies.parameters = p
            devices[name] = anomalies, window
        anomalies, window = devices[name]
        if method == "add_aggregate":
            anomalies.add_aggregate(first, second, third)
        elif method == "observe":
            anomalies.observe(first, second, third, learn=True)
        else:
            if anomalies.incidents.due_s <= second.device_s:
                anomalies.incidents.advance(second)
            anomalies.check(first, second, second)
            if first:
                window.append((second.utc_s, first))
    return json.loads(msgspec.json.encode(output.events))


def run(change: str, is_plain: bool, path: Path) -> tuple[str, Verdict]:
    # The collector would visit millions of calls again and again.
    gc.disable()
    with path.open("rb") as file:
        (judge, keys), calls = pickle.load(file), pickle.load(file)
    site = build(plain(keys) if is_plain else keys, Site)
    return path.parent.name, judge(incidents(calls, site, parameters(change)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("changes", nargs="*", default=[""], metavar="CHANGE")
    add_common_options(parser)
    args = parser.parse_args()
    paths = sorted(args.folder.glob("*/*.pickle"), key=lambda path: -path.stat().st_size)
    paths = [path for path in paths if any(fnmatch(path.parent.name, g) for g in args.sets)]
    with Pool() as pool:
        for change in args.changes:
            print(f"== {change or 'the defaults'}", flush=True)
            report(pool.imap(partial(run, change, args.plain), paths), args.verbose)


if __name__ == "__main__":
    main()
