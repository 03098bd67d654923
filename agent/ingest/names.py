"""Paths into a payload, and the conditions and name templates that are written with them.

A *scope* is something in which a path is looked up: the topic's named levels, an item of the
payload, or the whole payload. Scopes are tried in order.
"""

import re
from collections.abc import Iterable, Sequence
from fnmatch import translate
from typing import Any
from unicodedata import normalize

from agent.ingest.reasons import BrokenMessage
from agent.model.readings import MAX_NAME_CHARS
from agent.model.text import printable

MISSING: Any = object()
"""What a path leads to when the payload does not have it. None would mean JSON's null."""

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


def checked_name(text: str) -> str:
    """A device's or field's name made printable, and in Unicode NFC like the site file's names.

    Raises BrokenMessage if the name is too long.
    """
    name = printable(normalize("NFC", text[: MAX_NAME_CHARS + 1]))
    if max(len(text), len(name)) > MAX_NAME_CHARS:
        raise BrokenMessage("name_too_long", f"a name has over {MAX_NAME_CHARS} characters")
    return name


def compile_globs(globs: Iterable[str]) -> re.Pattern[str]:
    """One regex for all these globs of fields, to use with `search`.

    A glob matches whole parts of a dotted name, in upper or lower case.
    """
    escaped = (re.escape(glob).replace(r"\*", "[^.]*").replace(r"\?", "[^.]") for glob in globs)
    return re.compile(rf"(?<![^.])(?:{'|'.join(escaped) or '(?!)'})(?![^.])", re.IGNORECASE)


def value_at(node: Any, path: str) -> Any:
    """What a dotted path leads to, or MISSING. Array items are numbered from 0."""
    while True:
        if type(node) is dict and path in node:
            return node[path]
        key, dot, path = path.partition(".")
        if type(node) is dict:
            node = node.get(key, MISSING)
        elif type(node) is list and key.isdecimal() and int(key[:9]) < len(node):
            node = node[int(key[:9])]
        else:
            return MISSING
        if not dot:
            return node


def find_text(scopes: Sequence[Any], path: str) -> str | None:
    """The value at a path in the first scope that has one, as text, or None if no scope has.

    An object or an array gives the text `{}`, so that the glob `*` can test for it.
    """
    for scope in scopes:
        is_key = type(scope) is dict and "." not in path
        value = scope.get(path) if is_key else value_at(scope, path)
        if value is MISSING or value is None or value == "":
            continue
        if type(value) in (dict, list):
            return "{}"
        return str(value).lower() if type(value) is bool else str(value)
    return None


class Conditions:
    """A source's `when` and `unless`."""

    def __init__(self, when: dict[str, str], unless: dict[str, str]) -> None:
        self.tests = [
            (path, re.compile("|".join(map(translate, glob.split("|")))), wanted)
            for wanted, globs in ((True, when), (False, unless))
            for path, glob in globs.items()
        ]
        """For each condition: its path, its glob as a regex, and whether the glob must match."""

    def hold(self, scopes: Sequence[Any]) -> bool:
        for path, glob, wanted in self.tests:
            text = find_text(scopes, path)
            if (text is not None and glob.match(text) is not None) != wanted:
                return False
        return True


class Template:
    """A name such as `{model}/{id}`. `{a|b}` is the first of a and b that is there.

    A part between slashes is left out when a value that it needs is missing.
    """

    def __init__(self, text: str) -> None:
        if not text or re.search("[{}]", _PLACEHOLDER.sub("", text)):
            raise ValueError(
                f'{text!r} is not a name; write plain text, or a path such as "{{id}}"'
            )
        self.text = text
        self.paths = [path for found in _PLACEHOLDER.findall(text) for path in found.split("|")]
        self._parts = [_PLACEHOLDER.split(part) for part in re.split(r"/(?![^{]*\})", text)]

    def fill(self, scopes: Sequence[Any]) -> str:
        """The name with its values filled in, or "" if none of its parts could be filled."""
        parts, filled = [], not self.paths
        for part in self._parts:
            pieces = part.copy()
            pieces[1::2] = values = [_first(scopes, paths) for paths in part[1::2]]
            if all(values):
                parts.append("".join(pieces))
                filled |= bool(values)
        return checked_name("/".join(parts)) if filled else ""


def _first(scopes: Sequence[Any], paths: str) -> str:
    """The text at the first of the paths `a|b` that has a plain value, or ""."""
    for path in paths.split("|"):
        if (text := find_text(scopes, path)) not in (None, "{}"):
            return text or ""
    return ""
