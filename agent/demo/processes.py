"""The demo's broker and daemon: real processes on loopback, with their files in one folder."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from agent.model.errors import AgentError

_START_TIMEOUT_S = 120
_STOP_TIMEOUT_S = 10


class Child(NamedTuple):
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def check(self) -> None:
        """Raise AgentError, with the end of the process's log, if it has stopped."""
        if self.process.poll() is not None:
            said = self.log.read_text(errors="replace")[-2000:]
            raise AgentError(f"the demo's {self.name} has stopped. Its last words:\n{said}")


def free_ports() -> tuple[int, int]:
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        return one.getsockname()[1], two.getsockname()[1]


@contextmanager
def broker(folder: Path, port: int, embedded: bool) -> Iterator[Child]:
    """Run Mosquitto, or amqtt if Mosquitto is not installed or `embedded` is set."""
    mosquitto = shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if mosquitto and not embedded:
        settings = folder / "mosquitto.conf"
        settings.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
        name, command = "Mosquitto", [mosquitto, "-c", str(settings)]
    elif find_spec("amqtt"):
        name, command = "amqtt", _python("agent.demo.embedded_broker", str(port))
    else:
        raise AgentError("the demo needs a broker: install Mosquitto, or run `pip install amqtt`")
    with _running(name, command, folder, port) as child:
        yield child


@contextmanager
def daemon(site_file: Path, http_port: int) -> Iterator[Child]:
    command = _python("agent", "run", "--config", str(site_file))
    with _running("daemon", command, site_file.parent, http_port) as child:
        yield child


def _python(module: str, *arguments: str) -> list[str]:
    # -P keeps a stray `agent` folder in the working directory from being imported.
    return [sys.executable, "-P", "-m", module, *arguments]


@contextmanager
def _running(name: str, command: list[str], folder: Path, port: int) -> Iterator[Child]:
    """Start a process, wait until it listens on `port`, and stop it when the block ends."""
    log = folder / f"{name}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        child = Child(name, process, log)
        _await_port(child, port)
        yield child
    finally:
        process.terminate()
        try:
            process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _await_port(child: Child, port: int) -> None:
    deadline_s = time.monotonic() + _START_TIMEOUT_S
    while time.monotonic() < deadline_s:
        child.check()
        with socket.socket() as trial:
            if trial.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise AgentError(f"the demo's {child.name} did not start in {_START_TIMEOUT_S} seconds")
