"""Stand-ins for what surrounds the daemon: systemd's socket, and a clock for its process alone."""

import os
import socket
import threading
from pathlib import Path


def libfaketime():
    found = os.environ.get("LIBFAKETIME") or next(
        Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None
    )
    assert found, "these tests need libfaketime"
    return str(found)


class Clock:
    """With `monotonic`, a jump is time that passes. Without, only the wall clock is set."""

    def __init__(self, path, *, monotonic):
        self._path = Path(path)
        self._offset_s = 0
        self.jump(0)
        self.env = {
            "LD_PRELOAD": libfaketime(),
            "FAKETIME_TIMESTAMP_FILE": str(path),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "0" if monotonic else "1",
            "NO_FAKE_STAT": "1",
        }

    def jump(self, seconds):
        self._offset_s += seconds
        draft = self._path.with_suffix(".new")
        draft.write_text(f"{self._offset_s:+}\n")
        draft.replace(self._path)


class Systemd:
    """Collects what the daemon sends to NOTIFY_SOCKET."""

    def __init__(self, watchdog_s=0.4):
        name = f"stare-test-{os.urandom(6).hex()}"
        self.env = {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": str(int(watchdog_s * 1e6))}
        self.heard = []
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(f"\0{name}")
        self._thread = threading.Thread(target=self._listen)

    @property
    def pings(self):
        return self.heard.count("WATCHDOG=1")

    def _listen(self):
        while text := self._socket.recv(4096):
            self.heard += text.decode().splitlines()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._socket.shutdown(socket.SHUT_RD)
        self._thread.join()
        self._socket.close()
