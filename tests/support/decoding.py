"""Helpers that decode messages with one `sources` entry, and shorten the outcome."""

import json
from datetime import datetime

from agent.config.detection import DeviceSettings, Limit
from agent.config.site import build
from agent.config.sources import Source
from agent.ingest.decoder import Decoder
from agent.ingest.named_fields import NamedFields
from agent.model.clocks import GatewayTime
from agent.model.readings import Decoded, Message

ARRIVAL_S = datetime.fromisoformat("2026-03-10T08:15:30Z").timestamp()


def message(topic, payload, *, retained=False, after_s=0.0):
    """A message that arrives `after_s` after ARRIVAL_S. Anything but text or bytes becomes JSON."""
    if not isinstance(payload, str | bytes):
        payload = json.dumps(payload)
    payload = payload.encode() if isinstance(payload, str) else payload
    return Message(topic, payload, retained, GatewayTime(after_s, ARRIVAL_S + after_s))


def decode(source, topic, payload):
    return Decoder([build(source, Source)]).decode(message(topic, payload))


def brief(outcome):
    """[(device, values), ...], or the reason why there is no reading."""
    if isinstance(outcome, Decoded):
        return [(reading.device, reading.values) for reading in outcome.readings]
    return outcome.reason


def read(source, topic, payload):
    return brief(decode(source, topic, payload))


def fields(outcome):
    """The last reading's numbers and states, with "fault" for each faulty field."""
    decoded = getattr(outcome, "faulty", None) or outcome
    if not isinstance(decoded, Decoded):
        return outcome.reason
    reading = decoded.readings[-1]
    return reading.values | reading.states | dict.fromkeys(reading.faults, "fault")


class Listener:
    """A decoder that can be restarted, with only what the engine would have stored."""

    def __init__(self, source, limits=None):
        self.source, self.limits, self.stored = build(source, Source), limits or {}, {}
        self.restart()

    def restart(self):
        self.decoder = Decoder([self.source], remembered=self.stored, limited=self._named)

    def _named(self, device):
        limits = dict.fromkeys(self.limits.get(device, ()), Limit(max=0))
        return NamedFields(DeviceSettings(limits=limits))

    def requests(self, after_s=0.0):
        return self.decoder.pop_requests(message("", "", after_s=after_s).stamp)

    def receive(self, topic, payload, **keys):
        outcome = self.decoder.decode(message(topic, payload, **keys))
        changed = self.stored | dict(self.decoder.pop_changes())
        self.stored = {key: entry for key, entry in changed.items() if entry is not None}
        return outcome
