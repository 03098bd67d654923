"""Peak memory and CPU of `replay --trace --report`, against the length of the recording.

The table is the hard case: newest first, with decimal commas and day-first dates.
"""

import argparse
import os
import random
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from support.command import COMMAND

_START_S = 1_700_000_000
_DEVICES = 4


def write_table(path: Path, rows: int) -> None:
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
    command = [COMMAND, "replay", table, "--trace", trace, "--report", report]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    with trace.open() as file:
        if status or sum(1 for _ in file) != rows + 1:
            raise SystemExit("the replay failed, or did not trace every row")
    cpu_s = usage.ru_utime + usage.ru_stime
    return (
        f"{rows:>10,} {usage.ru_maxrss / 1024:>8.1f} {cpu_s:>7.1f} {1e6 * cpu_s / rows:>9.0f}"
        f" {report.stat().st_size / 1000:>10.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    arguments = parser.parse_args()
    print("      rows  peak MB   CPU s  µs a row  report kB")
    with tempfile.TemporaryDirectory() as folder:
        for rows in arguments.rows:
            print(measure(Path(folder), rows), flush=True)


if __name__ == "__main__":
    main()
