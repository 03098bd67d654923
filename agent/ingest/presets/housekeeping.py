"""Knows by its name a field that describes the device or its link, not what it measures.

A name says what it is in its last word, apart from qualifiers such as units: `wifi_signal_db` is a
signal and `battery_level` a battery, but `battery_room_temperature` is a temperature. A name that
ends in an unknown word is a measurement.
"""

import re
from functools import cache

from agent.ingest.globs import compile_globs
from agent.ingest.presets import read_file

_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[^\W\d_]+")


class Housekeeping:
    def __init__(self, lists: dict[str, list[str]]) -> None:
        self._subjects = frozenset(lists["subjects"])
        self._subjects_and_codes = self._subjects.union(lists["codes"])
        self._qualifiers = frozenset(lists["qualifiers"])
        self.excluded = compile_globs(lists["exclude"])

    def has_number(self, name: str) -> bool:
        return self._is_about(name, self._subjects_and_codes)

    def has_state(self, name: str) -> bool:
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
    read = [read_file(name) for name in files]
    keys = ("subjects", "codes", "qualifiers", "exclude")
    return Housekeeping({key: [w for each in read for w in each.get(key, [])] for key in keys})
