"""A real Mosquitto on loopback, and a client that publishes and collects.

with Mosquitto(tmp_path / "local") as broker, broker.client("stare/#") as client:
    client.publish("sensors/a", {"t": 1})
    wait_for(lambda: client.payloads("stare/+/alerts/#"))
"""

import getpass
import json
import os
import random
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path

import paho.mqtt.client as mqtt

_reserved = []


def wait_for(condition, what=None, timeout_s=60):
    """The first true value of `condition`. `what` is a text, or a function that gives one."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for: {what() if callable(what) else what}")
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.1)
    return value


def free_port():
    """A port that no other test process is given, even while its server is stopped."""
    while True:
        # Below the range that the kernel hands to outgoing connections.
        port = random.SystemRandom().randrange(15_000, 32_000)
        claim = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as trial:
                trial.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _reserved.append(claim)
            return port


def is_listening(port):
    with socket.socket() as trial:
        return trial.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert path, f"these tests need {name}"
    return path


class Mosquitto:
    """`port` is always plain and open to all, for the test's own clients.

    With `listener` (lines of mosquitto.conf), `users` ({name: password}) or `acl` (its text),
    those apply to a second listener on `guarded_port`. `settings` apply to the whole broker.
    """

    def __init__(self, folder, *, settings="", listener="", users=None, acl=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port, self.guarded_port = free_port(), free_port()
        self.process = None
        self._settings = settings
        self.guard(listener=listener, users=users, acl=acl)

    def guard(self, *, listener="", users=None, acl=None):
        """Takes effect at the next start."""
        lines = [
            "per_listener_settings true",
            f"user {getpass.getuser()}",
            "set_tcp_nodelay true",
            "persistence true",
            f"persistence_location {self.folder}/",
            self._settings,
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
        ]
        self._ports = [self.port]
        if listener or users or acl is not None:
            self._ports.append(self.guarded_port)
            lines += [f"listener {self.guarded_port} 127.0.0.1", listener]
            lines.append(f"allow_anonymous {'false' if users else 'true'}")
        if users:
            passwords = self.folder / "passwords"
            passwords.write_text("".join(f"{name}:{word}\n" for name, word in users.items()))
            subprocess.run([program("mosquitto_passwd"), "-U", passwords], check=True)
            lines.append(f"password_file {passwords}")
        if acl is not None:
            (self.folder / "acl").write_text(acl + "\n")
            lines.append(f"acl_file {self.folder / 'acl'}")
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def start(self):
        with (self.folder / "log").open("ab") as log:
            command = [program("mosquitto"), "-c", self.folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(lambda: self.process.poll() is not None or all(map(is_listening, self._ports)))
        assert self.process.poll() is None, self.log()
        return self

    def stop(self):
        """Sessions and retained messages are there again after `start`."""
        if self.process is not None:
            # Mosquitto loses a signal that comes before it has entered its loop.
            wait_for(lambda: self.process.terminate() or self.process.poll() is not None)
            self.process = None

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def client(self, *filters, **options):
        return Client(self.port, *filters, **options)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class Client:
    """Subscribed by the time that it is made. Its session outlives a restart of the broker."""

    def __init__(self, port, *filters):
        self.messages = []
        subscribed = threading.Event()
        name = f"test-{os.urandom(6).hex()}"
        self.paho = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, name, clean_session=False)
        self.paho.on_message = lambda _client, _data, message: self.messages.append(message)
        self.paho.on_subscribe = lambda *_: subscribed.set()
        self.paho.reconnect_delay_set(0.05, 0.2)
        self.paho.connect("127.0.0.1", port)
        self.paho.loop_start()
        wait_for(self.paho.is_connected, "the test's client to connect")
        if filters:
            self.paho.subscribe([(pattern, 1) for pattern in filters])
            wait_for(subscribed.is_set, "the test's client to subscribe")

    def publish(self, topic, payload, *, qos=1, retain=False):
        """Returns once the broker has it. Anything but text or bytes is sent as JSON."""
        self.publish_all([(topic, payload)], qos=qos, retain=retain)

    def publish_all(self, messages, *, qos=1, retain=False):
        wait_for(self.paho.is_connected, "the test's client to connect")
        sent = [
            self.paho.publish(
                topic,
                payload if isinstance(payload, str | bytes) else json.dumps(payload),
                qos,
                retain,
            )
            for topic, payload in messages
        ]
        wait_for(sent[-1].is_published, "the broker to take a message")

    def payloads(self, pattern="#", **wanted):
        """The JSON received so far on matching topics, whose keys have the `wanted` values."""
        found = [
            json.loads(message.payload)
            for message in list(self.messages)
            if message.payload and mqtt.topic_matches_sub(pattern, message.topic)
        ]
        return [each for each in found if all(each.get(k) == v for k, v in wanted.items())]

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
