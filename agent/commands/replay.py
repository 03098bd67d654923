"""`replay`: a recording through the daemon's own engine."""

import argparse
import sys
from itertools import chain
from pathlib import Path

import msgspec

from agent.adapters.recordings.source import open_source
from agent.adapters.recordings.table import Table
from agent.adapters.site_file import load_site
from agent.adapters.trace import Trace
from agent.config.site import Site
from agent.core.engine import Engine
from agent.model.recording import TableOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--config", type=Path)
    parser.add_argument("--ignore", action="append", default=[], metavar="COLUMN")
    parser.add_argument("--jsonl", action="store_true")
    parser.add_argument("--trace", type=Path, metavar="OUT.csv")


def main(arguments: argparse.Namespace) -> int:
    site = load_site(arguments.config) if arguments.config else Site(site="replay", sources=[])
    with open_source(arguments.file) as source:
        table = Table(source, TableOptions(ignore=arguments.ignore), lambda *_: None)
    readings = table.readings()
    first = next(readings)
    trace = Trace()
    engine = Engine(site, run_id="replay", now=first[1], listener=trace)

    def drain() -> None:
        for event in engine.take_events():
            if arguments.jsonl:
                sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n")

    for _, now, reading in chain([first], readings):
        engine.observe(reading, now)
        drain()
    engine.flush(now)
    drain()
    if arguments.trace:
        with arguments.trace.open("w", newline="") as file:
            trace.write(file)
    return 0
