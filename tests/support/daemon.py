"""The real daemon as a child process.

with Mosquitto(tmp_path / "broker") as broker, Agent(tmp_path / "agent", broker) as agent:
    with broker.client("stare/#") as client:
        agent.feed(client, "freezer", healthy(500))
        agent.status()["devices"], agent.url, agent.site_file, agent.log()
"""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import msgspec

from agent.control.requests import ShowStatus
from agent.control.server import SOCKET_NAME, socket_address
from support.broker import free_port, wait_for
from support.command import COMMAND


def healthy(count, seed=0, fields=("temperature", "humidity")):
    """Readings of independent Gaussian fields, around 20, 40, 60 and so on."""
    draw = random.Random(seed)
    return [
        {name: round(draw.gauss(20 * (i + 1), 1), 3) for i, name in enumerate(fields)}
        for _ in range(count)
    ]


class Agent:
    """It reads `sensors/{device}` for the site `test`. Keyword arguments are site-file keys.

    `local` and `upstream` are each a broker with a `port`, or that section of the site file.
    `prelude` is Python that runs in the daemon's process first, to plant a fault.
    """

    def __init__(self, folder, local, upstream=None, *, env=None, prelude=None, **keys):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.site_file, self.state_dir = self.folder / "site.yaml", self.folder / "state"
        listen = f"127.0.0.1:{free_port()}"
        self.url = f"http://{listen}"
        self.env, self.prelude = env or {}, prelude
        self.process, self._lines, self._reader = None, [], None
        self.site = {
            "site": "test",
            "sources": [{"topic": "sensors/{device}"}],
            "state_dir": str(self.state_dir),
            "http": {"listen": listen},
        }
        self.configure(local=local, upstream=upstream, **keys)

    def configure(self, **keys):
        """Change keys of the site file. None removes one."""
        merged = (self.site | keys).items()
        self.site = {
            key: {"port": value.port} if hasattr(value, "port") else value
            for key, value in merged
            if value is not None
        }
        self.site_file.write_text(json.dumps(self.site, indent=1, ensure_ascii=False))

    def launch(self):
        command = [COMMAND]
        if self.prelude:
            code = f"{self.prelude}\nimport agent.cli\nraise SystemExit(agent.cli.main())"
            command = [sys.executable, "-P", "-c", code]
        self.process = subprocess.Popen(
            [*command, "run", "--config", self.site_file],
            env=os.environ | self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self._reader = threading.Thread(target=self._read_log, args=[self.process.stdout])
        self._reader.start()
        return self

    def start(self):
        """Returns once it answers, by when it has subscribed if the local broker is up."""
        self.launch()
        try:
            wait_for(self._answers, self.log)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.wait()

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.wait()

    def wait(self):
        status = self.process.wait(60)
        self._reader.join()
        return status

    def reload(self, **keys):
        """Returns once it has taken the file, or refused it."""
        if keys:
            self.configure(**keys)
        before = self.log().count("reloaded")
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.log().count("reloaded") > before, self.log)

    def log(self):
        """Of every run so far."""
        return "".join(self._lines)

    def status(self):
        """What `status --json` prints."""
        path = self.state_dir / SOCKET_NAME
        with socket.socket(socket.AF_UNIX) as link, socket_address(path) as address:
            link.connect(address)
            link.sendall(msgspec.json.encode(ShowStatus()) + b"\n")
            with link.makefile("rb") as stream:
                reply = json.loads(stream.readline())
        assert "status" in reply, reply
        return reply["status"]

    def output(self, *words):
        """What a command prints. It must succeed."""
        command = [COMMAND, *words, "--config", self.site_file]
        return subprocess.check_output(command, text=True)

    def until(self, condition, timeout_s=60):
        """The first status that meets the condition."""

        def met():
            status = self.status()
            return condition(status) and status

        return wait_for(
            met, lambda: f"{self.status() | {'devices': '...'}}\n{self.log()}", timeout_s
        )

    def feed(self, client, device, readings):
        """Publish on `sensors/<device>`, and wait until all are handled."""
        total = self.status()["counts"]["messages"]
        # In parts that a broker's queue can hold.
        for start in range(0, len(readings), 500):
            part = readings[start : start + 500]
            client.publish_all([(f"sensors/{device}", reading) for reading in part])
            total += len(part)
            self.until(lambda status, total=total: status["counts"]["messages"] >= total)

    def drained(self):
        """Wait until upstream has acknowledged everything."""
        return self.until(lambda s: s["upstream"]["connected"] and not s["outbox"]["queued"])

    def _answers(self):
        if self.process.poll() is not None:
            self.wait()
            raise AssertionError(f"the daemon ended:\n{self.log()}")
        try:
            return self.status()
        except (OSError, ValueError):
            return None

    def _read_log(self, stream):
        with stream:
            for line in stream:
                self._lines.append(line)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


def spikes(count, first=1000):
    """Readings that each raise a Mahalanobis alert, and can be told apart by their temperature."""
    return [{"temperature": first + i, "humidity": 40} for i in range(count)]


def spikes_heard(client, device="+", site="test"):
    """The temperature of each spike whose alert has arrived, in order of arrival."""
    alerts = client.payloads(f"stare/{site}/alerts/{device}", detector="mahalanobis")
    temperatures = (alert["values"].get("temperature", 0) for alert in alerts)
    return [temperature for temperature in temperatures if temperature >= 1000]


def await_spikes(agent, client, count, device="+"):
    wait_for(lambda: len(set(spikes_heard(client, device))) >= count, agent.log)
    assert set(spikes_heard(client, device)) == set(range(1000, 1000 + count))


FROZEN = {"calibration": {"readings": 50}, "mahalanobis": {"adapt": False}}
"""A model that learns nothing after calibration, so that every spike is an alert."""
