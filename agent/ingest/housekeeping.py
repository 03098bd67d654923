"""Knows by its name a field that describes the device or its link, and is no measurement."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from agent.ingest.names import compile_globs
from agent.ingest.presets import read_file
from agent.model.words import words_of


class _Group:
    """Subjects of one kind, such as the battery, with the words that may stand around them."""

    def __init__(self, lists: dict[str, Any], shared: Iterable[str]) -> None:
        self.only_numbers = bool(lists.get("only_numbers"))
        self._subjects = frozenset(lists["subjects"])
        self._qualifiers = frozenset([*lists.get("qualifiers", ()), *shared])
        self._not_after = frozenset(lists.get("not_after", ()))

    def covers(self, words: list[str]) -> bool:
        end = len(words)
        while end > 0:
            # A subject or a qualifier may be written as two words, as in `tx_power` and `mV`.
            ends = [(start, "".join(words[start:end])) for start in (max(end - 2, 0), end - 1)]
            for start, word in ends:
                if word in self._subjects:
                    return start == 0 or words[start - 1] not in self._not_after
            end = next((start for start, word in ends if word in self._qualifiers), 0)
        return False


class Housekeeping:
    """A name says what it is in its last word, apart from the qualifiers that suit that word.

    So `wifi_signal_db` is a signal and `battery_level` a battery, but `battery_room_temperature`
    is a temperature and `supply_level` a level. The words are in presets/housekeeping.yaml.
    """

    def __init__(self, files: list[dict[str, Any]]) -> None:
        shared = [word for each in files for word in each["qualifiers"]]
        self._groups = [_Group(lists, shared) for each in files for lists in each["groups"]]
        self.excluded = compile_globs(glob for each in files for glob in each["exclude"])

    def covers_number(self, name: str) -> bool:
        return self._is_about(name, self._groups)

    def covers_state(self, name: str) -> bool:
        return self._is_about(name, [group for group in self._groups if not group.only_numbers])

    def _is_about(self, name: str, groups: list[_Group]) -> bool:
        words = words_of(name)
        return bool(self.excluded.search(name)) or any(group.covers(words) for group in groups)


@cache
def load_housekeeping(files: tuple[str, ...]) -> Housekeeping:
    """The word lists of these files in `presets`, joined."""
    return Housekeeping([read_file(name) for name in files])
