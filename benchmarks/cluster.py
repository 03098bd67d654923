"""Real daemons and `fleet --serve` on a three-node nats-server cluster, while one node is killed.

Each client reaches the cluster through a TCP relay that stands for its load balancer.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from support.broker import Client, Mosquitto, free_port, is_listening, program, wait_for
from support.daemon import FROZEN, Agent, healthy, spikes, spikes_heard
from support.office import Office
from support.receivers import Webhook
from support.relay import Relay

NODE = """
server_name: node-{number}
listen: "127.0.0.1:{nats}"
jetstream {{ store_dir: "{folder}", max_file_store: 256MB, max_memory_store: 64MB }}
mqtt {{ listen: "127.0.0.1:{mqtt}" }}
cluster {{ name: plant, listen: "127.0.0.1:{route}", routes: {routes} }}
"""
ALERTS_A_SECOND = 5


class Cluster:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.ports, routes = ([free_port() for _ in range(3)] for _ in range(2))
        self.nodes, self.balancers, self._stack = [], [], stack
        for number, (mqtt, route) in enumerate(zip(self.ports, routes, strict=True)):
            settings = folder / f"node-{number}.conf"
            urls = json.dumps([f"nats://127.0.0.1:{port}" for port in routes])
            keys = {"nats": free_port(), "mqtt": mqtt, "route": route, "routes": urls}
            settings.write_text(NODE.format(number=number, folder=folder / str(number), **keys))
            command = [program("nats-server"), "-c", settings, "-l", settings.with_suffix(".log")]
            self.nodes.append(node := stack.enter_context(subprocess.Popen(command)))
            stack.callback(node.kill)
        wait_for(lambda: all(map(is_listening, self.ports)))
        wait_for(lambda: any("metadata leader" in f.read_text() for f in folder.glob("*.log")))

    def address(self, node: int) -> dict:
        """Leads to this node while it lives, and then to the next."""
        self.balancers.append(relay := self._stack.enter_context(Relay(self.ports[node])))
        return {"port": relay.port}

    def kill(self, node: int) -> None:
        for relay in self.balancers:
            if relay._target[1] == self.ports[node]:
                relay._target = ("127.0.0.1", self.ports[(node + 1) % 3])
        self.nodes[node].kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateways", type=int, default=6)
    parser.add_argument("--seconds", type=int, default=40, help="of alerts; the kill is halfway")
    parser.add_argument("--kill", type=int, default=0, choices=range(3), help="0 has the office")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        _trial(Path(name), stack, options.gateways, options.seconds, options.kill)


def _trial(folder: Path, stack: ExitStack, gateways: int, seconds: int, victim: int) -> None:
    cluster, phone = Cluster(folder, stack), stack.enter_context(Webhook())
    cloud = stack.enter_context(Client(cluster.ports[(victim + 2) % 3], "stare/#"))
    local = stack.enter_context(Mosquitto(folder / "local"))
    sensors = stack.enter_context(local.client())
    sites = [f"site-{number}" for number in range(gateways)]
    agents = []
    for number, site in enumerate(sites):
        (folder / f"{site}.secret").write_text(os.urandom(32).hex())
        keys = {
            "site": site,
            "sources": [{"topic": f"sensors/{site}/{{device}}"}],
            "detect": FROZEN,
            "alerts": {"max_per_minute": 100_000},
            "devices": {"freezer": {"limits": {"temperature": {"max": -15}}}},
            "commands": {"secret_file": str(folder / "{site}.secret")},
        }
        agents.append(agent := Agent(folder / site, local, cluster.address(number % 3), **keys))
        stack.enter_context(agent).feed(sensors, f"{site}/pump", healthy(50))
        agent.drained()
    notify = [{"url": phone.url, "after": "30s"}]
    office = Office(folder / "office", cluster.address(0), notify=notify, commands=keys["commands"])
    stack.enter_context(office).serve()

    raised = seconds * ALERTS_A_SECOND
    for number, spike in enumerate(spikes(raised)):
        if number == raised // 2:
            cluster.kill(victim)
            killed_s = time.monotonic()
            sensors.publish_all([(f"sensors/{s}/freezer", {"temperature": 5}) for s in sites])
        sensors.publish_all([(f"sensors/{site}/pump", spike) for site in sites])
        time.sleep(1 / ALERTS_A_SECOND)
    statuses = [agent.drained() for agent in agents]
    print(f"node {victim} killed; every outbox empty {time.monotonic() - killed_s:.0f} s later")
    print(f"reconnections: {[status['upstream']['connects'] - 1 for status in statuses]}")
    time.sleep(45)
    _report(cloud, sites, raised, office, phone)


def _report(cloud: Client, sites: list[str], raised: int, office: Office, phone: Webhook) -> None:
    heard = [spikes_heard(cloud, "pump", site) for site in sites]
    unique = sum(len(set(each)) for each in heard)
    repeats = sum(map(len, heard)) - unique
    print(f"alerts: {unique:,} of {raised * len(sites):,} arrived, with {repeats} repeats")
    limits = cloud.payloads("stare/+/incidents/freezer", kind="limit", state="open")
    print(f"incidents raised at the kill: {len({m['id'] for m in limits})} of {len(sites)} arrived")
    texts = "\n".join(post["message"] for post in phone.posts)
    told = Counter(texts.count(f"{site}: freezer") for site in sites)
    print(f"sites by how often `fleet --serve` notified that incident: {dict(told)}")
    print("its notifications:", *phone.titles, sep="\n  ")
    listed = office.run("fleet", "--json")
    states = Counter(each["state"] for each in json.loads(listed.stdout or "[]"))
    print(f"`fleet` lists: {dict(states)} {listed.stderr}")
    mutes = [office.run("mute", "pump", "--for", "1h", "--site", site) for site in sites]
    print(f"`mute --site` answered: {sum(not each.returncode for each in mutes)} of {len(sites)}")
    print(*{each.stderr for each in mutes}, sep="", end="")


if __name__ == "__main__":
    main()
