"""The whole site file."""

from fnmatch import fnmatchcase
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from agent.config.delivery import Broker, OutboxSettings, Topics, Upstream
from agent.config.detection import Alerts, Detect, DeviceSettings
from agent.config.display import HomeAssistant, Http
from agent.config.section import Duration, Section
from agent.config.sources import Source

_S = TypeVar("_S", bound=Section)

Override = Annotated[dict[str, Any], Meta(extra={"like": DeviceSettings})]
"""Some keys of DeviceSettings: only those that the user wrote, so that overrides can stack."""


class Site(Section, frozen=True, kw_only=True):
    site: str
    sources: list[Source]
    agent: str | None = None
    """This agent's name, where several share a site."""
    state_dir: str | None = None
    local: Broker = Broker()
    upstream: Upstream | None = None
    topics: Topics = Topics()
    outbox: OutboxSettings = OutboxSettings()
    detect: Detect = Detect()
    alerts: Alerts = Alerts()
    max_devices: Annotated[int, Meta(ge=1, le=100_000)] = 1000
    devices: dict[str, Override] = {}
    http: Http = Http()
    home_assistant: HomeAssistant = HomeAssistant()

    @property
    def metered(self) -> bool:
        return self.upstream is not None and self.upstream.metered

    def settings_for(self, device: str) -> DeviceSettings:
        """The site's settings, then each matching glob in file order, then the exact name."""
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
