"""`demo`: the whole product on this computer, with simulated sensors."""

import argparse
import json
import math
import signal
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from queue import SimpleQueue
from types import FrameType

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from agent.commands.arguments import duration
from agent.demo import processes
from agent.demo.commentary import Commentary
from agent.demo.machines import READINGS_PER_S, simulate

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SITE_FILE = """\
site: demo
sources:
  - topic: sensors/{{device}}
local: {{port: {port}, protocol: 3.1.1}}  # the embedded broker has no MQTT 5
alerts: {{max_per_minute: 10000}}  # these machines report fast
http: {{listen: "127.0.0.1:{http_port}"}}
state_dir: {state_dir}
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--for",
        dest="duration_s",
        type=duration,
        default=math.inf,
        metavar="TIME",
        help="stop after this time, such as 45s (default: run until Ctrl-C)",
    )
    parser.add_argument(
        "--embedded-broker", action="store_true", help="use it even where Mosquitto is installed"
    )


def main(arguments: argparse.Namespace) -> int:
    commentary = Commentary()
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    with ExitStack() as stack:
        try:
            _run(stack, commentary, arguments)
        except KeyboardInterrupt:
            pass
        finally:
            _ignore_signals()
    commentary.conclude()
    return 0


def _run(stack: ExitStack, commentary: Commentary, arguments: argparse.Namespace) -> None:
    """Start the broker and the daemon, and publish readings until the time is up.

    Whatever must be stopped or deleted afterwards goes on `stack`.
    """
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stare-demo-")))
    port, http_port = processes.free_ports()
    site_file = folder / "site.yaml"
    state_dir = json.dumps(str(folder / "state"), ensure_ascii=False)
    site_file.write_text(_SITE_FILE.format(port=port, http_port=http_port, state_dir=state_dir))
    broker = stack.enter_context(processes.broker(folder, port, arguments.embedded_broker))
    daemon = stack.enter_context(processes.daemon(site_file, http_port))

    received: SimpleQueue[bytes] = SimpleQueue()
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _client, _data, message: received.put(bytes(message.payload))
    client.connect("127.0.0.1", port)
    client.subscribe("stare/#")
    client.loop_start()
    stack.callback(client.loop_stop)
    stack.callback(client.disconnect)

    commentary.introduce(broker.name, port, http_port, site_file)
    due_s = time.monotonic()
    for step, readings in enumerate(simulate(time.time())):
        if step >= arguments.duration_s * READINGS_PER_S:
            return
        commentary.narrate(step)
        for device, values in readings.items():
            client.publish(f"sensors/{device}", json.dumps(values))
        # The demo catches up on at most a second of delay, so that a computer that was suspended
        # does not send a flood.
        due_s = max(due_s + 1 / READINGS_PER_S, time.monotonic() - 1)
        time.sleep(max(due_s - time.monotonic(), 0))
        while not received.empty():
            commentary.show_message(received.get())
        broker.check()
        daemon.check()


def _stop(_number: int, _frame: FrameType | None) -> None:
    _ignore_signals()
    raise KeyboardInterrupt


def _ignore_signals() -> None:
    """Ignore the stop signals, so that a second Ctrl-C cannot cut the clean-up short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
