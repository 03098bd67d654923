"""The sd_notify protocol. Outside systemd it does nothing."""

import math
import os
import socket
import time
from contextlib import suppress


def notify(*assignments: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):
        address = "\0" + address[1:]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
        link.sendto("\n".join(assignments).encode(), socket.MSG_DONTWAIT, address)


class Watchdog:
    def __init__(self) -> None:
        # Four pings in systemd's time-out, so that one slow turn is forgiven.
        self._interval_s = float(os.environ.get("WATCHDOG_USEC", math.inf)) / 4e6
        self.due_s = 0.0

    def turn(self, *, healthy: bool) -> None:
        if (now_s := time.monotonic()) >= self.due_s:
            self.due_s = now_s + self._interval_s
            if healthy:
                notify("WATCHDOG=1")
