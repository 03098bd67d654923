"""How many Python calls a quiet message makes, and in how many of the agent's files."""

import json
import random
import statistics
import sys
from pathlib import Path

import agent
from agent.config.site import Site, build
from agent.engine.engine import Engine
from agent.model.clocks import GatewayTime
from agent.model.readings import Message

FIELDS = ("temperature", "humidity", "pressure", "current")
WARM_UP, COUNTED = 3000, 500
SOURCE = str(Path(agent.__file__).parent)


def files_called(work, *arguments):
    """The file of each call that `work` makes within the agent. A generator's resumption is one."""
    files = []

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(SOURCE):
            files.append(frame.f_code.co_filename.removeprefix(SOURCE))

    sys.setprofile(note)
    work(*arguments)
    sys.setprofile(None)
    return files


def handle_as_the_daemon_does(engine, message):
    engine.handle(message)
    list(engine.pop_records())


def main():
    site = build({"site": "s", "sources": [{"topic": "s/{device}"}]}, Site)
    engine = Engine(site, run_id="r", now=GatewayTime(0, 1.78e9), keeps_history=True)
    draw, quiet = random.Random(1), []
    for second in range(WARM_UP + COUNTED):
        payload = json.dumps({name: round(draw.gauss(20, 1), 2) for name in FIELDS}).encode()
        message = Message("s/a", payload, False, GatewayTime(second, 1.78e9 + second))
        files = files_called(handle_as_the_daemon_does, engine, message)
        if not engine.pop_events() and second >= WARM_UP:
            quiet.append(files)
    typical = sorted(quiet, key=len)[len(quiet) // 2]
    mean = statistics.mean(map(len, quiet))
    print(f"median: {len(typical)} calls in {len(set(typical))} files; mean: {mean:.0f} calls")
    for package in ("engine", "detect", "ingest"):
        own = [file for file in typical if file.startswith(f"/{package}")]
        print(f"{package:8}{len(own)} calls in {len(set(own))} files")


if __name__ == "__main__":
    main()
