"""A table's rows as readings."""

import csv
import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from agent.model.readings import Extent, Reading


def read_table(path: Path, ignore: Sequence[str]) -> Iterator[tuple[float, Reading]]:
    with path.open(newline="") as file:
        rows = csv.reader(file)
        names = next(rows)
        for row in rows:
            moment = datetime.fromisoformat(row[0])
            time_s = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            values = {
                name: float(cell)
                for name, cell in zip(names[1:], row[1:], strict=False)
                if cell and name not in ignore and math.isfinite(float(cell))
            }
            if values:
                yield time_s, Reading(path.stem, values, time_s, extent=Extent.WHOLE)
