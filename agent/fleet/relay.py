"""Passes the gateways' incidents on to the office's notifier. No I/O.

Memory: the ids of MAX_RELAYED incidents.
"""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from agent.config.office import Office
from agent.fleet import wording
from agent.fleet.audience import globs_that_cover
from agent.fleet.ledger import UNWATCHED, Ledger
from agent.fleet.outages import NoticeSink
from agent.fleet.roster import Roster
from agent.fleet.state import FleetState
from agent.fleet.views import MAX_TEXT, KnownIncident
from agent.model.clocks import GatewayTime
from agent.model.events import Resolution
from agent.mqtt.topics import site_and_agent
from agent.notify.types import Notice
from agent.status.wording import KINDS

MAX_RELAYED = 10_000
FRESH_S = 15.0
"""An incident that the office has known for less than this is taken to be unacknowledged."""


class IncidentRelay:
    """The ledger's observer."""

    def __init__(
        self,
        office: Office,
        roster: Roster,
        ledger: Ledger,
        state: FleetState,
        notifications: NoticeSink,
    ) -> None:
        self._office = office
        self._roster = roster
        self._ledger = ledger
        self._relayed = state.relayed
        self._notifications = notifications
        self._left_out = 0
        ledger.observer = self

    def __contains__(self, notice_id: str) -> bool:
        return notice_id in self._relayed

    def speaks_for(self, gateway: str) -> bool:
        """Whether it is the office's job to tell of what this gateway reports."""
        return self._relays(site_and_agent(gateway)[0], self._ledger.notifies_itself(gateway))

    def notices(self, now: GatewayTime) -> Iterator[Notice]:
        """The notices of all open incidents that have been passed on."""
        return (self._notice(each, now) for each in self._ledger if each.id in self._relayed)

    def heard(self, incident: KnownIncident, is_told_there: bool, now: GatewayTime) -> None:
        if incident.id in self._relayed:
            if incident.is_outage:
                # Its gateway's devices may have become known, and with them more entries.
                self._notifications.opened(self._notice(incident, now), now)
        elif self._relays(incident.site, is_told_there):
            if len(self._relayed) >= MAX_RELAYED:
                self._left_out += 1
                return
            self._relayed.add(incident.id)
            self._notifications.opened(self._notice(incident, now), now)

    def ended(self, incident: KnownIncident, text: str, how: Resolution, now: GatewayTime) -> None:
        if incident.id in self._relayed:
            self._relayed.remove(incident.id)
            self._notifications.ended(incident.id, f"{incident.site}: {text}"[:MAX_TEXT], now, how)

    def drop_unwanted(self, now: GatewayTime) -> None:
        """End the notices of the sites that the office file no longer asks for."""
        for incident in self._ledger:
            if not self._wants(incident.site):
                self.ended(incident, f"{wording.name(incident)}: {UNWATCHED}", "retired", now)

    def problems(self) -> Iterator[str]:
        if len(self._relayed) >= MAX_RELAYED:
            yield (
                f"{MAX_RELAYED:,} incidents are open, so further ones are not notified "
                f"({self._left_out:,} mentions passed over)"
            )

    def _relays(self, site: str, is_told_there: bool) -> bool:
        return self._wants(site) and (bool(self._office.incidents_of) or not is_told_there)

    def _wants(self, site: str) -> bool:
        globs = self._office.incidents_of or ["*"]
        return self._office.relays_incidents and any(fnmatchcase(site, glob) for glob in globs)

    def _notice(self, incident: KnownIncident, now: GatewayTime) -> Notice:
        """The one place where a gateway's incident becomes a notice."""
        site, gateway = incident.site, incident.gateway or incident.site
        what, (device, *aliases) = incident.condition or KINDS[incident.kind], incident.names
        if incident.is_outage:
            aliases += globs_that_cover(self._office, self._roster, gateway, if_unsure=True)
        progress = f"by its last status, {incident.progress}" if incident.progress else ""
        # An acknowledgement that the office cannot hear of must not pass for none.
        if incident.gateway and self._roster.state(gateway, now.mono_s) != "online":
            progress = "; ".join(filter(None, [wording.UNHEARD, wording.last_progress(incident)]))
        elif wording.is_unsure(incident) and now.utc_s >= incident.heard_s + FRESH_S:
            what, progress = f"{what}, perhaps acknowledged", wording.UNLISTED
        elif wording.is_unsure(incident):
            progress = wording.UNLISTED
        since_s = incident.since.timestamp() if incident.since else incident.heard_s
        return Notice(
            id=incident.id,
            device=device,
            aliases=tuple(aliases),
            name=f"{site}: {wording.name(incident)}"[:MAX_TEXT],
            what=what,
            severity=incident.severity,
            summary=f"{site}: {incident.summary}"[:MAX_TEXT],
            asset=f"{site}: {incident.asset}"[:MAX_TEXT] if incident.asset else None,
            progress=progress,
            acknowledged=incident.acknowledged,
            muted=incident.muted,
            immediate=True,
            kind=incident.kind,
            gateway=gateway,
            incident=incident.incident,
            since_s=since_s,
            unnoticed_s=incident.heard_s - since_s,
        )
