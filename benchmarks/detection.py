"""What the agent finds, and what it raises in vain. docs/detection.md defines the measures.

FOLDER has `sites/`, `field/` and `recordings/`. SETS are globs of the names that this prints, such
as `site-1`, `sondes-*` or `pump`.
"""

import argparse
import pickle
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatch
from functools import partial
from multiprocessing import Pool
from pathlib import Path

from benchmarks import machines, quality, trial, whole_sites, winter_site
from benchmarks.replayed import Replay, Verdict, incidents, plain

SEEDS = (1, 2, 3)
CUTS = range(10_000, 100_000, 10_000)
"""The water recording is also replayed without this many of its first rows."""


def replays(
    data: Path, seeds: list[int], is_wanted: Callable[[str], bool], scratch: Path
) -> Iterator[Replay]:
    for seed in seeds:
        if is_wanted(name := f"site-{seed}"):
            winter_site.make(scratch / name, seed)
            yield whole_sites.replay_of(scratch / name)
    for path in sorted(data.glob("sites/*/site.json")):
        if is_wanted(path.parent.name):
            yield whole_sites.replay_of(path.parent)
    for seed in seeds:
        if is_wanted(name := f"trial-{seed}"):
            yield from (trial.replay_of(name, each) for each in trial.cases(data / "field", seed))
        if is_wanted(name := f"further-{seed}"):
            cases = trial.simulated(machines.MORE_FAULTS, seed)
            yield from (trial.replay_of(name, each) for each in cases)
    for path in sorted(data.glob("recordings/*/*.csv")):
        cuts = {f"cut-{rows}": rows for rows in CUTS if path.parent.name == "water"}
        for name, rows in ({path.parent.name: 0} | cuts).items():
            if is_wanted(name):
                yield quality.replay_of(name, path, rows)


def summary(total: Counter) -> str:
    """The measures that apply to these counts. Those of simulated sites are for one site."""
    sites = total["sites"] or 1
    parts = [f"{total['found'] / sites:.4g} of {total['faults'] // sites}"] * bool(total["faults"])
    if total["sites"]:
        parts.append(f"{total['false'] / sites:.3g} false, {total['open_days'] / sites:.0f} days")
    else:
        parts.append(
            f"{total['false']} false, {30 * total['false'] / total['days']:.2f} in 30 days"
        )
    if "repeats" in total:
        parts.append(f"{total['repeats'] / sites:.2g} repeats")
        parts.append(f"{total['all_clears'] / sites:.2g} false all-clears")
    if "devices" in total:
        parts.append(f"{total['false_at_first'] / total['devices']:.2f} false in the first week")
        parts.append(f"{total['early']} dated too early")
    if total["healthy"]:
        parts.append(f"{total['alarms'] / total['healthy']:.1%} alarmed")
    if total["hits"]:
        parts.append(f"F1 {quality.f1(total):.2f}")
    return "; ".join(parts)


def report(verdicts: Iterable[tuple[str, Verdict]], verbose: bool) -> None:
    """Print each group, and then each kind of data that has several."""
    groups, kinds = defaultdict(Counter), defaultdict(list)
    for group, (counts, lines) in verdicts:
        groups[group].update(counts)
        for line in lines if verbose else ():
            print(f"  {group}: {line}", flush=True)
    for group, counts in sorted(groups.items()):
        print(f"{group:27} {summary(counts)}")
        kinds[group.split("-")[0]].append(counts)
    for kind, each in kinds.items():
        if len(each) > 1:
            total = Counter()
            for counts in each:
                total.update(counts)
            print(f"{kind + '-*':27} {summary(total)}")


def run(keep: Path | None, replay: Replay) -> tuple[str, Verdict]:
    if keep is None:
        return replay.group, replay.judge(incidents(replay))
    path = keep / replay.group / f"{replay.name}.pickle"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps((replay.judge, replay.site)))
    events = incidents(replay, [sys.executable, "-m", "benchmarks.keep_inputs", path])
    return replay.group, replay.judge(events)


def add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sets", nargs="+", default=["*"])
    parser.add_argument("--plain", action="store_true", help="with only time zones and assets")
    parser.add_argument("--verbose", action="store_true", help="each fault and false incident")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--keep", type=Path, help="a folder for the inputs of `experiment`")
    add_common_options(parser)
    args = parser.parse_args()

    def is_wanted(name: str) -> bool:
        return any(fnmatch(name, glob) for glob in args.sets)

    with tempfile.TemporaryDirectory() as scratch, Pool() as pool:
        chosen = replays(args.data.resolve(), args.seeds, is_wanted, Path(scratch))
        if args.plain:
            chosen = (each._replace(site=plain(each.site)) for each in chosen)
        report(pool.imap(partial(run, args.keep), chosen), args.verbose)


if __name__ == "__main__":
    main()
