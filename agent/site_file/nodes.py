"""A YAML document as it was typed: raw text, repeated keys and line numbers.

`yaml.safe_load` loses all three, so the tree is built here from the parser's events.
"""

from msgspec import Struct


class Node(Struct, kw_only=True):
    line: int
    has_tag: bool


class Scalar(Node):
    text: str
    is_plain: bool
    """Written with no quotes."""
    last_line: int
    colon_follows: bool
    hash_follows: bool
    """As in `Freezer #2`, where YAML sees a comment."""

    @property
    def is_null(self) -> bool:
        return self.is_plain and self.text in ("", "~", "null", "Null", "NULL")

    @property
    def is_merge(self) -> bool:
        return self.is_plain and self.text == "<<"


class Sequence(Node):
    items: list[Node]


class Mapping(Node):
    pairs: list[tuple[Node, Node]]
