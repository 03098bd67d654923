"""Walks YAML nodes beside the types in `agent.config`, and gives plain values that fit them.

The type of a key decides how its text is read, never the look of the text. So `no` can be a site,
`0x00158d0001a2b3c4` a device and `0123` a password, while `1e-3` is a number wherever one is
wanted.
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

from msgspec import inspect

from agent.config.notify import is_url
from agent.config.section import Duration
from agent.site_file.mistakes import MAX_REPORTED, KeyPath, Mistakes
from agent.site_file.spelling import misplaced_key, nearest, unknown_key
from agent.site_file.syntax import MAX_DEPTH, Mapping, Node, Scalar, Sequence, misreading

_LEFT_OUT = object()
"""Stands for a value that is wrong or empty. Its key is dropped, and so gets its default."""
_VERBATIM_KEYS = ("password", "username", "client_id", "url", "_file", "_dir")
"""Endings of the keys whose text must stay exactly as typed, and is not normalised to NFC."""
_MAY_BE_A_URL = ("url", "password", "username", "client_id", "label")

_Entries = dict[str, tuple[Scalar, Node]]
"""A mapping's key nodes and value nodes, by the text of the key."""

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
# 1.0 and 1.00 are whole numbers, but 1.000 is refused: in much of Europe it means a thousand.
_WHOLE_NUMBER = re.compile(r"[+-]?\d+(_\d+)*(\.00?|e\+?\d+)?", re.ASCII | re.IGNORECASE)


_type_info = cache(inspect.type_info)


def plain_values(root: Mapping, section: type, mistakes: Mistakes) -> Any:
    """The document as dicts, lists and scalars, from which `build` can make a `section`.

    A wrong value is added to `mistakes` and left out, so that one pass finds every mistake.
    """
    kind = _type_info(section)
    assert isinstance(kind, inspect.StructType)
    return _Walk(mistakes).section(root, kind, ())


class _Walk:
    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes = mistakes

    def section(self, node: Mapping, kind: inspect.StructType, path: KeyPath) -> Any:
        fields = {field.encode_name: field for field in kind.fields}
        values = {}
        for key, (key_node, value_node) in self._entries(node, path).items():
            if key in fields:
                self._mistakes.lines[*path, key] = key_node.line
                values[key] = self._value(value_node, fields[key].type, (*path, key))
            else:
                self._report_unknown_key(key_node, value_node, list(fields), path)
        for key, field in fields.items():
            if field.required and values.get(key, _LEFT_OUT) in (_LEFT_OUT, []):
                if key not in self._mistakes.unreadable[path]:
                    advice = f"this is required; {_required_advice(key, field)}"
                    self._mistakes.add((*path, key), advice)
                    self._mistakes.mark_unreadable((*path, key))
                values[key] = _placeholder(_members(field.type)[0])
        return {key: value for key, value in values.items() if value is not _LEFT_OUT}

    def _value(self, node: Node, kind: inspect.Type, path: KeyPath) -> Any:
        """A node's plain value. If the node is wrong, adds the mistake and returns _LEFT_OUT."""
        try:
            return self._read(node, _members(kind), path)
        except ValueError as error:
            self._mistakes.add(path, str(error))
            self._mistakes.mark_unreadable(path)
            return _LEFT_OUT

    def _read(self, node: Node, members: list[inspect.Type], path: KeyPath) -> Any:
        if advice := misreading(node):
            raise ValueError(advice)
        if isinstance(node, Scalar):
            return _null(node, members) if node.is_null else _scalar(node, members, path)
        for kind in members:
            if isinstance(node, Mapping) and isinstance(kind, inspect.StructType):
                return self.section(node, kind, path)
            if isinstance(node, Mapping) and isinstance(kind, inspect.DictType):
                return self._table(node, kind, path)
            if isinstance(node, Sequence) and isinstance(kind, inspect.CollectionType):
                return self._list(node, kind, path)
        raise ValueError(_shape_advice(members[0]))

    def _report_unknown_key(self, key: Scalar, value: Node, keys: list[str], path: KeyPath) -> None:
        if len(self._mistakes) > MAX_REPORTED:
            # This mistake will be counted but not shown, so skip the slow search for a near key.
            self._mistakes.add((*path, key.text), "unknown key", key.line)
            return
        if guess := nearest(re.split("[ :=]", key.text)[0], keys):
            self._mistakes.mark_unreadable((*path, guess))
        # A stray piece of a value, which may be a password, arrives as a key: do not quote it.
        if not key.colon_follows or re.search("[:=]", key.text):
            advice = (
                "this is no `key: value`; put a space after each colon, "
                "use a point in numbers, and quote text that holds a comma"
            )
            self._mistakes.add(path, advice, key.line)
        else:
            advice = unknown_key(key.text, keys, path, holds_keys=_holds_keys(value))
            self._mistakes.add((*path, key.text), advice, key.line)

    def _table(self, node: Mapping, kind: inspect.DictType, path: KeyPath) -> Any:
        """Reads a mapping whose keys the user chooses, such as `devices`."""
        values = {}
        for key, (key_node, value_node) in self._entries(node, path).items():
            self._mistakes.lines[*path, key] = key_node.line
            # A key that is indented wrongly comes where a name is expected.
            if _lacks_keys(value_node, kind.value_type) and (
                advice := misplaced_key(key, path, holds_keys=_holds_keys(value_node))
            ):
                self._mistakes.add((*path, key), advice)
                self._mistakes.mark_unreadable((*path, key))
                continue
            values[key] = self._value(value_node, kind.value_type, (*path, key))
            if values[key] is _LEFT_OUT and key not in self._mistakes.unreadable[path]:
                self._mistakes.add((*path, key), "nothing is set here; indent its keys under it")
        return {key: value for key, value in values.items() if value is not _LEFT_OUT}

    def _list(self, node: Sequence, kind: inspect.CollectionType, path: KeyPath) -> Any:
        if kind.min_length and not node.items:
            raise ValueError("this list is empty; add an entry, or remove the key")
        values = []
        for index, item in enumerate(node.items):
            self._mistakes.lines[*path, index] = item.line
            value = self._value(item, kind.item_type, (*path, index))
            if value is _LEFT_OUT:
                if index not in self._mistakes.unreadable[path]:
                    self._mistakes.add((*path, index), "this entry is empty; fill or remove it")
                    self._mistakes.mark_unreadable((*path, index))
                value = _placeholder(_members(kind.item_type)[0])
                if isinstance(value, str):
                    self._mistakes.mark_unreadable(path)
            if value is not _LEFT_OUT:
                values.append(value)
        return values

    def _entries(self, node: Mapping, path: KeyPath, depth: int = 0) -> _Entries:
        """A mapping's own keys, over those that it merges in with `<<`."""
        merged: _Entries = {}
        own: _Entries = {}
        for key, value in node.pairs:
            if isinstance(key, Scalar) and key.is_merge:
                for other in value.items if isinstance(value, Sequence) else [value]:
                    if isinstance(other, Mapping) and depth < MAX_DEPTH:
                        merged = self._entries(other, path, depth + 1) | merged
                    else:
                        advice = "`<<` takes the *alias of a section, not too deeply nested"
                        self._mistakes.add(path, advice, key.line)
            elif not isinstance(key, Scalar):
                advice = "a key that starts with { or [ must be in quotes"
                self._mistakes.add(path, advice, key.line)
            elif misread := misreading(key):
                self._mistakes.add(path, misread, key.line)
            elif (name := _nfc(key.text)) in own:
                advice = f"this key stands on line {own[name][0].line} too; keep one"
                self._mistakes.add((*path, name), advice, key.line)
            else:
                own[name] = key, value
        return merged | own


def _members(kind: inspect.Type) -> list[inspect.Type]:
    """The types that a key accepts. For an Override, that is the section that its `like` names."""
    if isinstance(kind, inspect.Metadata):
        like = (kind.extra or {}).get("like")
        return _members(_type_info(like) if like else kind.type)
    if isinstance(kind, inspect.UnionType):
        return [member for each in kind.types for member in _members(each)]
    return [kind]


def _nfc(text: str) -> str:
    """The text in Unicode NFC. macOS can store ü as u and two dots, which no name would match."""
    return unicodedata.normalize("NFC", text)


def _is_scalar(kind: inspect.Type) -> bool:
    return not isinstance(kind, inspect.StructType | inspect.DictType | inspect.CollectionType)


def _scalar(node: Scalar, members: list[inspect.Type], path: KeyPath) -> object:
    key = str(path[-1])
    if is_url(node.text) and key not in _MAY_BE_A_URL:
        # A URL may hold a secret. It is refused here, so that no message, topic or page shows it.
        raise ValueError(_misplaced_url(path))
    if key in ("label", "asset", "url") and node.is_plain and node.hash_follows:
        raise ValueError("YAML drops the rest from the #; use 'quotes', or `# ` for a comment")
    if key == "must_be" and node.text.lower() in ("open", "closed"):
        return node.text.lower() == "open"
    text = node.text if key.endswith(_VERBATIM_KEYS) else _nfc(node.text)
    kinds = [kind for kind in members if _is_scalar(kind) and kind != inspect.NoneType()]
    error = ValueError(_shape_advice(members[0]))
    # Anything reads as text, so text is tried last.
    for kind in sorted(kinds, key=lambda kind: isinstance(kind, inspect.StrType)):
        try:
            return _convert(text, kind)
        except ValueError as failure:
            error = failure
    raise error


def _misplaced_url(path: KeyPath) -> str:
    if path[0] == "notify":
        return "a URL goes in an entry of this list, after `url:`; write `- url: ...`"
    if path[0] in ("local", "upstream"):
        return (
            "a URL does not go here; write a broker with no scheme, as `host:`, `port:` and so on"
        )
    return "a URL does not go here; one for notifications goes under `notify:`, as `- url: ...`"


def _holds_keys(node: Node) -> bool:
    items = node.items if isinstance(node, Sequence) else [node]
    return any(isinstance(item, Mapping) for item in items)


def _lacks_keys(node: Node, kind: inspect.Type) -> bool:
    """Whether a value or a list stands where only a section can."""
    members = _members(kind)
    takes_lists = any(isinstance(each, inspect.CollectionType) for each in members)
    is_wrong = (
        not node.is_null
        if isinstance(node, Scalar)
        else isinstance(node, Sequence) and not takes_lists
    )
    return is_wrong and isinstance(members[0], inspect.StructType)


def _null(node: Scalar, members: list[inspect.Type]) -> object:
    """The value of a key that is empty or `null`. Raises ValueError where it needs a value."""
    if node.text and inspect.NoneType() in members:
        return None
    if isinstance(members[0], inspect.StructType | inspect.DictType):
        return _LEFT_OUT
    if isinstance(members[0], inspect.CollectionType):
        raise ValueError("this list is empty; add entries that start with `- `, and quote a #")
    raise ValueError("there is no value; give one, in quotes if it starts with # or &")


def _shape_advice(kind: inspect.Type) -> str:
    """Advice for a node of the wrong shape, such as a list where one value belongs."""
    if isinstance(kind, inspect.StructType):
        example = kind.fields[0].encode_name
        return f"keys go here, not a value or a list; write one like `{example}: ...`"
    if isinstance(kind, inspect.DictType):
        return "names go here, not a value or a list; write each as `NAME: ...`"
    if isinstance(kind, inspect.CollectionType):
        return "a list goes here; start each entry with `- `, or write [one, two]"
    if isinstance(kind, inspect.StrType):
        return "one value goes here; put it in quotes if it starts with { or ["
    wanted = "true or false" if isinstance(kind, inspect.BoolType) else "one value"
    return f"{wanted} goes here; put any further keys beside this one, not under it"


def _required_advice(key: str, field: inspect.Field) -> str:
    if isinstance(field.type, inspect.CollectionType):
        return f"add `{key}:` with at least one entry"
    return f"add `{key}: ...`"


def _placeholder(kind: inspect.Type) -> object:
    """A stand-in for a missing value, so that the rest can still be built and checked."""
    if isinstance(kind, inspect.StructType):
        return {}
    if isinstance(kind, inspect.CollectionType):
        return []
    return "?" if isinstance(kind, inspect.StrType) else _LEFT_OUT


def _convert(text: str, kind: inspect.Type) -> object:
    """A scalar's text as a value of this type. Raises ValueError, with a sentence for the user."""
    match kind:
        case inspect.BoolType():
            return _BOOLEANS[_choice(text, _BOOLEANS, "true or false")]
        case inspect.IntType() | inspect.FloatType():
            return _number(text, kind)
        case inspect.LiteralType():
            choices = {str(value).lower(): value for value in kind.values}
            return choices[_choice(text, choices, f"one of {', '.join(choices)}")]
        case inspect.CustomType(cls=cls) if cls is Duration:
            return _duration(text)
        case inspect.StrType():
            return _text(text, kind)
    raise TypeError(f"the site file cannot hold a {kind}")


def _shown(text: str) -> str:
    """The text in backticks, for an error message.

    It is "this" instead for a text that is long, or that may hold a secret: a URL, or a line that
    ran on into `password:`.
    """
    return f"`{text}`" if re.fullmatch(r"[^:@=]{1,24}", text) else "this"


def _choice(text: str, choices: Iterable[str], wanted: str) -> str:
    if text.lower() in choices:
        return text.lower()
    guess = nearest(text, choices)
    fix = f"did you mean `{guess}`?" if guess else f"write {wanted}"
    raise ValueError(f"{_shown(text)} is not a choice here; {fix}")


def _number(text: str, kind: inspect.IntType | inspect.FloatType) -> float:
    whole = isinstance(kind, inspect.IntType)
    digits = text.strip().replace("\N{MINUS SIGN}", "-")
    if not (_WHOLE_NUMBER if whole else _NUMBER).fullmatch(digits):
        wanted = "a whole number; write digits only"
        if not whole:
            wanted = "a number; write one like 0.95 or -12, with a point and no unit"
        raise ValueError(f"{_shown(text)} is not {wanted}")
    value = float(digits)
    if not math.isfinite(value) or (whole and abs(value) > 2**53):
        raise ValueError(f"{_shown(text)} is too large; write a smaller number")
    bounds = [
        ("at least", kind.ge, value.__ge__),
        ("above", kind.gt, value.__gt__),
        ("at most", kind.le, value.__le__),
        ("below", kind.lt, value.__lt__),
    ]
    if not all(bound is None or holds(bound) for _, bound, holds in bounds):
        wanted = " and ".join(f"{word} {bound:g}" for word, bound, _ in bounds if bound is not None)
        raise ValueError(f"{_shown(text)} is out of range; make it {wanted}")
    return int(value) if whole else value


def _duration(text: str) -> float:
    try:
        seconds = Duration.parse(text)
    except ValueError:
        fix = "write a number and a unit, like 30s, 10m, 2h or 1d"
        raise ValueError(f"{_shown(text)} is not a duration; {fix}") from None
    if seconds > 3650 * 86400:
        raise ValueError(f"{_shown(text)} is over ten years; shorten it")
    return float(seconds)


def _text(text: str, kind: inspect.StrType) -> str:
    if len(text) < (kind.min_length or 1):
        raise ValueError("this is empty or too short; give a value, or remove the key")
    if kind.max_length is not None and len(text) > kind.max_length:
        raise ValueError(f"this is longer than {kind.max_length} characters; shorten it")
    if kind.pattern is not None and not re.search(kind.pattern, text):
        raise ValueError(f"this has the wrong form; make it match {kind.pattern}")
    return text
