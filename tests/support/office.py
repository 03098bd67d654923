"""An office file, its `fleet --serve`, and the status messages of simulated gateways."""

import json
import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.request import urlopen

import msgspec

from agent.mqtt.topics import agent_topic
from agent.upstream.report import Report, pack
from support.broker import free_port, wait_for
from support.command import COMMAND, run


class Office:
    """An office file in `folder`, and the commands that run on it.

    `upstream` is a test broker, or the file's `upstream` section. Keyword arguments are further
    keys of the file.
    """

    def __init__(self, folder, upstream, **keys):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.file, listen = self.folder / "office.yaml", f"127.0.0.1:{free_port()}"
        self.url, self.process = f"http://{listen}", None
        upstream = {"port": upstream.port} if hasattr(upstream, "port") else upstream
        own = {"upstream": upstream, "state_dir": "state", "http": {"listen": listen}}
        self.file.write_text(json.dumps(own | keys, ensure_ascii=False))

    def run(self, *arguments):
        return run(*arguments, "--config", self.file)

    def serve(self, **env):
        with (self.folder / "log").open("ab") as log:
            command = [COMMAND, "fleet", "--serve", "--config", self.file]
            env |= os.environ | {"no_proxy": "127.0.0.1"}
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        wait_for(lambda: self.process.poll() is not None or self._is_connected(), self.log)
        assert self.process.poll() is None, self.log()
        return self

    def get(self, path):
        with urlopen(self.url + path) as reply:
            return reply.read().decode()

    def log(self):
        return (self.folder / "log").read_text()

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def _is_connected(self):
        try:
            return "stare_fleet_broker_up 1" in self.get("/metrics")
        except OSError:
            return False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process is not None:
            self.process.kill()
            self.process.wait()


def brief(number, severity="warning", **keys):
    """An entry of a status's `incidents`."""
    return {
        "incident": f"9f2c41d07b3e5a68-{number}",
        "device": f"freezer-{number}",
        "kind": "limit",
        "severity": severity,
        "since": "2026-05-29T02:14:40Z",
        "summary": f"freezer-{number}: temperature is -9.1 °C, above its limit of -15 °C",
        "acknowledged": False,
    } | keys


def will(site, agent=None, **ids):
    """A gateway's last will. `ids` are its `run` and `report`, which release 0.2.0 lacks."""
    keys = {"site": site, "agent": agent, "version": "0.1.0", "state": "offline"}
    return {"type": "status", "schema": 1} | keys | ids


def status(site, agent=None, *, incidents=(), time=None, age_s=0, released=False, **counts):
    """An online status. `released` leaves out the keys that version 0.1 did not send."""
    time = (time or datetime.now(UTC)) - timedelta(seconds=age_s)
    zeros = ("calibrating", "alerts", "rejected", "inbox_dropped", "queued", "outbox_dropped")
    usual = {"devices": 12, "readings": 48210, "local_connected": True, "problems": []}
    counts = dict.fromkeys(zeros, 0) | usual | {"open_incidents": len(incidents)} | counts
    message = will(site, agent) | {"state": "online", "time": time.isoformat(), "counts": counts}
    newer = {"incidents": list(incidents), "online_s": 7200, "every_s": 60}
    return message if released else message | newer


def listings(message, **report):
    """The topic and payload of a status with its first 20 incidents, and of its report if any.

    Keyword arguments are further parts of the report.
    """
    topic = agent_topic("stare/{site}/status", message["site"], message["agent"])
    cut = {"incidents": message["incidents"][:20]} if "incidents" in message else {}
    found = [(topic, json.dumps(message | cut).encode())]
    if "report" in message and message["state"] == "online":
        payload = pack(msgspec.convert({"status": message} | report, Report))
        found.append((f"{topic}/report/{message['report']}", payload))
    return found
