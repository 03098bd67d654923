"""`replay`: a recording through the daemon's own engine."""

import argparse
import sys
from itertools import chain
from pathlib import Path

import msgspec

from agent.adapters.recordings.table import read_table
from agent.adapters.trace import Trace
from agent.config.site import Site
from agent.core.engine import Engine
from agent.model.readings import Stamp


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--ignore", action="append", default=[], metavar="COLUMN")
    parser.add_argument("--jsonl", action="store_true")
    parser.add_argument("--trace", type=Path, metavar="OUT.csv")


def main(arguments: argparse.Namespace) -> int:
    readings = read_table(arguments.file, arguments.ignore)
    first = next(readings)
    now = Stamp(first[0], first[0])
    trace = Trace()
    engine = Engine(Site(site="replay", sources=[]), run_id="replay", now=now, listener=trace)

    def drain() -> None:
        for event in engine.take_events():
            if arguments.jsonl:
                sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n")

    for time_s, reading in chain([first], readings):
        now = Stamp(time_s, time_s)
        engine.observe(reading, now)
        drain()
    engine.flush(now)
    drain()
    if arguments.trace:
        with arguments.trace.open("w", newline="") as file:
            trace.write(file)
    return 0
