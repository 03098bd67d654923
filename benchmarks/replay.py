"""`replay`: its speed against another version's, and its memory against a recording's length."""

import argparse
import json
import math
import os
import random
import resource
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from benchmarks import whole_sites, winter_site
from benchmarks.replayed import plain
from support.command import COMMAND

_START_S = 1_700_000_000
_DEVICES = 4


def usage_of(*command: object) -> resource.struct_rusage:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"this failed: {' '.join(map(str, command))}")
    return usage


def write_minutes(path: Path, rows: int, swing: float) -> None:
    """Four fields at one reading a minute: noise, and a daily cycle of `swing` times the noise."""
    noise = random.Random(1)
    with path.open("w") as file:
        file.write("time,temperature,humidity,pressure,current\n")
        for row in range(rows):
            time = datetime.fromtimestamp(_START_S + 60 * row, UTC)
            cycle = [swing * math.sin(math.tau * row / 1440 + phase) for phase in range(4)]
            values = (noise.gauss(x + y, 1) for x, y in zip((4, 60, 1013, 12), cycle, strict=True))
            file.write(f"{time:%F %T},{','.join(f'{value:.2f}' for value in values)}\n")


def compare(folder: Path, other: Path, rows: int, repeats: int) -> None:
    print(f"{rows:,} rows of 4 fields, a minute apart; CPU µs a row, start-up included")
    print(f"{'':24}{'this':>8}{'other':>8}{'faster':>8}")
    for title, swing in (("steady", 0), ("a daily cycle of 5σ", 5)):
        write_minutes(table := folder / "minutes.csv", rows, swing)
        # The two take turns, so that a busy spell of the machine falls on both alike.
        usages = [[usage_of(x, "replay", table) for x in (COMMAND, other)] for _ in range(repeats)]
        runs = [[1e6 * (x.ru_utime + x.ru_stime) / rows for x in pair] for pair in usages]
        ours, theirs = map(median, zip(*runs, strict=True))
        ratio = median(other_us / our_us for our_us, other_us in runs)
        print(f"{title:24}{ours:8.0f}{theirs:8.0f}{ratio:7.2f}×", flush=True)


def compare_site(folder: Path, other: Path) -> None:
    """The site file has only the keys that every version knows."""
    winter_site.make(folder / "site", seed=1)
    replay = whole_sites.replay_of(folder / "site")
    (config := folder / "site.yaml").write_text(json.dumps(plain(replay.site)))
    arguments = "replay", replay.write(folder), "--config", config, "--jsonl"
    with ThreadPoolExecutor() as pool:
        usages = pool.map(lambda command: usage_of(command, *arguments), (COMMAND, other))
    ours, theirs = (each.ru_utime + each.ru_stime for each in usages)
    print(f"{'the site, in CPU s':24}{ours:8.0f}{theirs:8.0f}{theirs / ours:7.2f}×", flush=True)


def write_table(path: Path, rows: int) -> None:
    """The hard case: newest first, with decimal commas and day-first dates."""
    noise = random.Random(1)
    with path.open("w") as file:
        file.write("Zeit;Gerät;Temperatur;Feuchte;Druck\n")
        for row in reversed(range(rows)):
            time = datetime.fromtimestamp(_START_S + row // _DEVICES, UTC)
            values = ";".join(f"{noise.gauss(mean, 1):.2f}" for mean in (4, 60, 1013))
            file.write(f"{time:%d.%m.%Y %T};room {row % _DEVICES};{values.replace('.', ',')}\n")


def measure(folder: Path, rows: int) -> str:
    table, trace, report = folder / "table.csv", folder / "trace.csv", folder / "report.html"
    write_table(table, rows)
    usage = usage_of(COMMAND, "replay", table, "--trace", trace, "--report", report)
    with trace.open() as file:
        if sum(1 for _ in file) != rows + 1:
            raise SystemExit("the replay did not trace every row")
    cpu_s = usage.ru_utime + usage.ru_stime
    return (
        f"{rows:>10,} {usage.ru_maxrss / 1024:>8.1f} {cpu_s:>7.1f} {1e6 * cpu_s / rows:>9.0f}"
        f" {report.stat().st_size / 1000:>10.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", type=int, nargs="*", default=[100_000, 1_000_000], help="for memory")
    add("--against", type=Path, metavar="COMMAND", help="another version's stare-agent")
    add("--minutes", type=int, default=200_000, help="rows of the table for --against")
    add("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.against:
            compare(Path(folder), arguments.against, arguments.minutes, arguments.repeats)
            compare_site(Path(folder), arguments.against)
        if arguments.rows:
            print("With --trace and --report:\n      rows  peak MB   CPU s  µs a row  report kB")
        for rows in arguments.rows:
            print(measure(Path(folder), rows), flush=True)


if __name__ == "__main__":
    main()
