"""Home Assistant's MQTT discovery: a problem sensor for each device, and one for the agent.

Every message is retained, so Home Assistant finds it after a restart of its own.
"""

import hashlib
from collections.abc import Iterable

import msgspec

from agent import VERSION
from agent.config.site import Site
from agent.model.events import Incident
from agent.render.topics import status_topic

Retained = tuple[str, bytes]
"""A topic and its payload. An empty payload removes what the topic held."""


class Sensors:
    """What Home Assistant has been told. Memory: a name and a few message ids for each device."""

    def __init__(self) -> None:
        self._site: Site | None = None
        self._told: dict[str | None, list[str]] = {}
        """The ids of each sensor's open incidents. None is the agent's own sensor."""
        self._all_again = False

    def tell_all_again(self) -> None:
        """For a new connection: the broker may have lost what it retained."""
        self._all_again = True

    def changes(
        self, site: Site, devices: Iterable[str], incidents: Iterable[Incident]
    ) -> list[Retained]:
        """What to publish, in order, now that these are the devices and the open incidents."""
        wanted: dict[str | None, list[Incident]] = {}
        if site.home_assistant.discovery:
            wanted = {device: [] for device in (None, *devices)}
            for incident in incidents:
                # The incident of a broker or of a whole source belongs to no device.
                wanted.get(incident.device, wanted[None]).append(incident)
        messages: list[Retained] = []
        before = self._site or site
        moved = _topic(before, None, "") != _topic(site, None, "")
        for device in [device for device in self._told if moved or device not in wanted]:
            messages += [(_topic(before, device, leaf), b"") for leaf in ("config", "state")]
            del self._told[device]
        again = self._all_again or status_topic(before) != status_topic(site)
        for device, its_incidents in wanted.items():
            told, ids = self._told.get(device), [incident.id for incident in its_incidents]
            if again or told is None:
                messages.append(_announcement(site, device))
            if again or told != ids:
                messages.append(_state(site, device, its_incidents))
                self._told[device] = ids
        self._site, self._all_again = site, False
        return messages


def _announcement(site: Site, device: str | None) -> Retained:
    identity = _identity(site, device)
    own_name = " ".join(filter(None, ("stare-agent", site.site, site.agent)))
    config = {
        "name": "Problem",
        "unique_id": identity,
        "device_class": "problem",
        "state_topic": _topic(site, device, "state"),
        "value_template": "{{ value_json.state }}",
        "json_attributes_topic": _topic(site, device, "state"),
        "json_attributes_template": "{{ value_json.attributes | tojson }}",
        "availability_topic": status_topic(site),
        "availability_template": "{{ value_json.state }}",
        "qos": 1,
        "device": {"identifiers": [identity], "name": device or own_name, "model": "stare-agent"},
        "origin": {"name": "stare-agent", "sw_version": VERSION},
    }
    return _topic(site, device, "config"), msgspec.json.encode(config)


def _state(site: Site, device: str | None, incidents: list[Incident]) -> Retained:
    worst_first = sorted(incidents, key=lambda each: (each.severity != "critical", each.since))
    attributes = {
        "summary": "; ".join(incident.summary for incident in worst_first),
        "kinds": sorted({incident.kind for incident in worst_first}),
        "severity": worst_first[0].severity if worst_first else None,
        "since": min((incident.since for incident in worst_first), default=None),
    }
    payload = {"state": "ON" if worst_first else "OFF", "attributes": attributes}
    return _topic(site, device, "state"), msgspec.json.encode(payload)


def _topic(site: Site, device: str | None, leaf: str) -> str:
    return f"{site.home_assistant.root}/{_identity(site, device)}/{leaf}"


def _identity(site: Site, device: str | None) -> str:
    """Home Assistant allows only [a-zA-Z0-9_-] here, and two names must never share an id."""
    names = msgspec.json.encode([site.site, site.agent, device])
    return f"stare_{hashlib.sha256(names).hexdigest()[:20]}"
