"""The daemon's log: one line an event, with a level that the journal understands."""

import logging
import os
import sys
import time
import traceback
from pathlib import Path

from agent.model.text import printable

MAX_LINE_CHARS = 1000
BURST_LINES = 5
REFILL_S = 600.0

_PRIORITY = {logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}

log = logging.getLogger("agent")


def start_log() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine())
    handler.addFilter(_Throttle())
    log.addHandler(handler)
    log.setLevel(logging.INFO)


def sparingly(level: int, kind: str, text: str) -> None:
    """Log something that may recur without end, at a throttled rate.

    Each `kind` is throttled by itself and remembered for ever, so it must come from a fixed set.
    """
    log.log(level, "%s", text, extra={"kind": kind})


def type_and_place(error: Exception) -> str:
    """An unexpected error's type and place. Its own text is left out, as it may quote a payload."""
    frames = [
        f"{Path(frame.f_code.co_filename).name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return f"{type(error).__name__} at {', '.join(reversed(frames[-3:]))}"


class _Throttle(logging.Filter):
    """Passes BURST_LINES lines of each kind, then one each REFILL_S with a count of the rest."""

    def __init__(self) -> None:
        self._refilled_s: dict[str, float] = {}
        self._skipped: dict[str, int] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        kind = getattr(record, "kind", None)
        if kind is None:
            return True
        now_s = time.monotonic()
        refilled_s = max(self._refilled_s.get(kind, now_s), now_s) + REFILL_S
        if refilled_s > now_s + BURST_LINES * REFILL_S:
            self._skipped[kind] = self._skipped.get(kind, 0) + 1
            return False
        self._refilled_s[kind] = refilled_s
        if skipped := self._skipped.pop(kind, 0):
            record.msg = f"({skipped} like this were not logged) {record.msg}"
        return True


class _OneLine(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        stream = os.fstat(sys.stderr.fileno())
        self._journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"

    def format(self, record: logging.LogRecord) -> str:
        text = printable(super().format(record)[:MAX_LINE_CHARS])
        if self._journal:
            return f"<{_PRIORITY.get(record.levelno, 3)}>{text}"
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S%z')} {record.levelname:<7} {text}"
