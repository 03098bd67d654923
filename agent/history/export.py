"""Aggregates as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import datetime, tzinfo

from agent.model.text import printable

HEADER = "time,field,min,mean,max,count\n"

# A spreadsheet runs a cell that begins with one of these. Where it is set to split at semicolons,
# it ignores the quotes in the middle of a line, so a cell may also begin after a semicolon.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@＝＋－＠])""")


def csv_rows(rows: Iterable[tuple[int, str, float, float, float, int]], zone: tzinfo) -> str:
    """The rows as CSV. Times have their offset, so the hour that comes twice in autumn is clear."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    for start_s, field, *values, count in rows:
        time = datetime.fromtimestamp(start_s, zone).isoformat()
        numbers = (repr(value + 0.0).removesuffix(".0") for value in values)
        writer.writerow([time, _FORMULA.sub(r"\1'", printable(field)), *numbers, count])
    return out.getvalue()
