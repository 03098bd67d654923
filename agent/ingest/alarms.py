"""Reads what a preset's alarms and batteries say. The words are in presets/alarms.yaml."""

import re
from collections.abc import Iterable
from fnmatch import translate
from functools import cache
from typing import Any, Literal

from agent.ingest.names import Conditions
from agent.ingest.presets import AlarmEntry, read_file
from agent.ingest.values import NO_VALUE_WORDS, number_in
from agent.model.readings import Battery, Reading

Verdict = bool | Literal["undecided", "unreadable", "other"]
"""True is raised, and false calm. `undecided` says nothing of the danger, as a self-test does.
`unreadable` is a fault of the sensor. `other` is a value that the entry does not cover, such as the
number of a gas meter, and is read like that of any field."""

_MAX_TEXT_CHARS = 256
_SEPARATORS = re.compile(r"[\s_-]+")
_IN_NAMES = {"*_": "(?:[^.]*[ _-])?", "*": "[^.]*", "_": "[ _-]?", "?": "[0-9]+"}


def _plain(text: str) -> str:
    """The text in lower case and without separators, so that `No Leak` is `noleak`."""
    return _SEPARATORS.sub("", text).lower()


def _any_of(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(translate(_plain(glob)) for glob in globs) or "(?!)")


def _any_name(globs: Iterable[str]) -> re.Pattern[str]:
    """A regex that finds these globs at the end of a path, as `AlarmEntry.fields` describes."""
    regexes = [
        re.sub(r"\*_|.", lambda sign: _IN_NAMES.get(sign[0]) or re.escape(sign[0]), glob)
        for glob in globs
    ]
    return re.compile(rf"(?<![^.])(?:{'|'.join(regexes)})(?:\.value)?\Z", re.IGNORECASE)


@cache
def _usual_words() -> list[tuple[re.Pattern[str], Verdict]]:
    words = read_file("alarms")
    verdicts: dict[str, Verdict] = {"undecided": "undecided", "calm": False, "raised": True}
    return [(_any_of(words[key]), verdict) for key, verdict in verdicts.items()]


class Alarm:
    """An entry under a preset's `alarms`, compiled."""

    def __init__(self, entry: AlarmEntry) -> None:
        self.condition, self.is_battery = entry.of, entry.of == "low battery"
        self._entry = entry
        self._fields = _any_name(entry.fields)
        self._conditions = Conditions(entry.when, entry.unless)
        self._own_words: list[tuple[re.Pattern[str], Verdict]] = []
        if entry.raised:
            self._own_words = [(_any_of(entry.raised), True), (_any_of(entry.calm), False)]

    def covers(self, path: str) -> bool:
        return self._fields.search(path) is not None

    def applies(self, item: Any) -> bool:
        """Whether the other values in the message show that the field is this alarm."""
        return not self._conditions.tests or self._conditions.hold([item])

    def verdict(self, value: Any) -> Verdict:
        if type(value) is str and (number := number_in(value)) is None:
            text = _plain(value[:_MAX_TEXT_CHARS])
            for words, verdict in self._own_words or _usual_words():
                if words.match(text):
                    return verdict
            is_null = value[:32].strip().lower() in NO_VALUE_WORDS
            return "other" if self._own_words or is_null else "unreadable"
        if type(value) is str:
            value = number
        if type(value) is bool:
            return "other" if self._own_words else value
        if type(value) in (int, float) and self._entry.numbers == "state":
            return value != 0 if value == value else "unreadable"
        return "other"

    def note_battery(self, reading: Reading, name: str, value: Any) -> None:
        """Adds what this value says of the battery. Of several values, the worst counts."""
        numbers, battery = self._entry.numbers, reading.battery or Battery(name)
        if type(value) is str and (number := number_in(value.removesuffix("%"))) is not None:
            value = number
        if numbers == "ok" and type(value) is int and value in (0, 1):
            battery.is_low |= not value
        elif numbers in ("ok", "percent", "percent or volts") and type(value) in (int, float):
            percent = 100 * value if numbers == "ok" else value
            if not 0 <= percent <= 100:
                return
            if battery.percent is None or percent < battery.percent:
                battery.field, battery.percent = name, float(percent)
                battery.may_be_volts = numbers == "percent or volts"
        elif type(verdict := self.verdict(value)) is bool:
            battery.is_low |= verdict
        elif numbers != "sound" or type(value) not in (int, float):
            return
        reading.battery = battery
