"""Sparkplug B sessions: a birth names a device's metrics, data refers to them, a death ends it.

In SavedTables, `metrics:` holds a device's aliases and data types, and `node:` a node's devices and
the number of its session. A device's *path* is `group/node/device`, with an empty last part for the
node itself.
"""

from typing import Any

from agent.ingest.formats import sparkplug_payload as wire
from agent.ingest.reasons import BrokenMessage
from agent.ingest.rule import TopicMatch
from agent.ingest.saved_tables import SavedTables
from agent.ingest.sizes import check_batch
from agent.ingest.tags import SPARKPLUG_CONTROLS, Tag
from agent.model.clocks import GatewayTime
from agent.model.readings import MAX_NAME_CHARS, Ignored, Reading

REBIRTH_EVERY_S = 300.0
"""The least time between two requests to one node for its birth messages."""
MAX_NODES = 1000
"""The most entries in each of SparkplugSessions' dicts, and the most devices that are remembered
for one node."""
_NAMES_SHOWN = 5
_SESSION = "/bdSeq"
"""The key of the session's number in a node's table, whose other keys are its devices. No device
can have this name, since a topic level holds no slash."""
_OLD_DEATH = Ignored("duplicate", "the death of an earlier session")


class SparkplugSessions:
    def __init__(self, tables: SavedTables) -> None:
        self._tables = tables
        self._born: dict[str, None] = {}
        """The nodes whose birth has come since this decoder was made."""
        self._unknown: dict[str, str] = {}
        """By path, the names of the devices that send aliases which no known birth explains."""
        self._asked_s: dict[str, float] = {}
        """By a node's command topic, when it was last asked for its births, on the monotonic
        clock."""
        self._requests: dict[str, bytes] = {}
        """By topic, the requests for births that wait to be published."""

    def read(
        self, data: bytes, match: TopicMatch, topic: str, now: GatewayTime
    ) -> list[Reading] | Ignored:
        parts = match.parts
        node, kind = f"{parts['group']}/{parts['node']}", parts["type"]
        level = parts.get("device", "")
        path, device = f"{node}/{level}", match.rule.device_name([parts], match.stem)
        if kind == "DDEATH":
            self._unknown.pop(path, None)
            return Ignored("death", "the node says that the device is offline", dead=(device,))
        payload = wire.parse_payload(data)
        check_batch(len(payload.metrics))
        if kind == "NDEATH":
            return self._end_session(node, _session_number(payload), match)
        if kind == "NBIRTH":
            self._forget(node)
            self._tables.put(
                f"node:{node}", self._node(node) | {_SESSION: _session_number(payload)}
            )
            _put_bounded(self._born, node, None)
        if level and level not in (known := self._node(node)) and len(known) <= MAX_NODES:
            self._tables.put(f"node:{node}", known | {level: ""})
        is_birth = kind.endswith("BIRTH")
        if is_birth:
            self._tables.put(f"metrics:{path}", _metric_table(payload))
            self._unknown.pop(path, None)
        tags, unknown = _tags(payload, self._tables.get(f"metrics:{path}") or {})
        if unknown:
            _put_bounded(self._unknown, path, device)
        if match.rule.rebirth and not is_birth and (unknown or node not in self._born):
            self._ask_for_birth(topic, match, now)
        if unknown and not tags:
            raise BrokenMessage("unknown_alias", "no birth message has named these metrics")
        # A birth gives the current values, so it is dated by the message. Each metric's own time is
        # that of its last change.
        sent = payload.timestamp if is_birth else None
        return match.rule.read_tags(tags, Reading(device, {}), now.utc_s, sent)

    def problems(self) -> list[str]:
        if not self._unknown:
            return []
        names = sorted(self._unknown.values())
        more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
        advice = (
            "The agent has asked for one; if this stays, restart the edge node."
            if self._asked_s
            else "Restart the edge node, or set `rebirth: true` on the source to ask for one."
        )
        return [
            f"Sparkplug data from {', '.join(names[:_NAMES_SHOWN])}{more} is not being checked: "
            f"its aliases are unknown, since no birth message was heard. {advice}"
        ]

    def pop_requests(self) -> list[tuple[str, bytes]]:
        requests, self._requests = self._requests, {}
        return list(requests.items())

    def _end_session(self, node: str, session: str, match: TopicMatch) -> Ignored:
        """Declares a node and its devices dead, unless the death belongs to an earlier session."""
        entry = self._node(node)
        current = entry.get(_SESSION, "")
        # A number from before the agent's restart is out of date if the node was born again
        # meanwhile. So it dismisses only the death of the session just before it.
        differs = session and current and session != current
        if differs and (node in self._born or (int(current) - int(session)) % 256 == 1):
            return _OLD_DEATH
        self._forget(node)
        levels = ["", *(level for level in entry if level != _SESSION)]
        dead = (match.rule.device_name([match.parts | {"device": d}], node) for d in levels)
        return Ignored("death", "the node is offline", dead=tuple(dict.fromkeys(dead)))

    def _forget(self, node: str) -> None:
        """Drops the aliases of a node and its devices, which hold for one session only."""
        self._born.pop(node, None)
        for level in ["", *self._node(node)]:
            self._tables.drop(f"metrics:{node}/{level}")
            self._unknown.pop(f"{node}/{level}", None)

    def _node(self, node: str) -> dict[str, str]:
        return self._tables.get(f"node:{node}") or {}

    def _ask_for_birth(self, topic: str, match: TopicMatch, now: GatewayTime) -> None:
        root = topic.rsplit("/", 3 if "device" in match.parts else 2)[0]
        command = f"{root}/NCMD/{match.parts['node']}"
        asked_s = self._asked_s.get(command)
        if asked_s is None or now.mono_s - asked_s >= REBIRTH_EVERY_S:
            _put_bounded(self._asked_s, command, now.mono_s)
            _put_bounded(self._requests, command, wire.rebirth_request(now.utc_s))


def _session_number(payload: Any) -> str:
    found = (m.long_value or m.int_value for m in payload.metrics if m.name == b"bdSeq")
    return str(next(found, ""))


def _metric_table(birth: Any) -> dict[str, str]:
    """What a birth declares: `#ALIAS` maps to a metric's name, and `:NAME` to its data type."""
    table: dict[str, str] = {}
    for metric in birth.metrics:
        name = wire.text(metric.name)[: MAX_NAME_CHARS + 1]
        if name and metric.HasField("alias"):
            # An alias that stands for two metrics names neither.
            alias = f"#{metric.alias}"
            table[alias] = name if table.get(alias, name) == name else ""
        for member_name, member in wire.members(metric, name):
            table[f":{member_name}"[: MAX_NAME_CHARS + 2]] = str(member.datatype)
    check_batch(len(table) // 2)
    return table


def _tags(payload: Any, table: dict[str, str]) -> tuple[list[Tag], bool]:
    """The metrics that can be read, as tags, and whether any had an unknown alias or type."""
    tags, unknown = [], False
    for metric in payload.metrics:
        alias = f"#{metric.alias}" if metric.HasField("alias") else ""
        top = wire.text(metric.name)[: MAX_NAME_CHARS + 1] or table.get(alias, "")
        if SPARKPLUG_CONTROLS.match(top):
            continue
        for name, member in wire.members(metric, top):
            at_birth = int(table.get(f":{name}", 0))
            datatype = member.datatype or at_birth
            # If the type differs from that at birth, the alias now stands for another metric.
            reassigned = not metric.name and at_birth and datatype != at_birth
            if not (top and name) or reassigned or (not datatype and wire.needs_datatype(member)):
                unknown = True
                continue
            time = member.timestamp or metric.timestamp or payload.timestamp
            past = member.is_historical or metric.is_historical
            tags.append(Tag(name, wire.value_of(member, datatype), time, historical=past))
    return tags, unknown


def _put_bounded(table: dict[str, Any], key: str, value: Any) -> None:
    """Sets a key. If the dict is full, its oldest key is dropped first."""
    if key not in table and len(table) >= MAX_NODES:
        del table[next(iter(table))]
    table[key] = value
