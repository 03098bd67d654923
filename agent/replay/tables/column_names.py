"""What a column's name says about the column, in several languages.

The public lists of names are written as `key` gives them.
"""

import re
import unicodedata

from agent.model.text import printable
from agent.replay.tables.numbers import KNOWN_UNIT

_DATE = {"date", "day", "datum", "fecha", "дата", "日付", "日期"}
_TIME = _DATE | {
    *("time", "timestamp", "datetime", "ts", "tst", "epoch", "unix", "unixtime", "elapsed"),
    *("zeit", "uhrzeit", "zeitstempel", "zeitpunkt", "heure", "horodatage", "temps", "hora"),
    *("tiempo", "ora", "tijd", "tid", "czas", "время", "日時", "時刻", "时间"),
    *("created", "updated", "changed", "tmstamp"),
}
_BESIDE_TIME = {
    *("at", "last", "stamp", "utc", "gmt", "local", "linux", "posix", "iso", "excel", "serial"),
    *("s", "sec", "secs", "seconds", "ms", "millis", "us", "ns", "min", "minutes", "h", "hours"),
    *("and", "of", "mess", "sample", "reading", "event", "log"),
    *("start", "end", "from", "to", "von", "bis", "interval", "period"),
    *("recorded", "received", "measured"),
}
"""Words that may accompany one of _TIME in the name of a time column, as in "created at"."""
_TIME_HINT = re.compile(
    r"(?i)time|stamp|utc|posix|millis|when|dat[eu]|yyyy|recorded|received|measured"
    r"|^(?:t|start|end|from|to)$"
)
_PER_SECOND = {"ms": 1e3, "millis": 1e3, "us": 1e6, "μs": 1e6, "ns": 1e9}
_PER_SECOND |= {"s": 1, "sec": 1, "secs": 1, "seconds": 1, "min": 1 / 60, "minutes": 1 / 60}
_PER_SECOND |= {"h": 1 / 3600, "hours": 1 / 3600}

_THINGS = ("machine", "asset", "equipment", "node", "mote", "station", "logger", "thing", "host")
DEVICES = (
    *("device", "devicename", "deviceid", "entityid", "entity", "deveui", "devid", "gerät"),
    *(thing + ending for thing in _THINGS for ending in ("", "id", "name")),
    *("sensorid", "tags", "meter", "meterid", "topic", "mac", "serial", "serialnumber"),
    *("clientid", "unitid", "probeid", "sensor", "sensorname", "location", "room", "id", "name"),
    *("tag", "tagname", "series"),
)
"""Names of a column that names the device, the most certain first."""
FIELDS = ("field", "metric", "variable", "parameter", "measurement", "quantity", "key", "channel")
"""Names of the column that names the field, in a long table."""
FIELDS_BESIDE_A_DEVICE = ("sensor", "sensorname", "sensortype", "type", "name", "tag", "tagname")
"""Names that mean the field's column only if another column already names the device."""
VALUES = ("value", "state", "reading", "val", "wert", "messwert", "valeur", "valor", "payload")
"""Names of a column that holds the values of many series."""
ROW_NUMBERS = ("index", "idx", "row", "rowid", "record", "seq", "entryid", "nr", "unnamed0")
"""Names of a column that numbers the rows, even if some numbers are missing."""
NUMBERING = re.compile(
    r"^(?:n|rn|id|)$|^(?:rec|row|line|seq|scan|sweep|sample|entry|point|item|lfd|n[uú]m)"
    r"|(?:no|nr|nbr|num|number|nummer|index|nº|satz|号|號|번호)$"
)
"""Finds a key that may be that of row numbers, as RECNBR, `Scan No.` and `#` have."""
TIME_PARTS = (
    (("year", "yyyy", "yr", "jahr"), ("month", "mm", "mo", "monat"), ("day", "dd", "dy", "tag")),
    (("hour", "hours", "hh", "stunde"), ("minute", "mn"), ("second", "ss", "sekunde")),
)
"""Names of the columns that a date is split over, and of those that a time of day is."""
DIGIT = re.compile(r"\d")
TOTALS = re.compile(
    r"(?:(?:grand |sub)?totals?|sum(?:me)?|gesamt|average|avg|mean|mittelwert|median|count"
    r"|min(?:imum)?|max(?:imum)?|std)[ :]*",
    re.IGNORECASE,
)
"""The first cell of a row of totals or statistics."""
_UNITS_CELL = re.compile(
    rf"[(\[].*[)\]]|{KNOWN_UNIT.pattern}|units?|UTC|TS|RN|(?i:[ymdhs]{{2,4}}[-/.: ]?){{2,}}"
)
"""A cell in a row of units below a header: anything in brackets, a unit, a date's format, or the TS
and RN that Campbell Scientific's loggers write below the time and the record number."""


def tidy(name: str) -> str:
    """A name with printable characters, single spaces and one Unicode form, whoever saved it."""
    return printable(" ".join(unicodedata.normalize("NFC", name).split()))


def key(name: str) -> str:
    """A name in lower case without punctuation: the same for `Device ID` and `device_id`."""
    return re.sub(r"[\W_]", "", name.casefold())


def unique_names(header: list[str]) -> list[str]:
    """The columns' names: tidied, all different and never empty."""
    names: dict[str, None] = {}
    for column, cell in enumerate(header, 1):
        name = tidy(cell) or f"column {column}"
        while name in names:
            name = f"{name} (column {column})"
        names[name] = None
    return list(names)


def header_key(cells: list[str]) -> tuple[str, ...]:
    """A header's non-empty cells, which are the same wherever the header comes again."""
    return tuple(filter(None, map(str.strip, cells)))


def is_unit(cell: str) -> bool:
    return len(cell) < 30 and bool(_UNITS_CELL.fullmatch(unicodedata.normalize("NFKC", cell)))


def are_units(cells: tuple[str, ...]) -> bool:
    return 2 * sum(map(is_unit, cells)) >= len(cells)


def mentions_time(name: str) -> bool:
    return bool(_words(name) & _TIME)


def hints_at_time(name: str) -> bool:
    """Whether the name is enough to take fitting numbers for times, as "logtime" is."""
    return mentions_time(name) or _TIME_HINT.search(name) is not None


def mentions_date(name: str) -> bool:
    return bool(_words(name) & _DATE)


def means_time(name: str) -> bool:
    """True of "Time (s)" and "LinuxTime", but not of "response time"."""
    words = _words(re.sub(r"[(\[].*", "", name))
    return bool(words & _TIME) and words <= _TIME | _BESIDE_TIME


def means_clock(name: str) -> bool:
    """True of "Time" and "Hour", but not of "Date" or "Time (s)"."""
    plain = means_time(name) and not (mentions_date(name) or per_second(name))
    return plain or key(name) in (*TIME_PARTS[1][0], "hhmm", "hhmmss")


def means_zone(name: str) -> bool:
    """True of "Time Zone" and "utc_offset", but not of "Zone", which may be a room."""
    return re.search(r"^tz|timezone|zeitzone|(?:utc|gmt)offset", key(name)) is not None


def counts_time(name: str) -> bool:
    """True of "Millis", "minute" and "sample", which may order the rows of one timestamp."""
    steps = {"msec", "millisecond", "milliseconds", "second", "minute", "hour", "sample", "frame"}
    return per_second(name) is not None or mentions_time(name) or bool(_words(name) & steps)


def per_second(name: str) -> float | None:
    """How many of the unit in this name make a second."""
    return next((_PER_SECOND[word] for word in sorted(_words(name)) if word in _PER_SECOND), None)


def _words(name: str) -> set[str]:
    """The words of a name in lower case. `deviceId` and `device_id` each have two."""
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
