"""Every open incident of every gateway, whether or not the office notifies of it. No I/O.

An incident message says at once that an incident opened or ended. A *listing*, which is a status or
a report, makes up for any message that was missed, and gives acknowledgements, mutes and values.

Memory: MAX_OPEN incidents and MAX_ENDED ids.
"""

from collections.abc import Container, Iterator
from math import inf
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from agent.fleet.roster import Roster
from agent.fleet.runs import Run
from agent.fleet.state import FleetState
from agent.fleet.views import MAX_TEXT, KnownIncident, known_incident, office_id
from agent.model.clocks import GatewayTime
from agent.model.events import Incident, Resolution
from agent.model.status import RUN_CHARS, IncidentBrief, StatusMessage
from agent.mqtt.topics import gateway_name, site_and_agent
from agent.notify.wording import ending_summary

MAX_OPEN = 50_000
MAX_ENDED = 2000
UNWATCHED = "no longer watched from here, and it may still be open"


class Listing(NamedTuple):
    status: StatusMessage
    run: Run
    rivals: Container[str]
    """The keys of the other runs of this name whose incidents the listing must leave alone."""
    retained: bool
    is_followed: bool
    """True for a status whose report is about to list the rest."""


class Observer(Protocol):
    def heard(self, incident: KnownIncident, is_told_there: bool, now: GatewayTime) -> None:
        """An incident is open. `is_told_there` says that its gateway notifies of it."""

    def ended(self, incident: KnownIncident, text: str, how: Resolution, now: GatewayTime) -> None:
        """An incident has ended. `text` is a sentence that begins with its device."""


class Ledger:
    """Only one thread may change it, but any thread may call `of` and `unknown`."""

    def __init__(self, roster: Roster, state: FleetState, *, gets_every_message: bool) -> None:
        """`gets_every_message` says that the broker keeps incidents while the office is away."""
        self.observer: Observer | None = None
        self.revision = 0
        """Grows with each change that must be saved at once. A new value now is not one."""
        self._roster = roster
        self._gets_every_message = gets_every_message
        self._open: dict[str, dict[str, KnownIncident]] = {}
        """The open incidents, by site and by their id there."""
        self._count = self._left_out = 0
        self._unknown = dict(state.unknown_incidents)
        self._ended_s = dict.fromkeys(state.ended, -inf)
        """The latest incidents to end, each with when its `resolved` message came, if one did."""
        self._self_notifying = set(state.self_notifying)
        self._gateways = set(roster)
        for incident in state.open_incidents:
            self._put(incident)

    def __iter__(self) -> Iterator[KnownIncident]:
        return iter([each for of_site in self._open.values() for each in of_site.values()])

    def of(self, name: str) -> list[KnownIncident]:
        """A gateway's incidents. One that no agent has claimed counts as the site's first's."""
        site = site_and_agent(name)[0]
        owners = (name, None) if self._roster.names_at(site)[:1] == [name] else (name,)
        return [each for each in list(self._open.get(site, {}).values()) if each.gateway in owners]

    def unknown(self, name: str) -> int:
        """How many more incidents the gateway's last listing counted than the office knew of."""
        return self._unknown.get(name, 0)

    def notifies_itself(self, name: str) -> bool:
        return name in self._self_notifying

    def take_message(self, message: Incident, now: GatewayTime) -> None:
        site, key = message.site, message.incident
        if len(key) > MAX_TEXT:
            return
        known = self._open.get(site, {}).get(key)
        if message.state == "resolved":
            if known:
                self._end(known, ending_summary(message), message.resolution or "recovered", now)
            self._note_end(office_id(site, key), now.mono_s)
        elif not known and office_id(site, key) not in self._ended_s:
            name, run = self._sender(site, key), key[:RUN_CHARS]
            incident = known_incident(site, message, name, run, now.utc_s)
            self._hear(incident, self._is_told_there(incident), now)

    def take_listing(self, listing: Listing, now: GatewayTime) -> None:
        """Open, update and end incidents, so that they agree with what a gateway lists."""
        status, run = listing.status, listing.run
        site, name = status.site, gateway_name(status.site, status.agent)
        if bool(status.notifies) != (name in self._self_notifying):
            self._self_notifying ^= {name}
            self.revision += 1
        briefs, known = status.incidents or [], dict(self._open.get(site, {}))
        for brief in briefs:
            before = known.pop(brief.incident, None)
            if before or self._may_open(site, brief, listing):
                heard_s = before.heard_s if before else now.utc_s
                incident = known_incident(site, brief, name, run.key, heard_s)
                self._hear(incident, bool(status.notifies), now)
        run_ids = {_run_id(brief.incident) for brief in briefs}
        is_alone = len(self._roster.names_at(site)) == 1
        for incident in known.values():
            if incident.gateway is None and (is_alone or _run_id(incident.incident) in run_ids):
                self._take_absence(replace(incident, gateway=name), listing, now)
            elif incident.gateway is None:
                self._hear(replace(incident, is_unlisted=True), self._is_told_there(incident), now)
            elif incident.gateway == name and incident.run not in listing.rivals:
                self._take_absence(incident, listing, now)
        counted = status.counts.open_incidents if status.counts else 0
        self._unknown[name] = max(counted - len(self.of(name)), 0)

    def drop_forgotten(self, now: GatewayTime) -> None:
        """End the incidents of the gateways that have left the roster."""
        before, self._gateways = self._gateways, set(self._roster)
        for name in before - self._gateways:
            site = site_and_agent(name)[0]
            self._self_notifying.discard(name)
            self._unknown.pop(name, None)
            for incident in list(self._open.get(site, {}).values()):
                if incident.gateway == name or not self._roster.names_at(site):
                    self._retire(incident, UNWATCHED, now)

    def store(self, state: FleetState) -> None:
        state.open_incidents, state.ended = list(self), list(self._ended_s)
        state.unknown_incidents = {name: more for name, more in self._unknown.items() if more}
        state.self_notifying = sorted(self._self_notifying)

    def problems(self) -> Iterator[str]:
        if self._count >= MAX_OPEN:
            yield (
                f"{MAX_OPEN:,} incidents are open, so further ones are only counted "
                f"({self._left_out:,} mentions passed over)"
            )

    def _sender(self, site: str, incident: str) -> str | None:
        """The name of the gateway that an incident message is from, if that can be told."""
        names = self._roster.names_at(site)
        for name in names:
            if len(names) == 1 or ((x := self._roster.runs(name)) and x.find(incident[:RUN_CHARS])):
                return name
        return None

    def _is_told_there(self, incident: KnownIncident) -> bool:
        names = [incident.gateway] if incident.gateway else self._roster.names_at(incident.site)
        return not self._self_notifying.isdisjoint(names)

    def _may_open(self, site: str, brief: IncidentBrief, listing: Listing) -> bool:
        """Whether a listing may open an incident, although it may be older than that one's end.

        It is not if it comes live from a run that began later, as after a backup was restored.
        """
        if (ended_s := self._ended_s.get(office_id(site, brief.incident))) is None:
            return len(brief.incident) <= MAX_TEXT
        return not listing.retained and ended_s < listing.run.began_s

    def _take_absence(self, incident: KnownIncident, listing: Listing, now: GatewayTime) -> None:
        """A listing leaves out one of its own gateway's incidents."""
        status, counts = listing.status, listing.status.counts
        briefs = status.incidents or []
        if counts is None or counts.open_incidents > len(briefs):
            if not listing.is_followed:
                incident = _unlisted(incident, briefs)
        # A `resolved` message that is still on its way says more than this can.
        elif not counts.queued and not (listing.retained and self._gets_every_message):
            text = "no longer open on its gateway, and how it ended has not been heard"
            self._retire(incident, f"{text}; see `history --site {incident.gateway}`", now)
            return
        self._hear(incident, bool(status.notifies), now)

    def _hear(self, incident: KnownIncident, is_told_there: bool, now: GatewayTime) -> None:
        if self._put(incident) and self.observer:
            self.observer.heard(incident, is_told_there, now)

    def _put(self, incident: KnownIncident) -> bool:
        """Returns False, and counts that, if there is no room."""
        before = self._open.get(incident.site, {}).get(incident.incident)
        if before is None:
            if self._count >= MAX_OPEN:
                self._left_out += 1
                return False
            self._count += 1
            self._ended_s.pop(incident.id, None)
        self.revision += before is None or replace(before, progress=incident.progress) != incident
        self._open.setdefault(incident.site, {})[incident.incident] = incident
        return True

    def _retire(self, incident: KnownIncident, text: str, now: GatewayTime) -> None:
        self._end(incident, f"{incident.label or incident.device}: {text}", "retired", now)
        self._note_end(incident.id, -inf)

    def _end(self, incident: KnownIncident, text: str, how: Resolution, now: GatewayTime) -> None:
        self._count -= 1
        del self._open[incident.site][incident.incident]
        if not self._open[incident.site]:
            del self._open[incident.site]
        if self.observer:
            self.observer.ended(incident, text, how, now)

    def _note_end(self, id: str, resolved_s: float) -> None:
        self.revision += 1
        self._ended_s[id] = resolved_s
        if len(self._ended_s) > MAX_ENDED:
            del self._ended_s[next(iter(self._ended_s))]


def _run_id(incident: str) -> str:
    """The part of an id that all incidents opened by one run share."""
    return incident.rpartition("-")[0] or incident


def _unlisted(incident: KnownIncident, briefs: list[IncidentBrief]) -> KnownIncident:
    """An incident for which a listing had no room.

    Within a severity, unacknowledged incidents are listed first. So if the list ends with an
    acknowledged one, all of that severity that it leaves out are acknowledged too.
    """
    last = briefs[-1] if briefs else None
    is_implied = bool(last and last.acknowledged and last.severity == incident.severity)
    acknowledged = incident.acknowledged or is_implied
    return replace(incident, is_unlisted=True, acknowledged=acknowledged, muted=False, progress="")
