"""Parses bytes into YAML nodes that keep the raw text, duplicate keys and line numbers.

`yaml.safe_load` loses all three, so the tree is built here from the events of PyYAML's parser.
PyYAML's own error messages quote the file, which may hold a password, so none is passed on.
"""

import codecs
import re
from collections.abc import Iterator
from typing import Any

import yaml
from msgspec import Struct

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_NODES = 200_000
"""The most nodes in a file, where an alias counts as all the nodes that it stands for."""

_ODD_SPACE = re.compile("[\xa0\u2000-\u200b\u202f\u2060\u3000\ufeff]")
_ODD_SPACE_ADVICE = "this holds a no-break or invisible space, as pasted text can; type it again"

_QUOTE = "put the text in 'single quotes'"
_NO_ANCHOR = f"a leading * refers to an &anchor, and there is none of that name; {_QUOTE}"
_ADVICE = {
    "'\\t'": "YAML does not allow a tab here; use spaces",
    "alias": _NO_ANCHOR,
    "anchor": f"a leading & names an anchor; {_QUOTE}",
    "escape": 'a backslash is special in "double quotes"; ' + _QUOTE,
    "quoted scalar": "a quote opens here and never closes; close it",
    "cannot start any token": f"text cannot start with @, % or `; {_QUOTE}",
    "block scalar": f"a leading | or > starts a block of lines; {_QUOTE}",
    "tag": f"a leading ! is a YAML tag; {_QUOTE}",
    "simple key": "this is no `key: value`; write a colon, and a space after it",
    "mapping values": (
        "a colon is out of place; line this key up with its neighbours, check that the key "
        "above has a colon and a space, or quote a value that holds a colon"
    ),
    "flow": (
        "a { or [ opens here and does not close as it should; close it, separate its items "
        "with commas, and quote any text in it that holds { } [ ] # or a comma"
    ),
}
"""Our advice, by a phrase in PyYAML's error message. The first phrase that is found is used."""
_OTHERWISE = (
    "this does not fit the lines above; line it up with its neighbours, "
    "and quote a value that starts with { or ["
)
_REPORTED_WHERE_THEY_OPEN = {"quoted scalar", "simple key", "flow"}
"""The errors that are reported at the line where the construct starts, not where PyYAML gave up."""
_INDENTATION_OR_TAB = re.compile(r"((?<![^\r\n])[ \t]+(?=[^\s#]))|\t")


class Node(Struct, kw_only=True):
    line: int
    has_tag: bool
    """Whether the node has a tag such as `!secret`, other than YAML's standard ones."""


class Scalar(Node):
    text: str
    is_plain: bool
    """Whether the text was written with no quotes and no tag."""
    last_line: int
    colon_follows: bool
    hash_follows: bool
    """Whether a # follows that may be meant as text, as in `Freezer #2`. YAML sees a comment
    there."""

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


class NotYamlError(Exception):
    def __init__(self, line: int, advice: str) -> None:
        self.line = line
        self.advice = advice


def compose(data: bytes) -> Mapping:
    """The file's top-level mapping. Raises NotYamlError at the first error of syntax."""
    text = _decode(data)
    try:
        documents = [node for node in _Composer(text).documents() if not _is_empty(node)]
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text) from None
    except yaml.reader.ReaderError as error:
        advice = "this holds a control character; save it as plain UTF-8 text"
        raise NotYamlError(text.count("\n", 0, error.position) + 1, advice) from None
    except (ValueError, OverflowError):
        raise NotYamlError(1, "a \\U escape or a %YAML line is out of range; remove it") from None
    if len(documents) > 1:
        raise NotYamlError(documents[1].line, "a second document starts; remove the ---")
    if not documents or not isinstance(documents[0], Mapping):
        raise NotYamlError(
            documents[0].line if documents else 1,
            "there are no settings here; a site file needs `site: NAME` and `sources:`",
        )
    return documents[0]


def misreading(node: Node) -> str | None:
    """Advice if YAML would read this node as something that its writer did not mean, or None."""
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
    return _ODD_SPACE_ADVICE if _ODD_SPACE.search(node.text) else None


class _Composer:
    """Builds nodes from parser events. Refuses deep nesting, and aliases that loop or multiply."""

    def __init__(self, text: str) -> None:
        self._text = text
        # YAML forbids a tab only as indentation, but PyYAML also refuses one after a colon,
        # before a comment and on a blank line. Those become spaces.
        spaced = _INDENTATION_OR_TAB.sub(lambda found: found[1] or " ", text)
        self._events: Iterator[Any] = yaml.parse(spaced, yaml.SafeLoader)
        self._nodes = 0
        self._anchors: dict[str, tuple[Node, int] | None] = {}
        """Each anchor's node and its count of nodes, or None until that node ends."""

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, 0)

    def _node(self, event: Any, depth: int) -> Node:
        line, before = event.start_mark.line + 1, self._nodes
        if depth == MAX_DEPTH:
            raise NotYamlError(line, f"this is nested over {MAX_DEPTH} deep; flatten it")
        if isinstance(event, yaml.AliasEvent):
            node, count = self._anchored(event.anchor, line)
            self._nodes += count
        else:
            if event.anchor in self._anchors:
                raise NotYamlError(line, "an &anchor of this name stands above; rename one")
            if event.anchor:
                self._anchors[event.anchor] = None
            node = self._new_node(event, line, depth)
            self._nodes += 1
            if event.anchor:
                self._anchors[event.anchor] = node, self._nodes - before
        if self._nodes > MAX_NODES:
            raise NotYamlError(
                line, f"with its aliases, the file has over {MAX_NODES:,} values; use globs"
            )
        return node

    def _anchored(self, anchor: Any, line: int) -> tuple[Node, int]:
        if anchor not in self._anchors:
            raise NotYamlError(line, _NO_ANCHOR)
        if (found := self._anchors[anchor]) is None:
            raise NotYamlError(line, "this alias stands inside its own anchor; remove it")
        return found

    def _new_node(self, event: Any, line: int, depth: int) -> Node:
        has_tag = event.tag is not None and not event.tag.startswith("tag:yaml.org,2002:")
        if not isinstance(event, yaml.CollectionStartEvent):
            start, end = event.start_mark.index, event.end_mark.index
            # Tabs were parsed as spaces. If the value held one, a tab is put back, so that
            # `misreading` refuses the value.
            tab = "\t" if "\t" in self._text[start:end].strip() else ""
            return Scalar(
                line=line,
                has_tag=has_tag,
                text=event.value + tab,
                is_plain=not event.style and event.tag is None,
                last_line=event.end_mark.line + 1,
                colon_follows=self._text.startswith((":", " :", "\t:"), end),
                hash_follows=bool(re.fullmatch(r" #\S", self._text[end : end + 3])),
            )
        items = []
        while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
            items.append(self._node(child, depth + 1))
        if isinstance(event, yaml.SequenceStartEvent):
            return Sequence(line=line, has_tag=has_tag, items=items)
        pairs = list(zip(items[::2], items[1::2], strict=True))
        return Mapping(line=line, has_tag=has_tag, pairs=pairs)


def _decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise NotYamlError(1, f"this is over {MAX_BYTES:,} bytes; use globs under `devices`")
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf_16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise NotYamlError(line, "this is not UTF-8; save the file as UTF-8") from None


def _is_empty(document: Node) -> bool:
    return isinstance(document, Scalar) and not document.text


def _explained(error: yaml.MarkedYAMLError, text: str) -> NotYamlError:
    """Turns PyYAML's error into a line and advice of our own.

    If a new PyYAML rewords a message, the advice becomes the general one, _OTHERWISE.
    """
    said = f"{error.context} {error.problem}"
    sign = next((sign for sign in _ADVICE if sign in said), "")
    mark = (sign in _REPORTED_WHERE_THEY_OPEN and error.context_mark) or error.problem_mark
    if mark is None:
        return NotYamlError(1, _OTHERWISE)
    # A pasted code fence or odd space often trips YAML only some lines later, so look above.
    for number, line in enumerate(text.splitlines()[: mark.line + 1], 1):
        if line.lstrip().startswith("```"):
            return NotYamlError(number, "this is a Markdown code fence; remove each ``` line")
        if _ODD_SPACE.search(re.split("[#'\"]", line)[0]):
            return NotYamlError(number, _ODD_SPACE_ADVICE)
    return NotYamlError(mark.line + 1, _ADVICE.get(sign, _OTHERWISE))
