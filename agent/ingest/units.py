"""Keeps a field in one unit when its device changes units, and finds impossible temperatures."""

import re
from collections.abc import Mapping
from functools import lru_cache
from math import inf
from typing import Any, NamedTuple

from agent.config.detection import Bounds, DeviceSettings
from agent.ingest.named_fields import LimitedFields
from agent.ingest.names import compile_globs
from agent.ingest.saved_tables import SavedTables
from agent.ingest.sizes import MAX_CACHE_ENTRIES
from agent.model.readings import Reading
from agent.model.words import words_of

MAX_PROBLEMS = 10


class _Unit(NamedTuple):
    symbol: str
    quantity: str
    size: float
    """The size of one unit, in kelvins, hectopascals or metres a second."""
    zero: float = 0.0
    """The value that the quantity's true zero has in this unit."""


_CELSIUS = _Unit("°C", "temperature", 1, -273.15)
_FAHRENHEIT = _Unit("°F", "temperature", 5 / 9, -459.67)
_KELVIN = _Unit("K", "temperature", 1)
_PRESSURES = {"hPa": 1, "mbar": 1, "Pa": 0.01, "kPa": 10, "mmHg": 1.333224, "inHg": 33.86389}
_SPEEDS = {
    "m/s": 1,
    "km/h": 1 / 3.6,
    "kn": 0.514444,
    "mph": 0.44704,
    "ft/s": 0.3048,
    "yd/s": 0.9144,
}
_UNITS = {
    **dict.fromkeys(["c", "celsius", "℃"], _CELSIUS),
    **dict.fromkeys(["f", "fahrenheit", "℉"], _FAHRENHEIT),
    **dict.fromkeys(["k", "kelvin"], _KELVIN),
    **{symbol.lower(): _Unit(symbol, "pressure", size) for symbol, size in _PRESSURES.items()},
    **{symbol.lower(): _Unit(symbol, "speed", size) for symbol, size in _SPEEDS.items()},
}
_DEGREES = re.compile(r"[°º˚ ]|deg(?:rees?)?")

_TEMPERATURE = re.compile(r"\b(?:temp[cf]?|t [cf]|dew ?point|\w*temp[eé]rat\w*)\b")
_FAHRENHEIT_NAME = re.compile(r"\b(?:f|tempf|degf|fahrenheit)\b")
_NO_LEVEL = re.compile(r"\b(?:raw|adc|delta|diff\w*|offset|rate|change|slope|gradient|sum|x)\b")
"""Words by which a name says that its number is derived from a temperature, and is none."""
_OWN_PART = re.compile(r"([^./]*)(?:[./](?:value|[0-9]+))*\Z", re.IGNORECASE)
"""The last part of a field's name that says what it measures."""


class Units:
    """Converts the values of devices whose messages say which unit they are in.

    A field stays in the unit that `units` gives it, or else in the one that its device first
    stated. In SavedTables, `units:` holds those first units.
    """

    def __init__(self, tables: SavedTables, limited: LimitedFields) -> None:
        self._tables, self._limited = tables, limited
        self._changed: dict[tuple[str, str], str] = {}
        """A sentence for the status about each device that has left its first unit."""

    def apply(self, readings: list[Reading], payload: Any, keys: Mapping[str, list[str]]) -> None:
        """`keys` has the globs of the fields whose unit each key of the payload states."""
        for reading in readings:
            if keys or (reading.values and min(reading.values.values()) < 0):
                settings = self._limited(reading.device).settings
                reject_impossible(
                    reading, settings, self._convert(reading, settings, payload, keys)
                )

    def problems(self) -> list[str]:
        return list(self._changed.values())

    def _convert(
        self,
        reading: Reading,
        settings: DeviceSettings,
        payload: Any,
        keys: Mapping[str, list[str]],
    ) -> dict[str, str]:
        """Returns the unit that each field is now in, if the payload states one for it."""
        kept = {}
        for key, globs in keys.items():
            if type(payload) is not dict or not (sent := _unit(payload.get(key))):
                continue
            first, covers = self._first(reading.device, key, sent), _covers(tuple(globs))
            self._changed.pop((reading.device, key), None)
            for name in filter(covers.search, reading.values):
                unit = _unit(settings.units.get(name))
                if unit is None or unit.quantity != sent.quantity:
                    unit = first
                    if unit != sent and name in settings.limits:
                        self._note_change(reading.device, key, name, unit, sent)
                kept[name] = unit.symbol
                if unit != sent:
                    value = (reading.values[name] - sent.zero) * sent.size / unit.size + unit.zero
                    reading.values[name] = round(value, 2)
        return kept

    def _first(self, device: str, key: str, sent: _Unit) -> _Unit:
        table = self._tables.get(f"units:{device}") or {}
        if (first := _unit(table.get(key))) and first.quantity == sent.quantity:
            return first
        self._tables.put(f"units:{device}", table | {key: sent.symbol})
        return sent

    def _note_change(self, device: str, key: str, field: str, first: _Unit, sent: _Unit) -> None:
        if len(self._changed) < MAX_PROBLEMS:
            self._changed[device, key] = (
                f"{device} now sends {field} in {sent.symbol}. It is converted to {first.symbol}, "
                f"as it came before, and its limit is taken to be in {first.symbol}. Say which "
                "unit the limit is in, with `units` under `devices`."
            )


def reject_impossible(
    reading: Reading, settings: DeviceSettings, stated: Mapping[str, str] | None = None
) -> None:
    """Makes a fault of each temperature below absolute zero, which can only be an error code.

    `stated` has the units that the message gave. A field is spared if one of its bounds in the site
    file lies that low too, since its numbers are then scaled, as in hundredths of a degree.
    """
    for name, value in list(reading.values.items()):
        if value >= 0:
            continue
        zero = _absolute_zero(name, (stated or {}).get(name) or settings.units.get(name))
        if value < zero:
            bounds = [*settings.limits_of(name), settings.valid.get(name, Bounds())]
            if not any(x is not None and x < zero for b in bounds for x in (b.min, b.max)):
                del reading.values[name]
                reading.faults += (name,)


@lru_cache(MAX_CACHE_ENTRIES)
def _absolute_zero(name: str, symbol: str | None) -> float:
    """The lowest value that the field can have. It is -inf for a field that is no temperature."""
    own_part = _OWN_PART.search(name)
    words = " ".join(words_of(own_part[1] if own_part else name))
    if _NO_LEVEL.search(words):
        return -inf
    is_named_so = _TEMPERATURE.search(words) is not None
    if symbol is None:
        unit = _FAHRENHEIT if _FAHRENHEIT_NAME.search(words) else _CELSIUS
        return unit.zero if is_named_so else -inf
    stated = _unit(symbol)
    # Differences are given in kelvins too, and those may be negative.
    if stated in (_CELSIUS, _FAHRENHEIT) or (stated is _KELVIN and is_named_so):
        return stated.zero if stated else -inf
    return -inf


def _unit(symbol: object) -> _Unit | None:
    return _UNITS.get(_DEGREES.sub("", symbol[:32].lower())) if type(symbol) is str else None


_covers = lru_cache(MAX_CACHE_ENTRIES)(compile_globs)
