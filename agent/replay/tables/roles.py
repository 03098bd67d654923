"""Decides what each column is for: the time, the device's name, the field's name, or values.

The user's options come first, then the columns' names and the table's first rows. Later, where rows
share a time, another column may turn out to name their devices.
"""

import difflib
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import pairwise
from operator import itemgetter

from msgspec import Struct
from msgspec.structs import replace

from agent.ingest.values import state_in
from agent.model.errors import UsageError
from agent.replay.recording import RecordingFile
from agent.replay.tables import column_names
from agent.replay.tables.cells import Cells, NumberedRow
from agent.replay.tables.layout import Layout
from agent.replay.tables.numbers import is_blank, parse_number
from agent.replay.tables.times import TimeColumns, find_time_columns, with_qualifiers
from agent.replay.types import TableOptions

_COLUMN_OPTIONS = ("time_column", "device_column", "field_column")
_FULL_DATE = re.compile(r"(?:19|20)\d\d[-/.] ?\d\d?[-/.] ?\d|(?:\d\d?[-/.] ?){2}(?:19|20)\d\d")
"""Matches the start of a date with a four-digit year, whether or not the date is valid."""

# Whole numbers in a column with one of these names are as often measurements as devices' ids.
_ALSO_MEASURED = ("sensor", "room", "meter", "location", "series", "name", "tag", "measurement")

_NUMBERED = re.compile(r"\d+(?: ?[^\W\d]+)?")
"""A whole number that may end in a word, such as `3` or `3 North`."""
_MAX_TIMES = 200
_MAX_CELLS = 200_000


class Roles(Struct):
    """The role of each column of one table. Columns are given by their index."""

    free: list[int]
    """Columns with no other role, which are measurements if they hold numbers."""
    unused: dict[int, str] = {}
    """Columns that are left out, each with the reason that the user is shown."""
    time: TimeColumns | None = None
    device: int | None = None
    part: int | None = None
    """A second column that is added to the device's name, since it tells apart rows that have the
    same device and time."""
    field: int | None = None
    """The column that names each row's field, in a long table. `free` then has the one column of
    values."""

    def set_aside(self, columns: list[int], reason: str) -> None:
        """Mark as unused those of `columns` that are still free."""
        self.unused |= {column: reason for column in columns if column in self.free}
        self.claim(*columns)

    def tell_apart(self, shared_times: "SharedTimes", names: list[str]) -> None:
        """If a column tells apart rows that share a time, use it in the device's name."""
        known = [column for column in (self.device, self.field) if column is not None]
        labels = [c for c, why in self.unused.items() if why in ("text", "ids", "beside the value")]
        # A column of milliseconds also tells rows apart, but it names no device.
        numbers = [
            c for c in self.free if len(self.free) > 1 and not column_names.counts_time(names[c])
        ]
        labels += [column for column in numbers if shared_times.holds_device_numbers(known, column)]
        if (column := shared_times.told_apart_by(known, labels, _is_influx(names))) is not None:
            self.unused.pop(column, None)
            self.claim(column)
            self.device, self.part = (
                (column, None) if self.device is None else (self.device, column)
            )

    def claim(self, *columns: int | None) -> None:
        """Remove columns from `free`, since they have been given a role."""
        self.free = [column for column in self.free if column not in columns]


def options_for(layouts: list[Layout], options: TableOptions) -> list[TableOptions]:
    """The options for each table, without the column options that name none of its columns.

    Raises UsageError if an option names a column that no table has.
    """
    names = list(dict.fromkeys(name for layout in layouts for name in layout.names))
    chosen = {key: name for key in _COLUMN_OPTIONS if (name := getattr(options, key)) is not None}
    for option, wanted in [*(("ignore", name) for name in options.ignore), *chosen.items()]:
        if not _columns_named(names, wanted):
            near = difflib.get_close_matches(column_names.tidy(wanted), names, 1)
            fix = f"did you mean {near[0]!r}?" if near else f"it has {repr(names[:40])[1:-1]}"
            raise UsageError(
                f"--{option.replace('_', '-')}: the file has no column {wanted!r}; {fix}"
            )
    return [
        replace(
            options,
            **{k: None for k, name in chosen.items() if not _columns_named(each.names, name)},
        )
        for each in layouts
    ]


def assign_roles(
    recording: RecordingFile, layout: Layout, sample: list[NumberedRow], options: TableOptions
) -> Roles:
    """Assign the roles by the options, and then by the columns' names and a sample of rows."""
    roles = Roles(list(range(len(layout.names))))
    for pattern in options.ignore:
        roles.set_aside(_columns_named(layout.names, pattern), "ignored")
    time, roles.device, roles.field = (
        None if name is None else _columns_named(layout.names, name)[0]
        for name in (options.time_column, options.device_column, options.field_column)
    )
    chosen = (time, roles.device, roles.field)
    roles.unused = {column: why for column, why in roles.unused.items() if column not in chosen}
    roles.claim(roles.device, roles.field)
    if _is_influx(layout.names):
        roles.set_aside([layout.names.index("table")], "row numbers")
    _assign_time(roles, recording, layout, sample, time)

    columns = [
        [cells[column].strip() for _, cells in sample] for column in range(len(layout.names))
    ]
    keys = [column_names.key(name) for name in layout.header]
    _assign_labels(roles, keys, columns)
    if options.field_column is not None and not _keep_value_column(roles, keys, columns):
        raise UsageError(
            "--field-column needs one column of values; name it 'value', or --ignore the others"
        )
    if len(roles.free) > 1:
        numbering = [c for c in roles.free if _holds_row_numbers(layout, c, columns[c])]
        roles.set_aside(numbering, "row numbers")
    return roles


def _is_influx(names: list[str]) -> bool:
    """Whether the table is InfluxDB's, which numbers its series in a column called `table`."""
    return "_time" in names and "table" in names


def _columns_named(names: list[str], wanted: str) -> list[int]:
    """The columns with exactly this name, else with it in any case, else that match a pattern."""
    name = column_names.tidy(wanted)
    for matches in (
        str.__eq__,
        lambda found, name: found.casefold() == name.casefold(),
        fnmatchcase,
    ):
        if columns := [c for c, found in enumerate(names) if matches(found, name)]:
            return columns
    return []


def _assign_time(
    roles: Roles,
    recording: RecordingFile,
    layout: Layout,
    sample: list[NumberedRow],
    chosen: int | None,
) -> None:
    """Set `roles.time`. `chosen` is the column that --time-column names, if it was given.

    Raises AgentError if a column seems to hold the time, or a part of it, and cannot be read.
    """
    # A column of values is never the time, although some of Home Assistant's states are times, such
    # as the next sunrise.
    able = [c for c in roles.free if column_names.key(layout.names[c]) not in column_names.VALUES]
    if chosen is not None:
        able = sorted({chosen, *able})
    found = find_time_columns(layout, [cells for _, cells in sample], able, chosen)
    read = {column for time in found if time.dated for column in time.columns}
    unread = [column for column in roles.free if column not in read]
    roles.time = next((time for time in found if chosen in (None, *time.columns)), None)
    if roles.time is not None:
        roles.claim(*roles.time.columns)
        roles.time = with_qualifiers(roles.time, layout, [row for _, row in sample], roles.free)
        roles.claim(roles.time.half_day, roles.time.zone)
        roles.set_aside([column for time in found for column in time.columns], "other times")
    # Replaying without the file's own times, or with half of them, would be a wrong result.
    doubtful = [c for c in unread if _seems_time(layout.names[c], roles.time, c)]
    if not read:
        doubtful += [c for c in able if all(_FULL_DATE.match(row[c]) for _, row in sample[-5:])]
    if chosen is not None:
        doubtful = [] if roles.time else [chosen]
    for column in doubtful:
        shown = (row for row in sample if column_names.DIGIT.search(row[1][column]))
        line, cells = next(shown, sample[0])
        name = layout.names[column]
        cause = "is not a time that can be read"
        if "E+" in cells[column]:
            cause += ", since a spreadsheet has rounded it"
        raise recording.error(
            f"{cells[column]!r} in column {name!r} {cause}; write it like"
            f" 2024-03-01 14:30:00, name another with --time-column, or add --ignore {name!r}",
            line,
        )


def _seems_time(name: str, time: TimeColumns | None, column: int) -> bool:
    """Whether an unread column's name promises a part of the time that `time` lacks."""
    if name == "t" or not column_names.means_time(name):
        return False
    if time is None:
        return True
    if column in (*time.columns, time.half_day, time.zone):
        return False
    if column_names.mentions_date(name):
        return not time.dated
    return not time.timed


def _assign_labels(roles: Roles, keys: list[str], columns: list[list[str]]) -> None:
    """Find the device column and a long table's field column, and set other ids aside.

    `keys` has each column's name as `column_names.key` gives it, and `columns` its first cells.
    """

    def claim_first(wanted: tuple[str, ...]) -> int | None:
        for key in wanted:
            for column in roles.free:
                if keys[column] == key and _holds_labels(key, columns[column], "value" in keys):
                    roles.claim(column)
                    return column
        return None

    if roles.device is None:
        roles.device = claim_first(column_names.DEVICES)
    # Beside other columns of numbers, `state` is a machine's state and not a long table's value.
    numbers = sum(not _is_text(columns[c]) for c in roles.free if keys[c] != "state")
    values = {keys[c] for c in roles.free} & {*column_names.VALUES} - (
        {"state"} if numbers else set()
    )
    if roles.field is None and values:
        beside = () if roles.device is None else column_names.FIELDS_BESIDE_A_DEVICE
        roles.field = claim_first(column_names.FIELDS + beside)
        if roles.field is not None:
            _keep_value_column(roles, keys, columns)
    ids = [
        c for c in roles.free if keys[c] in column_names.DEVICES and _are_ids(keys[c], columns[c])
    ]
    roles.set_aside(ids, "ids")


def _keep_value_column(roles: Roles, keys: list[str], columns: list[list[str]]) -> bool:
    """Set aside all but a long table's values. Return whether exactly one column remains."""
    named = [column for key in column_names.VALUES for column in roles.free if keys[column] == key]
    values = named[:1] or [column for column in roles.free if not _is_text(columns[column])]
    others = [c for c in roles.free if c not in values and not _is_text(columns[c])]
    roles.set_aside(others, "beside the value")
    roles.set_aside([c for c in roles.free if c not in values and any(columns[c])], "text")
    roles.set_aside([c for c in roles.free if c not in values], "empty")
    return len(values) == 1


def _is_text(cells: list[str]) -> bool:
    """Whether most of the cells that are not blank are neither numbers nor states."""
    filled = [cell for cell in cells if not is_blank(cell)]
    return 2 * sum(map(_is_value, filled)) < len(filled)


def _is_value(cell: str) -> bool:
    number = parse_number(cell)
    return number.is_certain if number else state_in(cell) is not None


def _holds_labels(key: str, cells: list[str], beside_value: bool) -> bool:
    """Whether a column's cells look like the names or ids of devices or fields.

    `beside_value` says that the table has a column called `value`. A few recurring whole numbers
    then count as labels under any name.
    """
    if key in ("id", "name", "serial") and len(set(cells)) == len(cells):
        return False  # every row has its own, so these identify rows
    numbered = beside_value and "".join(cells).isdecimal() and 2 * len(set(cells)) <= len(cells)
    return 2 * cells.count("") < len(cells) and (
        numbered or _is_text(cells) or _are_ids(key, cells)
    )


def _are_ids(key: str, cells: list[str]) -> bool:
    return key not in _ALSO_MEASURED and "".join(cells).isdecimal()


def _holds_row_numbers(layout: Layout, column: int, cells: list[str]) -> bool:
    """Whether a column only counts the rows, by its name and by how its numbers step."""
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 19]
    if len(numbers) <= len(cells) / 2:
        return False
    key = column_names.key(layout.header[column])
    if not key and column == 0 and any(layout.header):
        return True
    steps = [after - before for before, after in pairwise(numbers)]
    if key and key in column_names.ROW_NUMBERS:
        # A column called `index` may be a measurement, such as of air quality. That goes up and
        # down, and comes back to the same values.
        rises, falls = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
        return 5 * min(rises, falls) <= max(rises, falls) or len(set(numbers)) == len(numbers)
    if set(steps) not in ({1}, {-1}):
        return False
    if key in ("no", "n", "num", "number", "sample", "line"):
        return True
    # Some loggers write their own name above the row numbers, so the name may say nothing. A count
    # from 0 or 1 is then row numbers, and a ramp from 20 is a measurement.
    from_start = min(numbers) == 1 or (min(numbers) == 0 and (len(numbers) > 9 or not key))
    return from_start and (column == 0 or not key)


class SharedTimes:
    """Finds the column that tells apart rows of the same time, and so names their devices.

    It keeps all rows that have one of the table's first _MAX_TIMES times, up to _MAX_CELLS cells.
    Those rows may be anywhere, since a file may be sorted by device.
    """

    def __init__(self, time_columns: Sequence[int]) -> None:
        self._time_columns = time_columns
        self._time_of = itemgetter(*time_columns)
        self._times: set[object] = set()
        self._rows: list[Cells] = []

    def survey(self, rows: Sequence[Cells]) -> None:
        for cells in rows:
            time = self._time_of(cells)
            if len(self._times) < _MAX_TIMES:
                self._times.add(time)
            if time in self._times and len(self._rows) * len(cells) < _MAX_CELLS:
                self._rows.append(cells)

    def told_apart_by(self, known: list[int], candidates: list[int], strict: bool) -> int | None:
        """The first of `candidates` that has few values, and makes nearly every row distinct.

        The result is None unless many rows agree in their time and in the `known` columns. `strict`
        is for files that never have one time twice in a series: two rows that agree are then
        enough, and the column must make every row distinct.
        """
        rows, columns = len(self._rows), [*self._time_columns, *known]
        if self._distinct(*columns) > (rows - 1 if strict else 0.6 * rows):
            return None
        for column in candidates:
            few = self._distinct(column) <= rows / 2
            if few and self._distinct(column, *columns) >= (rows if strict else 0.98 * rows):
                return column
        return None

    def holds_device_numbers(self, known: list[int], column: int) -> bool:
        """Whether a column has the same few whole numbers at each time, as devices' ids are."""
        labels = {cells[column].strip() for cells in self._rows}
        times = self._distinct(*self._time_columns, *known)
        numbered = all(map(_NUMBERED.fullmatch, labels))
        return numbered and len(labels) * times <= 1.2 * len(self._rows)

    def _distinct(self, *columns: int) -> int:
        """How many different combinations of cells the kept rows have in these columns."""
        return len(set(map(itemgetter(*columns), self._rows)))
