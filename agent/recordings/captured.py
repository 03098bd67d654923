"""A capture as messages, on a clock that never runs backwards. Memory is one line."""

from collections.abc import Iterator

from msgspec.structs import replace

from agent.config import sources
from agent.ingest.guess import guess_sources
from agent.model.readings import Message, Rejected, Stamp
from agent.model.recording import Account
from agent.recordings.capture import HOW_TO_CAPTURE, capture_lines, read_capture
from agent.recordings.source import Progress, RecordingFile

_PROGRESS_LINES = 1000


class Capture:
    def __init__(self, source: RecordingFile, progress: Progress) -> None:
        self.account = Account("message")
        self._source = source
        self._progress = progress
        self._line = 0

    def guess_sources(self) -> list[sources.Source]:
        """Those that `inspect` would write into a site file."""
        found = guess_sources(message for _, _, message in self.messages("Checking"))
        names = ", ".join(each.preset or each.topic or "" for each in found)
        self.account.used["Sources"] = f"{names or 'none'} (guessed; --config changes that)"
        return found

    def messages(self, doing: str = "Replaying") -> Iterator[tuple[int, Stamp, Message]]:
        """Each with its line and its time, from the start. Skipped lines are counted afresh."""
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
            yield self._line, message.stamp, message
        if last_s is None:
            first = next(iter(self.account.skipped.values()), None)
            raise self._source.error(
                f"{first.example if first else 'no messages'}; {HOW_TO_CAPTURE}",
                first.line if first else None,
            )

    def _lines(self, doing: str) -> Iterator[bytes]:
        for number, line in enumerate(capture_lines(self._source.rewound()), 1):
            self._line = number
            if number % _PROGRESS_LINES == 0:
                self._progress(doing, self._source.share_read())
            yield line
