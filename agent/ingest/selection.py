"""Decides from a field's name whether it is read, and as what.

The user's `exclude` comes first, then `keep` and `include`, and then the preset's lists and its
housekeeping words.
"""

import re
from collections.abc import Iterable
from functools import cache

from msgspec import Struct

from agent.config.sources import Source
from agent.ingest.names import checked_name
from agent.ingest.presets import PresetRule, read_file
from agent.ingest.times import TIME_KEYS
from agent.ingest.values import UNNAMED

_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[^\W\d_]+")


def _compile_globs(globs: Iterable[str]) -> re.Pattern[str]:
    """One regex for all the globs, to use with `search`.

    A glob matches whole parts of a dotted name, in upper or lower case.
    """
    escaped = (re.escape(glob).replace(r"\*", "[^.]*").replace(r"\?", "[^.]") for glob in globs)
    return re.compile(rf"(?<![^.])(?:{'|'.join(escaped) or '(?!)'})(?![^.])", re.IGNORECASE)


_LINK_STATES = _compile_globs(["online", "connected", "available", "availability", "lwt", "alive"])
"""Names of states that tell of the device's connection, and not of the equipment."""


class FieldChoice(Struct, gc=False):
    """How the value at one path of a payload is read."""

    name: str = ""
    """The field's name, after `rename`. It is empty for a path that is never read, not even if the
    field has a limit."""
    as_number: bool = False
    """Whether a number at this path is read even though the field has no limit."""
    as_state: bool = False
    """Whether a state at this path is read even though the field has no limit."""
    is_label: bool = False
    """Whether the value gives the device's name, a field's name or the time, and so is no field."""
    numbers_are_states: bool = False
    is_alarm: bool = False
    null_is_fault: bool = False
    invalid: tuple[float, ...] = ()
    """The numbers that the site file declares invalid."""
    no_probe: tuple[float, ...] = ()
    """The numbers that the vendor sends for a probe that is not plugged in."""
    was_state: bool = False
    """Whether any device has sent a state at this path. FieldReader sets it."""
    was_number: bool = False
    """Whether any device has sent a number at this path. FieldReader sets it."""


class FieldSelection:
    def __init__(self, own: Source, preset: PresetRule, labels: Iterable[str]) -> None:
        """`labels` are the paths that give the device, the field or the time."""
        self._labels = frozenset(labels)
        self.excluded = _compile_globs(own.exclude)
        self._keep = _compile_globs([*own.keep, *own.states])
        self._include = _compile_globs(own.include or ["*"])
        self._named = frozenset(own.include)
        self._preset_numbers = _compile_globs(preset.include or ["*"])
        listed = preset.include_states
        self._preset_states = _compile_globs(["*"] if listed is None else listed)
        self._preset_keep = _compile_globs(preset.keep)
        self._preset_exclude = _compile_globs(preset.exclude)
        self._housekeeping = load_housekeeping(preset.housekeeping or ())
        self._coded = _compile_globs([*preset.states, *own.states])
        self._alarms = _compile_globs(preset.alarms)
        self._rename = preset.rename | own.rename
        null_faults = preset.null_faults if own.null_faults is None else own.null_faults
        self._null_faults = _compile_globs(["*"] if null_faults is None else null_faults)
        self._invalid = [(_compile_globs([glob]), [n]) for glob, n in own.invalid.items()]
        self._no_probe = [(_compile_globs([glob]), ns) for glob, ns in preset.no_probe.items()]

    def choose(self, path: str) -> FieldChoice:
        checked_name(path)
        if any(path == label or path.endswith(f".{label}") for label in self._labels):
            return FieldChoice(is_label=True)
        if self.excluded.search(path):
            return FieldChoice()
        if path in self._named or self._keep.search(path):
            as_number = as_state = True
        elif path.rpartition(".")[2] in TIME_KEYS:
            return FieldChoice(is_label=True)
        elif not self._include.search(path):
            return FieldChoice()
        else:
            as_number, as_state = self._preset_reads(path)
        return FieldChoice(
            checked_name(self._rename.get(path, path or UNNAMED)),
            as_number,
            as_state,
            numbers_are_states=bool(self._coded.search(path)),
            is_alarm=bool(self._alarms.search(path)),
            null_is_fault=bool(self._null_faults.search(path)),
            invalid=_numbers_for(path, self._invalid),
            no_probe=_numbers_for(path, self._no_probe),
        )

    def choices_named(self, name: str) -> list[FieldChoice]:
        """The choices for the paths whose field has this name, directly or through `rename`."""
        paths = [name, *(old for old, new in self._rename.items() if new == name)]
        return [choice for choice in map(self.choose, paths) if choice.name == name]

    def _preset_reads(self, path: str) -> tuple[bool, bool]:
        """Whether the preset reads a number under this name, and whether a state."""
        if self._preset_keep.search(path):
            return True, True
        listed_state = bool(self._alarms.search(path) or self._coded.search(path))
        if self._preset_exclude.search(path):
            return False, listed_state and not self._housekeeping.excluded.search(path)
        housekeeping = self._housekeeping
        as_number = self._preset_numbers.search(path) and not housekeeping.covers_number(path)
        as_state = listed_state or (
            self._preset_states.search(path) and not _LINK_STATES.search(path)
        )
        return bool(as_number), bool(as_state) and not housekeeping.covers_state(path)


def _numbers_for(path: str, table: list[tuple[re.Pattern[str], list[float]]]) -> tuple[float, ...]:
    return tuple(number for glob, numbers in table if glob.search(path) for number in numbers)


class Housekeeping:
    """Knows by its name a field that describes the device or its link, and is no measurement.

    A name says what it is in its last word, apart from qualifiers such as units: `wifi_signal_db`
    is a signal and `battery_level` a battery, but `battery_room_temperature` is a temperature. A
    name that ends in an unknown word is a measurement. The words are in presets/housekeeping.yaml.
    """

    def __init__(self, lists: dict[str, list[str]]) -> None:
        self._subjects = frozenset(lists["subjects"])
        self._subjects_and_codes = self._subjects.union(lists["codes"])
        self._qualifiers = frozenset(lists["qualifiers"])
        self.excluded = _compile_globs(lists["exclude"])

    def covers_number(self, name: str) -> bool:
        return self._is_about(name, self._subjects_and_codes)

    def covers_state(self, name: str) -> bool:
        return self._is_about(name, self._subjects)

    def _is_about(self, name: str, subjects: frozenset[str]) -> bool:
        if self.excluded.search(name):
            return True
        words = _WORD.findall(_CAMEL_CASE.sub(" ", name).lower())
        while words:
            # A subject may be written as two words, as in `WiFi` and `tx_power`.
            if words[-1] in subjects or "".join(words[-2:]) in subjects:
                return True
            last = words.pop()
            if len(last) > 1 and last not in self._qualifiers:
                break
        return False


@cache
def load_housekeeping(files: tuple[str, ...]) -> Housekeeping:
    """The word lists of these files in `presets`, joined."""
    read = [read_file(name) for name in files]
    keys = ("subjects", "codes", "qualifiers", "exclude")
    return Housekeeping({key: [w for each in read for w in each.get(key, [])] for key in keys})
