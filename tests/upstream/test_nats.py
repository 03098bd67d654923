"""A second make of broker upstream: nats-server, which speaks MQTT 3.1.1 only."""

import subprocess

import pytest

from support.broker import Client, free_port, is_listening, program, wait_for
from support.daemon import await_spikes, healthy, spikes

SETTINGS = """
server_name: upstream
listen: "127.0.0.1:{nats_port}"
jetstream {{ store_dir: "{folder}", max_file_store: 64MB, max_memory_store: 64MB }}
mqtt {{ listen: "127.0.0.1:{port}" }}
"""


@pytest.fixture
def nats(tmp_path):
    port, settings = free_port(), tmp_path / "nats.conf"
    settings.write_text(SETTINGS.format(nats_port=free_port(), port=port, folder=tmp_path))
    with subprocess.Popen([program("nats-server"), "-c", settings]) as process:
        try:
            wait_for(lambda: is_listening(port))
            yield port
        finally:
            process.kill()


def test_it_falls_back_to_3_1_1_and_delivers_every_name(nats, agent, sensors, stack):
    cloud = stack.enter_context(Client(nats, "stare/#"))
    daemon = agent({"port": nats}).start()
    names = ["plain", "Kühlzelle Nord", "192.168.1.7", "a*b>c"]
    for number, name in enumerate(names):
        daemon.feed(sensors, name, healthy(50) + spikes(25, first=1000 + 25 * number))
    await_spikes(daemon, cloud, 100)
    assert {alert["device"] for alert in cloud.payloads(type="alert")} == set(names)
    assert daemon.drained()["upstream"]["connects"] == 1
    assert "MQTT 3.1.1" in daemon.log()
    with Client(nats, "stare/test/status") as late:
        wait_for(lambda: late.payloads(state="online"))
        daemon.kill()
        wait_for(lambda: late.payloads(state="offline"))
