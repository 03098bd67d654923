"""Is any alert lost, or raised again under a new id? Spikes at QoS 1 meet kills and link faults."""

import argparse
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from support.broker import Mosquitto, wait_for
from support.daemon import FROZEN, Agent, healthy, spikes, spikes_heard
from support.relay import Relay

SPIKES_A_FAULT = 210
DEVICES = 10
KINDS = ("kill -9",) * 4 + ("cut", "half-open", "deaf", "upstream restart", "local restart")
TRICKLE = 10
"""Half of the faults come after so many single spikes, whose alerts may be sent uncommitted."""


def inject(kind, agent, local, upstream, relay):
    """Called just after readings were published, so some are at every stage of their way."""
    if kind == "kill -9":
        agent.kill()
        agent.start()
    elif kind.endswith("restart"):
        broker = local if kind.startswith("local") else upstream
        broker.stop()
        broker.start()
    else:
        relay.mode = kind


def run(stack, seed, faults):
    folder, draw = Path(stack.enter_context(tempfile.TemporaryDirectory())), random.Random(seed)
    # A broker's own queue must not be what loses a message.
    local, upstream = (
        stack.enter_context(Mosquitto(folder / name, settings="max_queued_messages 0"))
        for name in ("local", "upstream")
    )
    relay = stack.enter_context(Relay(upstream.port))
    sensors = stack.enter_context(local.client())
    cloud = stack.enter_context(upstream.client("stare/#"))
    link, alerts = {"port": relay.port, "keepalive": "1s"}, {"max_per_minute": 1_000_000}
    agent = stack.enter_context(Agent(folder / "agent", local, link, detect=FROZEN, alerts=alerts))
    for device in range(DEVICES):
        agent.feed(sensors, device, healthy(50))
    kinds = draw.choices(KINDS, k=faults)
    total = faults * SPIKES_A_FAULT
    messages = [(f"sensors/{i % DEVICES}", spike) for i, spike in enumerate(spikes(total))]
    for number, kind in enumerate(kinds):
        part = messages[number * SPIKES_A_FAULT :][:SPIKES_A_FAULT]
        singly = draw.choice((0, TRICKLE))
        sensors.publish_all(part[: 150 - singly])
        for message in part[150 - singly : 150]:
            time.sleep(0.05)
            sensors.publish(*message)
        time.sleep(draw.uniform(0, 0.002 if singly else 0.03))
        inject(kind, agent, local, upstream, relay)
        sensors.publish_all(part[150:])
        time.sleep(draw.uniform(0, 2.5))
        # Now and then a link stays bad, so that faults overlap.
        if draw.random() < 0.8:
            relay.mode = "open"
    relay.mode = "open"
    with suppress(TimeoutError):
        wait_for(lambda: time.sleep(1) or len(set(spikes_heard(cloud))) >= total, timeout_s=300)
    agent.drained()
    return Counter(kinds), total, cloud


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=50)
    options = parser.parse_args()
    with ExitStack() as stack:
        kinds, total, cloud = run(stack, options.seed, options.faults)
    alerts = cloud.payloads(type="alert", detector="mahalanobis")
    outliers = cloud.payloads(type="alert", detector="stare")
    again = len({each["id"] for each in outliers}) - len({str(each["values"]) for each in outliers})
    by_id = {alert["id"]: alert for alert in alerts}
    changed = sum(by_id[alert["id"]] != alert for alert in alerts)
    heard = len(set(spikes_heard(cloud)))
    print(f"faults                   {', '.join(f'{n} {kind}' for kind, n in kinds.most_common())}")
    print(f"alerts due               {total:,}")
    print(f"lost                     {total - heard} (target: 0)")
    print(f"duplicates, same id      {len(alerts) - len(by_id)}, of which {changed} differ")
    print(f"raised again, a new id   {len(by_id) - heard} (target: 0)")
    print(f"the same, of STARE's     {again} (target: 0), of {len(outliers):,}")


if __name__ == "__main__":
    main()
