"""What an idle, metered gateway sends and receives in an hour, beside an earlier version.

It counts MQTT's bytes; TCP and TLS add the same to both. libfaketime speeds the daemons' clocks up.
"""

import argparse
import os
import socket
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from support.broker import Mosquitto
from support.daemon import Agent, healthy
from support.machine import libfaketime
from support.relay import Relay

KEEPALIVES = ("60s", "5m")
SETTLE_S = 330
"""Until the status that follows the start has gone out."""
WINDOW_S = 3600


class CountingRelay(Relay):
    bytes_passed = 0

    def _forward(self, end):
        try:
            self.bytes_passed += len(end.recv(1 << 16, socket.MSG_PEEK))
        finally:
            super()._forward(end)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", required=True, type=Path, help="a checkout of that version")
    parser.add_argument("--speed", type=int, default=20, help="1 is real time")
    options = parser.parse_args()
    before, speed = options.before.absolute(), options.speed
    env = {"LD_PRELOAD": libfaketime(), "FAKETIME": f"+0 x{speed}"}
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        broker = stack.enter_context(Mosquitto(folder / "broker"))
        (secret := folder / "secret").write_text(os.urandom(32).hex())
        versions = {
            "before": {"prelude": f"import sys; sys.path.insert(0, {str(before)!r})"},
            "now": {"commands": {"secret_file": str(secret)}},
        }
        relays = {}
        for number, keepalive in enumerate(KEEPALIVES):
            for version, keys in versions.items():
                relays[keepalive, version] = relay = stack.enter_context(CountingRelay(broker.port))
                site = f"{version:_<6}{number}"
                upstream = {"port": relay.port, "metered": True, "keepalive": keepalive}
                agent = Agent(folder / site, broker, upstream, env=env, site=site, **keys)
                stack.callback(agent.kill)
                agent.launch()
        client = stack.enter_context(broker.client())
        _feed(client, SETTLE_S, speed)
        at_start = {key: relay.bytes_passed for key, relay in relays.items()}
        _feed(client, WINDOW_S, speed)
        idle = {key: relay.bytes_passed - at_start[key] for key, relay in relays.items()}
        assert {relay.accepted for relay in relays.values()} == {1}, "a gateway reconnected"
    print(f"{'keepalive':<10}{'before':>8}{'now':>8}{'growth':>8}   bytes an hour")
    for keepalive in KEEPALIVES:
        old, new = idle[keepalive, "before"], idle[keepalive, "now"]
        print(f"{keepalive:<10}{old:>8,}{new:>8,}{new / old - 1:>8.1%}")


def _feed(client, seconds: float, speed: int) -> None:
    """Too few readings to end a calibration, so that no alert is raised."""
    until_s = time.monotonic() + seconds / speed
    while (left_s := until_s - time.monotonic()) > 0:
        readings = healthy(10, seed=int(left_s * speed))
        client.publish_all([(f"sensors/device-{n}", each) for n, each in enumerate(readings)])
        time.sleep(min(left_s, 30 / speed))


if __name__ == "__main__":
    main()
