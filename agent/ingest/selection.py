"""Decides from a field's name whether it is read, and as what.

The user's `exclude` comes first, then `keep` and `include`, and then the preset's lists and its
housekeeping words.
"""

import re
from collections.abc import Iterable

from msgspec import Struct

from agent.config.sources import Source
from agent.ingest.alarms import Alarm
from agent.ingest.housekeeping import load_housekeeping
from agent.ingest.names import checked_name, compile_globs
from agent.ingest.presets import PresetRule
from agent.ingest.times import TIME_KEYS
from agent.ingest.values import UNNAMED

_LINK_STATES = compile_globs(["online", "connected", "available", "availability", "lwt", "alive"])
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
    alarms: tuple[Alarm, ...] = ()
    """The preset's entries that may make an alarm or a battery of the value at this path."""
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
        self.excluded = compile_globs(own.exclude)
        self._keep = compile_globs([*own.keep, *own.states])
        self._include = compile_globs(own.include or ["*"])
        self._named = frozenset(own.include)
        self._preset_numbers = compile_globs(preset.include or ["*"])
        listed = preset.include_states
        self._preset_states = compile_globs(["*"] if listed is None else listed)
        self._preset_keep = compile_globs(preset.keep)
        self._preset_exclude = compile_globs(preset.exclude)
        self._housekeeping = load_housekeeping(preset.housekeeping or ())
        self._coded = compile_globs([*preset.states, *own.states])
        self._alarms = [Alarm(entry) for entry in preset.alarms]
        self._rename = preset.rename | own.rename
        null_faults = preset.null_faults if own.null_faults is None else own.null_faults
        self._null_faults = compile_globs(["*"] if null_faults is None else null_faults)
        self._invalid = [(compile_globs([glob]), [n]) for glob, n in own.invalid.items()]
        self._no_probe = [(compile_globs([glob]), ns) for glob, ns in preset.no_probe.items()]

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
        # Under `config` or `history`, an alarm's name is that of a setting or of a past value.
        is_current = not self._housekeeping.excluded.search(path.rpartition(".")[0])
        return FieldChoice(
            checked_name(self.name_of(path)),
            as_number,
            as_state,
            numbers_are_states=bool(self._coded.search(path)),
            alarms=tuple(alarm for alarm in self._alarms if is_current and alarm.covers(path)),
            null_is_fault=bool(self._null_faults.search(path)),
            invalid=_numbers_for(path, self._invalid),
            no_probe=_numbers_for(path, self._no_probe),
        )

    def name_of(self, path: str) -> str:
        return self._rename.get(path, path or UNNAMED)

    def choices_named(self, name: str) -> list[FieldChoice]:
        """The choices for the paths whose field has this name, directly or through `rename`."""
        paths = [name, *(old for old, new in self._rename.items() if new == name)]
        return [choice for choice in map(self.choose, paths) if choice.name == name]

    def _preset_reads(self, path: str) -> tuple[bool, bool]:
        """Whether the preset reads a number under this name, and whether a state."""
        if self._preset_keep.search(path):
            return True, True
        listed_state = bool(self._coded.search(path))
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
