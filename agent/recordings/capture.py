"""A capture: what `mosquitto_sub -t '#' -F %j` (or `%J`) writes, one JSON object a line.

That form cuts a binary payload at its first zero byte, so a line may have `payload_hex` instead.

Memory: one line, of at most MAX_LINE_BYTES.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, BinaryIO

from msgspec.structs import replace

from agent.ingest.limits import MAX_PAYLOAD_BYTES
from agent.model.readings import Message, Rejected, Stamp

MAX_LINE_BYTES = 8 * MAX_PAYLOAD_BYTES
"""JSON may write one byte as six."""
HOW_TO_CAPTURE = (
    "a capture is what `mosquitto_sub -t '#' -F %j` writes: in UTF-8, one JSON object a line,"
    " with tst, topic and payload"
)

# Mosquitto writes a local time, then a Z that is not true, then the right offset.
_SPURIOUS_Z = re.compile(r"Z(?=[+-])")
_YEAR_3000_S = 32_503_680_000


def capture_lines(file: BinaryIO) -> Iterator[bytes]:
    """A file's lines, each cut at MAX_LINE_BYTES."""
    while line := file.readline(MAX_LINE_BYTES):
        rest = line
        while len(rest) == MAX_LINE_BYTES and not rest.endswith(b"\n"):
            rest = file.readline(MAX_LINE_BYTES)
        yield line


def read_capture(lines: Iterable[bytes]) -> Iterator[Message | Rejected]:
    """Each line's message, stamped with its `tst` on both clocks. Blank lines are skipped."""
    for number, line in enumerate(lines, 1):
        # Mosquitto copies a binary payload's bytes into the line; they must come out unchanged.
        text = line.decode("utf-8-sig", "surrogateescape").strip()
        if not text:
            continue
        try:
            if len(line) < MAX_LINE_BYTES:
                yield _message(json.loads(text, strict=False))
            else:
                # The payload comes last. What was read of it is already too large to decode.
                head = text.partition('"payload":')[0]
                yield replace(_message(json.loads(head + '"payload":null}')), payload=line)
        except (ValueError, RecursionError) as error:
            cause = "not JSON" if isinstance(error, json.JSONDecodeError) else error
            yield Rejected("bad_capture_line", f"line {number}: {cause}")


def _message(entry: Any) -> Message:
    if not isinstance(entry, dict) or not isinstance(entry.get("topic"), str):
        raise ValueError("no topic")
    time_s = _time(entry.get("tst"))
    retained = entry.get("retain") in (1, "1", "true")
    return Message(entry["topic"], _payload(entry), retained, Stamp(time_s, time_s))


def _payload(entry: dict[str, Any]) -> bytes:
    if isinstance(digits := entry.get("payload_hex"), str):
        return bytes.fromhex(digits)
    payload = entry.get("payload")
    if payload is None:
        return b"null" if entry.get("payloadlen") == len("null") else b""
    if not isinstance(payload, str):
        return json.dumps(payload, separators=(",", ":")).encode()
    try:
        return payload.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return payload.encode("utf-8", "surrogatepass")


def _time(tst: Any) -> float:
    if isinstance(tst, str):
        with suppress(ValueError):
            moment = datetime.fromisoformat(_SPURIOUS_Z.sub("", tst[:64]))
            tst = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not isinstance(tst, int | float) or not 0 <= tst < _YEAR_3000_S:
        raise ValueError("no time in tst")
    return float(tst)
