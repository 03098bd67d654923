"""Values that come a few at a time, as in SenML and line protocol, gathered into readings."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from agent.ingest.names import checked_name


class Point(Struct):
    """A SenML record, or a line of line protocol."""

    series: str
    """What the values belong to: SenML's base name, or the measurement with its tags. It is the
    device's name, unless the topic or a tag gives one."""
    tags: dict[str, str]
    """The text beside the values, which conditions and name templates can refer to."""
    values: dict[str, Any]
    time: float | None
    """The time as it was sent, so that points of one instant can be grouped even when that time is
    not plausible."""


def gather(
    placed: list[tuple[str, str, Point]],
) -> Iterator[tuple[str, float | None, dict[str, Any]]]:
    """Turn (device, field prefix, point) into (device, time, values), one for each instant."""
    series: dict[tuple[str, str, str], set[str]] = {}
    for device, prefix, point in placed:
        for key in point.values:
            series.setdefault((device, prefix, key), set()).add(point.series)
    instants: dict[tuple[str, float | None], list[dict[str, Any]]] = {}
    for device, prefix, point in placed:
        values = {}
        for key, value in point.values.items():
            # A key that comes in two series is two fields, so the series goes into their names.
            shared = len(series[device, prefix, key]) > 1
            parts = (prefix, checked_name(point.series) if shared else "", key)
            values[".".join(filter(None, parts))] = value
        rows = instants.setdefault((device, point.time), [{}])
        if any(name in rows[-1] for name in values):
            rows.append({})
        rows[-1] |= values
    return ((device, time, row) for (device, time), rows in instants.items() for row in rows)
