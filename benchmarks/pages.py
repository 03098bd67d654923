"""What serving costs the real daemon: CPU time and size a request, and memory at first use."""

import argparse
import tempfile
import time
from pathlib import Path
from urllib.request import urlopen

import psutil

from support.broker import Mosquitto
from support.daemon import Agent, healthy

FIELDS = ("temperature", "humidity", "pressure", "current")
PATHS = (
    "/api/status",
    "/metrics",
    "/",
    "/device?name=device-0",
    "/device?name=device-0&range=month",
    "/month?name=device-0",
    "/month",
    "/history",
)
MONTH_S, EVERY_S = 30 * 86_400, 600
DEVICES = {"*": {"limits": {"temperature": {"max": 1000}}}}
SOURCE = {"topic": "sensors/{device}", "time": "time"}
RECENT = 240
REQUESTS = 20
FLOOD_S = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, nargs="+", default=[100, 1000])
    sizes = parser.parse_args().devices
    print(
        f"{'devices':>7}  {'path':<35}{'CPU ms':>7}{'size kB':>9}{'MB added':>10}{'MB in all':>11}"
    )
    for devices in sizes:
        with (
            tempfile.TemporaryDirectory() as folder,
            Mosquitto(Path(folder, "broker")) as broker,
            broker.client() as client,
            Agent(Path(folder, "agent"), broker, sources=[SOURCE], devices=DEVICES) as agent,
        ):
            now_s = int(time.time())
            times_s = range(now_s - MONTH_S, now_s, EVERY_S)
            timed = zip(times_s, healthy(len(times_s), fields=FIELDS), strict=True)
            month = [each | {"time": time_s} for time_s, each in timed]
            agent.feed(client, "device-0", month[:-RECENT])
            # A start files the aggregates by day, as a running gateway does each night.
            agent.stop()
            agent.start()
            agent.feed(client, "device-0", month[-RECENT:])
            (reading,) = healthy(1, fields=FIELDS)
            client.publish_all([(f"sensors/device-{n}", reading) for n in range(1, devices)])
            agent.until(lambda status, devices=devices: len(status["devices"]) == devices)
            daemon = psutil.Process(agent.process.pid)
            for path in PATHS:
                print(f"{devices:>7}  {path:<35}{_cost(daemon, agent.url + path)}")
            if devices >= 1000:
                share = _flood(daemon, agent.url)
                print(f"A client that asks for / without pause takes {share:.0%} of a core.")


def _cost(daemon: psutil.Process, url: str) -> str:
    before_bytes = daemon.memory_info().rss
    size_bytes = len(_get(url))
    before_s = _cpu_s(daemon)
    for _ in range(REQUESTS):
        # The daemon keeps a status for a short time, and each request is to pay for its own.
        time.sleep(0.25)
        _get(url)
    cpu_ms = 1000 * (_cpu_s(daemon) - before_s) / REQUESTS
    total_mb = daemon.memory_info().rss / 1e6
    added_mb = total_mb - before_bytes / 1e6
    return f"{cpu_ms:>7.1f}{size_bytes / 1000:>9.0f}{added_mb:>10.1f}{total_mb:>11.1f}"


def _flood(daemon: psutil.Process, url: str) -> float:
    """The first round uses up the burst that a quiet server is allowed."""
    for _ in range(2):
        before_s, began_s = _cpu_s(daemon), time.monotonic()
        while time.monotonic() < began_s + FLOOD_S:
            _get(url)
    return (_cpu_s(daemon) - before_s) / (time.monotonic() - began_s)


def _get(url: str) -> bytes:
    with urlopen(url) as reply:
        return reply.read()


def _cpu_s(daemon: psutil.Process) -> float:
    return sum(daemon.cpu_times()[:2])


if __name__ == "__main__":
    main()
