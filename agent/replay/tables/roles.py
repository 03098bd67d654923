"""Decides what each column is for: the time, the device's name, the field's name, or values.

The user's options come first, then the columns' names and the table's first rows. Where rows share
a time, another column may turn out to name their devices.
"""

import difflib
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import islice, pairwise
from operator import itemgetter

from msgspec import Struct

from agent.ingest.values import state_in
from agent.model.errors import UsageError
from agent.replay.tables import column_names
from agent.replay.tables.cells import Cells
from agent.replay.tables.numbers import is_blank, parse_number
from agent.replay.tables.table import Table
from agent.replay.tables.time_columns import TimeColumns, find_time
from agent.replay.types import TableOptions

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
    device: list[int] = []
    """The columns whose cells together are the device's name."""
    field: list[int] = []
    """The one column that names each row's field, if the table is long. `free` then has the one
    column of values."""

    def is_reading(self, cells: Cells) -> bool:
        """Whether a row has a time or, in a table without times, is no row of totals."""
        if self.time:
            return column_names.DIGIT.search(cells[self.time.main.columns[0]]) is not None
        return not column_names.TOTALS.fullmatch(cells[0] or "".join(cells[1:2]))

    def set_aside(self, columns: Iterable[int], reason: str) -> None:
        """Mark as unused those of `columns` that are still free."""
        self.unused |= {column: reason for column in sorted(columns) if column in self.free}
        self.free = [column for column in self.free if column not in self.unused]

    def claim(self, columns: list[int]) -> list[int]:
        """Take columns for a role, whether they were free or unused, and return them."""
        self.free = [column for column in self.free if column not in columns]
        self.unused = {column: why for column, why in self.unused.items() if column not in columns}
        return columns


def check_column_options(tables: list[Table], options: TableOptions) -> None:
    """Raise UsageError if an option names a column that no table has."""
    names = list(dict.fromkeys(name for table in tables for name in table.names))
    chosen = [(f"{x}-column", getattr(options, f"{x}_column")) for x in ("time", "device", "field")]
    for option, wanted in [*(("ignore", name) for name in options.ignore), *chosen]:
        if wanted is not None and not _columns_named(names, wanted):
            near = difflib.get_close_matches(column_names.tidy(wanted), names, 1)
            fix = f"did you mean {near[0]!r}?" if near else f"it has {repr(names[:40])[1:-1]}"
            raise UsageError(f"--{option}: the file has no column {wanted!r}; {fix}")


def assign_roles(table: Table, options: TableOptions) -> Roles:
    names = table.names
    roles = Roles(list(range(len(names))))
    for pattern in options.ignore:
        roles.set_aside(_columns_named(names, pattern), "ignored")
    time, roles.device, roles.field = (
        [] if name is None else roles.claim(_columns_named(names, name)[:1])
        for name in (options.time_column, options.device_column, options.field_column)
    )
    long_by_option = bool(roles.field)
    # InfluxDB numbers its series in a column called `table`.
    if is_influx := "_time" in names and "table" in names:
        roles.set_aside([names.index("table")], "row numbers")
    roles.time, other_times = find_time(table, roles.free, time[0] if time else None)
    if roles.time:
        roles.claim(roles.time.columns)
        roles.set_aside(other_times, "other times")
    sample = [cells for cells in table.sample() if roles.is_reading(cells)]
    columns = [[cells[column].strip() for cells in sample] for column in range(len(names))]
    keys = [column_names.key(name) for name in table.header]
    _assign_labels(roles, keys, columns)
    if long_by_option and len(roles.free) != 1:
        raise UsageError(
            "--field-column needs one column of values; name it 'value', or --ignore the others"
        )
    if len(roles.free) > 1:
        before_time = roles.time.columns[0] if roles.time else 0
        numbering = (c for c in roles.free if _numbers_rows(keys, c, columns[c], c < before_time))
        roles.set_aside(numbering, "row numbers")
    if roles.time:
        known = roles.time.columns + roles.device + roles.field
        if not roles.time.is_timed(sample) and roles.time.is_dated:
            _refuse_shared_dates(table, known, sample)
        elif options.device_column is None:
            roles.device += roles.claim(_tell_apart(table, roles, known, columns, is_influx))
    return roles


def _columns_named(names: list[str], wanted: str) -> list[int]:
    """The columns with exactly this name, else with it in any case, else that match a pattern."""
    name = column_names.tidy(wanted)
    return (
        [c for c, found in enumerate(names) if found == name]
        or [c for c, found in enumerate(names) if found.casefold() == name.casefold()]
        or [c for c, found in enumerate(names) if fnmatchcase(found, name)]
    )


def _assign_labels(roles: Roles, keys: list[str], columns: list[Cells]) -> None:
    """Find the device column and a long table's field column, and set other ids aside.

    `keys` has each column's name as `column_names.key` gives it, and `columns` its first cells.
    """

    def named(wanted: tuple[str, ...]) -> list[int]:
        return [column for key in wanted for column in roles.free if keys[column] == key]

    def claim_first(wanted: tuple[str, ...]) -> list[int]:
        labels = [c for c in named(wanted) if _holds_labels(keys[c], columns[c], "value" in keys)]
        return roles.claim(labels[:1])

    roles.device = roles.device or claim_first(column_names.DEVICES)
    # Beside other columns of numbers, `state` is a machine's state and not a long table's value.
    has_numbers = any(not _is_text(columns[c]) for c in roles.free if keys[c] != "state")
    if any(keys[c] != "state" or not has_numbers for c in named(column_names.VALUES)):
        beside = column_names.FIELDS_BESIDE_A_DEVICE if roles.device else ()
        roles.field = roles.field or claim_first(column_names.FIELDS + beside)
    if roles.field:
        numbers = [column for column in roles.free if not _is_text(columns[column])]
        values = named(column_names.VALUES)[:1] or numbers
        roles.set_aside({*roles.free} - {*values}, "beside the value")
    ids = [c for c in named(column_names.DEVICES) if _are_ids(keys[c], columns[c])]
    roles.set_aside(ids, "ids")


def _is_text(cells: list[str]) -> bool:
    """Whether most of the cells that are not blank are neither numbers nor states."""
    filled = [cell for cell in cells[:: len(cells) // 150 + 1] if not is_blank(cell)]
    numbers = sum(number.is_certain for number in map(parse_number, filled) if number)
    return 2 * (numbers + sum(state_in(cell) is not None for cell in filled)) < len(filled)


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


def _numbers_rows(keys: list[str], column: int, cells: Cells, before_time: bool) -> bool:
    """Whether a column only counts the rows, by how its numbers step and by its name or place."""
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 19]
    if len(numbers) <= len(cells) / 2:
        return False
    steps = [after - before for before, after in pairwise(numbers)]
    if keys[column] in column_names.ROW_NUMBERS or (column == 0 and not keys[0] and any(keys)):
        # A column called `index` may be a measurement, such as of air quality. That goes up and
        # down, and comes back to the same values.
        rises, falls = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
        unique = len(set(numbers)) == len(numbers)
        return unique or not keys[column] or 5 * min(rises, falls) <= max(rises, falls)
    # A logger may skip records or start again, but most of its steps are of one.
    counts = max(steps.count(1), steps.count(-1)) > 0.8 * len(steps)
    # Some loggers write their own name above the row numbers, so the name may say nothing. A count
    # from 0 or 1 in the first column is then row numbers, and a ramp from 20 is a measurement.
    from_start = column == 0 and (min(numbers) == 1 or (min(numbers) == 0 and len(numbers) > 9))
    named = column_names.NUMBERING.search(keys[column]) is not None
    return counts and (named or before_time or from_start)


def _refuse_shared_dates(table: Table, known: list[int], sample: list[Cells]) -> None:
    """Raise AgentError if many rows would be replayed at the same midnight."""
    if 0 < len(set(map(itemgetter(*known), sample))) <= len(sample) / 2:
        name = table.names[known[0]]
        raise table.error(
            f"many rows share a date in column {name!r}, and no column has a time of day that can"
            " be read; write that like 14:30, name the devices' column with --device-column, or"
            f" add --ignore {name!r} and --interval"
        )


def _tell_apart(
    table: Table, roles: Roles, known: list[int], columns: list[Cells], strict: bool
) -> list[int]:
    """The column that names devices, if many rows agree in the `known` columns; else no column.

    It has few values, and makes nearly every row distinct. `strict` is for files that never have
    one time twice in a series: two rows that agree are then enough, and all must become distinct.
    """
    labels = [c for c, why in roles.unused.items() if why in ("ids", "beside the value")]
    numbered = [c for c in roles.free if all(map(_NUMBERED.fullmatch, columns[c]))]
    if len(roles.free) > 1:
        labels += [c for c in roles.free if c not in numbered and _is_text(columns[c])]
        # A column of milliseconds also tells rows apart, but it names no device.
        labels += [c for c in numbered if not column_names.counts_time(table.names[c])]
    rows = _rows_of_first_times(table, roles.time.columns) if labels and roles.time else []

    def distinct(*columns: int) -> int:
        return len(set(map(itemgetter(*columns), rows)))

    times = distinct(*known)
    if times > (len(rows) - 1 if strict else 0.6 * len(rows)) or not rows:
        return []
    for column in labels:
        # Numbers are devices' ids only if nearly the same ones come at each time.
        most = 1.2 * len(rows) / times if column in numbered else len(rows)
        few = distinct(column) <= min(most, len(rows) / 2)
        if few and distinct(column, *known) >= (1 if strict else 0.98) * len(rows):
            return [column]
    return []


def _rows_of_first_times(table: Table, time_columns: list[int]) -> list[Cells]:
    """The rows that have one of the table's first _MAX_TIMES times, up to _MAX_CELLS cells.

    Those rows may be anywhere, since a file may be sorted by device.
    """
    time_of = itemgetter(*time_columns)
    times = set(list(dict.fromkeys(map(time_of, table.sample())))[:_MAX_TIMES])
    rows = (cells for _, cells in table.rows("Checking devices") if time_of(cells) in times)
    return list(islice(rows, _MAX_CELLS // len(table.names)))
