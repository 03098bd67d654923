"""Bytes written in a day for 40 devices that report each minute at QoS 1, with default settings.

The real daemon runs under libfaketime, with its clocks sped up.
"""

import argparse
import time

import psutil

from benchmarks.simulated_site import gateway, in_turn, rush, with_times
from support.broker import wait_for
from support.machine import libfaketime

DEVICES = 40
# The brokers are not sped up, so the daemon's patience with them is kept as it is in real seconds.
PATIENCE = """
import agent.daemon.committer, agent.upstream.publisher
agent.daemon.committer.UPSTREAM_WAIT_S *= {speed}
agent.upstream.publisher.ANSWER_S *= {speed}
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=48)
    parser.add_argument("--speed", type=int, default=300, help="simulated seconds in a second")
    options = parser.parse_args()
    with gateway() as site:
        agent, readings = site.agent, in_turn(DEVICES)
        # Full models first, since a save costs the most then.
        rush(site, with_times(readings, DEVICES, 1100, 1800), DEVICES * 1100)
        agent.stop()
        agent.env = {"LD_PRELOAD": libfaketime(), "FAKETIME": f"+0 x{options.speed}"}
        agent.prelude = PATIENCE.format(speed=options.speed)
        # With time sped up, a short hitch of this computer would look like a dead link.
        slow = {"keepalive": "1h"}
        agent.configure(local=agent.site["local"] | slow, upstream=agent.site["upstream"] | slow)
        # The daemon's patience with a local client is sped up too, so it is watched from upstream.
        with site.upstream.client("stare/#") as cloud:
            process = psutil.Process(agent.launch().process.pid)
            wait_for(lambda: cloud.payloads(state="online"), agent.log)
            before = process.io_counters().write_bytes
            per_s = DEVICES / 60 * options.speed
            site.sensors.pace(readings, per_s, options.hours * 3600 / options.speed, qos=1)
            time.sleep(1)
            written = process.io_counters().write_bytes - before
            counts = cloud.payloads(state="online")[-1]["counts"]
            delivered = len({each["id"] for each in cloud.payloads() if "id" in each})
    if not written:
        raise SystemExit("the kernel counted no writes; set TMPDIR to a folder on a real disk")
    print(f"simulated          {options.hours:g} hours, {counts['readings']:,} readings")
    print(f"delivered          {delivered:,} messages")
    print(f"written a day      {written / 1e6 * 24 / options.hours:.0f} MB (target: at most 30)")


if __name__ == "__main__":
    main()
