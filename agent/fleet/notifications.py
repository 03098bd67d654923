"""Joins the notifier to the fleet: outages, incidents, problems, the digest and the buttons."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from math import inf

from agent.config.office import Office
from agent.fleet import wording
from agent.fleet.answers import OfficeAnswers, RefusedToken
from agent.fleet.audience import globs_that_cover
from agent.fleet.fleet import Fleet
from agent.fleet.outages import GatewayOutages
from agent.fleet.relay import IncidentRelay
from agent.fleet.state import FleetState
from agent.fleet.views import FleetView, by_need
from agent.history.incident_sheet import IncidentSheet
from agent.model.clocks import GatewayTime
from agent.model.errors import AgentError
from agent.mqtt.topics import site_and_agent
from agent.notify.notifier import Notifier, Tap
from agent.notify.problems import SETTLE_S, ProblemNotices
from agent.notify.types import Names, Notice, Overview
from agent.system import clock

MAX_TAPS = 100
"""While this many taps wait for their gateways, further ones stay with ntfy."""


class OfficeNotifications:
    """It is the notifier's `Watcher`."""

    def __init__(
        self, office: Office, fleet: Fleet, state: FleetState, view: Callable[[], FleetView]
    ) -> None:
        self._office, self._roster, self._view, now = office, fleet.roster, view, clock.now()
        self.notifier = notifier = Notifier(office, self, now, list(state.notifier.items()))
        self.outages = GatewayOutages(office, fleet.roster, state, notifier)
        self.answers = OfficeAnswers(office, fleet.roster)
        self._relay = IncidentRelay(office, fleet.roster, fleet.ledger, state, notifier)
        self._relay.drop_unwanted(now)
        self._problems = ProblemNotices(notifier, now, "office")
        self._problems_s = -inf
        # One thread asks the gateways, so that taps take effect in their order.
        self._asker = ThreadPoolExecutor(1, "taps")
        self._taps: list[tuple[Tap, Future[IncidentSheet]]] = []

    def turn(self, own_problems: Iterable[str], now: GatewayTime) -> None:
        """`own_problems` are those of the office that a person is to be told of."""
        if self._office.notify and now.mono_s >= self._problems_s:
            self._problems_s = now.mono_s + SETTLE_S
            self._problems.update("", [*own_problems, *self.problems()], now)
            self._update_gateways_problems(now)
        self._pass_on_taps(now)
        self.notifier.turn(now)

    def problems(self) -> list[str]:
        return [*self.notifier.problems(), *self._relay.problems()]

    def close(self) -> None:
        self._asker.shutdown(wait=False, cancel_futures=True)
        self.notifier.close()

    def notices(self) -> list[Notice]:
        relayed = self._relay.notices(clock.now())
        return [*self.outages.notices(), *relayed, *self._problems.notices()]

    def overview(self) -> Overview:
        fleet, sections = self._view(), defaultdict[str, list[tuple[Names, str]]](list)
        for gateway in fleet.gateways:
            unrelayed = [each for each in gateway.incidents if each.id not in self._relay]
            for heading, incidents in (("open", unrelayed), ("muted", gateway.withheld)):
                sections[heading] += (
                    (each.names, wording.digest_line(each)) for each in by_need(incidents)
                )
            doubts = [text for _, text in wording.cautions(gateway)]
            if gateway.unknown_incidents:
                doubts.append(
                    wording.unshown(gateway, len(gateway.incidents), len(gateway.withheld))
                )
            if doubts:
                line = f"{gateway.name}: {'; '.join(doubts)}"
                sections["in doubt"].append((self._names(gateway.name), line))
        return Overview(f"{wording.verdict(fleet)[1]}. {wording.totals(fleet)}.", sections)

    def token(self, gateway: str, incidents: str) -> str | None:
        return self.answers.token(gateway, incidents)

    def _update_gateways_problems(self, now: GatewayTime) -> None:
        """The problems of a gateway that is not online stay as they were last heard."""
        for name in self._problems.gateways:
            if name and name not in self._roster:
                self._problems.update(name, (), now)
        for name in self._roster:
            if (view := self._roster.view(name, now)).state == "online":
                is_relayed = self._relay.speaks_for(name)
                reported = view.counts.problems if view.counts and is_relayed else []
                texts = [*view.problems_seen_here, *reported]
                self._problems.update(name, texts, now, self._names(name) if texts else ())

    def _names(self, gateway: str) -> Names:
        """The names by which a gateway reaches the entries for its site and for its devices."""
        globs = globs_that_cover(self._office, self._roster, gateway, if_unsure=False)
        return gateway, site_and_agent(gateway)[0], *globs

    def _pass_on_taps(self, now: GatewayTime) -> None:
        for tap in self.notifier.pop_taps() if len(self._taps) < MAX_TAPS else ():
            self._taps.append((tap, self._asker.submit(self.answers.ask, tap.keys)))
        while self._taps and self._taps[0][1].done():
            tap, sheet = self._taps.pop(0)
            try:
                self.notifier.confirm(tap, sheet.result().outcome, now)
            except RefusedToken:
                continue
            except AgentError as error:
                self.notifier.confirm(tap, " ".join(str(error).splitlines()), now, "no answer")
