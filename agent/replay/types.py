"""How a recording was read: what the user chose, and what was made of the file."""

from datetime import tzinfo
from typing import Literal

from msgspec import Struct

MAX_UNCHECKED_DEVICES = 100_000

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]


class TableOptions(Struct, frozen=True, kw_only=True):
    """What a table cannot say about itself. None leaves a choice to the file."""

    ignore: list[str] = []
    time_column: str | None = None
    device_column: str | None = None
    field_column: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    timezone: tzinfo | None = None
    site_zone: tzinfo | None = None
    """The site file's. Unlike `timezone`, it gives way to an abbreviation of another zone."""
    interval_s: float = 60.0
    """Between a device's rows, where the table has no time."""
    encoding: str | None = None
    only_device: str | None = None
    """Leave the other devices out. The one device of a table that has no others gets this name."""


class Tally(Struct):
    """How often one thing happened, and where it did first."""

    count: int
    line: int
    example: str


class Account(Struct):
    """What was used, what was left out and why. Reasons come from a fixed set."""

    unit: Literal["row", "message"]
    used: dict[str, str] = {}
    """A heading such as "Time", and what served as that."""
    skipped: dict[str, Tally] = {}
    """Whole rows or messages, by reason."""
    oddities: dict[str, Tally] = {}
    """Oddities in rows that were used."""
    unchecked_devices: dict[str, set[str]] = {}
    """By reason, up to MAX_UNJUDGED devices whose readings the engine did not get or take."""
    end_s: float = 0.0
    """The time of the last row or message, even if it held no reading."""

    def leave_unchecked(self, reason: str, device: str) -> None:
        if len(devices := self.unchecked_devices.setdefault(reason, set())) < MAX_UNCHECKED_DEVICES:
            devices.add(device)

    def skip(self, reason: str, line: int, example: str = "") -> None:
        self.skipped.setdefault(reason, Tally(0, line, example)).count += 1

    def add_oddity(self, oddity: str, line: int, example: str = "") -> None:
        self.oddities.setdefault(oddity, Tally(0, line, example)).count += 1
