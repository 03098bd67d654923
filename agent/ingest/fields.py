"""Finds the measurements in a payload's values, and names them."""

import math
import re
from collections.abc import Callable, Iterable
from types import NoneType
from typing import Any

from agent.config.sources import Source
from agent.ingest.json_text import number_in, too_deep
from agent.ingest.limits import CACHE_ENTRIES, MAX_DEPTH, MAX_MAGNITUDE, MAX_VALUES
from agent.ingest.names import checked_name
from agent.ingest.reasons import BrokenMessage
from agent.ingest.times import TIME_KEYS
from agent.model.readings import MAX_FIELDS, MAX_NAME_CHARS

UNNAMED = "value"
"""The key of a number that has no name of its own."""

Names = tuple[str, ...]
LeftOut = Callable[[str], object] | None
"""Told the name of each number that is taken for no measurement."""


def compile_globs(globs: Iterable[str]) -> re.Pattern[str]:
    """A regex for `search`. A glob matches whole parts of a dotted name, in any case."""
    escaped = (re.escape(glob).replace(r"\*", "[^.]*").replace(r"\?", "[^.]") for glob in globs)
    return re.compile(rf"(?<![^.])(?:{'|'.join(escaped) or '(?!)'})(?![^.])", re.IGNORECASE)


class FieldReader:
    """Remembers the verdict on at most CACHE_ENTRIES names."""

    def __init__(
        self, own: Source, preset: Source, labels: Iterable[str], left_out: LeftOut
    ) -> None:
        """`labels` are the paths that give the device, the field or the time: never fields."""
        self._labels = frozenset(labels)
        self._left_out = left_out
        self._exclude = compile_globs(own.exclude)
        self._keep = compile_globs(own.keep)
        self._include = compile_globs(own.include or ["*"])
        self._named = frozenset(own.include)
        self._preset_include = compile_globs(preset.include or ["*"])
        self._preset_keep = compile_globs(preset.keep)
        self._preset_exclude = compile_globs(preset.exclude)
        self._rename = preset.rename | own.rename
        null_faults = preset.null_faults if own.null_faults is None else own.null_faults
        self._null_faults = compile_globs(["*"] if null_faults is None else null_faults)
        invalid = preset.invalid | own.invalid
        self._invalid = [(compile_globs([glob]), number) for glob, number in invalid.items()]
        self._names: dict[str, str] = {}
        self._room = MAX_VALUES

    def read(self, node: Any, prefix: str) -> tuple[dict[str, float], Names, Names]:
        """The finite numbers, the fields that are null or not finite, and the latter alone."""
        if not prefix and type(node) is dict and (known := self._read_known(node)) is not None:
            return known, (), ()
        values: dict[str, float] = {}
        faults: dict[str, bool] = {}
        self._room = MAX_VALUES
        if type(node) is not dict and type(node) is not list:
            node, prefix = {prefix or UNNAMED: node}, ""
        elif prefix and type(node) is dict and UNNAMED in node:
            node = {prefix if key == UNNAMED else f"{prefix}.{key}": node[key] for key in node}
            prefix = ""
        self._walk(node, prefix and f"{prefix}.", values, faults, 1)
        faulty = tuple(name for name in faults if name not in values)
        return values, faulty, tuple(name for name in faulty if faults[name])

    def _read_known(self, node: dict[str, Any]) -> dict[str, float] | None:
        """The quick way, for a flat object of known names and good numbers. None for any other."""
        if len(node) > MAX_FIELDS or self._left_out or self._invalid:
            return None
        values, names = {}, self._names
        for key, value in node.items():
            name, kind = names.get(key), type(value)
            if name and (kind is float or kind is int) and abs(value) <= MAX_MAGNITUDE:
                values[name] = float(value)
            elif name != "" or kind is dict or kind is list:
                return None
        return values

    def _walk(
        self, node: Any, prefix: str, values: dict[str, float], faults: dict[str, bool], depth: int
    ) -> None:
        if not self._may_enter(node, prefix, depth):
            return
        names, invalid = self._names, self._invalid
        for key, value in node.items() if type(node) is dict else enumerate(node):
            path = f"{prefix}{key}"
            kind = type(value)
            if kind is dict or kind is list:
                # Cut, so that a huge key is not copied for each child. It is still too long.
                self._walk(value, f"{path[: MAX_NAME_CHARS + 1]}.", values, faults, depth + 1)
                continue
            if kind is not float and kind is not int:
                if path not in names and len(path) <= MAX_NAME_CHARS:
                    self._learn(path)  # for the quick way
                if (value := self._other_value(path, value)) is None:
                    continue
            if (name := names.get(path)) is None:
                name = self._learn(path)
            if not name:
                if self._left_out and not self._is_label(path) and not _is_time(path):
                    self._left_out(path)
            elif abs(value) <= MAX_MAGNITUDE and not (invalid and self._is_invalid(path, value)):
                values[name] = float(value)
            else:
                faults[name] = kind is not NoneType
            if len(values) + len(faults) > MAX_FIELDS:
                raise BrokenMessage(
                    "too_many_fields", f"over {MAX_FIELDS} fields; choose some with include"
                )

    def _may_enter(self, node: Any, prefix: str, depth: int) -> bool:
        if depth > MAX_DEPTH:
            raise too_deep()
        if len(node) > MAX_FIELDS and self._exclude.search(prefix):
            return False
        self._room -= len(node)
        if self._room < 0:
            raise BrokenMessage(
                "too_many_fields", f"over {MAX_VALUES} values; name long arrays under exclude"
            )
        return True

    def _is_invalid(self, path: str, value: float) -> bool:
        return any(value == number and glob.search(path) for glob, number in self._invalid)

    def _other_value(self, path: str, value: Any) -> float | None:
        if value is None:
            return math.nan if self._null_faults.search(path) else None
        return number_in(value) if type(value) is str else None

    def _learn(self, path: str) -> str:
        """A path's field name, or "" if it is no measurement."""
        checked_name(path)
        wanted = not self._is_label(path) and self._wanted(path)
        name = checked_name(self._rename.get(path, path or UNNAMED)) if wanted else ""
        if len(self._names) >= CACHE_ENTRIES:
            self._names.clear()
        self._names[path] = name
        return name

    def _is_label(self, path: str) -> bool:
        return any(path == label or path.endswith(f".{label}") for label in self._labels)

    def _wanted(self, name: str) -> bool:
        if self._exclude.search(name):
            return False
        if name in self._named or self._keep.search(name):
            return True
        if _is_time(name) or not self._include.search(name):
            return False
        if self._preset_keep.search(name):
            return True
        return bool(self._preset_include.search(name) and not self._preset_exclude.search(name))


def _is_time(path: str) -> bool:
    return path.rpartition(".")[2] in TIME_KEYS
