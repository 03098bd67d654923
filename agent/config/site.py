"""The whole site file."""

import os
from collections.abc import Iterator
from datetime import tzinfo
from fnmatch import fnmatchcase
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from agent.config.calendar import (
    Calendar,
    DatesText,
    closed_problems,
    holidays_problems,
)
from agent.config.commands import Commands
from agent.config.delivery import Broker, OutboxSettings, Topics, Upstream
from agent.config.detection import Alerts, Detect, DeviceSettings
from agent.config.display import HomeAssistant, Http
from agent.config.history import HistorySettings
from agent.config.notify import Notify
from agent.config.section import Duration, Problem, Section
from agent.config.sources import Source
from agent.config.zones import zone_named, zone_problems

_S = TypeVar("_S", bound=Section)

Override = Annotated[dict[str, Any], Meta(extra={"like": DeviceSettings})]
"""An entry under `devices`. It holds only those keys of DeviceSettings that the user wrote, so that
several entries can apply to one device. `like` tells the loader and the JSON Schema which keys are
allowed."""


class Site(Section, frozen=True, kw_only=True):
    site: str
    sources: list[Source]
    agent: str | None = None
    """This agent's name, where several share a site."""
    timezone: str | None = None
    """For schedules and all text for people. Left out, the computer's."""
    holidays: str | None = None
    """A country or region, such as `DE-SN`, or `none`. Left out, the time zone's country."""
    closed: DatesText | None = None
    """Dates on which every device should behave as on its day off: `2026-12-23 to 2027-01-03`."""
    state_dir: str | None = None
    local: Broker = Broker()
    upstream: Upstream | None = None
    topics: Topics = Topics()
    outbox: OutboxSettings = OutboxSettings()
    detect: Detect = Detect()
    alerts: Alerts = Alerts()
    max_devices: Annotated[int, Meta(ge=1, le=100_000)] = 1000
    max_memory_megabytes: Annotated[int, Meta(ge=100)] | None = None
    """Past this, further devices and fields are refused. Left out, half of the computer's."""
    devices: dict[str, Override] = {}
    notify: list[Notify] = []
    history: HistorySettings = HistorySettings()
    commands: Commands = Commands()
    http: Http = Http()
    home_assistant: HomeAssistant = HomeAssistant()

    def problems(self) -> Iterator[Problem]:
        yield from zone_problems("timezone", self.timezone)
        yield from holidays_problems(self.holidays)
        yield from closed_problems(self.closed)

    def calendar(self, device: DeviceSettings | None = None) -> Calendar:
        """The site's calendar or, with a device's settings, that device's."""
        return Calendar.of(
            self.timezone, self.holidays, self.closed, device.closed if device else None
        )

    @property
    def zone(self) -> tzinfo:
        return zone_named(self.timezone)

    @property
    def max_memory_bytes(self) -> int:
        if self.max_memory_megabytes is None:
            return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        return self.max_memory_megabytes * 1_000_000

    @property
    def metered(self) -> bool:
        return self.upstream is not None and self.upstream.metered

    @property
    def named_devices(self) -> list[str]:
        """The entries under `devices` that are no globs."""
        return [name for name in self.devices if not set(name) & set("*?[")]

    def settings_for(self, device: str) -> DeviceSettings:
        """The site's settings, overlaid by each matching glob in file order, then by the name."""
        settings = DeviceSettings(detect=self.detect, alerts=self.alerts)
        names = [glob for glob in self.devices if glob != device and fnmatchcase(device, glob)]
        if device in self.devices:
            names.append(device)
        if not names:
            return settings
        merged = msgspec.to_builtins(settings, enc_hook=float)
        for name in names:
            merged = _merge(merged, self.devices[name])
        return build(merged, DeviceSettings)


def build(plain: Any, kind: type[_S]) -> _S:
    """Make a section from plain values. A duration is given as seconds or as its text."""
    return msgspec.convert(plain, kind, dec_hook=_duration)


def _duration(_kind: type, value: str | float) -> Duration:
    return Duration.parse(value) if isinstance(value, str) else Duration(value)


def _merge(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merge(base.get(key), value) for key, value in over.items()}
