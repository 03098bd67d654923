"""What each column is for: the time, the device, a long table's field, or perhaps a measurement."""

import difflib
from fnmatch import fnmatchcase
from itertools import pairwise

from msgspec import Struct

from agent.adapters.recordings import words
from agent.adapters.recordings.layout import Layout, Line
from agent.adapters.recordings.numbers import is_blank, parse_number
from agent.adapters.recordings.source import Source
from agent.adapters.recordings.time_columns import TimeColumns, find_time_columns
from agent.model.errors import UsageError
from agent.model.recording import TableOptions

# Above whole numbers, these name a measurement as often as a device.
_ALSO_MEASURED = ("sensor", "room", "meter", "location", "series", "name", "tag")


class Roles(Struct):
    free: list[int]
    """Columns with no other role, which are measurements if they hold numbers."""
    unused: dict[int, str] = {}
    """Each with its reason."""
    time: TimeColumns | None = None
    device: int | None = None
    field: int | None = None
    """In a long table. `free` is then the one column of values."""

    def set_aside(self, columns: list[int], reason: str) -> None:
        self.unused |= {column: reason for column in columns if column in self.free}
        self.take(*columns)

    def take(self, *columns: int | None) -> None:
        self.free = [column for column in self.free if column not in columns]


def assign_roles(
    source: Source, layout: Layout, sample: list[Line], options: TableOptions
) -> Roles:
    """By the options, then by the names and the first rows."""
    roles = Roles(list(range(len(layout.names))))
    for pattern in options.ignore:
        roles.set_aside(_named(layout, pattern, "--ignore"), "ignored")
    time, roles.device, roles.field = (
        None if name is None else _named(layout, name, f"--{role}-column")[0]
        for role, name in (
            ("time", options.time_column),
            ("device", options.device_column),
            ("field", options.field_column),
        )
    )
    roles.take(roles.device, roles.field)
    _assign_time(roles, source, layout, sample, time)

    columns = [
        [cells[column].strip() for _, cells in sample] for column in range(len(layout.names))
    ]
    keys = [words.key(name) for name in layout.header]
    _assign_labels(roles, keys, columns)
    if options.field_column is not None and not _keep_value_column(roles, keys, columns):
        raise UsageError(
            "--field-column needs one column of values; name it 'value', or --ignore the others"
        )
    if len(roles.free) > 1:
        numbering = [c for c in roles.free if _numbers_rows(layout, c, columns[c])]
        roles.set_aside(numbering, "row numbers")
    return roles


def _named(layout: Layout, wanted: str, option: str) -> list[int]:
    """By the exact name, else in any letter case, else as a pattern such as `label*`."""
    name = words.tidy(wanted)
    for matches in (
        str.__eq__,
        lambda found, name: found.casefold() == name.casefold(),
        fnmatchcase,
    ):
        if columns := [c for c, found in enumerate(layout.names) if matches(found, name)]:
            return columns
    near = difflib.get_close_matches(name, layout.names, 1)
    fix = f"did you mean {near[0]!r}?" if near else f"it has {repr(layout.names[:40])[1:-1]}"
    raise UsageError(f"{option}: the file has no column {wanted!r}; {fix}")


def _assign_time(
    roles: Roles, source: Source, layout: Layout, sample: list[Line], chosen: int | None
) -> None:
    found = find_time_columns(layout, [cells for _, cells in sample], roles.free, chosen)
    roles.time = next((time for time in found if chosen in (None, *time.columns)), None)
    if roles.time is not None:
        roles.take(*roles.time.columns)
        roles.set_aside([column for time in found for column in time.columns], "other times")
    # Replaying without the file's own times, or with half of them, would be a wrong result.
    if roles.time is None or (chosen is None and not roles.time.dated):
        named = [
            c for c in roles.free if words.means_time(layout.names[c]) and layout.names[c] != "t"
        ]
        for column in named if chosen is None else [chosen]:
            line, cell = next(
                (
                    (line, cells[column])
                    for line, cells in sample
                    if any(map(str.isdigit, cells[column]))
                ),
                (sample[0][0], sample[0][1][column]),
            )
            name = layout.names[column]
            raise source.error(
                f"{cell!r} in column {name!r} is not a time that can be read; write it like"
                f" 2024-03-01 14:30:00, name another with --time-column, or add --ignore {name!r}",
                line,
            )


def _assign_labels(roles: Roles, keys: list[str], columns: list[list[str]]) -> None:
    def take_first(wanted: tuple[str, ...]) -> int | None:
        for key in wanted:
            for column in roles.free:
                if keys[column] == key and _holds_labels(key, columns[column]):
                    roles.take(column)
                    return column
        return None

    if roles.device is None:
        roles.device = take_first(words.DEVICES)
    if roles.field is None and any(keys[column] in words.VALUES for column in roles.free):
        beside = () if roles.device is None else words.FIELDS_BESIDE_A_DEVICE
        roles.field = take_first(words.FIELDS + beside)
        if roles.field is not None:
            _keep_value_column(roles, keys, columns)
    if roles.device is None and roles.time is not None and roles.time.timed:
        moments = list(
            zip(*(columns[c] for c in (*roles.time.columns, *_some(roles.field))), strict=True)
        )
        roles.device = next((c for c in roles.free if _tells_apart(columns[c], moments)), None)
        roles.take(roles.device)


def _some(column: int | None) -> list[int]:
    return [] if column is None else [column]


def _keep_value_column(roles: Roles, keys: list[str], columns: list[list[str]]) -> bool:
    named = [column for key in words.VALUES for column in roles.free if keys[column] == key]
    values = named[:1] or [column for column in roles.free if not _is_text(columns[column])]
    others = [c for c in roles.free if c not in values and not _is_text(columns[c])]
    roles.set_aside(others, "beside the value")
    return len(values) == 1


def _is_text(cells: list[str]) -> bool:
    filled = [cell for cell in cells if not is_blank(cell)]
    return 2 * sum(parse_number(cell) is None for cell in filled) > len(filled)


def _holds_labels(key: str, cells: list[str]) -> bool:
    if key in ("id", "name", "serial") and len(set(cells)) == len(cells):
        return False  # it names each row
    filled = [cell for cell in cells if cell]
    whole = bool(filled) and all(cell.isdecimal() for cell in filled)
    return _is_text(cells) or (whole and key not in _ALSO_MEASURED and key != "measurement")


def _tells_apart(labels: list[str], moments: list[tuple[str, ...]]) -> bool:
    """Whether most times come more than once, and these few labels are what differs."""
    rows = len(labels)
    return (
        len(set(moments)) <= 0.6 * rows
        and len(set(labels)) <= rows / 2
        and len(set(zip(labels, moments, strict=True))) >= 0.98 * rows
        and _is_text(labels)
    )


def _numbers_rows(layout: Layout, column: int, cells: list[str]) -> bool:
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 19]
    if len(numbers) <= len(cells) / 2:
        return False
    key = words.key(layout.header[column])
    if key in words.ROW_NUMBERS and (key or (column == 0 and any(layout.header))):
        return True
    if key == "id":
        return len(set(numbers)) == len(numbers)
    steps = {after - before for before, after in pairwise(numbers)}
    named = key in ("no", "n", "num", "number", "sample", "line", "")
    return steps in ({1}, {-1}) and (named or (column == 0 and len(numbers) >= 10))
