"""A device's most recent readings, kept compactly for its charts."""

from array import array
from collections import deque
from math import isfinite, nan

from agent.model.events import KINDS
from agent.model.views import Row

PAGE_ROWS = 50
PAGES = 6
_EXCEEDS = 1 << len(KINDS)
_FLOAT32_MAX = 3.4e38


class _Page:
    """Consecutive readings with the same columns."""

    __slots__ = ("first_seq", "names", "numbers", "times_s")

    def __init__(self, names: list[str], first_seq: int) -> None:
        self.names = names
        self.first_seq = first_seq
        self.times_s = array("d")
        self.numbers = array("f")


class History:
    """Memory: PAGES × PAGE_ROWS readings, at 20 bytes and 4 more a field. It is not stored."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._page = _Page([], 0)
        self._pages: deque[_Page] = deque(maxlen=PAGES)
        self.outliers: deque[int] = deque(maxlen=PAGE_ROWS)

    def add(self, row: Row, names: list[str], columns: list[float]) -> None:
        """`names` is a new list whenever the columns have changed or a reading was left out."""
        page = self._page
        if page.names is not names or row.seq - page.first_seq == PAGE_ROWS:
            page = self._page = _Page(names, row.seq)
            self._pages.append(page)
        flags = _EXCEEDS if row.exceeds else 0
        for kind in row.incidents:
            flags |= 1 << KINDS.index(kind)
        page.times_s.append(row.time_s)
        distance = nan if row.distance is None else row.distance
        page.numbers.fromlist([distance, row.threshold or nan, flags, *columns])

    def rows(self) -> list[Row]:
        return [self._row(page, at) for page in self._pages for at in range(len(page.times_s))]

    def _row(self, page: _Page, at: int) -> Row:
        width = 3 + len(page.names)
        distance, threshold, flags, *columns = map(
            _as_written, page.numbers[at * width : (at + 1) * width]
        )
        bits = int(flags or 0)
        return Row(
            self._device,
            page.first_seq + at,
            page.times_s[at],
            {name: x for name, x in zip(page.names, columns, strict=True) if x is not None},
            distance,
            threshold,
            bool(bits & _EXCEEDS),
            tuple(kind for bit, kind in enumerate(KINDS) if bits >> bit & 1),
        )


def _as_written(number: float) -> float | None:
    """Single precision made 21.7 into 21.7000008, and 1e300 into infinity."""
    if isfinite(number):
        return float(f"{number:.7g}")
    return _FLOAT32_MAX if number > 0 else -_FLOAT32_MAX if number < 0 else None
