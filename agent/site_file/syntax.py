"""Bytes to YAML nodes, within limits.

Nodes keep raw text, repeated keys and line numbers, all of which `safe_load` loses.
PyYAML's own messages quote the file, which may hold a password, so none is passed on.
"""

import re
import unicodedata
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_NODES = 200_000
"""Counted with every alias written out."""

ODD_SPACE = re.compile("[\xa0\u2000-\u200b\u202f\u2060\u3000\ufeff]")
ODD_SPACE_ADVICE = "this holds a no-break or invisible space, as pasted text can; type it again"

_QUOTE = "put the text in 'single quotes'"
_ADVICE = {
    "'\\t'": "YAML does not allow a tab here; use spaces",
    "alias": f"a leading * refers to an &anchor, and there is none of that name; {_QUOTE}",
    "duplicate anchor": "an &anchor of this name stands above; rename one",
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
_OTHERWISE = (
    "this does not fit the lines above; line it up with its neighbours, "
    "and quote a value that starts with { or ["
)
_VERBATIM_KEYS = ("password", "username", "client_id", "_file", "_dir")
_BLAME_THE_OPENING = {"quoted scalar", "simple key", "flow"}


class NotYamlError(Exception):
    def __init__(self, line: int, advice: str) -> None:
        self.line = line
        self.advice = advice


def compose(text: bytes) -> MappingNode:
    if len(text) > MAX_BYTES:
        raise NotYamlError(1, f"this is over {MAX_BYTES:,} bytes; use globs under `devices`")
    try:
        documents = [node for node in yaml.compose_all(text, _Loader) if node.value]
    except yaml.reader.ReaderError as error:
        raise _unreadable(text, error) from None
    except yaml.MarkedYAMLError as error:
        raise _explained(error) from None
    except (ValueError, OverflowError):
        raise NotYamlError(1, "a \\U escape or a %YAML line is out of range; remove it") from None
    if len(documents) > 1:
        raise NotYamlError(line_of(documents[1]), "a second document starts; remove the ---")
    if not documents or not isinstance(documents[0], MappingNode):
        raise NotYamlError(
            line_of(documents[0]) if documents else 1,
            "there are no settings here; a site file needs `site: NAME` and `sources:`",
        )
    return documents[0]


def line_of(node: Node) -> int:
    return int(node.start_mark.line) + 1


class _Loader(yaml.SafeLoader):
    """Refuses deep nesting, and aliases that loop or multiply, before they cost anything."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = 0
        self._nodes = 0
        self._sizes: dict[Node, int] = {}

    def scan_to_next_token(self) -> None:
        # YAML forbids a tab only as indentation, but PyYAML also trips over one after a colon,
        # before a comment and on a blank line.
        reader: Any = super()
        reader.scan_to_next_token()
        while reader.peek() == "\t":
            indents = self.allow_simple_key and not self.flow_level
            length = 1
            while reader.peek(length) in " \t":
                length += 1
            if indents and reader.peek(length) not in "#\r\n\0":
                return
            reader.forward(length)
            reader.scan_to_next_token()

    def compose_node(self, parent: Node | None, index: Any) -> Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        line, before = event.start_mark.line + 1, self._nodes
        if self._depth == MAX_DEPTH:
            raise NotYamlError(line, f"this is nested over {MAX_DEPTH} deep; flatten it")
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(node, ScalarNode) and not _is_verbatim(index):
            # macOS can store ü as u and two dots, which no sensor's name would match.
            node.value = unicodedata.normalize("NFC", node.value)
        if not isinstance(event, yaml.AliasEvent):
            self._nodes += 1
            self._sizes[node] = self._nodes - before
        elif node in self._sizes:
            self._nodes += self._sizes[node]
        else:
            raise NotYamlError(line, "this alias stands inside its own anchor; remove it")
        if self._nodes > MAX_NODES:
            raise NotYamlError(
                line, f"with its aliases, the file has over {MAX_NODES:,} values; use globs"
            )
        return node


def _is_verbatim(key: object) -> bool:
    return isinstance(key, ScalarNode) and key.value.endswith(_VERBATIM_KEYS)


def _unreadable(text: bytes, error: yaml.reader.ReaderError) -> NotYamlError:
    if error.encoding == "unicode":  # decoded well, so the position counts characters
        line = text.decode(errors="replace").count("\n", 0, error.position) + 1
        return NotYamlError(line, "this holds a control character; save it as plain UTF-8 text")
    line = text.count(b"\n", 0, error.position) + 1
    return NotYamlError(line, "this is not UTF-8; save the file as UTF-8")


def _explained(error: yaml.MarkedYAMLError) -> NotYamlError:
    said = f"{error.context} {error.problem}"
    sign = next((sign for sign in _ADVICE if sign in said), "")
    mark = (sign in _BLAME_THE_OPENING and error.context_mark) or error.problem_mark
    if mark is None:
        return NotYamlError(1, _OTHERWISE)
    # What pasting leaves behind often trips YAML only some lines later.
    lines = str(mark.buffer).removeprefix("\ufeff").splitlines()
    for number, line in enumerate(lines[: mark.line + 1], 1):
        if line.lstrip().startswith("```"):
            return NotYamlError(number, "this is a Markdown code fence; remove each ``` line")
        if ODD_SPACE.search(re.split("[#'\"]", line)[0]):
            return NotYamlError(number, ODD_SPACE_ADVICE)
    return NotYamlError(mark.line + 1, _ADVICE.get(sign, _OTHERWISE))
