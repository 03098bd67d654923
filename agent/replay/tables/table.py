"""One table of a file: its header, and its rows of data, which can be read again and again."""

from collections.abc import Iterator
from itertools import islice

from agent.replay.recording import Progress, RecordingFile
from agent.replay.tables import column_names
from agent.replay.tables.cells import Cells, NumberedRow
from agent.replay.tables.spool import Spool

BATCH_ROWS = 200
"""Rows are stored and counted in batches. Larger ones keep the garbage collector busy."""
_SAMPLE_ROWS = 1000


class Table:
    """Every row has one cell a column. The rows wait on disk."""

    def __init__(
        self, recording: RecordingFile, separator: str, header: NumberedRow, progress: Progress
    ) -> None:
        self.error = recording.error
        self.separator = separator
        self.header_line, self.header = header
        """The header as written, with an empty cell for each column that it does not name."""
        self.names = column_names.unique_names(self.header)
        self.units: Cells = []
        """The row of units below the header, if there is one."""
        self.count = 0
        self._progress = progress
        self._spool = Spool(list[NumberedRow])

    def extend(self, rows: Iterator[NumberedRow]) -> None:
        while batch := list(islice(rows, BATCH_ROWS)):
            self._spool.add(batch)
            self.count += len(batch)

    def rows(self, doing: str) -> Iterator[NumberedRow]:
        """Yield each row with its line's number. `doing` labels the progress bar."""
        done = 0
        for batch in self._spool.batches():
            self._progress(doing, done / self.count)
            done += len(batch)
            yield from batch

    def sample(self) -> list[Cells]:
        """The first rows."""
        return [cells for _, cells in islice(self.rows("Checking"), _SAMPLE_ROWS)]
