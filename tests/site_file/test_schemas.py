import json
import re
from pathlib import Path

import msgspec
import pytest
import yaml
from jsonschema import Draft202012Validator

from agent.model.errors import ConfigError
from agent.site_file import parse_site
from agent.site_file.schemas import SCHEMAS, schema
from support.command import run
from support.plant import GERMAN, SITE_FILE, Plant

EXAMPLE = Path(__file__).parents[2] / "config.example.yaml"
LEAST = "site: a\nsources: [{topic: 'a/{device}'}]\n"


def errors(document, name):
    return [error.message for error in Draft202012Validator(schema(name)).iter_errors(document)]


def as_json(value):
    return json.loads(msgspec.json.encode(value))


@pytest.fixture(scope="module")
def plant():
    plant = Plant(SITE_FILE + "alerts: {max_per_minute: 1}")
    plant.run([GERMAN, "other"], 200)
    for _ in range(5):
        plant.report(GERMAN, temperature=-5, current=9)
    plant.run([GERMAN, "other"], 30)
    plant.run([GERMAN], 60)
    plant.mute(GERMAN, 60)
    return plant


@pytest.mark.parametrize("name", SCHEMAS)
def test_each_schema_is_one(name):
    Draft202012Validator.check_schema(json.loads(json.dumps(schema(name))))


def test_the_command_prints_a_schema_with_descriptions_and_defaults():
    listen = json.loads(run("schema", "site").stdout)["properties"]["http"]["properties"]["listen"]
    assert listen["default"] == "127.0.0.1:9471"
    assert listen["description"].startswith("Where the status page listens")


def test_what_the_engine_publishes_is_valid(plant):
    messages = as_json(plant.events)
    sorts = {each.get("detector") or each.get("state") or each["type"] for each in messages}
    assert sorts == {"mahalanobis", "stare", "digest", "open", "resolved"}
    for message in messages:
        assert errors(message, message["type"]) == errors(message, "message") == []
    assert errors(as_json(plant.status()), "api-status") == []


def test_a_broken_message_is_not(plant):
    incident = next(each for each in as_json(plant.events) if each["type"] == "incident")
    for key in incident.keys() - {"peak", "unit", "label", "asset"}:
        assert errors({k: v for k, v in incident.items() if k != key}, "message"), key
    for change in ({"kind": "fire"}, {"schema": 2}, {"type": "alert"}, {"fields": [{}]}):
        assert errors(incident | change, "message"), change


def test_the_example_site_file_is_valid_with_its_options_on_or_off():
    text = EXAMPLE.read_text("utf-8")
    switched_on = re.sub(r"(?m)^#(?=\w|  )", "", text)
    assert len(yaml.safe_load(switched_on)) > len(yaml.safe_load(text))
    for each in (text, switched_on):
        assert errors(yaml.safe_load(each), "site") == []


@pytest.mark.parametrize(
    ("lines", "valid"),
    [
        ("http: {listen: off}", True),
        ("local: {protocol: 5, keepalive: 1m30s}", True),
        ("devices: {a: {silent_after: 0, detect: {stare: {top_n: 3}}}}", True),
        ("devices: {a: {limits: {t: {max: -12, for: 10m}}}}", True),
        ("devices: {a: {limits: {t: {max: -12, for: 10}}}}", False),
        ("devices: {a: {limit: {}}}", False),
        ("detect: {mahalanobis: {confidence: 95}}", False),
        ("local: {port: many}", False),
        ("upstrem: {}", False),
    ],
)
def test_the_schema_agrees_with_check(lines, valid):
    try:
        parse_site((LEAST + lines).encode(), "site.yaml")
    except ConfigError:
        assert not valid
    else:
        assert valid
    assert (not errors(yaml.safe_load(LEAST + lines), "site")) == valid
