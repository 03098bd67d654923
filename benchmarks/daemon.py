"""The running daemon: CPU beside another subscriber, latency, idling and peak memory."""

import argparse
import json
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from benchmarks.simulated_site import (
    await_handled,
    cpu_s,
    gateway,
    in_turn,
    peak_mb,
    rush,
    with_times,
)
from support.broker import wait_for
from support.daemon import Agent

FULL_WINDOW = 1100
BASELINE_STEP_S = 1800
"""A full window of readings this far apart covers three weeks, and so fills the baselines too."""
BARE = """
import json, sys
import paho.mqtt.client as mqtt
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_message = lambda _client, _data, message: json.loads(message.payload)
client.on_subscribe = lambda *_: print(flush=True)
client.connect("127.0.0.1", int(sys.argv[1]))
client.subscribe("sensors/+", qos=1)
client.loop_forever()
"""


def row(what, measured, target):
    print(f"{what:<58}{measured:<48}{target}", flush=True)


@contextmanager
def bare_subscriber(site):
    """It has MQTT 3.1.1, the cheaper."""
    command = [sys.executable, "-c", BARE, str(site.local.port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as bare:
        try:
            bare.stdout.readline()
            yield bare
        finally:
            bare.kill()


@contextmanager
def other_version(site, command):
    """A second daemon between the same brokers, which must handle every message too."""
    become = f"import os, sys; os.execv({str(command)!r}, ['stare-agent', *sys.argv[1:]])"
    other = Agent(site.agent.folder / "other", site.local, site.upstream, prelude=become, site="b")
    status = [command, "status", "--json", "--config", other.site_file]
    try:
        other.launch()
        wait_for(lambda: not subprocess.run(status, capture_output=True).returncode, other.log)
        yield other.process
        if json.loads(subprocess.check_output(status))["counts"]["messages"] != site.sensors.sent:
            raise SystemExit(f"{command} did not handle every message")
    finally:
        other.kill()


def cpu(site, readings, qos, other, what, target, runs=5, run_s=6):
    """The daemon and the `other` process hear the same messages at the same time."""
    both, costs = (site.agent.process, other), []
    for _ in range(runs):
        before = [cpu_s(process) for process in both]
        site.sensors.pace(readings, 2000, run_s, qos)
        dropped = await_handled(site, site.sensors.sent)
        spent = [cpu_s(process) - was for process, was in zip(both, before, strict=True)]
        costs.append([1e6 * each / (2000 * run_s) for each in spent])
    ours, theirs = (statistics.median(each) for each in zip(*costs, strict=True))
    ratio = statistics.median(ours / theirs for ours, theirs in costs)
    measured = f"{ratio:.2f}× ({ours:.0f} to {theirs:.0f} µs), {dropped} dropped"
    row(f"CPU against {what}, 2,000 a second, QoS {qos}", measured, target)


def against(command):
    with gateway() as site, other_version(site, command) as other:
        readings = in_turn(100)
        rush(site, readings, 100 * FULL_WINDOW)
        for qos in (0, 1):
            cpu(site, readings, qos, other, "the other version", "1×, 0")


def latency(site, readings, what, beside=lambda: [], run_s=40):
    """From publishing a reading to receiving its Mahalanobis alert upstream."""
    seq = Counter({each["device"]: each["readings"] for each in site.agent.status()["devices"]})
    sent_s = {}
    with site.upstream.client("stare/+/alerts/#") as cloud:
        began_s = time.monotonic()
        for tick in range(100 * run_s):
            time.sleep(max(began_s + tick / 100 - time.monotonic(), 0))
            device, payload = next(readings)
            sent_s[device, seq[device]] = time.monotonic()
            seq[device] += 1
            site.sensors.send([*beside(), (device, payload)])
        await_handled(site, site.sensors.sent)
        site.agent.drained()
        arrivals = [(json.loads(each.payload), each.timestamp) for each in cloud.messages]
    delays = [
        1000 * (at_s - sent_s[key])
        for alert, at_s in arrivals
        if alert.get("detector") == "mahalanobis"
        and (key := (alert["device"], alert["seq"])) in sent_s
    ]
    cuts = statistics.quantiles(delays, n=100, method="inclusive")
    measured = (
        f"{cuts[98]:.0f} ms (median {cuts[49]:.0f}, worst {max(delays):.0f}, of {len(delays)})"
    )
    row(what, measured, "250 ms")


def wide(draw):
    """No two readings of 50 uniform fields share a cell."""
    return "wide", json.dumps({f"f{i}": round(draw.random(), 4) for i in range(50)}).encode()


def idle(site, run_s=60):
    before = cpu_s(site.agent.process)
    time.sleep(run_s)
    share = (cpu_s(site.agent.process) - before) / run_s
    row("Idle, 100 known devices", f"{share:.3%} of a core", "0.5%")


def memory(devices, target_mb):
    with gateway() as site:
        agent = site.agent
        readings = with_times(in_turn(devices), devices, FULL_WINDOW, BASELINE_STEP_S)
        rush(site, readings, devices * FULL_WINDOW)
        plain_mb = peak_mb(agent.process)
        for path in ("/", "/device?name=device-0", "/history", "/metrics"):
            urlopen(agent.url + path).read()
        measured = f"{plain_mb:.1f} MB; {peak_mb(agent.process):.1f} with pages and metrics"
        row(f"Peak memory, {devices:,} devices with full models", measured, f"{target_mb} MB")
        began_s = time.monotonic()
        agent.stop()
        size_mb = (agent.state_dir / "state.db").stat().st_size / 1e6
        measured = f"{time.monotonic() - began_s:.2f} s, for {size_mb:.1f} MB of state"
        row(f"SIGTERM to exit, {devices:,} devices", measured, "5 s")


def speed(*, cpu_only=False):
    with gateway() as site:
        readings = in_turn(100)
        rush(site, readings, 100 * FULL_WINDOW)
        for qos in (0, 1):
            with bare_subscriber(site) as bare:
                cpu(site, readings, qos, bare, "bare paho", "1.5×, 0")
        if cpu_only:
            return
        # This also lets each device's allowance of alerts fill again.
        idle(site)
        latency(site, readings, "Latency at 100 a second, 99th percentile")
        draw = random.Random(0)
        rush(site, iter(lambda: wide(draw), None), FULL_WINDOW)
        what = "The same beside a device of 50 fields, 100 a second"
        latency(site, readings, what, lambda: [wide(draw)])


PARTS = {
    "speed": speed,
    "cpu": lambda: speed(cpu_only=True),
    "100": lambda: memory(100, 85),
    "1000": lambda: memory(1000, 180),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", choices=PARTS, help="speed, its CPU rows alone, or memory with so many devices"
    )
    parser.add_argument(
        "--against", type=Path, metavar="COMMAND", help="only CPU, beside another stare-agent"
    )
    given = parser.parse_args()
    row("", "measured", "at most")
    if given.against:
        against(given.against)
        return
    for name, part in PARTS.items():
        if given.only == name or (given.only is None and name != "cpu"):
            part()


if __name__ == "__main__":
    main()
