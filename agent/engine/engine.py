"""Stamped messages in, events out. `run`, `replay` and `demo` only drive this.

The same input gives the same events at any tick rate: deadlines fire in order, before any later
message, and are dated at the deadline.
"""

from collections.abc import Iterable, Iterator
from math import inf
from operator import attrgetter

from agent.config.site import Site
from agent.engine import operator
from agent.engine.device import Device
from agent.engine.device_views import device_detail, device_view
from agent.engine.devices import Devices
from agent.engine.dispatcher import Dispatcher
from agent.engine.event_buffer import EventBuffer, Listener
from agent.engine.idle_limits import idle_limits, miscased_names
from agent.engine.records import Record
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.arrays import pack
from agent.model.events import Event, Incident
from agent.model.readings import GatewayTime, Message, Outcome, Reading, Rejected
from agent.model.views import Band, DeviceDetail, EngineView

__all__ = ["Engine", "Listener"]


class Engine:
    """Memory: the devices, and the events since they were last taken."""

    def __init__(
        self,
        site: Site,
        *,
        run_id: str,
        now: GatewayTime,
        saved: Iterable[tuple[str, bytes]] = (),
        listener: Listener | None = None,
        keeps_aggregates: bool = False,
        counts_only: bool = False,
    ) -> None:
        """Message ids begin with `run_id`, so it must differ from every earlier run's.

        With `counts_only`, alerts are counted but not made, and `detail` has no recent readings.
        """
        self._now = now
        self._buffer = EventBuffer(site.site, run_id, listener, keeps_aggregates, counts_only)
        self.counts = self._buffer.counts
        self._devices = devices = Devices(site, self._buffer, now)
        self._by_name, self._silence = devices.by_name, devices.silence
        self._deadlines, self._records = devices.deadlines, devices.records
        devices.restore(saved, now)
        self._dispatcher = Dispatcher(devices, self.counts)
        devices.follow_sources(self._dispatcher.decoder, now)

    @property
    def filters(self) -> list[str]:
        """The topic filters to subscribe to."""
        return self._dispatcher.decoder.filters

    def handle(self, message: Message) -> Outcome:
        *_, outcome = self.steps(message)
        assert outcome is not None
        return outcome

    def steps(self, message: Message) -> Iterator[Outcome | None]:
        """Yields None between the readings of a batch, so that a turn can end, then the Outcome."""
        return self._dispatcher.steps(message, self._advance(message.stamp))

    def observe(self, reading: Reading, now: GatewayTime) -> Rejected | None:
        """Take a reading that needs no decoding and happened at `now`, such as a table's row."""
        return self._dispatcher.take_row(reading, self._advance(now))

    def advance(self, now: GatewayTime, at_most: int | None = None) -> bool:
        """Fire deadlines. With a backlog, pass no time later than its oldest message's.

        False if more than `at_most` were due, and so some are left.
        """
        if at_most is None or self._fire(now, at_most):
            self._advance(now)
            return True
        return False

    def next_deadline_s(self) -> float | None:
        due_s = min(self._deadlines.next_s, self._silence.link_due_s, self._records.due_s)
        return None if due_s == inf else due_s

    def set_link(self, up: bool, now: GatewayTime) -> None:
        """Whether the local broker is connected. It is taken to be until said otherwise."""
        self._silence.set_link(up, self._advance(now))

    def note_loss(self, now: GatewayTime) -> None:
        """Messages were dropped or held back, so silence until now proves nothing."""
        self._silence.trusted_s = max(self._silence.trusted_s, now.mono_s)

    def flush(self, now: GatewayTime) -> None:
        """Close every unfinished reading, slide and digest."""
        now = self._advance(now)
        for name in sorted(self._by_name):
            self._by_name[name].flush(now)

    def reconfigure(self, site: Site, now: GatewayTime) -> None:
        self._buffer.site = site.site
        self._devices.configure(site, self._advance(now))
        self._records.remember(self._dispatcher.decoder.take_changes())
        self._dispatcher = Dispatcher(self._devices, self.counts)
        self._devices.follow_sources(self._dispatcher.decoder, self._now)

    def take_events(self) -> list[Event]:
        events, self._buffer.events = self._buffer.events, []
        return events

    def take_errors(self) -> list[str]:
        errors, self._buffer.errors = self._buffer.errors, []
        return errors

    def take_requests(self) -> list[tuple[str, bytes]]:
        """Topics and payloads to publish on the local broker."""
        return self._dispatcher.decoder.take_requests()

    def take_records(self, *, everything: bool = False) -> Iterator[Record]:
        """Records to store, or with None to delete, one at a time.

        Without `everything`, only those that must commit together with the events just taken.
        """
        self._records.remember(self._dispatcher.decoder.take_changes())
        if self._buffer.unsaved:
            yield from self._records.take_due(self._now)
        for name in list(self._by_name) if everything else ():
            yield from self._records.take_device(name, self._now)

    def take_aggregates(self) -> list[Aggregate]:
        """The quarters of an hour that have closed, if the engine `keeps_summaries`."""
        if aggregates := self._buffer.aggregates:
            self._buffer.aggregates = []
        return aggregates or []

    def open_aggregates(self, device: str) -> list[Aggregate]:
        found = self._by_name.get(device)
        return found.learner.aggregates.unfinished() if found else []

    def close_aggregates(self) -> None:
        for device in self._by_name.values():
            device.learner.close_aggregates()

    def mute(
        self, device: str, duration_s: float, now: GatewayTime, reason: str | None = None
    ) -> None:
        """A duration of 0 ends a mute."""
        now, found = self._advance(now), self._devices.find(device)
        found.set_mute(duration_s, reason, now)
        self._deadlines.wake_by(device, found.due_s)

    def relearn(self, device: str, now: GatewayTime) -> None:
        operator.relearn(self._devices, device, self._advance(now))

    def acknowledge(self, target: str, now: GatewayTime, normal: bool = False) -> list[Incident]:
        return operator.acknowledge(self._devices, target, normal, self._advance(now))

    def rename(self, old: str, new: str, now: GatewayTime) -> None:
        operator.rename(self._devices, old, new, self._advance(now))

    def export_models(self, device: str) -> bytes:
        return pack(self._devices.find(device).learner.detectors.stored(self._now))

    def import_models(self, device: str, packed: bytes, now: GatewayTime) -> None:
        operator.import_models(self._devices, device, packed, self._advance(now))

    def device_names(self) -> list[str]:
        return sorted(self._by_name)

    def open_incidents(self) -> list[Incident]:
        """Oldest first."""
        trackers = [device.incidents for device in self._by_name.values()]
        trackers += self._devices.outages.trackers.values()
        found = [
            each for tracker in trackers if tracker.current for each in tracker.open_incidents()
        ]
        return sorted(found, key=attrgetter("since", "device"))

    def view(self) -> EngineView:
        devices = [self._by_name[name] for name in self.device_names()]
        views = [device_view(each, self._silence.is_unheard(each), self._now) for each in devices]
        heard = [each.name for each in devices if each.interval.messages]
        problems = idle_limits(devices) + miscased_names(self._devices.site.devices, heard)
        problems += self._devices.problems(self._now) + self._dispatcher.decoder.problems()
        return EngineView(self.counts.copy(), self.open_incidents(), views, problems)

    def detail(self, device: str) -> DeviceDetail | None:
        found = self._by_name.get(device)
        return device_detail(found, self._silence.is_unheard(found), self._now) if found else None

    def bands(self, device: str) -> dict[str, Band]:
        found = self._by_name.get(device)
        return found.learner.detectors.anomalies.bands() if found else {}

    def _advance(self, now: GatewayTime) -> GatewayTime:
        if now.mono_s < self._now.mono_s:
            now = GatewayTime(self._now.mono_s, now.utc_s)
        if self._deadlines.next_s <= now.mono_s or self._silence.link_due_s <= now.mono_s:
            self._fire(now, inf)
        if self._records.due_s <= now.mono_s:
            self._records.fire()
        self._now = now
        return now

    def _fire(self, now: GatewayTime, at_most: float) -> bool:
        silence, deadlines = self._silence, self._deadlines
        while deadlines.next_s <= now.mono_s or silence.link_due_s <= now.mono_s:
            if (at_most := at_most - 1) < 0:
                return False
            if due := deadlines.pop(min(now.mono_s, silence.link_due_s)):
                self._wake(self._by_name[due[1]], _at(max(due[0], self._now.mono_s), now))
            elif silence.link_due_s <= now.mono_s:
                silence.fire_link(_at(silence.link_due_s, now))
        return True

    def _wake(self, device: Device, now: GatewayTime) -> None:
        device.fire(now)
        silent_s = self._silence.check(device, now)
        summaries_s = device.interval.last_s + QUARTER_S
        if summaries_s <= now.mono_s:
            device.learner.close_aggregates()  # no reading has come to do so
            summaries_s = inf
        self._deadlines.wake_by(device.name, min(device.due_s, silent_s, summaries_s))


def _at(mono_s: float, now: GatewayTime) -> GatewayTime:
    return GatewayTime(mono_s, mono_s + (now.utc_s - now.mono_s))
