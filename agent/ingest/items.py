"""Finds the parts of a JSON payload that each give a reading: objects, bare values, tag lists."""

from typing import Any

from msgspec import Struct

from agent.config.sources import Source
from agent.ingest.names import MISSING, Conditions, Template, follow
from agent.ingest.points import check_batch
from agent.ingest.reasons import BrokenMessage
from agent.ingest.tags import Tag, tags_in

OWN_KEY = "*"
"""Ends a path to the values of several objects. In each of them it then leads to that one's key."""


class TagList(Struct, gc=False):
    first: Any
    """The first tag as it was sent, for the device's name."""
    tags: list[Tag]


class ItemFinder(Struct):
    source: Source
    conditions: Conditions
    device: Template
    device_paths: list[str]
    """The keys of the payload that name the device."""
    items_name_fields: bool
    """The source's `field` says how to read such a list already."""

    def find(self, document: Any, parts: dict[str, str], field: str | None) -> list[Any]:
        """`parts` and `field` are the topic's."""
        kind, path = self.source.format, self.source.values
        if kind == "object" and type(document) is not dict:
            return []
        if kind == "number" and type(document) in (dict, list, str):
            return []
        nodes = [document]
        if path is not None:
            nodes = [node for outer in _batch(document) for node in _nodes_at(outer, path)]
            if not nodes and self.conditions.hold((parts, document)):
                raise BrokenMessage("no_values", f"the payload has no {path}")
        items: list[Any] = []
        for node in nodes:
            if type(node) is list:
                check_batch(len(node))
                items += self._tag_lists(node, parts, field, document) or _batch(node)
            else:
                items.append(node)
        check_batch(len(items))
        return items

    def _tag_lists(
        self, node: list[Any], parts: dict[str, str], field: str | None, document: Any
    ) -> list[TagList]:
        """A tag list's wanted tags, for each device that they name. Empty for any other array."""
        not_names = [*self.device_paths, *self.source.exclude]
        how = (f"{field}." if field else "", self.source.good_quality, not_names)
        if self.items_name_fields or not (tags := tags_in(node, *how)):
            return []
        if not self.conditions.tests and not self.device_paths:
            return [TagList(node[0], tags)]
        groups: dict[str, list[Any]] = {}
        for item in _batch(node):
            scopes = (parts, item, document)
            if self.conditions.hold(scopes):
                groups.setdefault(self.device.fill(scopes), []).append(item)
        lists = [TagList(items[0], tags_in(items, *how)) for items in groups.values()]
        return [each for each in lists if each.tags]


def _batch(node: Any) -> list[Any]:
    """An array with objects in it is a batch of them. Anything else is one item."""
    objects = [item for item in node if type(item) is dict] if type(node) is list else []
    return objects or [node]


def _nodes_at(document: Any, path: str) -> list[Any]:
    if path.rpartition(".")[2] == OWN_KEY:
        parent = document if path == OWN_KEY else follow(document, path[:-2])
        children = parent.items() if type(parent) is dict else ()
        return [child | {OWN_KEY: key} for key, child in children if type(child) is dict]
    node = follow(document, path)
    return [] if node is MISSING or node is None else [node]
