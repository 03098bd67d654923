"""Sparkplug B sessions, by chapters 5 and 6 of the specification.

A birth names a device's metrics and gives their values, data tells only what has changed, and a
death ends the session. Births and data are sent at QoS 0. So after a gap in a node's `seq`, or a
new connection of the agent, its values and aliases are *in doubt* until its next birth.

In SavedTables, `metrics:` holds a device's aliases and data types, and `node:` a node's devices and
the number of its session. A *level* is a device's level of the topic, or "" for the node itself.
Memory: MAX_NODES nodes of MAX_NODES devices.
"""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any

from msgspec import Struct

from agent.ingest.formats import sparkplug_payload as wire
from agent.ingest.rule import TopicMatch
from agent.ingest.saved_tables import SavedTables
from agent.ingest.tags import SPARKPLUG_CONTROLS, Tag
from agent.model.clocks import NEVER, GatewayTime
from agent.model.readings import Ignored, Reading, Rejected, SessionState
from agent.model.text import listed

REBIRTH_EVERY_S = 300.0
"""The least time between two requests to one node for its births, within one connection."""
MAX_NODES = 1000
_SEQ_NUMBERS = 256
_BD_SEQ = "/bdSeq"
"""The key of the session's number in a node's table, whose other keys are its devices. No device
can have this name, since a topic level holds no slash."""
_ROOT = "/root"
"""The key, in the same table, of the levels of the node's topics before the message's type."""
_OLD_DEATH = Ignored("duplicate", "the death of an earlier session")


class _Device(Struct):
    name: str
    state: SessionState
    is_unread: bool = False
    """It has sent metrics that no birth explains."""

    @property
    def needs_birth(self) -> bool:
        return self.is_unread or self.state.doubt_s is not None

    def end(self) -> None:
        self.state.is_alive, self.state.doubt_s, self.state.unread_s = False, None, NEVER


class _Node(Struct):
    """What is known of an edge node that is not known to be dead."""

    command: str | None = None
    """The topic on which to ask for its births, or None if the source does not allow that."""
    devices: dict[str, _Device] = {}
    """By level."""
    seq: int | None = None
    """That of its latest message, or None if the next cannot be foretold."""
    heard_s: float = inf
    """When its latest message on this connection came, in UTC seconds."""
    is_born: bool = False
    """Its birth was heard, and nothing has been missed since."""
    ask_s: float = -inf
    """When it may next be asked for its births, on the monotonic clock."""
    is_asked: bool = False
    """It has been asked, and has not answered."""

    def doubt(self, since_s: float) -> None:
        """Messages may have been missed after this time."""
        self.is_born = False
        for device in self.devices.values():
            device.state.doubt_s = since_s


class SparkplugSessions:
    def __init__(
        self,
        tables: SavedTables,
        find: Callable[[str], TopicMatch | None],
        before: "SparkplugSessions | None",
    ) -> None:
        """`find` gives the match of a topic. `before` are the sessions up to a reload."""
        self._tables = tables
        self._nodes: dict[str, _Node] = before._nodes if before else {}
        self._requests: dict[str, bytes] = {}
        """By topic, the requests for births that wait to be published."""
        self._look_s = -inf
        """When next to look for nodes that are to be asked, on the monotonic clock."""
        for key in tables.keys("node:"):
            self._restore(key.removeprefix("node:"), find)

    def read(
        self, data: bytes, match: TopicMatch, topic: str, now: GatewayTime
    ) -> list[Reading] | Ignored | Rejected:
        name, kind, level = _node_name(match), match.parts["type"], match.parts.get("device", "")
        payload = wire.parse_payload(data)
        if kind == "NDEATH":
            return self._end_session(name, _bd_seq(payload), match)
        node = self._follow(payload, match, topic, now)
        device = self._device(name, node, level, match)
        if kind == "DDEATH":
            node.devices.pop(level, device).end()
            return Ignored("death", "the node says that the device is offline", dead=(device.name,))
        if is_birth := kind.endswith("BIRTH"):
            self._tables.put(f"metrics:{name}/{level}", _metric_table(payload))
            device.state.doubt_s, device.is_unread = None, False
        in_doubt = device.state.doubt_s is not None
        if in_doubt:
            self._ask(node, now)
        # Where no birth is on its way, the old aliases are the best that there is.
        table = self._tables.get(f"metrics:{name}/{level}") or {}
        tags, has_unknown = _tags(payload, table, by_alias=not (in_doubt and node.is_asked))
        if has_unknown:
            device.is_unread = True
            if not is_birth:
                self._ask(node, now)
        device.state.is_alive = not device.is_unread
        device.state.doubts_names = in_doubt and not all(each.name for each in payload.metrics)
        if has_unknown and not tags:
            device.state.unread_s = min(device.state.unread_s, now.mono_s)
            detail = "no birth message has named these metrics"
            return Rejected("unknown_alias", detail, unread=(device.name, device.state))
        device.state.unread_s = NEVER
        _date_by_message(tags, payload.timestamp)
        readings = match.rule.read_tags(tags, Reading(device.name, {}), now.utc_s)
        readings.session = device.state
        return readings

    def pass_over(self, topic: str) -> None:
        """A message is not read, as the site file wants. The `seq` that it took is no gap."""
        levels = topic.split("/")
        for at, kind in enumerate(levels[1:-1], 1):
            is_numbered = kind in ("NBIRTH", "NDATA", "DBIRTH", "DDATA", "DDEATH")
            node = self._nodes.get(f"{levels[at - 1]}/{levels[at + 1]}") if is_numbered else None
            if node and node.seq is not None:
                node.seq = None if kind == "NBIRTH" else (node.seq + 1) % _SEQ_NUMBERS

    def reconnect(self, now: GatewayTime) -> None:
        """The agent has a new connection, so any message may have been missed, even a death."""
        for node in self._nodes.values():
            node.doubt(now.utc_s)
            for device in node.devices.values():
                device.state.is_alive = False
            node.seq, node.heard_s, node.ask_s = None, inf, -inf
            self._ask(node, now)
            # A node that has yet to reconnect misses this request, so its data prompts another.
            node.ask_s = -inf

    def states(self) -> Iterator[tuple[str, SessionState]]:
        """Each device's name, with the state of its session."""
        return ((x.name, x.state) for node in self._nodes.values() for x in node.devices.values())

    def problems(self) -> list[str]:
        found: dict[tuple[bool, bool], list[str]] = {}
        for node in self._nodes.values():
            for device in node.devices.values():
                if device.needs_birth:
                    found.setdefault((device.is_unread, bool(node.command)), []).append(device.name)
        return [_problem(sorted(names), *key) for key, names in found.items()]

    def pop_requests(self, now: GatewayTime) -> list[tuple[str, bytes]]:
        if now.mono_s >= self._look_s:
            self._look_s = now.mono_s + REBIRTH_EVERY_S / 10
            for node in self._nodes.values():
                if node.heard_s < inf and any(x.needs_birth for x in node.devices.values()):
                    self._ask(node, now)
        requests, self._requests = self._requests, {}
        return list(requests.items())

    def _restore(self, name: str, find: Callable[[str], TopicMatch | None]) -> None:
        """Take up a stored node by today's sources. Its devices' aliases show that it lived."""
        entry, (group, _, edge) = self._entry(name), name.partition("/")
        root = entry.get(_ROOT, f"spBv1.0/{group}")
        known, node = self._nodes.pop(name, None), _Node()
        for level in _levels(entry):
            match = find(f"{root}/DDATA/{edge}/{level}" if level else f"{root}/NDATA/{edge}")
            before = known.devices.get(level) if known else None
            if match and (before or self._tables.get(f"metrics:{name}/{level}") is not None):
                device = node.devices[level] = before or _Device("", SessionState(doubt_s=inf))
                device.name = match.rule.device_name([match.parts], match.stem)
                node.command = f"{root}/NCMD/{edge}" if match.rule.rebirth else None
        if known:
            known.devices, known.command = node.devices, node.command
            known.is_asked &= node.command is not None
        if node.devices:
            self._nodes[name] = known or node

    def _follow(self, payload: Any, match: TopicMatch, topic: str, now: GatewayTime) -> _Node:
        """The message's node, brought up to date with its `seq` and with a new session."""
        name, root = _node_name(match), topic.rsplit("/", 3 if "device" in match.parts else 2)[0]
        if (node := self._nodes.get(name)) is None:
            if len(self._nodes) >= MAX_NODES:
                self._end(next(iter(self._nodes)))
            node = self._nodes[name] = _Node()
            self._tables.put(f"node:{name}", self._entry(name) | {_ROOT: root})
        node.command = f"{root}/NCMD/{match.parts['node']}" if match.rule.rebirth else None
        seq = payload.seq if payload.HasField("seq") else None
        if match.parts["type"] == "NBIRTH":
            self._end(name)
            self._nodes[name], node.devices, node.is_born, node.is_asked = node, {}, True, False
            self._tables.put(f"node:{name}", self._entry(name) | {_BD_SEQ: _bd_seq(payload)})
        # Some publishers send no `seq`, or always the same, and so no gap can be seen.
        elif seq is not None and node.seq is not None and (seq - node.seq) % _SEQ_NUMBERS > 1:
            node.doubt(node.heard_s)
            self._ask(node, now)
        node.seq, node.heard_s = seq, now.utc_s
        return node

    def _device(self, name: str, node: _Node, level: str, match: TopicMatch) -> _Device:
        """A device that is first heard by its data has had a birth that was missed."""
        if (device := node.devices.get(level)) is None:
            own_name = match.rule.device_name([match.parts], match.stem)
            device = _Device(own_name, SessionState(doubt_s=-inf))
            if len(node.devices) <= MAX_NODES:
                node.devices[level] = device
            if level and len(entry := self._entry(name)) <= MAX_NODES:
                self._tables.put(f"node:{name}", entry | {level: ""})
        return device

    def _end_session(self, name: str, bd_seq: str, match: TopicMatch) -> Ignored:
        """Declares a node and its devices dead, unless the death belongs to an earlier session."""
        entry, node = self._entry(name), self._nodes.get(name)
        current = entry.get(_BD_SEQ, "")
        if bd_seq and current and bd_seq != current:
            if node and node.is_born:
                return _OLD_DEATH
            # A birth may have been missed, so the stored number may be out of date. One less is a
            # late death, or that of a node which has counted afresh. Its silence will tell which.
            if (int(current) - int(bd_seq)) % _SEQ_NUMBERS == 1:
                for device in node.devices.values() if node else ():
                    device.state.is_alive = False
                return _OLD_DEATH
        self._end(name)
        dead = (match.rule.device_name([match.parts | {"device": x}], name) for x in _levels(entry))
        return Ignored("death", "the node is offline", dead=tuple(dict.fromkeys(dead)))

    def _end(self, name: str) -> None:
        """Ends a node's session, and with it the aliases, which hold for one session only."""
        for device in self._nodes.pop(name, _Node()).devices.values():
            device.end()
        for level in _levels(self._entry(name)):
            self._tables.drop(f"metrics:{name}/{level}")

    def _entry(self, name: str) -> dict[str, str]:
        return self._tables.get(f"node:{name}") or {}

    def _ask(self, node: _Node, now: GatewayTime) -> None:
        """Ask the node for its births, if the source allows that and it was not asked lately."""
        if node.command and now.mono_s >= node.ask_s:
            node.ask_s, node.is_asked = now.mono_s + REBIRTH_EVERY_S, True
            if len(self._requests) < MAX_NODES:
                self._requests[node.command] = wire.rebirth_request(now.utc_s)


def _problem(names: list[str], is_unread: bool, may_ask: bool) -> str:
    what = (
        "is not being checked: its aliases are unknown until its next birth message"
        if is_unread
        else "is in doubt: messages may have been missed, and only a birth message gives every "
        "value and alias again"
    )
    advice = (
        "The agent asks for one; if this stays, restart the edge node."
        if may_ask
        else "Set `rebirth: true` on the source to ask for one, or restart the edge node."
    )
    return f"Sparkplug data from {listed(names)} {what}. {advice}"


def _node_name(match: TopicMatch) -> str:
    return f"{match.parts['group']}/{match.parts['node']}"


def _levels(entry: dict[str, str]) -> list[str]:
    return ["", *(key for key in entry if not key.startswith("/"))]


def _bd_seq(payload: Any) -> str:
    found = (m.long_value or m.int_value for m in payload.metrics if m.name == b"bdSeq")
    return str(next(found, ""))


def _date_by_message(tags: list[Tag], sent_ms: int) -> None:
    """Move the times of live metrics so that the latest is the message's.

    A metric's own time is that of its last change, perhaps by a PLC's clock. By that, a value could
    seem older than the birth before it, or be taken for a repeat when only its quality is new.
    """
    if sent_ms and (live := [tag for tag in tags if not tag.historical]):
        shift_ms = sent_ms - max(tag.time for tag in live)
        for tag in live:
            tag.time += shift_ms


def _metric_table(birth: Any) -> dict[str, str]:
    """What a birth declares.

    `#ALIAS` maps to a metric's name, `:NAME` to its data type, and `=NAME` to a template's members.
    """
    table: dict[str, str] = {}
    for metric in birth.metrics:
        name = wire.name_of(metric)
        if name and metric.HasField("alias"):
            # An alias that stands for two metrics names neither.
            alias = f"#{metric.alias}"
            table[alias] = name if table.get(alias, name) == name else ""
        members = {each: str(member.datatype) for each, member, _ in wire.members(metric, name)}
        table |= {f":{each}": datatype for each, datatype in members.items()}
        if metric.HasField("template_value"):
            table[f"={name}"] = "\n".join(members)
    wire.check_metrics(len(table) // 2)
    return table


def _tags(payload: Any, table: dict[str, str], *, by_alias: bool) -> tuple[list[Tag], bool]:
    """The metrics that can be read, as tags, and whether any had an unknown alias or type."""
    tags, unknown = list[Tag](), False
    for metric in payload.metrics:
        alias = f"#{metric.alias}" if by_alias and metric.HasField("alias") else ""
        top = wire.name_of(metric) or table.get(alias, "")
        if SPARKPLUG_CONTROLS.match(top):
            continue
        time = metric.timestamp or payload.timestamp
        if f"={top}" in table and wire.is_void(metric):
            names = table[f"={top}"].splitlines()
            tags += (Tag(name, None, time, historical=metric.is_historical) for name in names)
            wire.check_metrics(len(tags))
            continue
        for name, member, is_void in wire.members(metric, top):
            at_birth = int(table.get(f":{name}", 0))
            datatype = member.datatype or at_birth
            # If the type differs from that at birth, the alias now stands for another metric.
            reassigned = not metric.name and at_birth and datatype != at_birth
            if not (top and name) or reassigned or (not datatype and wire.needs_datatype(member)):
                unknown = True
                continue
            past = member.is_historical or metric.is_historical
            value = None if is_void else wire.value_of(member, datatype)
            tags.append(Tag(name, value, member.timestamp or time, historical=past))
    wire.check_metrics(len(tags))
    return tags, unknown
