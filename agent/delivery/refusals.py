"""Messages that the broker refused. They wait aside, and are tried again one at a time.

Memory: one number for each such message, and at most as many again that the outbox has given up.
"""

import logging
from collections.abc import Container
from math import inf

from msgspec import Struct

from agent.system.clock import Backoff
from agent.system.log import sparingly

FIRST_PAUSE_S = 1.0
LONGEST_PAUSE_S = 60.0
COSTLY_FACTOR = 10
"""A try that costs a working connection is made this much more rarely."""


class _Group(Struct, gc=False):
    keys: list[int]
    least_bytes: float = inf
    reason: str = ""


class Refusals:
    """Messages are grouped by topic, since a broker objects to a topic or to a size."""

    def __init__(self) -> None:
        self.count = 0
        self.held = 0
        self._due_s = 0.0
        self._groups: dict[str, _Group] = {}
        self._backoff = Backoff(FIRST_PAUSE_S, LONGEST_PAUSE_S)

    @property
    def due_s(self) -> float:
        return self._due_s if self._groups else inf

    @property
    def problem(self) -> str | None:
        for topic, group in self._groups.items():
            others = f" and {len(self._groups) - 1} more" if len(self._groups) > 1 else ""
            return f"the broker refuses messages on {topic}{others}: {group.reason}"
        return None

    def would_refuse(self, topic: str, size_bytes: int) -> bool:
        """It would be refused too: it is no smaller than one that was, on the same topic."""
        return topic in self._groups and size_bytes >= self._groups[topic].least_bytes

    def hold(self, topic: str, key: int) -> None:
        self._groups.setdefault(topic, _Group([])).keys.append(key)
        self.held += 1

    def keep_only(self, keys: Container[int]) -> None:
        for topic, group in list(self._groups.items()):
            group.keys = [key for key in group.keys if key in keys]
            if not group.keys:
                del self._groups[topic]
        self.held = sum(len(group.keys) for group in self._groups.values())

    def refuse(self, topic: str, key: int, size_bytes: int, reason: str) -> None:
        self.count += 1
        if topic not in self._groups:
            text = f"upstream: the broker refused a message on {topic}: {reason}"
            sparingly(logging.ERROR, "refused", f"{text}; it is kept, and tried again")
        self.hold(topic, key)
        group = self._groups[topic]
        group.least_bytes, group.reason = min(group.least_bytes, size_bytes), reason

    def pause(self, now_s: float, *, costly: bool = False) -> None:
        if self._due_s <= now_s:
            self._due_s = now_s + self._backoff.pause_s() * (COSTLY_FACTOR if costly else 1)

    def hurry(self) -> None:
        self._backoff.reset()
        self._due_s = 0.0

    def next(self) -> tuple[str, int] | None:
        """The topics take turns, and so do the messages of each."""
        while self._groups:
            topic = next(iter(self._groups))
            group = self._groups.pop(topic)
            if group.keys:
                self._groups[topic] = group
                self.held -= 1
                return topic, group.keys.pop(0)
        return None

    def release(self, topic: str | None = None) -> list[int]:
        """The keys of one topic, or of all, now that the broker may take them."""
        self.hurry()
        topics = list(self._groups) if topic is None else [topic]
        keys = [key for each in topics for key in self._groups.pop(each, _Group([])).keys]
        self.held -= len(keys)
        return keys
