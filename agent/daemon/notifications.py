"""Joins the notifier to the main loop, and commits its queue together with the incidents."""

from collections.abc import Callable
from math import inf

from agent.config.site import Site
from agent.control.answers import Answers
from agent.control.context import Context
from agent.control.requests import SheetReply, answer_of
from agent.model.clocks import GatewayTime
from agent.model.errors import AgentError
from agent.model.events import Incident
from agent.model.status import NotifyStatus
from agent.notify.notifier import Notifier
from agent.notify.overview import gateway_overview
from agent.notify.problems import ProblemNotices
from agent.notify.types import Notice, Overview
from agent.notify.wording import incident_notice
from agent.status.freshness import outdated
from agent.system import clock
from agent.system.part import Part

PROBLEMS_S = 1.0
"""The gateway's problems are looked at no more often than this, and this often while it has any."""


class Notifications(Part):
    """It is the notifier's `Watcher`."""

    def __init__(
        self,
        context: Context,
        answers: Answers,
        problems: Callable[[], list[str]],
        wake: Callable[[], None],
    ) -> None:
        self._context, self._answers, self._own_problems = context, answers, problems
        saved, now = context.store.values("notifications"), clock.now()
        self._notifier = Notifier(context.site, self, now, saved, wake)
        self._problems = ProblemNotices(self._notifier, now, "gateway")
        self._problems_s = -inf
        self._put_changes()

    @property
    def due_s(self) -> float:
        return min(self._notifier.due_s, self._problems_s if self._problems.is_settling else inf)

    def status(self) -> list[NotifyStatus]:
        return self._notifier.status()

    def add_incident(self, incident: Incident) -> None:
        self._notifier.add(incident, clock.now())
        self._put_changes()

    def assume_told(self, opened: Incident) -> None:
        self._notifier.assume_told(opened, clock.now())

    def turn(self, now: GatewayTime) -> None:
        if now.mono_s >= self._problems_s:
            self._problems_s = now.mono_s + PROBLEMS_S
            self._problems.update(
                "", self._own_problems() if self._context.site.notify else (), now
            )
        for tap in self._notifier.pop_taps():
            try:
                answer = answer_of(tap.keys)
            except AgentError:
                continue
            if isinstance(reply := self._answers.take(answer), SheetReply):
                self._notifier.confirm(tap, reply.sheet.outcome, now)
        if now.mono_s >= self._notifier.due_s:
            self._notifier.turn(now)
            self._put_changes()

    def reload(self, site: Site) -> None:
        self._notifier.reconfigure(site)
        self._put_changes()

    def problems(self) -> list[str]:
        return self._notifier.problems()

    def close(self) -> None:
        self._notifier.close()
        self._put_changes()

    def notices(self) -> list[Notice]:
        view = self._context.engine.view()
        old = outdated(view.devices, view.incidents)
        of_incidents = (
            incident_notice(each, outdated=each.incident in old) for each in view.incidents
        )
        return [*of_incidents, *self._problems.notices()]

    def overview(self) -> Overview:
        return gateway_overview(self._context.status(), self._context.site.zone)

    def token(self, gateway: str, incidents: str) -> str:
        return self._answers.token(incidents)

    def _put_changes(self) -> None:
        for key, value in self._notifier.pop_changes(clock.now()):
            self._context.store.put("notifications", key, value)
