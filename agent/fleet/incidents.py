"""Passes the gateways' incidents on to the office's notifier. No I/O.

An incident message says at once that an incident opened or ended. A gateway's status makes up for
any message that was missed, and gives acknowledgements, mutes and the present values.

Memory: MAX_OPEN notices and MAX_ENDED ids.
"""

from collections.abc import Container, Iterator
from fnmatch import fnmatchcase

import msgspec
from msgspec.structs import replace
from paho.mqtt.client import topic_matches_sub

from agent.config.office import Office
from agent.fleet.outages import NoticeSink
from agent.fleet.state import FleetState, Relayed
from agent.model.clocks import GatewayTime
from agent.model.events import Incident, Resolution
from agent.model.status import IncidentBrief, StatusMessage
from agent.mqtt.topics import gateway_name, incidents_filter, site_and_agent
from agent.notify.types import Notice
from agent.notify.wording import ending_summary
from agent.status.wording import KINDS

MAX_OPEN = 10_000
MAX_ENDED = 2000
MAX_INCIDENT_BYTES = 65_536
MAX_TEXT = 500
"""The most characters of a text from a gateway. Longer text is cut, and a longer id ignored."""


class IncidentRelay:
    def __init__(self, office: Office, state: FleetState, notifications: NoticeSink) -> None:
        self._office = office
        self._open = state.incidents
        self._ended = state.ended
        self._self_notifying = state.self_notifying
        self._progress: dict[str, str] = {}
        """Each notice's present value and peak, by its id. This changes with each status, so it is
        kept out of the state file."""
        self._notifications = notifications
        self._count = sum(map(len, self._open.values()))
        self._left_out = 0

    def notices(self) -> Iterator[Notice]:
        """The notices of all open incidents."""
        for of_site in self._open.values():
            for each in of_site.values():
                yield replace(each.notice, progress=self._progress.get(each.notice.id, ""))

    def handle_incident(self, topic: str, payload: bytes, now: GatewayTime) -> None:
        """Open or end a notice for a message from an incidents topic.

        Anything but an incident of the site that the topic names is ignored.
        """
        try:
            incident = msgspec.json.decode(payload[:MAX_INCIDENT_BYTES], type=Incident)
        except (ValueError, RecursionError):
            return
        if not topic_matches_sub(incidents_filter(self._office.topics, incident.site), topic):
            return
        if incident.state == "open":
            # The message names the site but not the agent, so it is skipped if any agent there
            # notifies by itself. The other agents' incidents are then opened from their statuses.
            own = (x for x in self._self_notifying if site_and_agent(x)[0] == incident.site)
            if not any(map(self._notifies_by_itself, own)):
                self._begin(incident.site, incident, now)
        else:
            how = incident.resolution or "recovered"
            summary = f"{incident.site}: {ending_summary(incident)}"
            self._end(incident.site, incident.incident, summary, how, now)

    def handle_status(self, status: StatusMessage, now: GatewayTime, *, retained: bool) -> None:
        """Open, update and end notices, so that they agree with a gateway's status."""
        site, name, counts = status.site, gateway_name(status.site, status.agent), status.counts
        listed = {brief.incident: brief for brief in status.incidents or ()}
        if status.state == "online" and bool(status.notifies) != (name in self._self_notifying):
            self._self_notifying[:] = sorted(set(self._self_notifying) ^ {name})
        if listed and not self._notifies_by_itself(name):
            for brief in listed.values():
                self._begin(site, brief, now)
        # An incident that a status leaves out has ended only if the status is not a retained one,
        # lists every open incident, and comes from a gateway with nothing left to send.
        is_whole = bool(counts and not counts.queued and counts.open_incidents <= len(listed))
        for key, relayed in list(self._open.get(site, {}).items()):
            if key in listed:
                self._open[site][key] = Relayed(self._updated(relayed.notice, listed[key]), name)
            elif relayed.gateway == name or (relayed.gateway is None and status.agent is None):
                self._open[site][key] = Relayed(relayed.notice, name)
                self._progress.pop(relayed.notice.id, None)
                if is_whole and not retained:
                    text = f"no longer open; `history --site {name}` says how it ended"
                    self._end(site, key, f"{relayed.notice.name}: {text}", "retired", now)

    def keep_only(self, gateways: Container[str], now: GatewayTime) -> None:
        """End the incidents of gateways that were forgotten, and of sites no longer wanted."""
        self._self_notifying[:] = [name for name in self._self_notifying if name in gateways]
        for site, of_site in list(self._open.items()):
            is_wanted = self._wants(site)
            for key, relayed in list(of_site.items()):
                if not is_wanted or (relayed.gateway and relayed.gateway not in gateways):
                    text = "no longer watched from here, and it may still be open"
                    self._end(site, key, f"{relayed.notice.name}: {text}", "retired", now)

    def problems(self) -> Iterator[str]:
        if self._count >= MAX_OPEN:
            yield (
                f"{MAX_OPEN:,} incidents are open, so further ones are not notified "
                f"({self._left_out:,} reports passed over)"
            )

    def _wants(self, site: str) -> bool:
        globs = self._office.incidents_of or ["*"]
        return self._office.relays_incidents and any(fnmatchcase(site, glob) for glob in globs)

    def _notifies_by_itself(self, gateway: str) -> bool:
        """Whether a gateway's incidents are left to its own `notify` entries.

        They never are if the office file has `incidents_of`.
        """
        return self._office.incidents_of is None and gateway in self._self_notifying

    def _updated(self, notice: Notice, brief: IncidentBrief) -> Notice:
        """The notice with the status's acknowledgement and mute. Also stores its progress."""
        progress = f"by its last status, {brief.progress}" if brief.progress else ""
        self._progress[notice.id] = progress[:MAX_TEXT]
        return replace(notice, acknowledged=brief.acknowledged, muted=bool(brief.muted))

    def _begin(self, site: str, incident: Incident | IncidentBrief, now: GatewayTime) -> None:
        """Open a notice, unless the incident is known, has ended, or is not wanted."""
        key = incident.incident
        if key in self._open.get(site, ()) or len(key) > MAX_TEXT or not self._wants(site):
            return
        if (notice := _notice(site, incident)).id in self._ended:
            return
        if self._count >= MAX_OPEN:
            self._left_out += 1
            return
        self._count += 1
        self._open.setdefault(site, {})[key] = Relayed(notice)
        self._notifications.opened(notice, now)

    def _end(self, site: str, key: str, summary: str, how: Resolution, now: GatewayTime) -> None:
        """Remember that the incident has ended, and end its notice if it has one."""
        if (id := _id(site, key)) not in self._ended and len(key) <= MAX_TEXT:
            self._ended[:] = [*self._ended, id][-MAX_ENDED:]
        if self._open.get(site, {}).pop(key, None):
            self._count -= 1
            self._progress.pop(id, None)
            if not self._open[site]:
                del self._open[site]
            self._notifications.ended(id, summary[:MAX_TEXT], now, how)


def _id(site: str, incident: str) -> str:
    return f"{site} {incident}"


def _notice(site: str, incident: Incident | IncidentBrief) -> Notice:
    label, asset = incident.label or None, incident.asset or None
    return Notice(
        id=_id(site, incident.incident),
        device=f"{site}/{incident.device}"[:MAX_TEXT],
        aliases=(site, incident.device[:MAX_TEXT]),
        name=f"{site}: {label or incident.device}"[:MAX_TEXT],
        what=KINDS[incident.kind],
        severity=incident.severity,
        summary=f"{site}: {incident.summary}"[:MAX_TEXT],
        asset=asset and f"{site}: {asset}"[:MAX_TEXT],
        acknowledged=bool(incident.acknowledged),
        immediate=True,
    )
