"""Collects a site file's mistakes, each with its line and key."""

from collections import defaultdict

from agent.model.errors import ConfigError

MAX_REPORTED = 100

KeyPath = tuple[str | int, ...]


class Mistakes:
    """Holds at most a few entries for each node of the file."""

    def __init__(self) -> None:
        self.lines: dict[KeyPath, int] = {(): 1}
        """Where each key that the user wrote stands."""
        self.doubted: defaultdict[KeyPath, set[str | int]] = defaultdict(set)
        """For each section, the keys whose values could not be read."""
        self._found: dict[tuple[int, KeyPath, str], None] = {}

    def __len__(self) -> int:
        return len(self._found)

    def add(self, path: KeyPath, text: str, line: int | None = None) -> None:
        written = path
        while written not in self.lines:
            written = written[:-1]
        self._found[line or self.lines[written], path, text] = None

    def doubt(self, path: KeyPath) -> None:
        if path:
            self.doubted[path[:-1]].add(path[-1])

    def refuse(self, name: str) -> None:
        """Raises ConfigError with one line for each mistake, if there are any."""
        found = sorted(self._found, key=lambda mistake: mistake[0])
        lines = [
            f"{name}:{line}: {_dotted(path)}: {text}" if path else f"{name}:{line}: {text}"
            for line, path, text in found[:MAX_REPORTED]
        ]
        if len(found) > MAX_REPORTED:
            lines.append(f"{name}: and {len(found) - MAX_REPORTED} more mistakes")
        if lines:
            raise ConfigError("\n".join(map(_printable, lines)))


def _dotted(path: KeyPath) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part[:60]}" for part in path)
    return "".join(parts).removeprefix(".")


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
