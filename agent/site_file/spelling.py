"""Advice on a key or a word that the site file does not know: what may have been meant."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cache
from typing import NamedTuple

from msgspec import inspect

from agent.config.detection import DeviceSettings
from agent.config.site import Site
from agent.site_file.mistakes import KeyPath


class Key(NamedTuple):
    home: str
    """Its section, such as `sources[N]` or `devices.NAME`. The top level is ""."""
    name: str
    holds_keys: bool | None
    """Whether its value is a mapping or a list of them, or None if it may or may not be."""


def unknown_key(name: str, keys: list[str], path: KeyPath, *, holds_keys: bool) -> str:
    """Advice on a key at `path` that is not among its section's `keys`: move it, or respell it."""
    if advice := misplaced_key(name, path, holds_keys=holds_keys):
        return advice
    if guess := nearest(name, keys):
        return f"unknown key; did you mean `{guess}`?"
    homes = [key.home for key in every_key() if key.name == name]
    elsewhere = f". `{name}` is a key of {_places(homes)}" if homes else ""
    return f"unknown key; the keys here are {', '.join(keys)}{elsewhere}"


def misplaced_key(name: str, path: KeyPath, *, holds_keys: bool) -> str | None:
    """Advice to move a key, if its indentation can be the mistake.

    It can if a section around this one, or within it, takes such a value. In any other section the
    same word may mean something else.
    """
    homes = [
        key.home
        for key in every_key()
        if key.name == name and key.holds_keys in (None, holds_keys) and _is_nested(key.home, path)
    ]
    if not homes or (not path and "" in homes):
        return None
    is_widened = homes == [""] and len(path) > 1 and not holds_keys
    whole = ", where it holds for the whole site" if is_widened else ""
    return f"this key does not belong here; move it to {_places(homes)}{whole}"


def _places(homes: list[str]) -> str:
    # A list of limits takes the keys of one.
    homes = [home for home in homes if not home.endswith("NAME[N]")]
    return " or ".join(f"`{home}`" if home else "the top level" for home in homes[:3])


@cache
def every_key() -> list[Key]:
    site = list(_keys(inspect.type_info(Site), ""))
    return site + list(_keys(inspect.type_info(DeviceSettings), "devices.NAME"))


def _is_nested(home: str, path: KeyPath) -> bool:
    """Whether one of these two sections lies within the other."""
    parts = re.findall(r"\w+", home)
    return all(part in ("N", "NAME", step) for part, step in zip(parts, path, strict=False))


def _keys(kind: inspect.Type, home: str) -> Iterator[Key]:
    match kind:
        case inspect.StructType():
            for field in kind.fields:
                shapes = set(_shapes(field.type))
                yield Key(home, field.encode_name, shapes.pop() if len(shapes) == 1 else None)
                yield from _keys(field.type, f"{home}.{field.encode_name}".lstrip("."))
        case inspect.UnionType():
            for member in kind.types:
                yield from _keys(member, home)
        case inspect.ListType():
            yield from _keys(kind.item_type, f"{home}[N]")
        case inspect.DictType():
            yield from _keys(kind.value_type, f"{home}.NAME")


def _shapes(kind: inspect.Type) -> Iterator[bool]:
    """For each form that a value of this type may have, whether it holds keys."""
    match kind:
        case inspect.UnionType():
            yield from (shape for member in kind.types for shape in _shapes(member))
        case inspect.ListType():
            yield from _shapes(kind.item_type)
        case inspect.NoneType():
            pass
        case _:
            yield isinstance(kind, inspect.StructType | inspect.DictType)


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that is spelled most like the word, or None if none is close."""
    return next(iter(get_close_matches(word[:60].lower(), choices, n=1, cutoff=0.65)), None)
