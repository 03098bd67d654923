"""Advice on a key or a word that the site file does not know: what may have been meant."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cache

from msgspec import inspect

from agent.config.detection import DeviceSettings
from agent.config.site import Site


def unknown_key(key: str, keys: list[str], *, at_top: bool) -> str:
    """Advice on a key that is not among its section's `keys`: move it, or spell it otherwise."""
    homes = [home for home, name in every_key() if name == key]
    if homes and not (at_top and "" in homes):
        places = " or ".join(f"`{home}`" if home else "the top level" for home in homes[:3])
        return f"this key does not belong here; move it to {places}"
    if guess := nearest(key, keys):
        return f"unknown key; did you mean `{guess}`?"
    return f"unknown key; the keys here are {', '.join(keys)}"


@cache
def every_key() -> list[tuple[str, str]]:
    """Each key of the site file as (section, key). The top level's section is ""."""
    site = list(_keys(inspect.type_info(Site), ""))
    return site + list(_keys(inspect.type_info(DeviceSettings), "devices.NAME"))


def _keys(kind: inspect.Type, home: str) -> Iterator[tuple[str, str]]:
    match kind:
        case inspect.StructType():
            for field in kind.fields:
                yield home, field.encode_name
                yield from _keys(field.type, f"{home}.{field.encode_name}".lstrip("."))
        case inspect.UnionType():
            for member in kind.types:
                yield from _keys(member, home)
        case inspect.ListType():
            yield from _keys(kind.item_type, f"{home}[N]")
        case inspect.DictType():
            yield from _keys(kind.value_type, f"{home}.NAME")


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that is spelled most like the word, or None if none is close."""
    return next(iter(get_close_matches(word[:60].lower(), choices, n=1, cutoff=0.65)), None)
