"""Decides when a gateway, or the broker, counts as down and as back. No I/O."""

import os
from collections.abc import Iterator
from typing import Protocol

from agent.config.office import Office
from agent.fleet import wording as fleet_wording
from agent.fleet.audience import globs_that_cover
from agent.fleet.roster import Roster
from agent.fleet.runs import HOURLY_STALE_S
from agent.fleet.state import FleetState, Outage
from agent.model.clocks import GatewayTime
from agent.model.events import Resolution
from agent.model.text import duration
from agent.mqtt.logins import METERED_PAUSE_S, UPSTREAM_PAUSE_S
from agent.mqtt.topics import site_and_agent
from agent.notify.types import Notice
from agent.system.log import log

SETTLE_S = 3.0
"""A gateway or the broker must be down this long to count. A broker that shuts down may publish
every last will just before it closes the office's connection."""
RECONNECT_S = 15.0
"""The time that a gateway needs to log in again, beyond its longest pause between attempts."""
BROKER = ""
"""The name under which the broker's own outage is kept among the gateways'."""


class NoticeSink(Protocol):
    """The part of the Notifier that outages and relayed incidents use."""

    def opened(self, notice: Notice, now: GatewayTime) -> None: ...
    def ended(
        self, id: str, summary: str, now: GatewayTime, resolution: Resolution = ...
    ) -> None: ...


class GatewayOutages:
    """Opens a notice when a gateway or the broker goes down, and ends it when that is back.

    While the broker is down nothing is known of the gateways, so no outage of theirs opens or ends.
    """

    def __init__(
        self, office: Office, roster: Roster, state: FleetState, notifications: NoticeSink
    ) -> None:
        self._office = office
        self._roster = roster
        self._open = state.outages
        self._notifications = notifications
        self._down_s: dict[str, float] = {}
        """By name, when a gateway or the broker was first seen down, until its outage opens."""
        self._connected_s: float | None = None
        self.has_lost_broker = False
        """Whether the broker has been down since the start, so that gateways had to reconnect."""
        self.unknown = frozenset(roster).difference(self._open)
        """The gateways that may seem down only because the broker or the office is, or just was."""

    def notices(self) -> Iterator[Notice]:
        return (outage.notice for outage in self._open.values())

    def broker_is_down(self, problem: str, now: GatewayTime) -> None:
        if self._connected_s is not None:
            self._connected_s = None
            self._down_s.clear()
        self.has_lost_broker = True
        self.unknown = frozenset(self._roster).difference(self._open)
        if BROKER not in self._open and self._has_settled(BROKER, now):
            summary = (
                f"The upstream broker {self._office.upstream.address} cannot be used: {problem}. "
                "No gateway is being watched."
            )
            notice = _notice(None, "unreachable", summary)
            self._begin(BROKER, Outage(notice, now.utc_s - SETTLE_S), now)

    def broker_is_up(self, now: GatewayTime) -> None:
        """Open and end the gateways' outages. Call it about each second while connected."""
        if self._connected_s is None:
            self._connected_s = now.mono_s
            self._down_s.clear()
        self._end(BROKER, f"The upstream broker {self._office.upstream.address} is back", now)
        known = set(self._roster)
        for name in self._open.keys() - known:
            self._end(name, f"{name} was taken off the list", now, "retired")
        self._down_s = {name: time_s for name, time_s in self._down_s.items() if name in known}
        unknown = set()
        for name in self._roster:
            if self._roster.state(name, now.mono_s) == "online":
                self._down_s.pop(name, None)
                self._end(name, f"{name} is back online", now)
            elif name not in self._open:
                has_settled = self._has_settled(name, now)
                if not self._has_had_time(name, self._connected_s, now.mono_s):
                    unknown.add(name)
                elif has_settled:
                    self._begin(name, self._outage(name, now), now)
        self.unknown = frozenset(unknown)

    def _outage(self, name: str, now: GatewayTime) -> Outage:
        gateway = self._roster.view(name, now)
        summary = fleet_wording.outage(gateway, self._office.zone)
        what = "gateway offline" if gateway.state == "offline" else "gateway not heard"
        globs = globs_that_cover(self._office, self._roster, name, if_unsure=False)
        notice = _notice(name, what, summary, (site_and_agent(name)[0], *globs))
        return Outage(notice, gateway.since.timestamp() if gateway.since else None)

    def _has_had_time(self, name: str, connected_s: float, now_s: float) -> bool:
        """Whether a gateway has had time to send a status since the office connected.

        Until then, its silence may be only because the office or the broker was away.
        """
        roster, waited_s = self._roster, now_s - connected_s
        if roster.sent_s(name) > connected_s:
            return True
        if not self._office.upstream.retain:
            return waited_s >= roster.stale_s(name, now_s)
        may_be_metered = roster.stale_s(name, now_s) == HOURLY_STALE_S
        pause_s = METERED_PAUSE_S if may_be_metered else UPSTREAM_PAUSE_S
        return not self.has_lost_broker or waited_s >= pause_s + RECONNECT_S

    def _has_settled(self, name: str, now: GatewayTime) -> bool:
        """Whether `name` has been down for SETTLE_S. The first call starts that time."""
        return now.mono_s - self._down_s.setdefault(name, now.mono_s) >= SETTLE_S

    def _begin(self, name: str, outage: Outage, now: GatewayTime) -> None:
        del self._down_s[name]
        self._open[name] = outage
        self._notifications.opened(outage.notice, now)
        log.warning("%s", outage.notice.summary)

    def _end(self, name: str, text: str, now: GatewayTime, how: Resolution = "recovered") -> None:
        if outage := self._open.pop(name, None):
            if outage.since_s is not None and how == "recovered":
                text += f" after {duration(now.utc_s - outage.since_s)}"
            self._notifications.ended(outage.notice.id, f"{text}.", now, how)
            log.info("%s", text)


def _notice(gateway: str | None, what: str, summary: str, aliases: tuple[str, ...] = ()) -> Notice:
    """The notice of an outage. `gateway` is None for the broker: that concerns all `devices`."""
    return Notice(
        id=os.urandom(8).hex(),
        device=gateway,
        aliases=aliases,
        name=gateway or "upstream broker",
        what=what,
        severity="critical",
        summary=summary,
    )
