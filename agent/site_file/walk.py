"""Walks YAML nodes beside the types in agent.config, and gives plain values that fit them."""

import re
from typing import Any

from msgspec import inspect
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from agent.site_file.mistakes import MAX_REPORTED, KeyPath, Mistakes
from agent.site_file.scalars import nearest, read_scalar
from agent.site_file.spelling import slip, unknown_key
from agent.site_file.syntax import MAX_DEPTH, line_of

_LEFT_OUT = object()
_MERGE = "tag:yaml.org,2002:merge"
_NULL = "tag:yaml.org,2002:null"

_Entries = dict[str, tuple[Node, Node]]


class Walk:
    """A value that is wrong is noted and left out, so one pass finds every mistake."""

    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        self._types: dict[type, inspect.Type] = {}

    def document(self, root: MappingNode, section: type) -> Any:
        kind = self._type(section)
        assert isinstance(kind, inspect.StructType)
        return self._section(root, kind, ())

    def _type(self, section: type) -> inspect.Type:
        if section not in self._types:
            self._types[section] = inspect.type_info(section)
        return self._types[section]

    def _value(self, node: Node, kind: inspect.Type, path: KeyPath) -> Any:
        try:
            return self._read(node, self._members(kind), path)
        except ValueError as error:
            self._mistakes.add(path, str(error))
            self._mistakes.doubt(path)
            return _LEFT_OUT

    def _members(self, kind: inspect.Type) -> list[inspect.Type]:
        """The types that a key takes. An override takes the keys of the section that it is like."""
        if isinstance(kind, inspect.Metadata):
            like = (kind.extra or {}).get("like")
            return self._members(self._type(like) if like else kind.type)
        if isinstance(kind, inspect.UnionType):
            return [member for each in kind.types for member in self._members(each)]
        return [kind]

    def _read(self, node: Node, members: list[inspect.Type], path: KeyPath) -> Any:
        if advice := slip(node):
            raise ValueError(advice)
        if isinstance(node, ScalarNode):
            return _nothing(node, members) if node.tag == _NULL else _scalar(node, members)
        for kind in members:
            if isinstance(node, MappingNode) and isinstance(kind, inspect.StructType):
                return self._section(node, kind, path)
            if isinstance(node, MappingNode) and isinstance(kind, inspect.DictType):
                return self._table(node, kind, path)
            if isinstance(node, SequenceNode) and isinstance(kind, inspect.CollectionType):
                return self._list(node, kind, path)
        raise ValueError(_wanted(members[0]))

    def _section(self, node: MappingNode, kind: inspect.StructType, path: KeyPath) -> Any:
        fields = {field.encode_name: field for field in kind.fields}
        values = {}
        for key, (key_node, value_node) in self._entries(node, path).items():
            if key in fields:
                self._mistakes.lines[*path, key] = line_of(key_node)
                values[key] = self._value(value_node, fields[key].type, (*path, key))
            else:
                self._refuse_key(key_node, list(fields), path)
        for key, field in fields.items():
            if field.required and values.get(key, _LEFT_OUT) in (_LEFT_OUT, []):
                if key not in self._mistakes.doubted[path]:
                    self._mistakes.add((*path, key), f"this is required; {_needed(key, field)}")
                    self._mistakes.doubt((*path, key))
                values[key] = _stand_in(self._members(field.type)[0])
        return {key: value for key, value in values.items() if value is not _LEFT_OUT}

    def _refuse_key(self, key: Node, keys: list[str], path: KeyPath) -> None:
        if len(self._mistakes) > MAX_REPORTED:
            # It will only be counted, and looking for the nearest key is slow.
            self._mistakes.add((*path, key.value), "unknown key", line_of(key))
            return
        if guess := nearest(re.split("[ :=]", key.value)[0], keys):
            self._mistakes.doubt((*path, guess))
        # A stray piece of a value, which may be a password, arrives as a key: do not repeat it.
        if not _colon_follows(key) or re.search("[:=]", key.value):
            advice = (
                "this is no `key: value`; put a space after each colon, "
                "use a point in numbers, and quote text that holds a comma"
            )
            self._mistakes.add(path, advice, line_of(key))
        else:
            self._mistakes.add((*path, key.value), unknown_key(key.value, keys), line_of(key))

    def _table(self, node: MappingNode, kind: inspect.DictType, path: KeyPath) -> Any:
        values = {}
        for key, (key_node, value_node) in self._entries(node, path).items():
            self._mistakes.lines[*path, key] = line_of(key_node)
            values[key] = self._value(value_node, kind.value_type, (*path, key))
            if values[key] is _LEFT_OUT and key not in self._mistakes.doubted[path]:
                self._mistakes.add((*path, key), "nothing is set here; indent its keys under it")
        return {key: value for key, value in values.items() if value is not _LEFT_OUT}

    def _list(self, node: SequenceNode, kind: inspect.CollectionType, path: KeyPath) -> Any:
        values = []
        for index, item in enumerate(node.value):
            self._mistakes.lines[*path, index] = line_of(item)
            value = self._value(item, kind.item_type, (*path, index))
            if value is _LEFT_OUT:
                if index not in self._mistakes.doubted[path]:
                    self._mistakes.add((*path, index), "this entry is empty; fill or remove it")
                    self._mistakes.doubt((*path, index))
                value = _stand_in(self._members(kind.item_type)[0])
            if value is not _LEFT_OUT:
                values.append(value)
        return values

    def _entries(self, node: MappingNode, path: KeyPath, depth: int = 0) -> _Entries:
        """A mapping's own keys, over those that it merges in with `<<`."""
        merged: _Entries = {}
        own: _Entries = {}
        for key, value in node.value:
            if key.tag == _MERGE:
                for other in value.value if isinstance(value, SequenceNode) else [value]:
                    if isinstance(other, MappingNode) and depth < MAX_DEPTH:
                        merged = self._entries(other, path, depth + 1) | merged
                    else:
                        advice = "`<<` takes the *alias of a section, not too deeply nested"
                        self._mistakes.add(path, advice, line_of(key))
            elif not isinstance(key, ScalarNode):
                advice = "a key that starts with { or [ must be in quotes"
                self._mistakes.add(path, advice, line_of(key))
            elif slipped := slip(key):
                self._mistakes.add(path, slipped, line_of(key))
            elif key.value in own:
                advice = f"this key stands on line {line_of(own[key.value][0])} too; keep one"
                self._mistakes.add((*path, key.value), advice, line_of(key))
            else:
                own[key.value] = key, value
        return merged | own


def _colon_follows(key: Node) -> bool:
    end: Any = key.end_mark
    return bool(end.buffer.startswith((":", " :"), end.pointer))


def _is_scalar(kind: inspect.Type) -> bool:
    return not isinstance(kind, inspect.StructType | inspect.DictType | inspect.CollectionType)


def _scalar(node: ScalarNode, members: list[inspect.Type]) -> object:
    kinds = [kind for kind in members if _is_scalar(kind) and kind != inspect.NoneType()]
    error = ValueError(_wanted(members[0]))
    # Anything reads as text, so text is tried last.
    for kind in sorted(kinds, key=lambda kind: isinstance(kind, inspect.StrType)):
        try:
            return read_scalar(node.value, kind)
        except ValueError as failure:
            error = failure
    raise error


def _nothing(node: ScalarNode, members: list[inspect.Type]) -> object:
    if node.value and inspect.NoneType() in members:
        return None
    if isinstance(members[0], inspect.StructType | inspect.DictType):
        return _LEFT_OUT
    if isinstance(members[0], inspect.CollectionType):
        raise ValueError("this list is empty; add entries that start with `- `, and quote a #")
    raise ValueError("there is no value; give one, in quotes if it starts with # or &")


def _wanted(kind: inspect.Type) -> str:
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


def _needed(key: str, field: inspect.Field) -> str:
    if isinstance(field.type, inspect.CollectionType):
        return f"add `{key}:` with at least one entry"
    return f"add `{key}: ...`"


def _stand_in(kind: inspect.Type) -> object:
    """Keeps the place of something that is required, while the rest is checked."""
    if isinstance(kind, inspect.StructType):
        return {}
    if isinstance(kind, inspect.CollectionType):
        return []
    return "?" if isinstance(kind, inspect.StrType) else _LEFT_OUT
