"""Values that come a few at a time, as in SenML and line protocol, gathered into readings."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from agent.ingest.names import checked_name


class Point(Struct):
    series: str
    """What the values belong to. It is the device, unless the topic or a tag names one."""
    tags: dict[str, str]
    values: dict[str, Any]
    time: float | None
    """As sent, so that points of one instant can be told even when it is not plausible."""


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
            # One key in two series is two fields, not one that jumps about.
            shared = len(series[device, prefix, key]) > 1
            parts = (prefix, checked_name(point.series) if shared else "", key)
            values[".".join(filter(None, parts))] = value
        rows = instants.setdefault((device, point.time), [{}])
        if any(name in rows[-1] for name in values):
            rows.append({})
        rows[-1] |= values
    return ((device, time, row) for (device, time), rows in instants.items() for row in rows)
