"""Topic patterns: MQTT filters whose levels can have names.

`+` and `{name}` stand for one level, `{name#}` for one or more, and `#` for any number. Unlike in
a filter, `#` may stand anywhere, and `{name}` may share its level with other text.
"""

import re
from collections.abc import Iterable
from itertools import combinations

_NAMED = re.compile(r"\{([A-Za-z_]\w*)(#?)\}", re.ASCII)


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """A regex for `fullmatch`, with a group for each name. Raises ValueError with the fix."""
    if not pattern:
        raise ValueError("the topic is empty; write one like sensors/{device}")
    if pattern.startswith(("$share/", "$queue/")):
        raise ValueError(
            "a shared subscription would scatter a device's readings among agents; "
            "give each agent its own topics"
        )
    if not pattern.isprintable():
        raise ValueError(f"{pattern!r} has a control character or an unusual space; retype it")
    names = [name for name, _ in _NAMED.findall(pattern)]
    if len(set(names)) < len(names):
        raise ValueError(
            "a name stands twice; write {device#} for several levels, or give each level its own "
            'name and join them with device: "{room}/{sensor}"'
        )
    # As in MQTT, a leading wildcard does not match the broker's own topics, such as $SYS.
    regex = r"(?!\$)" if pattern[0] in "+#{" else ""
    *levels, last = re.sub(r"(?<![^/])#(?:/#(?![^/]))+", "#", pattern).split("/")
    for level in levels:
        regex += "(?:.*/)?" if level == "#" else f"{_level_regex(level)}/"
    if last != "#":
        regex += _level_regex(last)
    else:
        regex = f"{regex[:-1]}(?:/.*)?" if levels else f"{regex}.*"
    return re.compile(regex, re.DOTALL)


def _level_regex(level: str) -> str:
    if level == "+":
        return "[^/]*"
    before, name, many, after = [*_NAMED.split(level, maxsplit=1), "", "", ""][:4]
    if re.search("[+#{}]", before + after):
        raise ValueError(
            f"{level!r} is not a valid level; + and # stand alone between slashes, "
            "and a level holds at most one name such as {device}"
        )
    group = f"(?P<{name}>{'.+' if many else '[^/]+'})" if name else ""
    return re.escape(before) + group + re.escape(after)


def subscriptions(patterns: Iterable[str]) -> list[str]:
    """Filters that cover the patterns. No two overlap, or a broker could deliver twice."""
    filters = list(dict.fromkeys(_filter(pattern) for pattern in patterns))
    while pair := next((pair for pair in combinations(filters, 2) if _overlap(*pair)), None):
        filters = [*(levels for levels in filters if levels not in pair), _cover(*pair)]
    return sorted("/".join(levels) for levels in filters)


_Levels = tuple[str, ...]


def _filter(pattern: str) -> _Levels:
    """The levels of the MQTT filter that covers a pattern."""
    levels: list[str] = []
    for level in pattern.split("/"):
        if "#" in level:
            return (*levels, "#")
        levels.append("+" if "{" in level else level)
    return tuple(levels)


def _overlap(first: _Levels, second: _Levels) -> bool:
    """Whether some topic matches both filters."""
    if first[0].startswith("$") != second[0].startswith("$"):
        return False
    for one, other in zip((*first, None), (*second, None), strict=False):
        if "#" in (one, other):
            return True
        if one != other and (None in (one, other) or "+" not in (one, other)):
            return False
    return True


def _cover(first: _Levels, second: _Levels) -> _Levels:
    """The narrowest filter that matches all that two overlapping filters do."""
    levels: list[str] = []
    for one, other in zip((*first, None), (*second, None), strict=False):
        if "#" in (one, other):
            return ("#",) if levels == ["+"] else (*levels, "#")
        if one is not None:
            levels.append(one if one == other else "+")
    return tuple(levels)
