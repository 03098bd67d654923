"""The Bluetooth advertisements that a Ruuvi Gateway relays, in data formats 3, 5, C5, 6 and E1.

The gateway can send them raw, decoded or both. Either way they give the same fields and units.
"""

import math
from typing import Any

from agent.ingest.reasons import BrokenMessage
from agent.ingest.sizes import MAX_MAGNITUDE

_RUUVI_DATA = b"\xff\x99\x04"
"""How Ruuvi's part of an advertisement starts: the type for a manufacturer's own data, and then
Ruuvi's company number."""

_Layout = list[tuple[str, int, int, bool, float, int]]
"""For each value: its name, first byte, size in bytes, whether it is signed, and the offset and
divisor that turn the raw number into the value."""
_CLIMATE: _Layout = [
    ("temperature", 1, 2, True, 0, 200),
    ("humidity", 3, 2, False, 0, 400),
    ("pressure", 5, 2, False, 50_000, 100),
]


def _axes(first: int) -> _Layout:
    return [(f"acceleration_{a}", first + 2 * i, 2, True, 0, 1000) for i, a in enumerate("xyz")]


def _particles(*sizes: str) -> _Layout:
    layout: _Layout = [(f"pm{s}", 7 + 2 * i, 2, False, 0, 10) for i, s in enumerate(sizes)]
    return [*layout, ("co2", 7 + 2 * len(sizes), 2, False, 0, 1)]


_FORMATS: dict[int, tuple[int, _Layout]] = {
    0x03: (
        14,
        [("humidity", 1, 1, False, 0, 2), ("pressure", 4, 2, False, 50_000, 100), *_axes(6)],
    ),
    0x05: (24, [*_CLIMATE, *_axes(7), ("movements", 15, 1, False, 0, 1)]),
    0xC5: (18, [*_CLIMATE, ("movements", 9, 1, False, 0, 1)]),
    0x06: (20, [*_CLIMATE, *_particles("2_5")]),
    0xE1: (40, [*_CLIMATE, *_particles("1", "2_5", "4", "10"), ("lux", 19, 3, False, 0, 100)]),
}
"""By data format: its length in bytes, and the layout of the values that `_packed_values` does not
read."""


_DECODED = {
    **{name: name for name in ("temperature", "humidity", "pressure")},
    **{f"accel{axis.upper()}": f"acceleration_{axis}" for axis in "xyz"},
    **{"PM1.0": "pm1", "PM2.5": "pm2_5", "PM4.0": "pm4", "PM10.0": "pm10"},
    **{"CO2": "co2", "VOC": "voc", "NOx": "nox", "luminosity": "lux"},
    **{"movementCounter": "movements", "voltage": "battery"},
}
"""The field for each key of a message that the gateway has decoded."""
_LOW_VOLTS = ((-math.inf, 2.0), (-20, 2.3), (0, 2.5))
"""From each temperature in °C up, the voltage under which a tag's battery is low."""


def unpack_ruuvi(document: Any) -> dict[str, Any] | None:
    """The values in a gateway's message, with its `ts` and `rssi`.

    Returns None if the advertisement is from another manufacturer's device.
    """
    is_decoded = type(document) is dict and "dataFormat" in document and not document.get("data")
    values = _decoded_values(document) if is_decoded else _raw_values(document)
    if values is None:
        return None
    volts, celsius = values.get("battery", ""), values.get("temperature", "")
    if type(volts) in (int, float) and type(celsius) in (int, float):
        values["battery_low"] = any(volts < low and celsius >= above for above, low in _LOW_VOLTS)
    return {"ts": document.get("ts"), "rssi": document.get("rssi")} | values


def _decoded_values(document: dict[str, Any]) -> dict[str, Any]:
    values = {name: document[key] for key, name in _DECODED.items() if key in document}
    pascals: Any = values.get("pressure")
    if type(pascals) in (int, float) and abs(pascals) <= MAX_MAGNITUDE:
        values["pressure"] = pascals / 100
    return values


def _raw_values(document: Any) -> dict[str, Any] | None:
    try:
        data = _makers_data(bytes.fromhex(document["data"]))
    except (TypeError, KeyError, ValueError):
        raise BrokenMessage(
            "not_ruuvi", "the payload has neither hexadecimal `data` nor `dataFormat`"
        ) from None
    if not data:
        return None
    if data[0] not in _FORMATS:
        raise BrokenMessage("not_ruuvi", "the data format is encrypted or not known")
    length, layout = _FORMATS[data[0]]
    if len(data) < length:
        raise BrokenMessage("not_ruuvi", "the advertisement is cut short")
    values: dict[str, Any] = {}
    for name, first, size, signed, offset, divisor in layout:
        raw = int.from_bytes(data[first : first + size], signed=signed)
        not_available = -(1 << 8 * size - 1) if signed else (1 << 8 * size) - 1
        values[name] = None if raw == not_available else (raw + offset) / divisor
    return values | _packed_values(data)


def _makers_data(advertisement: bytes) -> bytes:
    """Ruuvi's data in an advertisement, or no bytes if it has none.

    An advertisement is a sequence of parts, each made of a length, a type and data.
    """
    at = 0
    while at < len(advertisement):
        end = at + 1 + advertisement[at]
        if advertisement.startswith(_RUUVI_DATA, at + 1):
            return advertisement[at + 1 + len(_RUUVI_DATA) : end]
        at = end
    return b""


def _packed_values(data: bytes) -> dict[str, float | None]:
    """The values that share bytes, or are not linear."""
    kind = data[0]
    if kind == 0x03:
        hundredths = ((data[2] & 0x7F) * 100 + data[3]) * (-1 if data[2] & 0x80 else 1)
        return {"temperature": hundredths / 100, "battery": int.from_bytes(data[12:14]) / 1000}
    if kind in (0x05, 0xC5):
        raw = int.from_bytes(data[13:15] if kind == 0x05 else data[7:9]) >> 5
        return {"battery": None if raw == 0x7FF else (raw + 1600) / 1000}
    first, flags = (11, data[16]) if kind == 0x06 else (17, data[28])
    indices = {"voc": data[first] << 1 | flags >> 6 & 1, "nox": data[first + 1] << 1 | flags >> 7}
    values: dict[str, float | None] = {n: None if i == 0x1FF else i for n, i in indices.items()}
    if kind == 0x06:
        lux = math.expm1(data[13] * math.log(65_536) / 254)
        values["lux"] = None if data[13] == 0xFF else round(lux, 2)
    return values
