"""Sparkplug B payloads, by version 3.0 of the specification. Importing this loads protobuf."""

import math
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from agent.ingest.quality import is_good
from agent.ingest.reasons import BrokenMessage
from agent.ingest.sizes import MAX_DEPTH, MAX_METRICS, MAX_SPARKPLUG_BYTES, too_deep
from agent.model.readings import MAX_FIELDS, shortened

# The part of Sparkplug's protobuf schema that is read, as `number name type`, with * for a list.
# Text is declared as bytes, so that a bad encoding is no error.
_SCHEMA = {
    "Payload": "1 timestamp uint64, 2 metrics *Metric, 3 seq uint64, 4 uuid bytes, 5 body bytes",
    "Metric": (
        "1 name bytes, 2 alias uint64, 3 timestamp uint64, 4 datatype uint32, "
        "5 is_historical bool, 7 is_null bool, 9 properties PropertySet, 10 int_value uint32, "
        "11 long_value uint64, 12 float_value float, 13 double_value double, "
        "14 boolean_value bool, 15 string_value bytes, 16 bytes_value bytes, "
        "18 template_value Template"
    ),
    "Template": "2 metrics *Metric, 5 is_definition bool",
    "PropertySet": "1 keys *bytes, 2 values *PropertyValue",
    "PropertyValue": "3 int_value uint32, 4 long_value uint64",
}

_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
"""By Sparkplug's number for a signed integer type, its width in bits."""
_UNSIGNED = (5, 6, 7, 8)
_BOOLEAN, _BOOLEAN_ARRAY = 11, 32
_NUMBER_ARRAYS = dict(zip(range(22, 32), "bhiqBHIQfd", strict=True))
"""By Sparkplug's number for an array type, the `struct` code of its items."""
_MEASURED = frozenset(range(1, 12))
"""The types of numbers and booleans, in which a bad quality is a fault even with no limit."""


def _payload_class() -> Any:
    """Builds the protobuf class from _SCHEMA, so that no generated code is needed."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto")
    for message_name, members in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for number, name, kind in map(str.split, members.split(",")):
            label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            member, kind = (
                message.field.add(name=name, number=int(number), label=label),
                kind.strip("*"),
            )
            if kind in _SCHEMA:
                member.type, member.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                member.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


_Payload = _payload_class()


def parse_payload(data: bytes) -> Any:
    try:
        payload = _Payload.FromString(data)
        if payload.uuid == b"SPBV1.0_COMPRESSED":
            inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # gzip or deflate
            data = inflater.decompress(payload.body, MAX_SPARKPLUG_BYTES)
            if inflater.unconsumed_tail:
                raise BrokenMessage("too_large", f"it unpacks to over {MAX_SPARKPLUG_BYTES} bytes")
            payload = _Payload.FromString(data)
    except (DecodeError, zlib.error):
        raise BrokenMessage("not_sparkplug", "the payload is not Sparkplug B") from None
    check_metrics(len(payload.metrics))
    return payload


def check_metrics(count: int) -> None:
    if count > MAX_METRICS:
        raise BrokenMessage("batch_too_long", f"{count} metrics, over the limit of {MAX_METRICS}")


def rebirth_request(utc_s: float) -> bytes:
    payload = _Payload(timestamp=max(0, int(utc_s * 1000)))
    payload.metrics.add(
        name=b"Node Control/Rebirth",
        timestamp=payload.timestamp,
        datatype=_BOOLEAN,
        boolean_value=True,
    )
    return bytes(payload.SerializeToString())


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def name_of(metric: Any) -> str:
    return shortened(text(metric.name))


def members(
    metric: Any, name: str, depth: int = 1, in_void: bool = False
) -> Iterator[tuple[str, Any, bool]]:
    """The metric itself or, for an instance of a template, its members under `name/member`.

    Each comes with whether an instance around it `is_void`.
    """
    if depth > MAX_DEPTH:
        raise too_deep()
    if not metric.HasField("template_value"):
        yield name, metric, in_void
    elif not metric.template_value.is_definition:
        in_void = in_void or is_void(metric)
        for member in metric.template_value.metrics:
            inner = member.name and shortened(f"{name}/{text(member.name)}")
            yield from members(member, inner, depth + 1, in_void)


def is_void(metric: Any) -> bool:
    """Whether the metric is null, or its quality is bad."""
    properties = zip(metric.properties.keys, metric.properties.values, strict=False)
    codes = (each.int_value or each.long_value for key, each in properties if key == b"Quality")
    return metric.is_null or not all(is_good("quality", code) for code in codes)


def needs_datatype(metric: Any) -> bool:
    """Whether the value is an integer or an array, whose raw bits mean nothing without a type."""
    return any(map(metric.HasField, ("int_value", "long_value", "bytes_value")))


def value_of(metric: Any, datatype: int) -> Any:
    """A metric's value: a number, a boolean, text or a list.

    It is None if it is null. If its quality is bad, a number or a boolean is NaN, and any other
    type None. A type that is not read gives "".
    """
    if is_void(metric):
        return math.nan if not metric.is_null and (datatype in _MEASURED or not datatype) else None
    if bits := _SIGNED_BITS.get(datatype):
        # Publishers differ in whether they extend the sign over the whole field.
        raw = (metric.int_value or metric.long_value) & (1 << bits) - 1
        return raw - (1 << bits) if raw >> bits - 1 else raw
    if datatype in _UNSIGNED:
        return metric.int_value or metric.long_value
    if metric.HasField("float_value"):
        return _shortest(metric.float_value)
    if metric.HasField("double_value"):
        return metric.double_value
    if metric.HasField("boolean_value"):
        return metric.boolean_value
    return _array(metric.bytes_value, datatype) or text(metric.string_value)


def _array(data: bytes, datatype: int) -> list[Any]:
    """An array's items. Empty for any other type, or for a waveform of over MAX_FIELDS items."""
    if code := _NUMBER_ARRAYS.get(datatype):
        count = len(data) // struct.calcsize(f"<{code}")
        numbers = struct.unpack_from(f"<{count}{code}", data) if count <= MAX_FIELDS else ()
        return [_shortest(number) if code == "f" else number for number in numbers]
    count = int.from_bytes(data[:4], "little")
    if datatype != _BOOLEAN_ARRAY or count > min(MAX_FIELDS, 8 * (len(data) - 4)):
        return []
    return [bool(data[4 + index // 8] << index % 8 & 0x80) for index in range(count)]


def _shortest(number: float) -> float:
    """The shortest decimal that gives the same 32-bit float: 21.3 for 21.299999237."""
    for digits in (6, 7, 8):
        short = float(f"{number:.{digits}g}")
        if abs(short) < 3.4e38 and struct.unpack("f", struct.pack("f", short))[0] == number:
            return short
    return number
