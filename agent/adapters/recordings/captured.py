"""A capture as messages, on a clock that never runs backwards. Memory is one line."""

from collections.abc import Iterator

from msgspec.structs import replace

from agent.adapters.capture import read_capture
from agent.adapters.recordings.source import Progress, Source
from agent.ingest.limits import MAX_PAYLOAD_BYTES
from agent.model.readings import Message, Rejected, Stamp
from agent.model.recording import Account

_MAX_LINE_BYTES = 8 * MAX_PAYLOAD_BYTES  # JSON may write one byte as six
_PROGRESS_LINES = 1000


class Capture:
    def __init__(self, source: Source, progress: Progress) -> None:
        self.account = Account("message")
        self._source = source
        self._progress = progress
        self._line = 0

    def messages(self, doing: str) -> Iterator[tuple[int, Message]]:
        """Each with its line, from the start. `account` begins afresh."""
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
                message = replace(message, stamp=Stamp(time_s + lost_s, time_s))
            yield self._line, message
        if last_s is None:
            first = next(iter(self.account.skipped.values()), None)
            raise self._source.error(
                f"{first.example if first else 'no messages'}; a capture is what"
                " `mosquitto_sub -t '#' -F %j` writes: in UTF-8, one JSON object a line,"
                " with tst, topic and payload",
                first.line if first else None,
            )

    def _lines(self, doing: str) -> Iterator[bytes]:
        file = self._source.rewound()
        self._line = 0
        while line := file.readline(_MAX_LINE_BYTES):
            self._line += 1
            if self._line % _PROGRESS_LINES == 0:
                self._progress(doing, self._source.share_read())
            if len(line) == _MAX_LINE_BYTES and not line.endswith(b"\n"):
                while line and not line.endswith(b"\n"):
                    line = file.readline(_MAX_LINE_BYTES)
                self.account.skip("too large", self._line, "the line is too long")
            else:
                yield line
