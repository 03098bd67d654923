"""Standard output, for the commands that print either a table or JSON."""

import sys
from collections.abc import Iterable

import msgspec
from rich.console import Console
from rich.text import Text


def print_lines(lines: Iterable[Text]) -> None:
    """Print the lines, in colour on a terminal. A line is never wrapped or cut."""
    Console(soft_wrap=True).print(*lines, sep="\n")


def print_json(content: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(content)) + b"\n")
