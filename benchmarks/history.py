"""The history of 40 devices of 4 fields: its size after a year, its writes, and its queries.

The real history code and SQLite run on simulated time, without a daemon or an engine. Each day
that is counted for writes goes through the journal a quarter of an hour at a time, with the devices
out of step, which costs the most. The other days are added whole, to save time. Then the real
daemon is started on that state, and asked for a whole export and a backup.
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil

from agent.history.aggregates import AggregateHistory
from agent.history.retention import sizes
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.clocks import DAY_S, GatewayTime
from agent.upgrade.formats import open_store
from support.broker import Mosquitto
from support.command import COMMAND
from support.daemon import Agent

PREFIX = "0x00158d0001a2"
FIELDS = {
    "temperature": (2, 0.4, 2),
    "humidity": (55, 2, 1),
    "pressure": (101_325, 40, 0),
    "current": (3.2, 0.3, 3),
}
"""Each one's level, its noise, and the decimal places that its sensor sends."""


def day_of(draw, device, day, unrounded):
    """The aggregates of a reading a minute, with a daily cycle, by quarter of an hour."""
    by_quarter = [[] for _ in range(96)]
    for field, (level, noise, places) in FIELDS.items():
        usual = level + 5 * noise * np.sin(np.arange(96) * np.pi / 48) + draw.normal(0, noise)
        values = usual[:, None] + draw.normal(0, noise, (96, 15))
        values = values if unrounded else values.round(places)
        counts = 15 - draw.binomial(3, 0.05, 96)
        columns = values.min(1), values.mean(1), values.max(1), counts
        ranges = usual - 3.1 * noise, usual + 3.1 * noise
        whole = np.full(96, float(QUARTER_S))
        columns += (*ranges, whole, np.abs(np.diff(values)).mean(1), whole)
        for index, row in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
            by_quarter[index].append(
                Aggregate(device, field, day * DAY_S + index * QUARTER_S, *row)
            )
    return by_quarter


def turn(history, store, time_s):
    """Give the history turns until it is idle, and commit. Returns the longest, in CPU seconds."""
    longest_s = 0
    while True:
        began_s = time.process_time()
        history.turn(GatewayTime(time_s, time_s))
        longest_s = max(longest_s, time.process_time() - began_s)
        if history.due_s > time_s:
            store.commit()
            return longest_s


def run(folder, options, unrounded):
    draw, process = np.random.default_rng(1), psutil.Process()
    devices = [f"{PREFIX}{index:04x}" for index in range(options.devices)]
    last_day, counted_days, longest_s = int(time.time() // DAY_S), min(7, options.days), 0
    first_day = last_day - options.days
    with closing(open_store(folder)) as store:
        history = AggregateHistory(store, GatewayTime(first_day * DAY_S, first_day * DAY_S + 3600))
        for day in range(first_day, last_day):
            days = [day_of(draw, device, day, unrounded) for device in devices]
            if day == last_day - counted_days:
                before = process.io_counters().write_bytes
            if day < last_day - counted_days:
                history.add([s for quarters in days for each in quarters for s in each], 0)
                history.write()
                turn(history, store, (day + 1) * DAY_S + 700)
                continue
            for index in range(96):
                for place, quarters in enumerate(days):
                    time_s = day * DAY_S + (index + 1 + place / len(days)) * QUARTER_S
                    history.add(quarters[index], time_s)
                    longest_s = max(longest_s, turn(history, store, time_s))
        began_s = time.process_time()
        span = (last_day - 30) * DAY_S, last_day * DAY_S
        month = history.of(devices[0], []).series("temperature", *span)
        month_s = time.process_time() - began_s
        assert len(month.start_s) == 96 * min(30, options.days)
        accounted = sum(sizes(store)) + history.journal_bytes
    written = process.io_counters().write_bytes - before
    size = (folder / "state.db").stat().st_size
    print(f"{'unrounded values' if unrounded else 'values as sensors send them'}")
    print(f"  state.db           {size / 1e6:.1f} MB (target for a year of 40 devices: 100)")
    print(f"  counted as         {accounted / 1e6:.1f} MB, against history.max_megabytes")
    print(f"  written a day      {written / 1e6 / counted_days:.1f} MB (target for 40 devices: 10)")
    print(f"  longest turn       {1000 * longest_s:.0f} ms")
    print(f"  a field's month    {1000 * month_s:.0f} ms")
    if not written:
        raise SystemExit("the kernel counted no writes; set TMPDIR to a folder on a real disk")


def serve(folder, options):
    """/healthz is answered by the main loop, so its delay shows how long that loop is held up."""
    with Mosquitto(folder / "broker") as broker, Agent(folder, broker) as agent:
        process, out = psutil.Process(agent.process.pid), folder / "out"
        urlopen(f"{agent.url}/healthz").close()
        print(f"the daemon, at {process.memory_info().rss / 1e6:.1f} MB")
        export = ["export", f"{PREFIX}0000", "--since", f"{options.days + 1}d"]
        for words in (export, ["backup", folder / "backup.db"]):
            began_s, longest_s, largest = time.monotonic(), 0, 0
            with out.open("w") as file:
                line = [COMMAND, *words, "--config", agent.site_file]
                command = subprocess.Popen(line, stdout=file)
            while command.poll() is None:
                asked_s = time.monotonic()
                urlopen(f"{agent.url}/healthz").close()
                longest_s = max(longest_s, time.monotonic() - asked_s)
                largest = max(largest, process.memory_info().rss)
                time.sleep(0.02)
            assert command.returncode == 0
            if words is export:
                assert out.read_text().count("\n") == 1 + options.days * 96 * len(FIELDS)
            print(
                f"  {words[0]:<18} {time.monotonic() - began_s:.1f} s, with the daemon at"
                f" {largest / 1e6:.1f} MB and its slowest answer in {1000 * longest_s:.0f} ms"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--devices", type=int, default=40)
    options = parser.parse_args()
    print(f"{options.days} days of {options.devices} devices of {len(FIELDS)} fields")
    for unrounded in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            run(Path(folder) / "state", options, unrounded)
            if unrounded:
                serve(Path(folder), options)


if __name__ == "__main__":
    main()
