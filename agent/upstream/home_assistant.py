"""Home Assistant's MQTT discovery: a "problem" entity for each device, and one for the agent.

An entity is known by its base topic, below which lie `config` and `state`. Every message is
retained, so Home Assistant finds it after a restart of its own.
"""

import hashlib
from collections.abc import Callable, Iterable
from math import inf
from typing import NamedTuple

import msgspec

from agent import VERSION
from agent.config.site import Site
from agent.model.events import Incident
from agent.model.status import Status
from agent.model.views import DeviceView
from agent.mqtt.topics import status_topic
from agent.storage.store import Store
from agent.upstream.send_queue import SendQueue

COMPARE_S = 1.0
"""The devices and incidents are compared with what was last posted at most this often."""
MAX_UNSENT_A_DEVICE = 4
"""No further changes are queued while more messages than this, times `max_devices`, are unsent.
Otherwise they would pile up while the broker refuses them."""
ENTITY_NOTE = "home_assistant "
"""This prefix and a base topic name a note in the state file, which says that the broker may be
retaining that entity."""

Retained = tuple[str, bytes]
"""A topic and its payload. An empty payload removes what the topic held."""
_LEAVES = ("config", "state")


class Discovery:
    """Posts the messages that keep Home Assistant's entities up to date.

    An entity is stored on disk before it is announced, and until its removal is acknowledged. So
    whenever the agent stops, its next run can remove the entities that are no longer wanted.
    """

    def __init__(self, send_queue: SendQueue, status: Callable[[], Status], store: Store) -> None:
        self._send_queue = send_queue
        self._status = status
        self._store = store
        self._stored = {key.removeprefix(ENTITY_NOTE) for key in store.notes(ENTITY_NOTE)}
        self._entities = Entities(self._stored)
        self._removed: set[str] = set()
        """The stored entities that are no longer wanted, until their removal is acknowledged."""
        self._waiting: list[Retained] = []
        self._compared_s = -inf
        self._compared: object = None

    def on_connect(self) -> None:
        self._entities.tell_all_again()
        self._compared = None

    def post_changes(self, now_s: float, changes: object, traffic: object) -> float:
        """Post what has changed, and return the time at which to call again.

        `changes` and `traffic` are those of `RetainedMessages.turn`.
        """
        site, unsent = self._send_queue.site, self._send_queue.unstored
        if self._removed and not unsent and not self._waiting:
            self._forget_removed()
        state = (changes, traffic if site.home_assistant.discovery else None)
        is_due = now_s >= self._compared_s + COMPARE_S
        has_room = unsent <= MAX_UNSENT_A_DEVICE * (site.max_devices + 1)
        if is_due:
            # Messages normally wait for their notes to be committed. On a full disk that does not
            # happen, so they go after COMPARE_S in any case.
            self._post()
            if state != self._compared and has_room:
                self._compared_s, self._compared = now_s, state
                self._compare()
        if not self._store.has_changes:
            self._post()
        wants_turn = self._waiting or (state != self._compared and has_room)
        return self._compared_s + COMPARE_S if wants_turn else inf

    def _compare(self) -> None:
        status = self._status()
        site = self._send_queue.site
        self._waiting = self._entities.changes(site, status.devices, status.incidents)
        announced = self._entities.announced
        for base in announced - self._stored:
            self._store.put_note(ENTITY_NOTE + base, True)
        self._stored |= announced
        self._removed = self._stored - announced

    def _post(self) -> None:
        for topic, payload in self._waiting:
            self._send_queue.post_retained(topic, payload, f"{topic.rsplit('/', 2)[0]}/#")
        self._waiting = []

    def _forget_removed(self) -> None:
        for base in self._removed:
            self._store.put_note(ENTITY_NOTE + base, None)
        self._stored -= self._removed
        self._removed = set()


class _Told(NamedTuple):
    """What one entity's last messages were made from."""

    config: tuple[str, str]
    """The device's name and the availability topic."""
    incident_ids: list[str]


class Entities:
    """What Home Assistant has been told. Memory: a name and a few message ids for each device."""

    def __init__(self, announced: Iterable[str] = ()) -> None:
        """`announced` has the base topics of earlier runs, so that unwanted ones can be removed."""
        self._told: dict[str, _Told | None] = dict.fromkeys(announced)
        """What was last sent for each base topic, or None if nothing was on this connection."""

    @property
    def announced(self) -> set[str]:
        return set(self._told)

    def tell_all_again(self) -> None:
        """Make `changes` give every entity again. A broker that was away may have lost them."""
        self._told = dict.fromkeys(self._told)

    def changes(
        self, site: Site, devices: Iterable[DeviceView], incidents: Iterable[Incident]
    ) -> list[Retained]:
        """The messages, in order, that bring the entities up to these devices and incidents."""
        # Each entity's name, by device. The key None stands for the agent's own entity.
        names: dict[str | None, str] = {}
        if site.home_assistant.discovery:
            names[None] = " ".join(filter(None, ("stare-agent", site.site, site.agent)))
            names |= {device.device: device.label or device.device for device in devices}
        by_device: dict[str | None, list[Incident]] = {}
        for incident in incidents:
            # The incident of a broker or of a whole source belongs to no device.
            owner = incident.device if incident.device in names else None
            by_device.setdefault(owner, []).append(incident)
        messages: list[Retained] = []
        before, self._told, availability = self._told, {}, status_topic(site)
        for device, name in names.items():
            base, its_incidents = _base_topic(site, device), by_device.get(device, [])
            told = before.pop(base, None)
            self._told[base] = new = _Told((name, availability), [i.id for i in its_incidents])
            if told is None or told.config != new.config:
                messages.append(_announcement(base, name, availability))
            if told is None or told.incident_ids != new.incident_ids:
                messages.append(_state(base, its_incidents))
        # Removals go first, so that a renamed device's entity can take the old one's name.
        return [(f"{base}/{leaf}", b"") for base in before for leaf in _LEAVES] + messages


def _announcement(base: str, name: str, availability_topic: str) -> Retained:
    identity = base.rpartition("/")[2]
    config = {
        "name": "Problem",
        "unique_id": identity,
        "device_class": "problem",
        "state_topic": f"{base}/state",
        "value_template": "{{ value_json.state }}",
        "json_attributes_topic": f"{base}/state",
        "json_attributes_template": "{{ value_json.attributes | tojson }}",
        "availability_topic": availability_topic,
        "availability_template": "{{ value_json.state }}",
        "qos": 1,
        "device": {"identifiers": [identity], "name": name, "model": "stare-agent"},
        "origin": {"name": "stare-agent", "sw_version": VERSION},
    }
    return f"{base}/config", msgspec.json.encode(config)


def _state(base: str, incidents: list[Incident]) -> Retained:
    worst_first = sorted(incidents, key=lambda each: (each.severity != "critical", each.since))
    attributes = {
        "summary": "; ".join(incident.summary for incident in worst_first),
        "kinds": sorted({incident.kind for incident in worst_first}),
        "severity": worst_first[0].severity if worst_first else None,
        "since": min((incident.since for incident in worst_first), default=None),
    }
    payload = {"state": "ON" if worst_first else "OFF", "attributes": attributes}
    return f"{base}/state", msgspec.json.encode(payload)


def _base_topic(site: Site, device: str | None) -> str:
    """The id is a hash, since it may hold only [a-zA-Z0-9_-] and must differ for every name."""
    names = msgspec.json.encode([site.site, site.agent, device])
    return f"{site.home_assistant.root}/stare_{hashlib.sha256(names).hexdigest()[:20]}"
