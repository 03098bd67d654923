"""What the retained status says and when it goes, and Home Assistant's entities across restarts."""

import json
import os

import pytest
from msgspec.structs import replace

from agent.config.notify import Notify
from agent.model.status import NotifyStatus
from agent.mqtt.logins import last_will
from agent.upgrade.formats import open_store
from agent.upstream.outbox import Outbox
from agent.upstream.report import MAX_LISTED, Report, pack, unpack
from agent.upstream.retained import RetainedMessages, status_message
from agent.upstream.send_queue import SendQueue
from support.plant import SITE_FILE, Plant

DISCOVERY = "home_assistant: {discovery: true}"


def will(site):
    return last_will(site, "identity", "9f2c41d07b3e5a68")


class Run:
    """One run of the daemon, as far as retained messages go. `broker` outlives it."""

    def __init__(self, folder, broker, keys, devices):
        self.plant = Plant(SITE_FILE + keys)
        self.plant.run(devices, 1)
        self.store, self.broker, self.now_s, self.sent = open_store(folder), broker, 0, []
        self.queue = SendQueue(self.plant.site, Outbox(self.store, 10**6))
        self.retained = RetainedMessages(
            self.queue, self.plant.status, self.store, self.plant.engine, will
        )

    def turn(self, seconds=0.02, *, deliver=True):
        self.queue.outbox.commit()
        self.now_s += seconds
        self.retained.turn(self.now_s, self, None, None)
        while deliver and (message := self.queue.pop()):
            self.broker[message.packet.topic] = message.packet.payload
            self.sent.append((self.now_s, message.packet))
            self.queue.mark_delivered(message)
        return self

    def kill(self):
        """What was not committed is lost."""
        self.store.close()


def entities(broker):
    configs = [json.loads(p) for t, p in broker.items() if t.endswith("/config") and p]
    return sorted(config["device"]["name"] for config in configs)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_no_entity_is_left_behind_wherever_a_run_is_killed(tmp_path, turns):
    broker = {}
    first = Run(tmp_path, broker, DISCOVERY, ["old-name", "kept"])
    for _ in range(turns):
        first.turn()
    assert turns == 1 or "old-name" in entities(broker)
    first.kill()
    unheard = Run(tmp_path, broker, DISCOVERY, ["new-name", "kept"])
    for _ in range(3):
        unheard.turn(deliver=False)
    unheard.kill()
    Run(tmp_path, broker, DISCOVERY, ["new-name", "kept"]).turn().turn().kill()
    assert entities(broker) == ["kept", "new-name", "stare-agent cold-store"]

    last = Run(tmp_path, broker, "", ["new-name", "kept"]).turn().turn().turn()
    assert {topic[:23] for topic, payload in broker.items() if payload} == {
        "stare/cold-store/status"
    }
    assert last.store.notes("home_assistant") == {}
    last.kill()


def test_an_idle_metered_gateway_sends_one_small_status_an_hour(tmp_path):
    run = Run(tmp_path, {}, "upstream: {metered: true}", ["a"])
    for _ in range(180):
        run.turn(60)
    run.kill()
    first, report, *later = run.sent
    assert [time_s for time_s, _ in (first, report, *later)] == [60, 60, 3660, 7260]
    assert max(len(packet.payload) for _, packet in later) < 360


def test_the_report_has_every_incident_and_withheld_fault_and_device(tmp_path):
    names = [f"freezer-{number}" for number in range(26)]
    run = Run(tmp_path, {}, "", names)
    run.plant.mute("freezer-0", 600)
    run.plant.run(names, 2, warm=names)
    run.turn().kill()
    report = unpack(run.sent[1][1].payload)
    assert (len(report.status.incidents), sorted(report.devices)) == (25, sorted(names))
    assert [(each.device, "is now -" in each.progress) for each in report.withheld] == [
        ("freezer-0", True)
    ]


@pytest.mark.parametrize(("noise", "is_whole"), [(0, True), (100, False)])
def test_a_report_stays_within_128_kb_by_leaving_out_the_least_urgent(noise, is_whole):
    plant = Plant()
    plant.run(["a"], 2, warm=["a"])
    message = status_message(will(plant.site), plant.status(), [], 0, 60)
    (one,) = message.incidents
    many = [
        replace(one, incident=f"i-{n}", summary=one.summary + os.urandom(noise).hex())
        for n in range(MAX_LISTED)
    ]
    payload = pack(Report(replace(message, incidents=many)))
    kept = unpack(payload).status.incidents
    assert len(payload) < 128_000 and kept == many[: len(kept)] and (kept == many) == is_whole


def test_the_status_lists_the_20_most_severe_incidents():
    plant, names = Plant(), [f"freezer-{number}" for number in range(25)]
    plant.run(names, 2, warm=names)
    status = plant.status()
    *others, last = (replace(each, severity="warning") for each in status.incidents)
    worst = replace(last, severity="critical", acknowledged=True)
    message = status_message(
        will(plant.site), replace(status, incidents=[*others, worst]), [], 0, 60
    )
    assert (len(message.incidents), message.counts.open_incidents) == (20, 25)
    assert (message.incidents[0].incident, message.incidents[0].acknowledged) == (
        last.incident,
        True,
    )


def test_an_incident_has_its_label_its_values_and_its_mute():
    plant = Plant(SITE_FILE + "  z-1: {label: Walk-in, asset: room}")
    for temperature in (-9, -3, -5):
        plant.report("z-1", temperature=temperature)
        plant.wait(60)
    plant.mute("z-1", 600)
    (brief,) = status_message(will(plant.site), plant.status(), [], 0, 60).incidents
    assert (brief.label, brief.asset, brief.muted) == ("Walk-in", "room", True)
    assert brief.progress == "temperature is now -5, peak -3"


@pytest.mark.parametrize(
    ("keys", "problem", "notifies"),
    [
        ({}, None, True),
        ({}, "it answers HTTP 503", False),
        ({"severity": "critical"}, None, False),
        ({"devices": ["freezer*"]}, None, False),
        ({"after": 60}, None, False),
    ],
)
def test_it_claims_to_notify_only_while_every_incident_reaches_someone(keys, problem, notifies):
    plant = Plant()
    plant.notify = [NotifyStatus("notify[0]", 0, 0, 0, problem)]
    message = status_message(
        will(plant.site), plant.status(), [Notify(url="json://a", **keys)], 0, 60
    )
    assert bool(message.notifies) == notifies
