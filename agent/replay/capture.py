"""Reads a capture: what `mosquitto_sub -t '#' -F %j` (or `%J`) writes, one JSON object a line.

That form cuts a binary payload at its first zero byte, so a line may have `payload_hex` instead.
Memory holds one line at a time, of at most MAX_LINE_BYTES.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, BinaryIO

from msgspec.structs import replace

from agent.config import sources
from agent.ingest.guess import guess_sources
from agent.ingest.sizes import MAX_PAYLOAD_BYTES, MAX_SPARKPLUG_BYTES
from agent.model.clocks import GatewayTime, MonotonicSeconds
from agent.model.readings import Message, Rejected
from agent.replay.recording import Progress, RecordingFile
from agent.replay.types import Account

MAX_LINE_BYTES = 2 * MAX_SPARKPLUG_BYTES + MAX_PAYLOAD_BYTES
"""Long enough for the largest payload, in hex or with JSON's six characters for a byte."""
HOW_TO_CAPTURE = (
    "a capture is what `mosquitto_sub -t '#' -F %j` writes: in UTF-8, one JSON object a line,"
    " with tst, topic and payload"
)

# Mosquitto writes a local time, then a Z that is not true, then the right offset.
_SPURIOUS_Z = re.compile(r"Z(?=[+-])")
_YEAR_3000_S = 32_503_680_000
_PROGRESS_LINES = 1000


class Capture:
    """A capture's messages for a replay, with an account of the lines that were skipped."""

    def __init__(self, recording: RecordingFile, progress: Progress) -> None:
        self.account = Account("message")
        self._recording = recording
        self._progress = progress
        self._line = 0

    def guess_sources(self) -> list[sources.Source]:
        """The sources that `inspect` would write into a site file. They go into the account too."""
        found = guess_sources(message for _, _, message in self.messages("Checking"))
        names = ", ".join(each.preset or each.topic or "" for each in found)
        self.account.used["Sources"] = f"{names or 'none'} (guessed; --config changes that)"
        return found

    def messages(self, doing: str = "Replaying") -> Iterator[tuple[int, GatewayTime, Message]]:
        """Yield each message with its line number and its time, from the file's start.

        Where the capture's times step back, the monotonic clock stands still instead. Each call
        counts the skipped lines afresh. `doing` labels the progress bar.
        """
        self.account.skipped.clear()
        last_s, lost_s = None, 0.0
        for message in read_capture(self._lines(doing)):
            if isinstance(message, Rejected):
                cause = message.detail.partition(": ")[2]
                self.account.skip("not a captured message", self._line, cause)
                continue
            time_s = message.stamp.utc_s
            if last_s is not None and time_s < last_s:
                lost_s += last_s - time_s
            last_s = time_s
            if lost_s:
                message = replace(
                    message, stamp=GatewayTime(MonotonicSeconds(time_s + lost_s), time_s)
                )
            yield self._line, message.stamp, message
        if last_s is None:
            first = next(iter(self.account.skipped.values()), None)
            raise self._recording.error(
                f"{first.example if first else 'no messages'}; {HOW_TO_CAPTURE}",
                first.line if first else None,
            )

    def _lines(self, doing: str) -> Iterator[bytes]:
        for number, line in enumerate(capture_lines(self._recording.rewound()), 1):
            self._line = number
            if number % _PROGRESS_LINES == 0:
                self._progress(doing, self._recording.share_read())
            yield line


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
                # The line was cut inside its payload, which comes last. The message gets the cut
                # line as its payload, so that it is refused as too large.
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
    return Message(entry["topic"], _payload(entry), retained, GatewayTime.recorded(time_s))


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
