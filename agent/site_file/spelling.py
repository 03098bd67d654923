"""Typing mistakes that YAML accepts without a word, and advice on keys that do not exist."""

import re
from collections.abc import Iterator
from functools import cache

from msgspec import inspect

from agent.config.detection import DeviceSettings
from agent.config.site import Site
from agent.site_file.nodes import Node, Scalar
from agent.site_file.scalars import nearest
from agent.site_file.syntax import ODD_SPACE, ODD_SPACE_ADVICE


def misreading(node: Node) -> str | None:
    """Why YAML would read this node as something that its writer did not mean."""
    if node.has_tag:
        return (
            "a leading ! is a YAML tag, and there are none here; put the text in quotes, "
            "or use password_file for a secret"
        )
    if not isinstance(node, Scalar):
        return None
    if re.search("[\0-\x1f\x7f\ud800-\udfff]", node.text):
        return "this holds a line break, tab or control character; write one line, in 'quotes'"
    if not node.is_plain:
        return None
    if node.last_line > node.line:
        return "this runs on into the next line; give that line a `key: `, or indent it less"
    if node.text.startswith(tuple("“”„‘’‚«")):
        return "these are typographic quotes; use straight ones"
    return ODD_SPACE_ADVICE if ODD_SPACE.search(node.text) else None


def unknown_key(key: str, keys: list[str], *, at_top: bool) -> str:
    homes = [home for home, name in every_key() if name == key]
    if homes and not (at_top and "" in homes):
        places = " or ".join(f"`{home}`" if home else "the top level" for home in homes[:3])
        return f"this key does not belong here; move it to {places}"
    if guess := nearest(key, keys):
        return f"unknown key; did you mean `{guess}`?"
    return f"unknown key; the keys here are {', '.join(keys)}"


@cache
def every_key() -> list[tuple[str, str]]:
    """Each key of the site file, after the section that it stands in."""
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
