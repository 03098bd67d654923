"""The user's options for reading a recording, and the account of how it was read."""

from datetime import tzinfo
from typing import Literal

from msgspec import Struct

MAX_UNCHECKED_DEVICES = 100_000

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]


class TableOptions(Struct, frozen=True, kw_only=True):
    """What the user says about a table. Where an option is None, the table's contents decide."""

    ignore: list[str] = []
    time_column: str | None = None
    device_column: str | None = None
    field_column: str | None = None
    date_order: DateOrder | None = None
    language: str | None = None
    """The language of months' names."""
    decimal: DecimalMark | None = None
    timezone: tzinfo | None = None
    """The zone of times for which the table names none."""
    interval_s: float = 60.0
    """The time between a device's rows, where the table has no time column."""
    encoding: str | None = None
    only_device: str | None = None
    """The one device to read. If the table has only one device, that is given this name."""


class Tally(Struct):
    """How often one thing happened, with the line and the text of its first occurrence."""

    count: int
    line: int
    example: str


class Account(Struct):
    """What was used of a recording, and what was left out and why, to show to the user.

    Reasons come from a fixed set of phrases, so the tallies do not grow with the file.
    """

    unit: Literal["row", "message"]
    used: dict[str, str] = {}
    """For each heading such as "Time", which part of the file served as that."""
    skipped: dict[str, Tally] = {}
    """The rows or messages that were left out, by reason."""
    oddities: dict[str, Tally] = {}
    """Problems that did not in themselves make a row be skipped, such as text in one cell."""
    unchecked_devices: dict[str, set[str]] = {}
    """By reason, up to MAX_UNCHECKED_DEVICES devices whose readings the engine did not get, or
    refused."""
    units: dict[str, dict[str, str]] = {}
    """By device and field, the unit that a table's cells had or were converted to."""
    end_s: float = 0.0
    """The time of the last row or message, even if it held no reading."""

    def leave_unchecked(self, reason: str, device: str) -> None:
        if len(devices := self.unchecked_devices.setdefault(reason, set())) < MAX_UNCHECKED_DEVICES:
            devices.add(device)

    def skip(self, reason: str, line: int, example: str = "") -> None:
        self.skipped.setdefault(reason, Tally(0, line, example)).count += 1

    def add_oddity(self, oddity: str, line: int, example: str = "") -> None:
        self.oddities.setdefault(oddity, Tally(0, line, example)).count += 1
