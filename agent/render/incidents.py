"""Incident messages in the form that the history gives, so that one template shows both."""

from typing import TypeVar

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from agent.model.events import Incident
from agent.model.history import PastIncident

_T = TypeVar("_T")


def from_opening(message: Incident) -> PastIncident:
    return PastIncident(
        incident=message.incident,
        device=message.device,
        label=_optional(message.label),
        asset=_optional(message.asset),
        kind=message.kind,
        severity=message.severity,
        since=message.since,
        opened=message.time,
        summary=message.summary,
        fields=message.fields,
        peak=_optional(message.peak),
        latest=_optional(message.latest),
        unit=_optional(message.unit),
        acknowledged=message.acknowledged is True,
    )


def with_ending(opened: PastIncident, message: Incident) -> PastIncident:
    return replace(
        opened,
        resolved=message.time,
        resolution=_optional(message.resolution),
        ending=message.summary,
        peak=opened.peak if message.peak is UNSET else message.peak,
        latest=None,
    )


def _optional(value: _T | UnsetType) -> _T | None:
    return None if value is UNSET else value
