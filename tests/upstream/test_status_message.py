"""What the retained status tells a fleet."""

import pytest
from msgspec.structs import replace

from agent.config.notify import Notify
from agent.model.status import NotifyStatus
from agent.upstream.status_message import status_message
from support.plant import SITE_FILE, Plant


def test_the_status_lists_the_20_most_severe_incidents():
    plant, names = Plant(), [f"freezer-{number}" for number in range(25)]
    plant.run(names, 2, warm=names)
    status = plant.status()
    *others, last = (replace(each, severity="warning") for each in status.incidents)
    worst = replace(last, severity="critical", acknowledged=True)
    message = status_message(replace(status, incidents=[*others, worst]), [], 0, 60)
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
    (brief,) = status_message(plant.status(), [], 0, 60).incidents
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
    message = status_message(plant.status(), [Notify(url="json://a", **keys)], 0, 60)
    assert bool(message.notifies) == notifies
