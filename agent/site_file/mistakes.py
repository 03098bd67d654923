"""Collects a site file's mistakes, each with its line and key."""

from collections import defaultdict

from agent.model.errors import ConfigError
from agent.model.text import printable

MAX_REPORTED = 100

KeyPath = tuple[str | int, ...]
"""The keys and list indices that lead to a value, such as `("sources", 0, "topic")`."""


class Mistakes:
    """The mistakes found so far. There are at most a few for each node, which bounds the memory."""

    def __init__(self) -> None:
        self.lines: dict[KeyPath, int] = {(): 1}
        """The line of each key that the user wrote."""
        self.unreadable: defaultdict[KeyPath, set[str | int]] = defaultdict(set)
        """For each section, the keys whose values could not be read."""
        self._found: dict[tuple[int, KeyPath, str], None] = {}

    def __len__(self) -> int:
        return len(self._found)

    def add(self, path: KeyPath, text: str, line: int | None = None) -> None:
        """`line` defaults to that of the key or, if it was not written, of the section above."""
        written = path
        while written not in self.lines:
            written = written[:-1]
        self._found[line or self.lines[written], path, text] = None

    def mark_unreadable(self, path: KeyPath) -> None:
        """Marks a key whose value was left out, so that no further mistake is blamed on that."""
        if path:
            self.unreadable[path[:-1]].add(path[-1])

    def raise_if_any(self, name: str) -> None:
        """Raises ConfigError with one line for each mistake. `name` is the file's name."""
        found = sorted(self._found, key=lambda mistake: mistake[0])
        lines = [
            f"{name}:{line}: {_dotted(path)}: {text}" if path else f"{name}:{line}: {text}"
            for line, path, text in found[:MAX_REPORTED]
        ]
        if len(found) > MAX_REPORTED:
            lines.append(f"{name}: and {len(found) - MAX_REPORTED} more mistakes")
        if lines:
            raise ConfigError("\n".join(map(printable, lines)))


def _dotted(path: KeyPath) -> str:
    return "".join(map(_step, path)).removeprefix(".")


def _step(part: str | int) -> str:
    if isinstance(part, int):
        return f"[{part}]"
    # A URL that was typed where a name goes may hold a secret.
    return ".(a URL)" if "://" in part else f".{part[:60]}"
