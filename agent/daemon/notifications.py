"""Joins the notifier to the main loop, and commits its queue together with the incidents."""

from agent.config.site import Site
from agent.engine.engine import Engine
from agent.model.clocks import GatewayTime
from agent.model.events import Incident
from agent.model.status import NotifyStatus
from agent.notify.notifier import Notifier
from agent.notify.types import Notice
from agent.notify.wording import incident_notice
from agent.status.freshness import outdated
from agent.storage.store import Store
from agent.system import clock
from agent.system.part import Part


class Notifications(Part):
    def __init__(self, site: Site, engine: Engine, store: Store) -> None:
        self._engine, self._store = engine, store
        saved = store.values("notifications")
        self._notifier = Notifier(site.notify, site.site, self._current, clock.now(), saved)
        self._put_changes()

    @property
    def due_s(self) -> float:
        return self._notifier.due_s

    def status(self) -> list[NotifyStatus]:
        return self._notifier.status()

    def add_incident(self, incident: Incident) -> None:
        self._notifier.add(incident, clock.now())
        self._put_changes()

    def assume_told(self, opened: Incident) -> None:
        self._notifier.assume_told(opened, clock.now())

    def turn(self, now: GatewayTime) -> None:
        if now.mono_s >= self._notifier.due_s:
            self._notifier.turn(now)
            self._put_changes()

    def reload(self, site: Site) -> None:
        self._notifier.reconfigure(site.notify, site.site)
        self._put_changes()

    def problems(self) -> list[str]:
        return self._notifier.problems()

    def close(self) -> None:
        self._notifier.close()
        self._put_changes()

    def _current(self) -> list[Notice]:
        """A notice for each incident that is open now."""
        view = self._engine.view()
        muted = {device.device for device in view.devices if device.state == "muted"}
        old = outdated(view.devices, view.incidents)
        return [
            incident_notice(each, muted=each.device in muted, outdated=each.incident in old)
            for each in view.incidents
        ]

    def _put_changes(self) -> None:
        for key, value in self._notifier.pop_changes(clock.now()):
            self._store.put("notifications", key, value)
