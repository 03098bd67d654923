"""Walks a payload's values, and puts its numbers, states and faults into a reading."""

from collections.abc import Callable
from typing import Any

from agent.ingest.named_fields import LimitedFields
from agent.ingest.quality import KEYS_BESIDE_A_VALUE, with_quality_applied
from agent.ingest.reasons import BrokenMessage
from agent.ingest.selection import FieldChoice, FieldSelection
from agent.ingest.sizes import MAX_CACHE_ENTRIES, MAX_DEPTH, MAX_MAGNITUDE, MAX_VALUES, too_deep
from agent.ingest.tags import Tag, by_name, tags_in
from agent.ingest.values import NO_VALUE_WORDS, UNNAMED, number_in
from agent.model.readings import MAX_FIELDS, MAX_NAME_CHARS, Reading
from agent.model.words import STATE_WORDS

OnLeftOut = Callable[[str], object] | None
"""An optional callback that gets the name of each number or state that is not read."""

_TEXT: Any = object()
"""Stands for a value that is no number, no state and not null."""


class FieldReader:
    """Reads the fields for one rule. It caches the choices for MAX_CACHE_ENTRIES paths."""

    def __init__(
        self,
        selection: FieldSelection,
        good_quality: str | None,
        limited: LimitedFields,
        left_out: OnLeftOut,
    ) -> None:
        self._selection = selection
        self._good_quality = good_quality
        self._limited = limited
        self._left_out = left_out
        self._choices: dict[str, FieldChoice] = {}
        self._plain: dict[str, str] = {}
        """The field's name for each path at which a finite number can be stored with no further
        check. The name is empty for a path that is never read."""
        self._values_left = MAX_VALUES
        """How many more values the item that is being read may hold."""
        self._tags: list[Tag] = []
        """The tags that were found in the item that is being read."""
        self._item: Any = None
        """The item that is being read."""

    def fill(self, reading: Reading, node: Any, field: str = "") -> list[Tag]:
        """Adds the values in `node` to the reading, and returns the tags of any tag lists in it.

        `field` is the name of a bare value, and the prefix of the names in an object or an array.
        """
        self._values_left, self._item = MAX_VALUES, node
        if self._tags:
            self._tags = []
        if not field and type(node) is dict:
            self._walk(reading, node, "", 1)
        elif type(node) is dict:
            node = with_quality_applied(node)
            if UNNAMED in node:
                self._fill_named(reading, node[UNNAMED], field)
                node = {key: value for key, value in node.items() if key != UNNAMED}
            self._walk(reading, node, f"{field}.", 1)
        elif field:
            self._fill_named(reading, node, field)
        elif type(node) is list:
            self._walk(reading, node, "", 1)
        else:
            self._add_value(reading, UNNAMED, node)
        return self._tags

    def plain_values(self, node: dict[str, Any]) -> dict[str, float] | None:
        """The fast path: the values of a flat object of known names and finite numbers.

        Returns None for any other object, which must then go through `fill`.
        """
        plain, values = self._plain, {}
        for key, value in node.items():
            name, kind = plain.get(key), type(value)
            if name and (kind is float or kind is int) and abs(value) <= MAX_MAGNITUDE:
                values[name] = float(value)
            elif name != "" or kind is dict or kind is list:
                return None
        return values if len(values) <= MAX_FIELDS else None

    def _fill_named(self, reading: Reading, value: Any, field: str) -> None:
        """Adds the value that `field` names. An empty array there is null, as Victron sends it."""
        if type(value) in (dict, list) and value:
            self._walk(reading, value, f"{field}.", 1)
        else:
            self._add_value(reading, field, None if type(value) is list else value)

    def _walk(self, reading: Reading, node: Any, prefix: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise too_deep()
        if len(node) > MAX_FIELDS and self._selection.excluded.search(prefix):
            return
        self._values_left -= len(node)
        if self._values_left < 0:
            raise BrokenMessage(
                "too_many_fields", f"over {MAX_VALUES} values; name long arrays under exclude"
            )
        if type(node) is list:
            if tags := tags_in(node, prefix, self._good_quality):
                self._tags += tags
                return
            node = by_name(node)
        elif not KEYS_BESIDE_A_VALUE.isdisjoint(node):
            node = with_quality_applied(node)
        plain, values = self._plain, reading.values
        for key, value in node.items():
            path, kind = prefix + key, type(value)
            name = plain.get(path)
            if name and (kind is float or kind is int) and abs(value) <= MAX_MAGNITUDE:
                values[name] = float(value)
            elif (kind is dict or kind is list) and value:
                # The path is cut, so that a huge key is not copied for each child. One character
                # too many is kept, so that the name is still rejected as too long.
                self._walk(reading, value, f"{path[: MAX_NAME_CHARS + 1]}.", depth + 1)
            else:
                self._add_value(reading, path, value)

    def _add_value(self, reading: Reading, path: str, value: Any) -> None:
        """Adds one value to the reading as a number, state, text or fault, or leaves it out."""
        choice = self._choices.get(path)
        if choice is None:
            if len(path) > MAX_NAME_CHARS and type(value) not in (int, float):
                return
            choice = self._choose(path)
        if choice.is_label:
            return
        is_text = type(value) is str and self._add_text(reading, choice, value)
        if not ((choice.alarms and self._add_alarm(reading, choice, value, is_text)) or is_text):
            self._add_plain(reading, path, choice, _meaning(value) if type(value) is str else value)

    def _add_plain(self, reading: Reading, path: str, choice: FieldChoice, value: Any) -> None:
        """Adds a value that is no alarm, and has no limit on its text."""
        kind = type(value)
        if kind is float or kind is int:
            if choice.numbers_are_states and abs(value) <= MAX_MAGNITUDE:
                self._add_state(reading, path, choice, value != 0)
            elif choice.as_number or self._is_named(reading, choice):
                self._add_number(reading, path, choice, value)
            elif self._left_out:
                self._left_out(path)
        elif kind is bool:
            self._add_state(reading, path, choice, value)
        elif self._is_missing(reading, choice, value):
            reading.faults += (choice.name,)
        elif choice.was_state and value is _TEXT:
            reading.undecided += (choice.name,)

    def _add_text(self, reading: Reading, choice: FieldChoice, sent: str) -> bool:
        """Adds the text as it is, if a limit compares it. Returns whether it did."""
        if (text := self._limited(reading.device).text_of(choice.name, sent)) is not None:
            reading.texts[choice.name] = text
        return text is not None

    def _add_alarm(self, reading: Reading, choice: FieldChoice, value: Any, is_text: bool) -> bool:
        """Reads the value as the preset's alarm or battery. Returns whether it was an alarm's.

        `is_text` says that the value is among the reading's texts, and so is no fault.
        """
        name = choice.name
        if choice.numbers_are_states and type(value) in (int, float) and value == value:
            value = value != 0
        for alarm in choice.alarms:
            if not alarm.applies(self._item):
                continue
            if alarm.is_battery:
                alarm.note_battery(reading, name, value)
                return False
            verdict = alarm.verdict(value)
            if verdict == "other":
                continue
            if isinstance(verdict, bool):
                reading.states[name] = verdict
            elif not is_text:
                reading.undecided += (name,) * (verdict == "undecided")
                reading.faults += (name,) * (verdict == "unreadable")
                return True
            reading.alarms[name] = alarm.condition
            return True
        return False

    def _add_number(self, reading: Reading, path: str, choice: FieldChoice, value: float) -> None:
        if not abs(value) <= MAX_MAGNITUDE or value in choice.invalid:
            reading.faults += (choice.name,)
            reading.not_finite += (choice.name,)
        elif value in choice.no_probe:
            reading.faults += (choice.name,)
        else:
            reading.values[choice.name] = float(value)
            choice.was_number = True
            if choice.as_number and not (choice.invalid or choice.no_probe or choice.alarms):
                self._plain[path] = choice.name

    def _add_state(self, reading: Reading, path: str, choice: FieldChoice, value: bool) -> None:
        if choice.as_state or self._is_named(reading, choice):
            reading.states[choice.name], choice.was_state = value, True
        elif self._left_out:
            self._left_out(path)

    def _is_missing(self, reading: Reading, choice: FieldChoice, value: Any) -> bool:
        """Whether a value that is neither a number nor a state is a fault of the sensor.

        Null is a fault in the fields that the source's `null_faults` covers. Other text and `[]`
        are faults in a field that has been a number before, or that has a limit.
        """
        if value is None and not choice.null_is_fault:
            return False
        if value is None and (choice.as_number or choice.as_state):
            return True
        return (choice.was_number and choice.as_number) or self._is_limited(reading, choice)

    def _is_limited(self, reading: Reading, choice: FieldChoice) -> bool:
        return choice.name != "" and choice.name in self._limited(reading.device)

    def _is_named(self, reading: Reading, choice: FieldChoice) -> bool:
        return choice.name != "" and self._limited(reading.device).names(choice.name)

    def _choose(self, path: str) -> FieldChoice:
        """Asks the selection how a new path is read, and caches the answer."""
        if len(self._choices) >= MAX_CACHE_ENTRIES:
            self._choices.clear()
            self._plain.clear()
        choice = self._choices[path] = self._selection.choose(path)
        if not choice.name and not self._left_out and path not in KEYS_BESIDE_A_VALUE:
            self._plain[path] = ""
        return choice


def _meaning(text: str) -> Any:
    """What a text stands for: a number, a boolean, None for no value, or else _TEXT."""
    if (number := number_in(text)) is not None:
        return number
    word = text[:32].strip().lower()
    return None if word in NO_VALUE_WORDS else STATE_WORDS.get(word, _TEXT)
