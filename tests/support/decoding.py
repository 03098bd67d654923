"""Decode one message with one `sources` entry."""

import json
from datetime import datetime

from agent.config.site import build
from agent.config.sources import Source
from agent.ingest.decoder import Decoder
from agent.model.readings import Decoded, Message, Stamp

ARRIVAL_S = datetime.fromisoformat("2026-03-10T08:15:30Z").timestamp()


def message(topic, payload, *, retained=False, after_s=0.0):
    """Anything but text or bytes is sent as JSON."""
    if not isinstance(payload, str | bytes):
        payload = json.dumps(payload)
    payload = payload.encode() if isinstance(payload, str) else payload
    return Message(topic, payload, retained, Stamp(after_s, ARRIVAL_S + after_s))


def decode(source, topic, payload):
    return Decoder([build(source, Source)]).decode(message(topic, payload))


def brief(outcome):
    """[(device, values), ...], or the reason why there is no reading."""
    if isinstance(outcome, Decoded):
        return [(reading.device, reading.values) for reading in outcome.readings]
    return outcome.reason


def read(source, topic, payload):
    return brief(decode(source, topic, payload))
