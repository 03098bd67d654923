"""What the daemon's benchmarks share: two brokers, a daemon, and sensors that cost little CPU."""

import json
import random
import socket
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import psutil

from support.broker import Mosquitto
from support.daemon import Agent

FIELDS = ("temperature", "humidity", "pressure", "current")
TICK_S = 0.01
CHUNK = 2000


class Sensors:
    """A bare MQTT 3.1.1 publisher. paho would take more CPU than the daemon that it feeds."""

    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._socket.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")
        self._socket.recv(4)
        self.sent = 0

    def send(self, readings, qos=0):
        packets = []
        for device, payload in readings:
            self.sent += 1
            topic = f"sensors/{device}".encode()
            mid = (self.sent % 65_535 + 1).to_bytes(2) if qos else b""
            body = len(topic).to_bytes(2) + topic + mid + payload
            size = len(body)
            length = [size] if size < 128 else [size % 128 + 128, size // 128]
            packets.append(bytes([0x30 | qos << 1, *length]) + body)
        self._socket.sendall(b"".join(packets))
        if qos:
            self._socket.recv(4 * len(packets), socket.MSG_WAITALL)

    def pace(self, readings, per_s, duration_s, qos=0):
        each = max(round(per_s * TICK_S), 1)
        began_s = time.monotonic()
        for tick in range(round(duration_s * per_s / each)):
            time.sleep(max(began_s + tick * each / per_s - time.monotonic(), 0))
            self.send(islice(readings, each), qos)

    def close(self):
        self._socket.close()


def payloads(draw, fields=FIELDS):
    """Healthy readings: Gaussian noise around one level, with a part that the fields share."""
    while True:
        shared = draw.gauss(0, 1)
        values = (20 * (i + 1) + shared + draw.gauss(0, 1) for i in range(len(fields)))
        yield json.dumps(
            {name: round(v, 2) for name, v in zip(fields, values, strict=True)}
        ).encode()


def in_turn(devices, seed=0):
    source = payloads(random.Random(seed))
    while True:
        for number in range(devices):
            yield f"device-{number}", next(source)


def with_times(readings, devices, count, step_s):
    """So many of each device's readings, with times of their own that end now."""
    first_s = int(time.time()) - count * step_s
    for number, (device, payload) in enumerate(islice(readings, devices * count)):
        yield device, b'{"time": %d, %s' % (first_s + number // devices * step_s, payload[1:])


@contextmanager
def gateway(**options):
    """The daemon, with default settings, between two Mosquittos."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        local = stack.enter_context(Mosquitto(folder / "local", settings="max_queued_messages 0"))
        upstream = stack.enter_context(Mosquitto(folder / "upstream"))
        agent = stack.enter_context(Agent(folder / "agent", local, upstream, **options))
        sensors = Sensors(local.port)
        stack.callback(sensors.close)
        yield SimpleNamespace(local=local, upstream=upstream, agent=agent, sensors=sensors)


def rush(site, readings, count):
    """Send as fast as the daemon takes them, with a backlog of up to two chunks."""
    for start in range(0, count, CHUNK):
        site.sensors.send(islice(readings, min(CHUNK, count - start)))
        await_handled(site, site.sensors.sent - CHUNK)
    await_handled(site, site.sensors.sent)


def await_handled(site, count):
    """Returns how many were dropped."""

    def seen(status):
        time.sleep(0.05)
        return status["counts"]["messages"] + status["inbox"]["dropped"] >= count

    return site.agent.until(seen, timeout_s=600)["inbox"]["dropped"]


def cpu_s(process):
    """Of all its threads, from the scheduler, whose count is finer than the 10 ms of `ps`."""
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def resident_mb(process):
    return psutil.Process(process.pid).memory_info().rss / 1e6


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
