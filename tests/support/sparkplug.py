"""A Sparkplug B publisher. It writes protobuf's wire format by hand, from the specification."""

import struct

TYPES = "Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float Double Boolean String DateTime"
DATATYPES = {name: number for number, name in enumerate(TYPES.split(), 1)}
DATATYPES |= {"Template": 19, "Int16Array": 23, "FloatArray": 30, "BooleanArray": 32}


def varint(number):
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])


def field(number, value):
    if value is None:
        return b""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def _value(kind, value):
    if value is None:
        return field(7, 1)
    if kind == "Float":
        return varint(12 << 3 | 5) + struct.pack("<f", value)
    if kind == "Double":
        return varint(13 << 3 | 1) + struct.pack("<d", value)
    if kind == "Template":
        return field(18, b"".join(field(2, member) for member in value))
    if kind in ("Int64", "UInt64", "DateTime"):
        return field(11, value % 2**64)
    if "Array" in kind:
        return field(16, value)
    if "Int" in kind:
        return field(10, value % 2**32)
    return field(14 if kind == "Boolean" else 15, value)


def metric(key, kind, value, *, alias=None, typed=True, time_s=None, historical=None, quality=None):
    """`key` is the name or, as in data messages, the alias."""
    name, alias = (key, alias) if isinstance(key, str) else (None, key)
    properties = None
    if quality is not None:
        properties = field(1, "Quality") + field(2, field(1, 3) + field(3, quality))
    head = [name, alias, time_s and int(time_s * 1000), DATATYPES[kind] if typed else None]
    fields = [*enumerate(head, 1), (5, historical), (9, properties)]
    return b"".join(field(*each) for each in fields) + _value(kind, value)


def payload(*metrics, time_s=None, seq=0):
    time_ms = time_s and int(time_s * 1000)
    return field(1, time_ms) + b"".join(field(2, each) for each in metrics) + field(3, seq)


def session(number):
    return metric("bdSeq", "Int64", number)
