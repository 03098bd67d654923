"""The discovery messages, read the way that Home Assistant's manual says it reads them."""

import json
import re

import jinja2
import msgspec
import pytest

from agent.config.display import HomeAssistant
from agent.model.status import StatusMessage
from agent.mqtt.topics import status_topic
from agent.upstream.home_assistant import Entities
from support.plant import AWKWARD, GERMAN, SITE_FILE, Plant

AGENT = "stare-agent cold-store"


class Home:
    """A broker's retained messages, and the entities that they make."""

    def __init__(self):
        self.plant = Plant(SITE_FILE + "home_assistant: {discovery: true}")
        self.site = self.plant.site
        self.entities = Entities()
        self.retained = {}

    def publish(self):
        status = self.plant.status()
        messages = self.entities.changes(self.site, status.devices, status.incidents)
        self.retained = {t: p for t, p in (self.retained | dict(messages)).items() if p}
        return messages

    def configs(self):
        configs = [json.loads(p) for t, p in self.retained.items() if t.endswith("/config")]
        return {config["device"]["name"]: config for config in configs}

    def sensor(self, name):
        config = self.configs()[name]
        state = self.fill(config["value_template"], config["state_topic"])
        attributes = self.fill(config["json_attributes_template"], config["json_attributes_topic"])
        return state, json.loads(attributes)

    def fill(self, template, topic):
        return jinja2.Template(template).render(value_json=json.loads(self.retained[topic]))


@pytest.fixture
def home():
    return Home()


def test_nothing_is_published_unless_it_is_switched_on():
    plant = Plant()
    plant.run(["freezer-1"], 1)
    assert Entities().changes(plant.site, plant.status().devices, []) == []


def test_each_device_gets_a_problem_sensor_of_its_own(home):
    names = [*AWKWARD, "a b", "a_b", "a/b", "A b"]
    home.plant.run(names, 1)
    home.publish()

    configs = home.configs()
    assert configs.keys() == {AGENT, *names}
    assert len({config["unique_id"] for config in configs.values()}) == len(configs)
    assert {config["device_class"] for config in configs.values()} == {"problem"}
    level = "[a-zA-Z0-9_-]+"
    for topic in home.retained:
        assert re.fullmatch(f"homeassistant/binary_sensor/{level}/{level}/(config|state)", topic)


def test_a_sensor_follows_its_incident(home):
    home.plant.run([GERMAN, "other"], 2)
    home.publish()
    assert home.sensor(GERMAN)[0] == "OFF"
    assert home.publish() == []

    home.plant.run([GERMAN, "other"], 1, warm=[GERMAN])
    assert len(home.publish()) == 1
    state, attributes = home.sensor(GERMAN)
    assert (state, attributes["kinds"]) == ("ON", ["limit"])
    assert attributes["summary"] == home.plant.status().incidents[0].summary

    home.plant.run([GERMAN, "other"], 30)
    home.publish()
    assert home.sensor(GERMAN) == home.sensor("other")


def test_a_lost_broker_turns_on_the_agents_sensor(home):
    home.plant.engine.set_link(False, home.plant.now)
    home.plant.wait(600)
    home.publish()
    assert home.sensor(AGENT)[0] == "ON"


@pytest.mark.parametrize("state", ["online", "offline"])
def test_availability_is_the_retained_status(home, state):
    home.publish()
    message = StatusMessage(site="cold-store", agent=None, version="1", state=state)
    home.retained[status_topic(home.site)] = msgspec.json.encode(message)
    config = home.configs()[AGENT]
    assert home.fill(config["availability_template"], config["availability_topic"]) == state


def test_a_broker_that_lost_everything_is_told_again(home):
    home.plant.run([GERMAN], 1, warm=[GERMAN])
    first = home.publish()
    home.entities.tell_all_again()
    assert home.publish() == first


def test_nothing_is_left_behind(home):
    home.plant.run(["gone", "here"], 110)
    home.publish()
    home.plant.run(["here"], 60)
    home.plant.relearn("gone")
    home.publish()
    assert home.configs().keys() == {AGENT, "here"}

    moved = HomeAssistant(discovery=True, prefix="ha")
    home.site = msgspec.structs.replace(home.site, home_assistant=moved)
    home.publish()
    assert [topic[:3] for topic in home.retained] == ["ha/"] * 4

    home.site = msgspec.structs.replace(home.site, home_assistant=HomeAssistant())
    home.publish()
    assert home.retained == {}


def test_a_label_names_the_device_and_a_new_label_keeps_its_entity(home):
    home.plant.run(["0x00158d"], 1)
    (device,) = home.plant.status().devices
    ids = set()
    for label in (None, "Walk-in freezer", "Blast freezer"):
        labelled = msgspec.structs.replace(device, label=label)
        home.retained |= dict(home.entities.changes(home.site, [labelled], []))
        assert home.configs().keys() == {AGENT, label or "0x00158d"}
        ids.add(home.configs()[label or "0x00158d"]["unique_id"])
    assert len(ids) == 1
