"""Finds every table in a file. InfluxDB, and a logger that gains a probe, start new ones."""

import re

from agent.replay import words
from agent.replay.cells import kind_of, read_batches
from agent.replay.layout import Layout, find_layout, names_a_time
from agent.replay.source import Progress, RecordingFile

MAX_HEADERS = 100
_MAX_BOUNDARIES = 100_000
_VALUE_START = re.compile(r"^ *[-+]?\d", re.MULTILINE)
"""A cell that starts like a number or a time, which rules its row out as a new header."""


def find_layouts(source: RecordingFile, encoding: str, progress: Progress) -> list[Layout]:
    """One for each different header, which has the rows below it wherever it stands."""
    first = current = find_layout(source, encoding)
    layouts = {first.key: first}
    header_line = first.header_line
    for lines, rows in read_batches(source, first.dialect):
        progress("Checking", source.share_read() / 2)
        values = map(_VALUE_START.search, map("\n".join, rows))
        for line, cells, has_value in zip(lines, rows, values, strict=True):
            if has_value and not (current is not first and words.header_key(cells) == first.key):
                continue
            key = words.header_key(cells)
            if line <= first.header_line or not (
                key and (key in layouts or _is_header(key, first))
            ):
                continue
            if line == header_line + 1 and 2 * sum(map(words.is_unit, key)) >= len(key):
                continue
            header_line = line
            if key != current.key:
                if key not in layouts:
                    layouts[key] = first.with_header(line, cells)
                current.boundaries.append(line)
                current = layouts[key]
                current.boundaries.append(line)
            if len(layouts) > MAX_HEADERS or len(current.boundaries) > _MAX_BOUNDARIES:
                raise source.error("there are too many different tables; export fewer", line)
    return list(layouts.values())


def _is_header(names: tuple[str, ...], first: Layout) -> bool:
    shared = sum(name in first.key for name in names)
    all_text = {*map(kind_of, names)} == {"text"}
    return names_a_time(names) or (all_text and 2 * shared > len(names) > 1)
